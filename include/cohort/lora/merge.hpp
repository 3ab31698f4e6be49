// Folds an adapter into the weights that it adapts.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/lora/adapter.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort {

/// The config of the merged model. Adapting the head unties it, and leaves the embeddings alone.
template <class T>
ModelConfig merged_config(ModelConfig base, const Adapter<T>& adapter) {
  layout_of(adapter).check_fits(base);
  base.tied_head = base.tied_head && !layout_of(adapter).adapts_head();
  return base;
}

/// The tensors of the merged model: W + scale · (A·B)ᵀ in float where the adapter has a pair, and
/// those of `source` elsewhere. The backend and the adapter must outlive the result.
template <Backend B, class T>
TensorSource merged_tensors(B& backend, const ModelConfig& base, TensorSource source,
                            const Adapter<T>& adapter) {
  layout_of(adapter).check_fits(base);
  return [&backend, &adapter, tied = base.tied_head, embedding = detail::embedding_name(base),
          source = std::move(source)](const std::string& name,
                                      const std::vector<Index>& shape) -> HostTensor {
    for (const detail::LoraPlace& place : layout_of(adapter).places) {
      if (place.offset < 0 || name != detail::module_name(place.site) + ".weight") {
        continue;
      }
      const auto [a, b] = layout_of(adapter).pair(adapter.parameters(), place.site);
      detail::Matrix<T> product(backend, place.site.outputs, place.site.inputs);
      run(backend, ops::Gemm<T>{b.transposed(), a.transposed(), product.view()});
      const std::vector<T> change = download(backend, product.flat());
      const bool untied = tied && place.site.is_head();
      auto merged = detail::widen<float>(source(untied ? embedding : name, shape));
      require(merged.size() == change.size(), "tensor ", name, " has ", merged.size(),
              " values, but the adapter needs ", change.size());
      for (std::size_t i = 0; i < merged.size(); ++i) {
        merged[i] = static_cast<float>(merged[i] + place.scale * change[i]);
      }
      return merged;
    }
    return source(name, shape);
  };
}

}  // namespace cohort
