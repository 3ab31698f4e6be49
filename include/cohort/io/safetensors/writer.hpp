// Writes a safetensors file, holding one tensor in memory at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <iterator>
#include <list>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/io/safetensors/format.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// A tensor to write. `bytes` is called once, when the tensor's turn comes.
struct SafetensorsEntry {
  std::string name{};
  DType dtype = DType::f32;
  std::vector<Index> shape{};
  std::function<std::string()> bytes{};
};

/// An entry whose type and bytes are those of the std::vector that `values()` returns.
template <class Values>
SafetensorsEntry safetensors_entry(std::string name, std::vector<Index> shape, Values values) {
  using T = typename std::remove_cvref_t<std::invoke_result_t<const Values&>>::value_type;
  static_assert(dtype_of<T> != DType::other, "the values must be bf16, f16, float or double");
  return {std::move(name), dtype_of<T>, std::move(shape), [values = std::move(values)] {
            const auto& data = values();
            return std::string(reinterpret_cast<const char*>(data.data()), data.size() * sizeof(T));
          }};
}

/// Replaces `path` atomically. Equal arguments give equal bytes. Wider types go first, which
/// aligns every tensor for readers that map the file; otherwise entries keep their order.
inline void write_safetensors(const std::filesystem::path& path,
                              std::vector<SafetensorsEntry> given,
                              const SafetensorsMetadata& metadata = {}) {
  const auto what = [&](const SafetensorsEntry& entry) {
    return concat(path.string(), ": tensor '", entry.name, "'");
  };
  const auto type = [&](const SafetensorsEntry& entry) {
    require(entry.dtype != DType::other, what(entry), " must be bf16, f16, f32 or f64");
    return detail::kStoredTypes[static_cast<int>(entry.dtype)];
  };
  const auto size = [&](const SafetensorsEntry& entry) {
    return detail::tensor_bytes(entry.shape, type(entry).bits, what(entry));
  };
  std::list<SafetensorsEntry> entries(std::move_iterator(given.begin()),
                                      std::move_iterator(given.end()));
  entries.sort([&](const auto& a, const auto& b) { return type(a).bits > type(b).bits; });

  Json header = Json::object();
  if (!metadata.empty()) {
    header[std::string(detail::kSafetensorsMetadataKey)] = metadata;
  }
  Index end = 0;
  for (const SafetensorsEntry& entry : entries) {
    require(!header.contains(entry.name) && entry.name != detail::kSafetensorsMetadataKey,
            what(entry), ": that name is taken");
    require(entry.bytes != nullptr, what(entry), " has no function for its bytes");
    const Index start = std::exchange(end, end + size(entry));
    header[entry.name] = {
        {"dtype", type(entry).name}, {"shape", entry.shape}, {"data_offsets", {start, end}}};
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception&) {
    fail(path.string(), ": tensor names and metadata must be valid UTF-8");
  }
  text.resize(round_up(std::ssize(text), 8), ' ');
  require(std::ssize(text) <= detail::kMaxSafetensorsHeader, path.string(), ": a header of ",
          text.size(), " bytes is more than the format allows");

  AtomicWriter writer(path);
  const std::uint64_t length = text.size();
  writer.write(&length, sizeof(length));
  writer.write(text);
  for (const SafetensorsEntry& entry : entries) {
    const std::string bytes = entry.bytes();
    require(std::ssize(bytes) == size(entry), what(entry), ": its shape and type need ",
            size(entry), " bytes, but it has ", bytes.size());
    writer.write(bytes);
  }
  writer.commit();
}

}  // namespace cohort
