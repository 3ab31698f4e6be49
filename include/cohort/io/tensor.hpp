// Reads a tensor whose shape is known beforehand, in the type it is stored in.
#pragma once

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

inline HostTensor read_tensor(const Safetensors& file, const std::string& name,
                              const std::vector<Index>& shape) {
  check_tensor_shape(file, name, shape);
  switch (file.info(name).dtype) {
    case DType::bf16:
      return file.read<bf16>(name);
    case DType::f16:
      return file.read<f16>(name);
    default:
      return file.read<float>(name);
  }
}

}  // namespace cohort::detail
