// The Communicator concept: a group of processes, and the three things that they do together.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <type_traits>
#include <vector>

#include "cohort/core/buffer.hpp"

namespace cohort {

/// A handle to a group of ranks, numbered from 0. Copies stand for the same group.
///
///     using space = Host;                       // or Device: where the views below lie
///     int rank() const;
///     int size() const;
///     void all_reduce(View<float>) const;       // and View<double>: the sum, in place
///     void all_gather(View<std::byte>) const;   // rank r brings piece r of size() equal pieces
///     void broadcast(View<std::byte>) const;    // from rank 0
///
/// Every rank makes the same calls in the same order, and all get the same bits. A call takes its
/// place in order among the backend's.
template <class C>
concept Communicator = std::copy_constructible<C> &&
    requires(const C& ranks, View<float> floats, View<double> doubles, View<std::byte> bytes) {
  typename C::space;
  { ranks.rank() } -> std::same_as<int>;
  { ranks.size() } -> std::same_as<int>;
  ranks.all_reduce(floats);
  ranks.all_reduce(doubles);
  ranks.all_gather(bytes);
  ranks.broadcast(bytes);
};

/// Holds any communicator of that space. By default it is this process alone.
template <class Space = Host>
class AnyCommunicator {
 public:
  using space = Space;

  AnyCommunicator() = default;

  template <class C>
  requires(!std::same_as<C, AnyCommunicator> && std::same_as<typename C::space, Space> &&
           Communicator<C>) AnyCommunicator(const C& ranks)
      : rank_(ranks.rank()),
        size_(ranks.size()),
        sum_floats_([ranks](View<float> values) { ranks.all_reduce(values); }),
        sum_doubles_([ranks](View<double> values) { ranks.all_reduce(values); }),
        all_gather_([ranks](View<std::byte> bytes) { ranks.all_gather(bytes); }),
        broadcast_([ranks](View<std::byte> bytes) { ranks.broadcast(bytes); }) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  void all_reduce(View<float> values) const { sum_floats_(values); }
  void all_reduce(View<double> values) const { sum_doubles_(values); }
  void all_gather(View<std::byte> bytes) const { all_gather_(bytes); }
  void broadcast(View<std::byte> bytes) const { broadcast_(bytes); }

 private:
  int rank_ = 0;
  int size_ = 1;
  std::function<void(View<float>)> sum_floats_ = [](View<float>) {};
  std::function<void(View<double>)> sum_doubles_ = [](View<double>) {};
  std::function<void(View<std::byte>)> all_gather_ = [](View<std::byte>) {};
  std::function<void(View<std::byte>)> broadcast_ = [](View<std::byte>) {};
};

/// Plain values as the bytes that a Communicator's `all_gather` and `broadcast` take.
template <class T>
View<std::byte> raw_bytes(View<T> values) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<std::byte*>(values.data()), values.size() * Index{sizeof(T)}};
}

namespace detail {

/// Runs a collective on values in the backend's memory, through the host if it needs that.
template <Backend B, Communicator C, class T, class F>
void in_reach(B& backend, const C& ranks, View<T> values, const F& collective) {
  if (ranks.size() == 1 || values.empty()) {
    return;
  }
  if constexpr (std::is_same_v<typename B::space, typename C::space>) {
    collective(values);
  } else {
    static_assert(std::is_same_v<typename C::space, Host>,
                  "a communicator of devices needs a backend on a device");
    std::vector<T> staged = download(backend, values);
    collective(view(staged));
    cohort::copy(backend, values, view(staged), Direction::to_backend);
  }
}

}  // namespace detail

/// Replaces values in the backend's memory with their sum over the ranks.
template <Backend B, Communicator C, class T>
void all_reduce(B& backend, const C& ranks, View<T> values) {
  detail::in_reach(backend, ranks, values, [&](View<T> own) { ranks.all_reduce(own); });
}

/// Replaces values in the backend's memory with those of rank 0.
template <Backend B, Communicator C, class T>
void broadcast(B& backend, const C& ranks, View<T> values) {
  detail::in_reach(backend, ranks, values, [&](View<T> own) { ranks.broadcast(raw_bytes(own)); });
}

/// Each rank's `value`, which is plain bytes on the host.
template <Backend B, Communicator C, class T>
std::vector<T> all_gather(B& backend, const C& ranks, const T& value) {
  std::vector<T> all(ranks.size(), value);
  if constexpr (std::is_same_v<typename C::space, Host>) {
    ranks.all_gather(raw_bytes(view(all)));
  } else if (ranks.size() > 1) {
    Buffer<T> staged = upload(backend, all);
    ranks.all_gather(raw_bytes(view(staged)));
    all = download(backend, staged);
  }
  return all;
}

}  // namespace cohort
