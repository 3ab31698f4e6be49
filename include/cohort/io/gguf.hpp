// Writes an adapter in GGUF version 3, the format that llama.cpp loads with --lora.
#pragma once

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

inline std::string gguf_name(const Site& site, bool whole) {
  require(!site.gguf.empty(), "llama.cpp cannot adapt ", site.name,
          "; leave it out of the targets, or merge the adapter and convert the merged model");
  return concat(site.is_head() ? "" : concat("blk.", site.layer, '.'),
                whole ? site.whole_gguf : site.gguf, ".weight");
}

struct GgufTensor {
  std::string name{};
  MatrixView<const float> values{};

  /// If not 0, the two halves of each run of this many rows are interleaved.
  Index head_size = 0;

  /// Row after row, and padded to the format's alignment.
  std::vector<float> stored() const {
    std::vector<float> dense(stored_bytes() / sizeof(float));
    for (Index row = 0; row < values.rows; ++row) {
      const Index within = head_size == 0 ? 0 : row % head_size;
      const Index from = row - within + within / 2 + within % 2 * (head_size / 2);
      for (Index column = 0; column < values.columns; ++column) {
        dense[row * values.columns + column] = values(from, column);
      }
    }
    return dense;
  }

  std::size_t stored_bytes() const { return aligned(values.rows * values.columns * sizeof(float)); }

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
    put(std::uint32_t{2});  // dimensions, the fastest first
    put(static_cast<std::uint64_t>(tensor.values.columns));
    put(static_cast<std::uint64_t>(tensor.values.rows));
    put(kFloatTensor);
    put(offset);
    offset += tensor.stored_bytes();
  }
  bytes.resize(GgufTensor::aligned(bytes.size()));
  return bytes;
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
  for (const detail::Site& site : detail::sites_of(model)) {
    const bool whole = site.piece.count > 0 && model.gguf.joined;
    if (layout.adapts(site) && (site.opens_module() || !whole)) {
      const auto [a, b] = layout.pair(view(adapter.parameters), site);
      const detail::Stretch rows = whole ? detail::Stretch{0, site.outputs} : site.part().rows;
      const std::string name = detail::gguf_name(site, whole);
      tensors.push_back({name + ".lora_a", a.transposed(), 0});
      tensors.push_back({name + ".lora_b", b.slice_columns(rows.first, rows.count).transposed(),
                         model.gguf.interleaved ? site.rotated_head : 0});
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
