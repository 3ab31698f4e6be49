// The safetensors format: its element types, and the checks on a file's header.
//
// A file is the header's length in 8 little-endian bytes, the header in JSON, and the tensors'
// bytes, row-major and little-endian, with no gap between them.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/core/number.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

static_assert(std::endian::native == std::endian::little, "tensors are read as they are stored");

/// The DType of a C++ type.
template <class T>
inline constexpr DType dtype_of = std::is_same_v<T, bf16>     ? DType::bf16
                                  : std::is_same_v<T, f16>    ? DType::f16
                                  : std::is_same_v<T, float>  ? DType::f32
                                  : std::is_same_v<T, double> ? DType::f64
                                                              : DType::other;

/// What a header says of one tensor.
struct TensorInfo {
  DType dtype = DType::other;
  std::vector<Index> shape{};
  std::filesystem::path file{};
  std::string dtype_name{};  ///< As the file spells it: "BF16", "I64".
  Index offset = 0;          ///< Of the first byte, from the start of the file.
  Index bytes = 0;
};

using SafetensorsMetadata = std::map<std::string, std::string>;

namespace detail {

inline constexpr Index kMaxSafetensorsHeader = 100'000'000;  // the format's own limit
inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";
inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kShardIndexFile = "model.safetensors.index.json";

struct StoredType {
  std::string_view name;
  Index bits;
  DType dtype = DType::other;
};

// The first four are in the order of DType.
inline constexpr StoredType kStoredTypes[] = {{"BF16", 16, DType::bf16},
                                              {"F16", 16, DType::f16},
                                              {"F32", 32, DType::f32},
                                              {"F64", 64, DType::f64},
                                              {"BOOL", 8},
                                              {"I8", 8},
                                              {"U8", 8},
                                              {"I16", 16},
                                              {"U16", 16},
                                              {"I32", 32},
                                              {"U32", 32},
                                              {"I64", 64},
                                              {"U64", 64},
                                              {"C64", 64},
                                              {"F4", 4},
                                              {"F6_E2M3", 6},
                                              {"F6_E3M2", 6},
                                              {"F8_E4M3", 8},
                                              {"F8_E5M2", 8},
                                              {"F8_E8M0", 8},
                                              {"F8_E4M3FNUZ", 8},
                                              {"F8_E5M2FNUZ", 8}};

/// The bytes that a shape takes, checked against overflow.
inline Index tensor_bytes(const std::vector<Index>& shape, Index bits, std::string_view what) {
  for (const Index extent : shape) {
    require(extent >= 0, what, ": its shape has the negative size ", extent);
    require(extent == 0 || bits <= std::numeric_limits<Index>::max() / 2 / extent, what,
            ": its shape is too large");
    bits *= extent;
  }
  require(bits % 8 == 0, what, ": its shape and type do not fill whole bytes");
  return bits / 8;
}

struct SafetensorsHeader {
  std::map<std::string, TensorInfo> tensors;
  SafetensorsMetadata metadata;
};

inline std::string read_header_text(const File& file) {
  const std::string name = file.path().string();
  std::uint64_t length = 0;
  file.read_at(0, &length, sizeof(length));
  require(std::string_view(reinterpret_cast<const char*>(&length), sizeof(length)) != "version ",
          name, " is a Git LFS pointer, not the weights; run 'git lfs pull'");
  require(length <= static_cast<std::uint64_t>(kMaxSafetensorsHeader), name,
          " is corrupt or not a safetensors file: it gives its header ", length, " bytes");
  require(static_cast<Index>(length) <= file.size() - 8, name, " is truncated: its header needs ",
          length, " bytes, and the file has ", file.size());
  std::string text(length, '\0');
  file.read_at(8, text.data(), std::ssize(text));
  return text;
}

// A parsed object has already lost all but the last of equal keys. `text` is valid JSON.
inline void refuse_repeated_keys(std::string_view text, std::string_view what) {
  std::set<std::string> keys;
  std::ignore = Json::parse(text, [&](int depth, Json::parse_event_t event, const Json& key) {
    if (depth == 1 && event == Json::parse_event_t::key) {
      const auto& name = key.get_ref<const std::string&>();
      require(keys.insert(name).second, what, " lists '", name, "' twice");
    }
    return depth == 0;
  });
}

inline TensorInfo parse_tensor_info(const Json& entry, const File& file, Index data_start,
                                    std::string_view what) {
  const auto range = field<std::vector<Index>>(entry, "data_offsets", what);
  require(range.size() == 2 && range[0] >= 0 && range[0] <= range[1], what,
          ": 'data_offsets' must be a start and an end, in that order");
  require(range[1] <= file.size() - data_start, what, ": the file is truncated; the tensor ends ",
          range[1] - (file.size() - data_start), " bytes past its end");
  TensorInfo info{.shape = field<std::vector<Index>>(entry, "shape", what),
                  .file = file.path(),
                  .dtype_name = field<std::string>(entry, "dtype", what),
                  .offset = data_start + range[0],
                  .bytes = range[1] - range[0]};
  for (const StoredType& type : kStoredTypes) {
    if (type.name == info.dtype_name) {
      info.dtype = type.dtype;
      const Index needed = tensor_bytes(info.shape, type.bits, what);
      require(needed == info.bytes, what, ": its shape and type need ", needed,
              " bytes, but it has ", info.bytes);
    }
  }
  return info;
}

inline void check_no_gap_or_overlap(const SafetensorsHeader& header, const File& file, Index end) {
  std::vector<std::tuple<Index, Index, std::string_view>> spans;
  for (const auto& [name, info] : header.tensors) {
    spans.emplace_back(info.offset, info.bytes, name);
  }
  std::sort(spans.begin(), spans.end());
  const std::string what = concat(file.path().string(), " is corrupt: ");
  std::string_view previous;
  for (const auto& [offset, bytes, name] : spans) {
    require(offset >= end, what, "tensors '", previous, "' and '", name, "' overlap");
    require(offset == end, what, "there is a hole of ", offset - end, " bytes before '", name, "'");
    end += bytes;
    previous = name;
  }
  require(end == file.size(), what, file.size() - end, " bytes follow the last tensor");
}

inline SafetensorsHeader read_safetensors_header(const File& file) {
  const std::string text = read_header_text(file);
  const std::string what = concat("the header of ", file.path().string());
  const Json json = parse_json(text, what);
  const Json metadata = field<Json>(json, kSafetensorsMetadataKey, what, Json::object());
  require(metadata.is_object(), what, ": its metadata must be an object");
  refuse_repeated_keys(text, what);

  SafetensorsHeader header;
  for (const auto& item : metadata.items()) {
    header.metadata[item.key()] = field<std::string>(metadata, item.key(), what);
  }
  const Index data_start = 8 + std::ssize(text);
  for (const auto& item : json.items()) {
    if (item.key() != kSafetensorsMetadataKey) {
      header.tensors[item.key()] =
          parse_tensor_info(item.value(), file, data_start,
                            concat(file.path().string(), ": tensor '", item.key(), "'"));
    }
  }
  check_no_gap_or_overlap(header, file, data_start);
  return header;
}

/// The tensors that an index lists for each shard. A shard is a file beside the index.
inline std::map<std::string, std::vector<std::string>> read_shard_index(
    const std::filesystem::path& path) {
  const Json weight_map = field<Json>(read_json(path), "weight_map", path.string());
  require(weight_map.is_object() && !weight_map.empty(), path.string(),
          ": 'weight_map' must map tensors to files");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto& item : weight_map.items()) {
    const auto shard = field<std::string>(weight_map, item.key(), path.string());
    require(!shard.empty() && !shard.starts_with('.') &&
                shard.find_first_of(std::string_view("/\\\0", 3)) == std::string::npos,
            path.string(), ": the shard '", shard, "' must be the name of a file in its folder");
    shards[shard].push_back(item.key());
  }
  return shards;
}

}  // namespace detail
}  // namespace cohort
