// Views of libtorch tensors. The header includes nothing of libtorch, so it suits any version.
//
// A view waits for nothing. `Cuda` is in order with PyTorch's default stream. For a tensor of
// another stream, first call `Cuda::follow` with that, and `synchronize` before it goes on.
#pragma once

#include <string>
#include <type_traits>
#include <utility>

#include "cohort/interop/foreign.hpp"

namespace cohort {
namespace detail {

template <class Tensor>
concept TorchTensor = requires(const Tensor& tensor) {
  tensor.scalar_type();
  tensor.requires_grad();
  tensor.data_ptr();
};

inline std::string element_name_from_torch(const std::string& name) {
  constexpr std::pair<const char*, const char*> kNames[] = {
      {"Float", "float32"}, {"Double", "float64"}, {"Half", "float16"},  {"BFloat16", "bfloat16"},
      {"Char", "int8"},     {"Short", "int16"},    {"Int", "int32"},     {"Long", "int64"},
      {"Byte", "uint8"},    {"UInt16", "uint16"},  {"UInt32", "uint32"}, {"UInt64", "uint64"},
      {"Bool", "bool"}};
  for (const auto& [theirs, ours] : kNames) {
    if (name == theirs) {
      return ours;
    }
  }
  return name;
}

template <class T, TorchTensor Tensor>
ForeignTensor describe(const Tensor& tensor) {
  require(tensor.defined(), "view_as: the tensor is undefined");
  require(tensor.has_storage() && !tensor.is_nested(),
          "view_as: the tensor is sparse, nested or opaque; it must be dense");
  require(!tensor.is_neg(), "view_as: the tensor is a lazy negation; call resolve_neg()");
  require(std::is_const_v<T> || !tensor.requires_grad(),
          "view_as: autograd would not see a write to this tensor; detach it, or view it as const");
  return {.data = tensor.is_cpu() || tensor.is_cuda() ? tensor.data_ptr() : nullptr,
          .element = element_name_from_torch(toString(tensor.scalar_type())),
          .device = tensor.device().str(),
          .on_host = tensor.is_cpu(),
          .on_device = tensor.is_cuda(),
          .shape = {tensor.sizes().begin(), tensor.sizes().end()},
          .strides = {tensor.strides().begin(), tensor.strides().end()}};
}

}  // namespace detail

/// All the values of a contiguous tensor, row-major. T is its element type, const or not, and
/// Space is where it must lie. A tensor of bool may also be viewed as `const std::uint8_t`.
/// The view does not keep the tensor alive.
template <class T, class Space = Host, detail::TorchTensor Tensor>
View<T> view_as(const Tensor& tensor) {
  return detail::describe<T>(tensor).template flat<T, Space>();
}

/// A tensor of two axes, with any strides.
template <class T, class Space = Host, detail::TorchTensor Tensor>
MatrixView<T> matrix_view_as(const Tensor& tensor) {
  return detail::describe<T>(tensor).template matrix<T, Space>();
}

}  // namespace cohort
