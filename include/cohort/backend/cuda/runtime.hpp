// The calls into the CUDA runtime: one stream, its memory pool, launches and graphs.
#pragma once

#if !defined(__CUDACC__)
#error "cohort::Cuda needs nvcc: include cohort/backend/cuda.hpp from a .cu file"
#endif

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "cohort/backend/cuda/cublas.hpp"
#include "cohort/backend/cuda/status.hpp"
#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/backend.hpp"

namespace cohort::detail::gpu {

struct CudaThread {
  __device__ Index block() const { return blockIdx.x; }
  __device__ int id() const { return static_cast<int>(threadIdx.x); }
  __device__ void sync() const { __syncthreads(); }

  template <class T>
  __device__ T exchange(T value, int mask) const {
    return __shfl_xor_sync(0xFFFFFFFFU, value, mask);
  }
};

/// A kernel with shared memory waits at barriers, so it leaves registers for a second block.
template <class Kernel>
inline constexpr int kLeastBlocks = std::is_empty_v<typename Kernel::Shared> ? 0 : 2;

template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads, kLeastBlocks<Kernel>)
    run_kernel(const __grid_constant__ Kernel kernel) {
  __shared__ typename Kernel::Shared shared;
  kernel(CudaThread(), shared);
}

/// Every status is checked. That of a release cannot be thrown, so the next call throws it.
class CudaRuntime {
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

 public:
  using Graph = Owned<cudaGraphExec_t>;

  explicit CudaRuntime(int device) : device_(device) {
    const cudaDeviceProp properties = properties_of(device);
    name_ = properties.name;
    require(properties.major >= 8, "cuda: ", name_, " has compute capability ", properties.major,
            '.', properties.minor, ", and bf16 tensor cores need 8.0 or later");
    require(properties.memoryPoolsSupported != 0, "cuda: ", name_,
            " has no stream-ordered memory pools under this driver");

    enter();
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
    stream_ = own(stream, cudaStreamDestroy);
    make_pool();
    void* workspace = nullptr;
    check(cudaMalloc(&workspace, kWorkspaceBytes), "cudaMalloc");
    workspace_ = own(workspace, cudaFree);
    cublas_.emplace(stream, workspace, kWorkspaceBytes);
  }

  CudaRuntime(const CudaRuntime&) = delete;
  CudaRuntime& operator=(const CudaRuntime&) = delete;

  ~CudaRuntime() {
    note(cudaSetDevice(device_));
    note(cudaStreamSynchronize(stream_.get()));
  }

  const std::string& name() const { return name_; }

  cudaStream_t stream() {
    enter();
    return stream_.get();
  }

  /// What the device and the pool have left.
  std::size_t free_bytes() {
    enter();
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
    return free + pool_bytes(cudaMemPoolAttrReservedMemCurrent) -
           pool_bytes(cudaMemPoolAttrUsedMemCurrent);
  }

  std::size_t peak_bytes() { return pool_bytes(cudaMemPoolAttrUsedMemHigh); }

  void* allocate(std::size_t bytes) {
    void* block = nullptr;
    const cudaError_t status =
        cudaMallocFromPoolAsync(&block, bytes > 0 ? bytes : 1, pool_.get(), stream());
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();  // or the next user of CUDA would find it
      fail<Error>("cuda: ", name_, " is out of memory: ", bytes >> 20,
                  " MiB more are needed, with ", pool_bytes(cudaMemPoolAttrUsedMemCurrent) >> 20,
                  " MiB in use; use smaller micro-batches or a smaller cache");
    }
    check(status, "cudaMallocFromPoolAsync");
    return block;
  }

  void release(void* block) noexcept {
    note(cudaSetDevice(device_));
    note(cudaFreeAsync(block, stream_.get()));
  }

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    check(cudaMemcpyAsync(to, from, bytes, kind_of(direction), stream()), "cudaMemcpyAsync");
    if (direction != Direction::within_backend) {
      synchronize();
    }
  }

  void synchronize() { check(cudaStreamSynchronize(stream()), "a kernel or a copy"); }

  void launch(const Product& product) {
    enter();
    cublas_->multiply(product);
  }

  template <class Kernel>
  void launch(Kernel kernel) {
    const Index blocks = kernel.blocks();
    require(blocks <= std::numeric_limits<std::int32_t>::max(), "cuda: ", blocks,
            " blocks are too many for one launch");
    void* arguments[] = {&kernel};
    check(cudaLaunchKernel(run_kernel<Kernel>, dim3(static_cast<unsigned>(blocks)),
                           dim3(kBlockThreads), arguments, 0, stream()),
          "cudaLaunchKernel");
  }

  /// The launches that `work` makes, which do not run now.
  Graph capture(const std::function<void()>& work) {
    check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream_.get(), &graph);
    const Owned<cudaGraph_t> owned = own(graph, cudaGraphDestroy);
    if (failure) {
      std::rethrow_exception(failure);
    }
    check(status, "cudaStreamEndCapture");
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiateWithFlags(&ready, graph, 0), "cudaGraphInstantiate");
    return own(ready, cudaGraphExecDestroy);
  }

  void replay(const Graph& graph) {
    check(cudaGraphLaunch(graph.get(), stream()), "cudaGraphLaunch");
  }

 private:
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  // The current device belongs to the calling thread, and others may have changed it.
  void enter() {
    check(std::exchange(noted_, cudaSuccess), "an earlier release");
    check(cudaSetDevice(device_), "cudaSetDevice");
  }

  void note(cudaError_t status) noexcept { noted_ = noted_ == cudaSuccess ? status : noted_; }

  template <class Handle>
  Owned<Handle> own(Handle handle, cudaError_t (*destroy)(Handle)) {
    return {handle, [this, destroy](Handle owned) { note(destroy(owned)); }};
  }

  // By default a pool gives its memory back at each synchronisation.
  void make_pool() {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device_;
    cudaMemPool_t pool = nullptr;
    check(cudaMemPoolCreate(&pool, &properties), "cudaMemPoolCreate");
    pool_ = own(pool, cudaMemPoolDestroy);
    std::uint64_t kept = std::numeric_limits<std::uint64_t>::max();
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept),
          "cudaMemPoolSetAttribute");
  }

  std::size_t pool_bytes(cudaMemPoolAttr attribute) const {
    std::uint64_t bytes = 0;
    check(cudaMemPoolGetAttribute(pool_.get(), attribute, &bytes), "cudaMemPoolGetAttribute");
    return bytes;
  }

  static cudaMemcpyKind kind_of(Direction direction) {
    if (direction == Direction::within_backend) {
      return cudaMemcpyDeviceToDevice;
    }
    return direction == Direction::to_host ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice;
  }

  int device_;
  cudaError_t noted_ = cudaSuccess;
  std::string name_;
  Owned<cudaStream_t> stream_;
  Owned<cudaMemPool_t> pool_;
  Owned<void*> workspace_;
  std::optional<Cublas> cublas_;
};

}  // namespace cohort::detail::gpu
