// Reads a tensor whose shape is known beforehand, in the type it is stored in.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/io/safetensors.hpp"
#include "cohort/model/model.hpp"

namespace cohort::detail {

inline void check_tensor_shape(const Safetensors& file, const std::string& name,
                               const std::vector<Index>& shape) {
  const TensorInfo& info = file.info(name);
  require(info.shape == shape, info.file.string(), ": tensor '", name, "' has shape [",
          join_names(info.shape), "], but the config needs [", join_names(shape), "]");
}

template <class W>
bool all_finite(const std::vector<W>& values) {
  unsigned damaged = 0;  // no early exit, so that the loop vectorises
  for (const W value : values) {
    if constexpr (std::is_same_v<W, f16>) {
      damaged |= (value.bits & 0x7C00U) == 0x7C00U ? 1 : 0;
    } else {
      damaged |= std::isfinite(value + 0.0F) ? 0 : 1;
    }
  }
  return damaged == 0;
}

template <class W>
std::vector<W> finite(const Safetensors& file, const std::string& name, std::vector<W> values) {
  require(all_finite(values), file.info(name).file.string(), ": tensor '", name,
          "' holds values that are not finite; the file is corrupt, or its training diverged");
  return values;
}

template <class W>
std::vector<W> read_finite(const Safetensors& file, const std::string& name) {
  return finite(file, name, file.read<W>(name));
}

/// Reads no byte outside the part.
template <class W>
std::vector<W> read_finite(const Safetensors& file, const std::string& name, Index width,
                           TensorPart part) {
  std::vector<W> values(part.rows.count * part.columns.count);
  const Index stretch = part.columns.count == width ? std::ssize(values) : part.columns.count;
  for (Index row = 0; row * stretch < std::ssize(values); ++row) {
    file.read_part(name, (part.rows.first + row) * width + part.columns.first,
                   view(values).slice(row * stretch, stretch));
  }
  return finite(file, name, std::move(values));
}

inline const std::string kHeadName = "lm_head.weight";

/// The name without the multimodal wrapper's.
inline std::string text_name(const std::string& name) {
  return name.starts_with(kMultimodalRoot) ? "model." + name.substr(kMultimodalRoot.size()) : name;
}

/// The file's name for a tensor. Some multimodal checkpoints nest their text model the other way,
/// and some text models keep the names that they had in one.
inline std::string stored_name(const Safetensors& file, const std::string& name) {
  const std::string plain = text_name(name);
  const std::string inner = plain.starts_with("model.") ? plain.substr(sizeof("model")) : plain;
  for (const std::string& other :
       {name, "language_model." + plain, concat(kMultimodalRoot, inner)}) {
    if (file.contains(other)) {
      return other;
    }
  }
  return name;
}

/// The same, but of tied embeddings and head a file may keep either one.
inline std::string stored_name(const Safetensors& file, const ModelConfig& config,
                               const std::string& name) {
  const std::string own = stored_name(file, name);
  const std::string head = stored_name(file, kHeadName);
  const bool as_head = config.tied_head && name == embedding_name(config) && !file.contains(own);
  return as_head && file.contains(head) ? head : own;
}

inline HostTensor read_tensor(const Safetensors& file, const std::string& name,
                              const std::vector<Index>& shape,
                              std::optional<TensorPart> part = {}) {
  check_tensor_shape(file, name, shape);
  const auto read = [&]<class W>(W) -> HostTensor {
    return part && file.info(name).dtype == dtype_of<W>
               ? read_finite<W>(file, name, whole_tensor(shape).columns.count, *part)
               : read_finite<W>(file, name);  // which refuses a type that it cannot read
  };
  switch (file.info(name).dtype) {
    case DType::bf16:
      return read(bf16());
    case DType::f16:
      return read(f16());
    default:
      return read(0.0F);
  }
}

}  // namespace cohort::detail
