// Writes an adapter in GGUF version 3, the format that llama.cpp loads with --lora.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/io/adapter_snapshot.hpp"

namespace cohort {
namespace detail {

/// The places 0 to `count`, where each run of outer × inner blocks from `first` on is transposed.
inline std::vector<Index> regrouped(Index count, Index first = 0, Index outer = 1, Index inner = 1,
                                    Index block = 1) {
  std::vector<Index> order(count);
  for (Index i = 0; i < count; ++i) {
    const Index within = i < first ? 0 : (i - first) / block % (outer * inner);
    order[i] = i + (within % outer * inner + within / outer - within) * block;
  }
  return order;
}

/// Some rows and columns of a matrix, or of each one of a stack, in the order that is listed.
struct GgufTensor {
  std::string name{};
  ops::MatrixStack<const float> values{};
  std::vector<Index> rows{};
  std::vector<Index> columns{};
  Index experts = 0;

  /// Row after row, and padded to the format's alignment.
  std::vector<float> stored() const {
    std::vector<float> dense;
    for (Index expert = 0; expert < std::max<Index>(experts, 1); ++expert) {
      for (const Index row : rows) {
        for (const Index column : columns) {
          dense.push_back(values[expert](row, column));
        }
      }
    }
    dense.resize(stored_bytes() / sizeof(float));
    return dense;
  }

  std::size_t stored_bytes() const {
    return aligned(std::max<Index>(experts, 1) * rows.size() * columns.size() * sizeof(float));
  }

  static std::size_t aligned(std::size_t bytes) {
    constexpr std::size_t kAlignment = 32;
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }
};

inline std::string gguf_header(std::string_view architecture, float alpha,
                               const std::vector<GgufTensor>& tensors) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint32_t kVersion = 3;
  constexpr std::uint32_t kFloatValue = 6;
  constexpr std::uint32_t kStringValue = 8;
  constexpr std::uint32_t kFloatTensor = 0;
  std::string bytes = "GGUF";
  const auto put = [&](auto number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  const auto put_text = [&](std::string_view text) {
    put(std::uint64_t{text.size()});
    bytes += text;
  };
  const std::array<std::string_view, 2> texts[] = {{"general.architecture", architecture},
                                                   {"general.type", "adapter"},
                                                   {"adapter.type", "lora"}};
  put(kVersion);
  put(std::uint64_t{tensors.size()});
  put(std::uint64_t{std::size(texts) + 1});
  for (const auto& [key, value] : texts) {
    put_text(key);
    put(kStringValue);
    put_text(value);
  }
  put_text("adapter.lora.alpha");
  put(kFloatValue);
  put(alpha);

  std::uint64_t offset = 0;
  for (const GgufTensor& tensor : tensors) {
    put_text(tensor.name);
    put(std::uint32_t{tensor.experts > 0 ? 3U : 2U});  // dimensions, the fastest first
    put(std::uint64_t{tensor.columns.size()});
    put(std::uint64_t{tensor.rows.size()});
    if (tensor.experts > 0) {
      put(static_cast<std::uint64_t>(tensor.experts));
    }
    put(kFloatTensor);
    put(offset);
    offset += tensor.stored_bytes();
  }
  bytes.resize(GgufTensor::aligned(bytes.size()));
  return bytes;
}

/// One of llama.cpp's matrices, as outputs and inputs of a site.
struct GgufMatrix {
  std::string_view name;
  std::vector<Index> outputs;
  std::vector<Index> inputs;
};

/// What llama.cpp's converter makes of a site. It parts most experts' gates from their ups, and
/// orders a delta net's heads by their place among those that share keys.
inline std::vector<GgufMatrix> gguf_matrices(const ModelConfig& model, const Site& site) {
  const bool whole = site.piece.count > 0 && model.gguf.joined;
  if (whole && !site.opens_module()) {
    return {};
  }
  GgufMatrix own{whole ? site.whole_gguf : site.gguf, regrouped(site.outputs),
                 regrouped(site.inputs)};
  require(!own.name.empty(), "llama.cpp cannot adapt ", site.name,
          "; leave it out of the targets, or merge the adapter and convert the merged model");
  const auto part = [](const std::vector<Index>& all, Stretch some) {
    return std::vector(all.begin() + some.first, all.begin() + some.end());
  };
  if (own.name == "ffn_gate_exps") {
    const Index half = site.outputs / 2;
    const auto both = site.interleaved ? regrouped(site.outputs, 0, half, 2) : own.outputs;
    return {{"ffn_gate_exps", part(both, {0, half}), own.inputs},
            {"ffn_up_exps", part(both, {half, half}), own.inputs}};
  }
  if (site.job == Job::attention) {
    if (const auto* net = std::get_if<DeltaNetSpec>(&model.layers[site.layer].mixer)) {
      std::vector<Index>& heads = site.split == Split::inputs ? own.inputs : own.outputs;
      const Index first = whole ? 2 * net->key_heads * net->key_size : 0;
      heads = regrouped(std::ssize(heads), first, net->key_heads, net->heads / net->key_heads,
                        (std::ssize(heads) - first) / net->heads);
    }
  }
  own.outputs = whole ? own.outputs : part(own.outputs, site.part().rows);
  if (model.gguf.interleaved && site.rotated_head > 0) {
    const Index first = own.outputs[0];
    own.outputs = regrouped(std::ssize(own.outputs), 0, 2, site.rotated_head / 2);
    std::ranges::for_each(own.outputs, [first](Index& output) { output += first; });
  }
  return {own};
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
          "of the targets, or merge the adapter and convert the merged model");
  std::vector<detail::GgufTensor> tensors;
  for (const detail::LoraPlace& place : layout.places) {
    const detail::Site& site = place.site;
    if (place.offset < 0) {
      continue;
    }
    const auto [a, b] = layout.pair(view(adapter.parameters), site);
    const std::vector<Index> ranks = detail::regrouped(place.rank);
    for (const auto& [own, outputs, inputs] : detail::gguf_matrices(model, site)) {
      const std::string name =
          concat(site.is_head() ? "" : concat("blk.", site.layer, '.'), own, ".weight.lora_");
      tensors.push_back(
          {name + "a", {a.transposed(), place.pair_size()}, ranks, inputs, site.experts});
      tensors.push_back(
          {name + "b", {b.transposed(), place.pair_size()}, outputs, ranks, site.experts});
    }
  }
  const auto alpha = static_cast<float>(adapter.config.alpha);
  AtomicWriter writer(file);
  writer.write(detail::gguf_header(model.gguf.architecture, alpha, tensors));
  for (const detail::GgufTensor& tensor : tensors) {
    writer.write(tensor.stored().data(), tensor.stored_bytes());
  }
  writer.commit();
}

}  // namespace cohort
