// Lists of any types that go to a backend in one copy, since a GPU waits for each.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "cohort/core/buffer.hpp"

namespace cohort::detail {

/// A list's place depends only on the sizes of those before it.
class Parcel {
 public:
  /// `send` points `arrived` at the backend's copy of the values.
  template <class U>
  void add(const std::vector<U>& values, View<const U>& arrived) {
    const Index offset = round_up(size(), alignof(std::max_align_t));
    const auto* first = reinterpret_cast<const std::byte*>(values.data());
    bytes_.resize(offset);
    bytes_.insert(bytes_.end(), first, first + values.size() * sizeof(U));
    deliveries_.emplace_back([&arrived, offset, count = std::ssize(values)](std::byte* start) {
      arrived = {reinterpret_cast<const U*>(start + offset), count};
    });
  }

  Index size() const { return std::ssize(bytes_); }

  /// Into the start of `room`, which must be large enough.
  template <Backend B>
  void send(B& backend, Buffer<std::byte>& room) const {
    cohort::copy(backend, view(room).slice(0, size()), view(bytes_), Direction::to_backend);
    for (const auto& deliver : deliveries_) {
      deliver(room.data());
    }
  }

  /// Into memory of its own, which it returns.
  template <Backend B>
  Buffer<std::byte> send(B& backend) const {
    Buffer<std::byte> room(backend, size());
    send(backend, room);
    return room;
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<std::function<void(std::byte*)>> deliveries_;
};

}  // namespace cohort::detail
