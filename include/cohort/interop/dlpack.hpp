// Views of DLPack tensors, which NumPy, JAX, CuPy and PyTorch all export.
//
// A view waits for nothing. `Cuda` is in order with CUDA's legacy default stream. For a tensor of
// another stream, call `Cuda::follow` with that, or give `Cuda::stream()` to its `__dlpack__`.
#pragma once

#include <dlpack/dlpack.h>

#include <algorithm>
#include <limits>
#include <string>

#include "cohort/interop/foreign.hpp"

namespace cohort {
namespace detail {

inline std::string element_name(DLDataType type) {
  constexpr int kBool = 6;  // kDLBool, which DLPack has from version 0.8
  const std::string kind = type.code == kDLInt      ? "int"
                           : type.code == kDLUInt   ? "uint"
                           : type.code == kDLFloat  ? "float"
                           : type.code == kDLBfloat ? "bfloat"
                                                    : concat("type ", type.code, " of width ");
  const std::string name = type.code == kBool && type.bits == 8 ? "bool" : concat(kind, type.bits);
  return type.lanes == 1 ? name : concat(name, "x", type.lanes);
}

inline ForeignTensor describe(const DLTensor& tensor) {
  require(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr),
          "view_as: the DLTensor has no shape");
  const DLDeviceType device = tensor.device.device_type;
  const bool managed = device == kDLCUDAManaged;
  ForeignTensor foreign{
      .data =
          tensor.data != nullptr ? static_cast<char*>(tensor.data) + tensor.byte_offset : nullptr,
      .element = element_name(tensor.dtype),
      .device = device == kDLCPU    ? "cpu"
                : device == kDLCUDA ? "cuda"
                                    : concat("DLPack device type ", static_cast<int>(device)),
      .on_host = device == kDLCPU || device == kDLCUDAHost || device == kDLROCMHost || managed,
      .on_device = device == kDLCUDA || device == kDLROCM || managed,
      .shape = {tensor.shape, tensor.shape + tensor.ndim},
      .strides = std::vector<Index>(tensor.ndim)};
  Index size = 1;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const Index extent = tensor.shape[axis];
    require(extent >= 0 && extent <= std::numeric_limits<Index>::max() / size, "view_as: axis ",
            axis, " of the DLTensor has the impossible size ", extent);
    // No strides means row-major.
    foreign.strides[axis] = tensor.strides != nullptr ? tensor.strides[axis] : size;
    size *= std::max<Index>(extent, 1);
  }
  return foreign;
}

}  // namespace detail

/// All the values of a contiguous tensor, row-major. T is its element type, const or not, and
/// Space is where it must lie. A tensor of bool may also be viewed as `const std::uint8_t`.
template <class T, class Space = Host>
View<T> view_as(const DLTensor& tensor) {
  return detail::describe(tensor).flat<T, Space>();
}

/// A tensor of two axes, with any strides.
template <class T, class Space = Host>
MatrixView<T> matrix_view_as(const DLTensor& tensor) {
  return detail::describe(tensor).matrix<T, Space>();
}

}  // namespace cohort
