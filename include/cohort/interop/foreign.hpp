// The checks that turn another library's tensor into a view. Nothing is ever copied or converted.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <type_traits>
#include <vector>

#include "cohort/core/backend.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/number.hpp"
#include "cohort/core/view.hpp"

namespace cohort::detail {

/// NumPy's name for an element type.
template <class T>
std::string element_name() {
  static_assert(std::is_arithmetic_v<T> || std::is_same_v<T, bf16> || std::is_same_v<T, f16>,
                "a tensor's elements are numbers, cohort::bf16 or cohort::f16");
  if constexpr (std::is_same_v<T, bool>) {
    return "bool";
  } else if constexpr (std::is_integral_v<T>) {
    return concat(std::is_signed_v<T> ? "int" : "uint", sizeof(T) * 8);
  } else {
    return concat(std::is_same_v<T, bf16> ? "bfloat" : "float", sizeof(T) * 8);
  }
}

/// A tensor as its own library describes it. Strides count elements.
struct ForeignTensor {
  void* data = nullptr;
  std::string element{};
  std::string device{};
  bool on_host = false;
  bool on_device = false;
  std::vector<Index> shape{};
  std::vector<Index> strides{};

  template <class T, class Space>
  View<T> flat() const {
    T* const values = checked_data<T, Space>();
    Index size = 1;
    for (auto axis = std::ssize(shape) - 1; axis >= 0 && !empty(); --axis) {
      require(shape[axis] == 1 || strides[axis] == size,
              "view_as: the tensor is not contiguous: axis ", axis, " has stride ", strides[axis],
              ", not ", size, "; make it contiguous, or use matrix_view_as");
      size *= shape[axis];
    }
    return {values, empty() ? 0 : size};
  }

  template <class T, class Space>
  MatrixView<T> matrix() const {
    T* const values = checked_data<T, Space>();
    require(shape.size() == 2, "matrix_view_as: the tensor has ", shape.size(), " axes, not 2");
    // An axis of one element may have any stride, and ops know contiguous rows by a stride of 1.
    const MatrixView<T> result{values, shape[0], shape[1], strides[0],
                               shape[1] > 1 ? strides[1] : 1};
    const Index down = std::abs(result.row_stride);
    const Index across = std::abs(result.column_stride);
    const bool apart = (across > 0 && (result.rows == 1 || down >= across * result.columns)) ||
                       (down > 0 && across >= down * result.rows);
    require(std::is_const_v<T> || apart || result.empty(), "matrix_view_as: with strides ",
            strides[0], " and ", strides[1],
            " the tensor's elements may overlap; view it as const");
    return result;
  }

 private:
  bool empty() const { return std::ranges::count(shape, 0) > 0; }

  template <class T, class Space>
  T* checked_data() const {
    static_assert(std::is_same_v<Space, Host> || std::is_same_v<Space, Device>);
    constexpr bool kHost = std::is_same_v<Space, Host>;
    require(kHost ? on_host : on_device, "view_as: the tensor is on ", device, ", not in ",
            kHost ? "host" : "device", " memory; move it, or name the backend's space");
    const std::string wanted = element_name<std::remove_const_t<T>>();
    const bool flags = element == "bool" && std::is_same_v<T, const std::uint8_t>;
    require(element == wanted || flags, "view_as: the tensor holds ", element, ", not ", wanted,
            "; convert it, or view it as what it is");
    require(data != nullptr || empty(), "view_as: the tensor has no memory");
    require(reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0,
            "view_as: the tensor's memory is not aligned for ", wanted);
    return static_cast<T*>(data);
  }
};

}  // namespace cohort::detail
