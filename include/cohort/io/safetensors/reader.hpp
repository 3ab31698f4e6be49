// Reads tensors from one safetensors file, or from the shards of a model folder.
#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"
#include "cohort/core/number.hpp"
#include "cohort/core/view.hpp"
#include "cohort/io/safetensors/format.hpp"

namespace cohort {

/// Named tensors on disk. Opening checks every header and reads no tensor, so memory holds only
/// what `read` returns. Threads may read at the same time.
class Safetensors {
 public:
  explicit Safetensors(const std::filesystem::path& file) : source_(file.string()) { add(file); }

  /// Opens model.safetensors, or else the shards that model.safetensors.index.json lists.
  static Safetensors open_folder(const std::filesystem::path& folder) {
    require(is_directory(detail::status_of(folder)), "there is no folder ", folder.string());
    if (detail::is_there(folder / detail::kWeightsFile)) {
      return Safetensors(folder / detail::kWeightsFile);
    }
    const auto index = folder / detail::kShardIndexFile;
    require(detail::is_there(index), folder.string(), " has neither ", detail::kWeightsFile,
            " nor ", detail::kShardIndexFile, "; weights must be in safetensors format");
    Safetensors all;
    all.source_ = folder.string();
    for (const auto& [shard, names] : detail::read_shard_index(index)) {
      all.add(folder / shard);
      for (const std::string& name : names) {
        require(all.contains(name) && all.info(name).file == folder / shard, index.string(),
                " puts tensor '", name, "' in ", shard, ", which lacks it");
      }
    }
    return all;
  }

  /// In alphabetical order.
  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(tensors_.size());
    for (const auto& [name, info] : tensors_) {
      names.push_back(name);
    }
    return names;
  }

  bool contains(const std::string& name) const { return tensors_.contains(name); }

  const TensorInfo& info(const std::string& name) const {
    const auto found = tensors_.find(name);
    require(found != tensors_.end(), source_, " has no tensor '", name, "'");
    return found->second;
  }

  /// Where shards disagree, the first has its way.
  const SafetensorsMetadata& metadata() const { return metadata_; }

  /// A tensor's values, row-major. T is the stored type or a wider one: nothing is ever rounded.
  template <class T>
  std::vector<T> read(const std::string& name) const {
    static_assert(dtype_of<T> != DType::other, "T must be bf16, f16, float or double");
    switch (info(name).dtype) {
      case DType::bf16:
        return widen<T, bf16>(name);
      case DType::f16:
        return widen<T, f16>(name);
      case DType::f32:
        return widen<T, float>(name);
      case DType::f64:
        return widen<T, double>(name);
      case DType::other:
        break;
    }
    refuse(name, "only BF16, F16, F32 and F64 can be read");
  }

  /// Fills `values` with a tensor's row-major values from `first` on. T is the stored type.
  template <class T>
  void read_part(const std::string& name, Index first, View<T> values) const {
    const TensorInfo& tensor = info(name);
    if (tensor.dtype != dtype_of<T>) {
      refuse(name, "a part of it is read only in that type");
    }
    constexpr Index kBytes = sizeof(T);
    require(first >= 0 && values.size() <= tensor.bytes / kBytes - first, source_, ": tensor '",
            name, "' has no ", values.size(), " values from ", first, " on");
    files_.at(tensor.file)
        .read_at(tensor.offset + first * kBytes, values.data(), values.size() * kBytes);
  }

  /// A tensor as it is stored, whatever its type.
  std::string read_bytes(const std::string& name) const {
    return read_bytes(name, 0, info(name).bytes);
  }

  /// So many of its bytes from `first` on.
  std::string read_bytes(const std::string& name, Index first, Index count) const {
    const TensorInfo& tensor = info(name);
    require(first >= 0 && count >= 0 && count <= tensor.bytes - first, source_, ": tensor '", name,
            "' has no ", count, " bytes from ", first, " on");
    std::string bytes(static_cast<std::size_t>(count), '\0');
    files_.at(tensor.file).read_at(tensor.offset + first, bytes.data(), count);
    return bytes;
  }

 private:
  Safetensors() = default;

  void add(const std::filesystem::path& path) {
    const File& file = files_.try_emplace(path, path).first->second;
    detail::SafetensorsHeader header = detail::read_safetensors_header(file);
    metadata_.merge(header.metadata);
    tensors_.merge(header.tensors);
    if (!header.tensors.empty()) {
      const std::string& name = header.tensors.begin()->first;
      fail("tensor '", name, "' is in both ", info(name).file.string(), " and ", path.string());
    }
  }

  [[noreturn]] void refuse(const std::string& name, const std::string& reason) const {
    fail(info(name).file.string(), ": tensor '", name, "' is ", info(name).dtype_name, "; ",
         reason);
  }

  template <class T, class Stored>
  std::vector<T> widen(const std::string& name) const {
    const Index count = info(name).bytes / Index{sizeof(Stored)};
    if constexpr (std::is_same_v<T, Stored>) {
      std::vector<T> values(count);
      read_part(name, 0, view(values));
      return values;
    } else if constexpr (sizeof(T) > sizeof(Stored)) {
      std::vector<T> values(count);
      std::vector<Stored> block;
      for (Index first = 0; first < count; first += std::ssize(block)) {
        block.resize(std::min(Index{1} << 16, count - first));
        read_part(name, first, view(block));
        std::copy(block.begin(), block.end(), values.begin() + first);
      }
      return values;
    } else {
      refuse(name,
             concat("reading it as ", detail::kStoredTypes[static_cast<int>(dtype_of<T>)].name,
                    " would round it"));
    }
  }

  std::string source_;
  std::map<std::filesystem::path, File> files_;
  std::map<std::string, TensorInfo> tensors_;
  SafetensorsMetadata metadata_;
};

}  // namespace cohort
