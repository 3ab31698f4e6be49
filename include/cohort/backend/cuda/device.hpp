// All of the Cuda backend but its calls into CUDA, which `Runtime` makes. It is plain C++.
#pragma once

#include <cstddef>
#include <memory>

#include "cohort/backend/cuda/adamw.hpp"
#include "cohort/backend/cuda/attention_backward.hpp"
#include "cohort/backend/cuda/attention_decode.hpp"
#include "cohort/backend/cuda/cells.hpp"
#include "cohort/backend/cuda/head.hpp"
#include "cohort/backend/cuda/lora.hpp"
#include "cohort/backend/cuda/matmul.hpp"
#include "cohort/backend/cuda/norm.hpp"
#include "cohort/backend/cuda/queue.hpp"
#include "cohort/backend/cuda/sample.hpp"

namespace cohort {

struct CudaOptions {
  int device = 0;

  /// Rounds each activation to one bf16 for the frozen products, as PyTorch does, and not to a sum
  /// of two. That halves the work of the tensor cores, and keeps 8 bits in place of 16.
  bool round_activations = false;

  bool graphs = true;  ///< whether decoding steps are replayed as CUDA graphs; no result changes
};

namespace detail::gpu {

template <class Runtime>
class DeviceBackend {
 public:
  using space = Device;
  using base_backend = DeviceBackend;

  explicit DeviceBackend(CudaOptions options = {})
      : options_(options), queue_(std::make_shared<Queue<Runtime>>(options.device)) {}

  Allocation allocate(std::size_t bytes) { return queue_->allocate(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    queue_->with_runtime([&](Runtime& runtime) { runtime.copy(to, from, bytes, direction); });
  }

  template <class F>
  void for_each(Index n, F f) {
    queue_->launch(EachThread<F>{f, n});
  }

  template <class Op>
  requires requires(DeviceBackend& backend, const Op& op) { gpu::run_kernels(backend, op); }
  auto run(const Op& op) -> Handles<kAttentionScale | kAttentionWindow | kAttentionSoftcap |
                                    kPartialRope | kLoraTerms | kBf16Arithmetic | kWeightFormat> {
    gpu::run_kernels(*this, op);
    return {};
  }

  /// Calls `work`. Its launches become a graph once they have come twice with the same arguments.
  template <class Work>
  void repeated(const Work& work) {
    if (options_.graphs) {
      queue_->repeated(work);
    } else {
      work();
    }
  }

  /// Waits for all work so far, and throws if any of it failed.
  void synchronize() {
    queue_->with_runtime([](Runtime& runtime) { runtime.synchronize(); });
  }

  /// For the library's own use.
  friend Queue<Runtime>& queue_of(const DeviceBackend& backend) { return *backend.queue_; }
  friend const CudaOptions& options_of(const DeviceBackend& backend) { return backend.options_; }

 private:
  CudaOptions options_;
  std::shared_ptr<Queue<Runtime>> queue_;
};

}  // namespace detail::gpu
}  // namespace cohort
