// Reads a tensor whose shape is known beforehand, in the type it is stored in.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "cohort/io/safetensors.hpp"
#include "cohort/model/model.hpp"

namespace cohort::detail {

inline std::string shape_text(const std::vector<Index>& shape) {
  std::string text;
  for (const Index size : shape) {
    text += concat(text.empty() ? "" : ", ", size);
  }
  return "[" + text + "]";
}

inline void check_tensor_shape(const Safetensors& file, const std::string& name,
                               const std::vector<Index>& shape) {
  const TensorInfo& info = file.info(name);
  if (info.shape != shape) {
    fail(info.file.string(), ": tensor '", name, "' has shape ", shape_text(info.shape),
         ", but the config needs ", shape_text(shape));
  }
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
std::vector<W> read_finite(const Safetensors& file, const std::string& name) {
  std::vector<W> values = file.read<W>(name);
  require(all_finite(values), file.info(name).file.string(), ": tensor '", name,
          "' holds values that are not finite; the file is corrupt, or its training diverged");
  return values;
}

inline HostTensor read_tensor(const Safetensors& file, const std::string& name,
                              const std::vector<Index>& shape) {
  check_tensor_shape(file, name, shape);
  switch (file.info(name).dtype) {
    case DType::bf16:
      return read_finite<bf16>(file, name);
    case DType::f16:
      return read_finite<f16>(file, name);
    default:
      return read_finite<float>(file, name);
  }
}

}  // namespace cohort::detail
