// All of the Cuda backend but its calls into CUDA, which `Runtime` makes. It is plain C++.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "cohort/backend/cuda/adamw.hpp"
#include "cohort/backend/cuda/attention.hpp"
#include "cohort/backend/cuda/attention_backward.hpp"
#include "cohort/backend/cuda/cells.hpp"
#include "cohort/backend/cuda/delta_sweep.hpp"
#include "cohort/backend/cuda/gemm.hpp"
#include "cohort/backend/cuda/head.hpp"
#include "cohort/backend/cuda/heads.hpp"
#include "cohort/backend/cuda/matmul.hpp"
#include "cohort/backend/cuda/norm.hpp"
#include "cohort/backend/cuda/pages.hpp"
#include "cohort/backend/cuda/queue.hpp"
#include "cohort/backend/cuda/sample.hpp"
#include "cohort/backend/cuda/top_tokens.hpp"

namespace cohort {

struct CudaOptions {
  int device = 0;

  /// Rounds each activation to one bf16 for the frozen products, as PyTorch does, and not to a sum
  /// of two. That halves the work of the tensor cores, and keeps 8 bits in place of 16. The
  /// modes bf16, int8 and int4 do so anyway.
  bool round_activations = false;

  bool graphs = true;  ///< whether decoding steps are replayed as CUDA graphs; no result changes
};

namespace detail::gpu {

template <class Runtime>
class DeviceBackend {
 public:
  using space = Device;
  using base_backend = DeviceBackend;
  static constexpr bool computes_in_bf16 = true;

  template <class W>
  static constexpr Packing packing = kPacking;

  explicit DeviceBackend(CudaOptions options = {})
      : options_(options), queue_(std::make_shared<Queue<Runtime>>(options.device)) {}

  Allocation allocate(std::size_t bytes) { return queue_->allocate(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    queue_->copy(to, from, bytes, direction);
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

  /// Calls `work`, and returns what launches its graph, if it can have one.
  std::function<void()> record(const std::function<void()>& work) {
    if (options_.graphs) {
      return queue_->record(work);
    }
    work();
    return {};
  }

  /// Waits for all work so far, and throws if any of it failed.
  void synchronize() { queue_->synchronize(); }

  /// For the library's own use.
  friend Queue<Runtime>& queue_of(const DeviceBackend& backend) { return *backend.queue_; }
  friend const CudaOptions& options_of(const DeviceBackend& backend) { return backend.options_; }

 private:
  CudaOptions options_;
  std::shared_ptr<Queue<Runtime>> queue_;
};

}  // namespace detail::gpu
}  // namespace cohort
