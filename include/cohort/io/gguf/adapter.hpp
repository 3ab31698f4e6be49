// Writes an adapter as a GGUF file, which llama.cpp loads with --lora.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "cohort/io/adapter_snapshot.hpp"
#include "cohort/io/gguf/file.hpp"
#include "cohort/io/gguf/matrices.hpp"

namespace cohort {
namespace detail {

/// Some rows and columns of a matrix, or of each one of a stack, in the order that is listed.
inline GgufTensor gathered(std::string name, Index experts, const std::vector<Index>& rows,
                           const std::vector<Index>& columns,
                           ops::MatrixStack<const float> values) {
  const auto read = [=](Index row, std::vector<float>& out) {
    const auto matrix = values[row / std::ssize(rows)];
    std::ranges::transform(columns, out.begin(),
                           [&](Index column) { return matrix(rows[row % rows.size()], column); });
  };
  return {std::move(name), stack_shape(experts, rows, columns), read};
}

}  // namespace detail

/// Replaces `file` atomically, in f32. It fits a base that llama.cpp's own converter made.
inline void save_gguf_adapter(const ModelConfig& model, const AdapterSnapshot& given,
                              const std::filesystem::path& file) {
  require(!model.gguf.architecture.empty(), "GGUF: the model's config names no architecture");
  const AdapterSnapshot adapter = detail::with_one_scale(model, given);
  const detail::LoraLayout layout = detail::layout_in(model, adapter);
  require(!model.tied_head || !layout.adapts_head(),
          "llama.cpp cannot adapt lm_head where it is tied to the embeddings; leave it out "
          "of the targets, or merge the adapter into a .gguf file");
  std::vector<detail::GgufTensor> tensors;
  for (const detail::LoraPlace& place : layout.places) {
    const detail::Site& site = place.site;
    if (place.offset < 0) {
      continue;
    }
    const auto [a, b] = layout.pair(view(adapter.parameters), site);
    const std::vector<Index> ranks = detail::regrouped(place.rank);
    for (const auto& [own, outputs, inputs] : detail::gguf_matrices(model, site)) {
      const std::string name = detail::gguf_name(site.layer, own) + ".weight.lora_";
      using Stack = ops::MatrixStack<const float>;
      tensors.push_back(detail::gathered(name + "a", site.experts, ranks, inputs,
                                         Stack{a.transposed(), place.pair_size()}));
      tensors.push_back(detail::gathered(name + "b", site.experts, outputs, ranks,
                                         Stack{b.transposed(), place.pair_size()}));
    }
  }
  detail::GgufMetadata metadata;
  metadata.add("general.architecture", model.gguf.architecture);
  metadata.add("general.type", "adapter");
  metadata.add("adapter.type", "lora");
  metadata.add("adapter.lora.alpha", adapter.config.alpha);
  detail::write_gguf(file, metadata, tensors);
}

}  // namespace cohort
