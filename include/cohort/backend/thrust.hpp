// A backend on any of Thrust's systems, with every op in its generic form.
#pragma once

#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/memory.h>
#include <thrust/system/cpp/execution_policy.h>

#include <cstddef>
#include <cstring>
#include <type_traits>

#include "cohort/core/backend.hpp"

namespace cohort {

/// `System` is `thrust::cuda::tag` (under nvcc), `thrust::omp::tag` or `thrust::cpp::tag`, with
/// that system's execution_policy.h included. The default follows THRUST_DEVICE_SYSTEM. Each output
/// is one thread's sum, so no result depends on the batch. Errors are Thrust's own exceptions.
template <class System = thrust::device_system_tag>
class Thrust {
  // The systems that run on the host all derive from the C++ one.
  static constexpr bool kOnHost =
      std::is_base_of_v<thrust::cpp::execution_policy<System>, System> ||
      std::is_same_v<System, thrust::cpp::tag>;

 public:
  using space = std::conditional_t<kOnHost, Host, Device>;

  Allocation allocate(std::size_t bytes) {
    void* block = thrust::raw_pointer_cast(thrust::malloc(System(), bytes));
    if (block == nullptr && bytes > 0) {
      throw std::bad_alloc();
    }
    return {block, [](void* data) {
              try {
                thrust::free(System(), thrust::pointer<void, System>(data));
              } catch (const std::exception&) {
                // A device's error lasts, so the next call throws it. A destructor may not.
              }
            }};
  }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    if constexpr (kOnHost) {
      std::memcpy(to, from, bytes);
    } else {
      char* target = static_cast<char*>(to);
      const char* source = static_cast<const char*>(from);
      const thrust::pointer<char, System> device_target(target);
      const thrust::pointer<const char, System> device_source(source);
      if (direction == Direction::to_backend) {
        thrust::copy_n(source, bytes, device_target);
      } else if (direction == Direction::to_host) {
        thrust::copy_n(device_source, bytes, target);
      } else {
        thrust::copy_n(device_source, bytes, device_target);
      }
    }
  }

  template <class F>
  void for_each(Index n, F f) {
    thrust::for_each_n(System(), thrust::counting_iterator<Index>(0), n, f);
  }
};

}  // namespace cohort
