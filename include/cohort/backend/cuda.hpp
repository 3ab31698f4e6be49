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

/// One stream of one GPU, with cuBLAS and our own kernels for the model's ops in float. A run
/// repeats exactly, but cuBLAS orders its sums by the shape of the batch, so the sampler's and the
/// trainer's log-probs agree only to rounding. Copies share their stream, and calls from several
/// threads take turns. Each call makes this GPU the calling thread's current device.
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

  /// For work of your own, which then follows all earlier calls. Ask for it each time: the backend
  /// may be holding launches back.
  cudaStream_t stream() const {
    return queue_of(*this).with_runtime([](Runtime& runtime) { return runtime.stream(); });
  }
};

}  // namespace cohort
