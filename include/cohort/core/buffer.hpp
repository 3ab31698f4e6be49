// Typed arrays in a backend's memory, and copies in and out of them.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/backend.hpp"
#include "cohort/core/error.hpp"
#include "cohort/core/view.hpp"

namespace cohort {

/// Owns `size` values in a backend's memory. They start unspecified.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  Buffer() = default;

  template <Backend B>
  Buffer(B& backend, Index size) : size_(size) {
    require(size >= 0 && size <= PTRDIFF_MAX / static_cast<Index>(sizeof(T)),
            "Buffer: cannot hold ", size, " values");
    if (size > 0) {
      memory_ = backend.allocate(static_cast<std::size_t>(size) * sizeof(T));
    }
  }

  Buffer(Buffer&& other) noexcept
      : memory_(std::move(other.memory_)), size_(std::exchange(other.size_, 0)) {}

  Buffer& operator=(Buffer&& other) noexcept {
    memory_ = std::move(other.memory_);
    size_ = std::exchange(other.size_, 0);
    return *this;
  }

  T* data() { return static_cast<T*>(memory_.data()); }
  const T* data() const { return static_cast<const T*>(memory_.data()); }
  Index size() const { return size_; }
  bool empty() const { return size_ == 0; }

 private:
  Allocation memory_;
  Index size_ = 0;
};

template <class T>
View<T> view(Buffer<T>& buffer) {
  return {buffer.data(), buffer.size()};
}

template <class T>
View<const T> view(const Buffer<T>& buffer) {
  return {buffer.data(), buffer.size()};
}

/// Copies between views of the same size.
template <Backend B, class T>
void copy(B& backend, View<T> to, View<const std::type_identity_t<T>> from, Direction direction) {
  require(to.size() == from.size(), "copy: ", from.size(), " values do not fit ", to.size());
  if (!to.empty()) {
    backend.copy(to.data(), from.data(), static_cast<std::size_t>(to.size()) * sizeof(T),
                 direction);
  }
}

/// A backend's copy of a contiguous range in host memory.
template <Backend B, class Range>
auto upload(B& backend, const Range& values) {
  const auto from = view(values);
  Buffer<typename decltype(from)::value_type> buffer(backend, from.size());
  cohort::copy(backend, view(buffer), from, Direction::to_backend);
  return buffer;
}

/// A host copy of values in a backend's memory.
template <Backend B, class T>
std::vector<std::remove_const_t<T>> download(B& backend, View<T> values) {
  std::vector<std::remove_const_t<T>> host(static_cast<std::size_t>(values.size()));
  cohort::copy(backend, view(host), values, Direction::to_host);
  return host;
}

template <Backend B, class T>
std::vector<T> download(B& backend, const Buffer<T>& buffer) {
  return download(backend, view(buffer));
}

}  // namespace cohort
