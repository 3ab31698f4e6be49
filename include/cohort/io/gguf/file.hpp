// Writes a file in GGUF version 3: its metadata, and then its tensors one at a time.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/io/tensor.hpp"

namespace cohort::detail {

/// Values as the format spells them.
struct GgufBytes {
  static_assert(std::endian::native == std::endian::little);
  std::string bytes;

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(value));
    } else {
      put(std::uint64_t{std::string_view(value).size()});
      bytes += value;
    }
  }
};

/// Keys with their values. llama.cpp wants whole numbers in 32 bits, and others as floats.
class GgufMetadata {
 public:
  template <class T>
  void add(std::string_view key, const T& value) {
    open(key, type_of<T>(kUnsigned));
    put(value);
  }

  template <class T>
  void add(std::string_view key, const std::vector<T>& values) {
    open(key, kArray);
    out_.put(type_of<T>(kSigned));
    out_.put(std::uint64_t{values.size()});
    for (const T& value : values) {
      put(value);
    }
  }

  std::uint64_t size() const { return size_; }
  const std::string& bytes() const { return out_.bytes; }

 private:
  enum Type : std::uint32_t { kUnsigned = 4, kSigned, kFloat, kBool, kString, kArray };

  template <class T>
  static std::uint32_t type_of(Type whole) {
    return std::is_same_v<T, bool>       ? kBool
           : std::is_integral_v<T>       ? whole
           : std::is_floating_point_v<T> ? kFloat
                                         : kString;
  }

  void open(std::string_view key, std::uint32_t type) {
    ++size_;
    out_.put(key);
    out_.put(type);
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_floating_point_v<T>) {
      out_.put(static_cast<float>(value));
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      out_.put(static_cast<std::int32_t>(value));
    } else {
      out_.put(value);
    }
  }

  GgufBytes out_;
  std::uint64_t size_ = 0;
};

struct GgufTensor {
  std::string name{};
  std::vector<Index> shape{};  ///< the slowest axis first

  /// Fills in a row: one run of the last axis. The rows are asked for in order.
  std::function<void(Index row, std::vector<float>& values)> read{};
  DType dtype = DType::f32;  ///< or f16 or bf16

  Index columns() const { return shape.back(); }
  Index rows() const { return shape.size() > 1 ? whole_tensor(shape).rows.count : 1; }
  Index bytes() const { return rows() * columns() * (dtype == DType::f32 ? 4 : 2); }
};

/// A model's file while it is planned.
struct GgufPlan {
  GgufMetadata metadata{};
  std::vector<GgufTensor> tensors{};
  std::vector<std::string> warnings{};
};

template <class W>
void write_rows(AtomicWriter& writer, const GgufTensor& tensor) {
  std::vector<float> wide(tensor.columns());
  std::vector<W> stored(wide.size());
  for (Index row = 0; row < tensor.rows(); ++row) {
    tensor.read(row, wide);
    std::ranges::transform(wide, stored.begin(), nearest<W>);
    require(all_finite(stored), "GGUF: tensor '", tensor.name,
            "' would hold values too large for its type");
    writer.write(stored.data(), stored.size() * sizeof(W));
  }
}

/// Replaces `file` atomically.
inline void write_gguf(const std::filesystem::path& file, const GgufMetadata& metadata,
                       const std::vector<GgufTensor>& tensors) {
  constexpr std::uint32_t kVersion = 3;
  constexpr Index kAlignment = 32;
  GgufBytes header{"GGUF"};
  header.put(kVersion);
  header.put(std::uint64_t{tensors.size()});
  header.put(metadata.size());
  header.bytes += metadata.bytes();
  Index offset = 0;
  for (const GgufTensor& tensor : tensors) {
    header.put(tensor.name);
    header.put(static_cast<std::uint32_t>(tensor.shape.size()));
    std::for_each(tensor.shape.rbegin(), tensor.shape.rend(), [&](Index n) { header.put(n); });
    header.put(tensor.dtype == DType::f32 ? 0U : tensor.dtype == DType::f16 ? 1U : 30U);
    header.put(offset);
    offset += round_up(tensor.bytes(), kAlignment);
  }

  AtomicWriter writer(file);
  const auto pad = [&](Index bytes) {
    writer.write(std::string(round_up(bytes, kAlignment) - bytes, '\0'));
  };
  writer.write(header.bytes);
  pad(std::ssize(header.bytes));
  for (const GgufTensor& tensor : tensors) {
    const auto write = tensor.dtype == DType::f32   ? write_rows<float>
                       : tensor.dtype == DType::f16 ? write_rows<f16>
                                                    : write_rows<bf16>;
    write(writer, tensor);
    pad(tensor.bytes());
  }
  writer.commit();
}

}  // namespace cohort::detail
