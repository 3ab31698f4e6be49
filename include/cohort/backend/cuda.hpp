// The tuned backend for NVIDIA GPUs. Compile with nvcc, and link cohort::cuda.
#pragma once

#include <cstddef>
#include <string>

#include "cohort/backend/cuda/device.hpp"
#include "cohort/backend/cuda/runtime.hpp"

namespace cohort {

/// How many GPUs the process can use. With no driver or no GPU, it throws an InputError.
inline int cuda_devices() {
  return detail::gpu::count_devices();
}

/// All the memory of a GPU, in bytes.
inline Index cuda_memory(int device = 0) {
  return static_cast<Index>(detail::gpu::properties_of(device).totalGlobalMem);
}

/// One stream of one GPU, with our own tensor-core kernels for the model's ops in float. No result
/// depends on what else is in a batch. Copies share their stream, and calls from several threads
/// take turns. Each call makes this GPU the calling thread's current device.
class Cuda : public detail::gpu::DeviceBackend<detail::gpu::CudaRuntime> {
  using Runtime = detail::gpu::CudaRuntime;

 public:
  explicit Cuda(CudaOptions options = {}) : DeviceBackend(options) {}

  int device() const { return options_of(*this).device; }

  std::string name() const {
    return queue_of(*this).with_runtime([](Runtime& runtime) { return runtime.name(); });
  }

  std::string description() const { return concat("cuda (", name(), ")"); }

  /// All the memory of its GPU.
  Index device_bytes() const { return cuda_memory(device()); }

  std::size_t free_bytes() const {
    return queue_of(*this).with_runtime([](Runtime& runtime) { return runtime.free_bytes(); });
  }

  /// The most that has been allocated at once.
  std::size_t peak_bytes() const {
    return queue_of(*this).with_runtime([](Runtime& runtime) { return runtime.peak_bytes(); });
  }

  /// For work of your own, which then follows all earlier calls. Ask for it each time: while a
  /// graph is being captured, it is another.
  cudaStream_t stream() const {
    return queue_of(*this).with_runtime([](Runtime& runtime) { return runtime.stream(); });
  }

  /// Makes later calls wait for the work that `other` has now. They always wait for the legacy
  /// default stream.
  void follow(cudaStream_t other) const {
    queue_of(*this).with_runtime([&](Runtime& runtime) { runtime.follow(other); });
  }

  /// Lets another GPU of this process read and write this backend's memory.
  void share_with(int device) const {
    queue_of(*this).with_runtime([&](Runtime& runtime) { runtime.share_with(device); });
  }
};

template <>
inline constexpr bool batch_invariant<Cuda> = true;

}  // namespace cohort
