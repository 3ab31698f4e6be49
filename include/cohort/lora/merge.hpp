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
      const detail::Site& site = place.site;
      if (place.offset < 0 || name != detail::weight_name(site)) {
        continue;
      }
      auto merged = detail::widen<float>(source(tied && site.is_head() ? embedding : name, shape));
      const Index each = site.outputs * site.inputs;
      require(std::ssize(merged) == site.matrices() * each, "tensor ", name, " has ", merged.size(),
              " values, but the adapter needs ", site.matrices() * each);
      detail::Matrix<T> product(backend, site.outputs, site.inputs);
      for (Index expert = 0; expert < site.matrices(); ++expert) {
        const auto [a, b] = layout_of(adapter).pair(adapter.parameters(), site, expert);
        run(backend, ops::Gemm<T>{b.transposed(), a.transposed(), product.view()});
        float* weight = &merged[expert * each];
        for (const T change : download(backend, product.flat())) {
          *weight = static_cast<float>(*weight + place.scale * change);
          ++weight;
        }
      }
      return merged;
    }
    return source(name, shape);
  };
}

}  // namespace cohort
