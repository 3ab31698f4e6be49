// The calls into the CUDA runtime: one stream, its memory pool, launches and graphs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>

#include "cohort/backend/cuda/instructions.hpp"
#include "cohort/backend/cuda/status.hpp"
#include "cohort/core/backend.hpp"

namespace cohort::detail::gpu {

/// Every status is checked. That of a release cannot be thrown, so the next call throws it.
class CudaRuntime {
  template <class Handle>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

 public:
  using Graph = Owned<cudaGraphExec_t>;

  explicit CudaRuntime(int device) : device_(device) {
    const cudaDeviceProp properties = properties_of(device);
    name_ = properties.name;
    processors_ = properties.multiProcessorCount;
    require(properties.major >= 8, "cuda: ", name_, " has compute capability ", properties.major,
            '.', properties.minor, ", and bf16 tensor cores need 8.0 or later");
    require(properties.memoryPoolsSupported != 0, "cuda: ", name_,
            " has no stream-ordered memory pools under this driver");

    enter();
    // A blocking stream follows the default one, on which PyTorch works. But to capture it would
    // make any other thread's use of the default stream an error.
    stream_ = make_stream(cudaStreamDefault);
    capture_stream_ = make_stream(cudaStreamNonBlocking);
    make_pool();
  }

  CudaRuntime(const CudaRuntime&) = delete;
  CudaRuntime& operator=(const CudaRuntime&) = delete;

  ~CudaRuntime() {
    note(cudaSetDevice(device_));
    note(cudaStreamSynchronize(stream_.get()));
  }

  const std::string& name() const { return name_; }
  Index processors() const { return processors_; }

  /// Where work goes now: to the GPU, or into the graph that is being captured.
  cudaStream_t stream() {
    enter();
    return (capturing_ ? capture_stream_ : stream_).get();
  }

  void follow(cudaStream_t other) {
    enter();
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cudaEventCreate");
    const Owned<cudaEvent_t> owned = own(event, cudaEventDestroy);
    check(cudaEventRecord(event, other), "cudaEventRecord");
    check(cudaStreamWaitEvent(stream_.get(), event), "cudaStreamWaitEvent");
  }

  /// Does nothing where the two have no direct link, since then nothing uses one.
  void share_with(int device) {
    int linked = 0;
    if (device != device_) {
      check(cudaDeviceCanAccessPeer(&linked, device, device_), "cudaDeviceCanAccessPeer");
    }
    if (linked != 0) {
      cudaMemAccessDesc access{};
      access.location.type = cudaMemLocationTypeDevice;
      access.location.id = device;
      access.flags = cudaMemAccessFlagsProtReadWrite;
      check(cudaMemPoolSetAccess(pool_.get(), &access, 1), "cudaMemPoolSetAccess");
    }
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

  template <class Kernel>
  void launch(Kernel kernel) {
    const Index blocks = kernel.blocks();
    require(blocks <= std::numeric_limits<std::int32_t>::max(), "cuda: ", blocks,
            " blocks are too many for one launch");
    using Shared = typename Kernel::Shared;
    constexpr int kShared = std::is_empty_v<Shared> ? 0 : sizeof(Shared);
    static_assert(kShared <= kMostShared && alignof(Shared) <= alignof(Words));
    const cudaStream_t current = stream();
    if constexpr (kShared > 48 << 10) {
      check(cudaFuncSetAttribute(run_kernel<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kShared),
            "cudaFuncSetAttribute");
    }
    void* arguments[] = {&kernel};
    check(cudaLaunchKernel(run_kernel<Kernel>, dim3(static_cast<unsigned>(blocks)),
                           dim3(kThreadsOf<Kernel>), arguments, kShared, current),
          "cudaLaunchKernel");
  }

  /// The launches that `work` makes, which do not run now.
  Graph capture(const std::function<void()>& work) {
    enter();
    check(cudaStreamBeginCapture(capture_stream_.get(), cudaStreamCaptureModeThreadLocal),
          "cudaStreamBeginCapture");
    capturing_ = true;
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    capturing_ = false;
    cudaGraph_t graph = nullptr;
    const cudaError_t status = cudaStreamEndCapture(capture_stream_.get(), &graph);
    const Owned<cudaGraph_t> owned = own(graph, cudaGraphDestroy);
    if (failure) {
      std::rethrow_exception(failure);
    }
    check(status, "cudaStreamEndCapture");
    cudaGraphExec_t ready = nullptr;
    check(cudaGraphInstantiateWithFlags(&ready, graph, 0), "cudaGraphInstantiate");
    // Any thread may end it, without the queue's lock, so its status is not noted.
    return {ready, cudaGraphExecDestroy};
  }

  void replay(const Graph& graph) {
    check(cudaGraphLaunch(graph.get(), stream()), "cudaGraphLaunch");
  }

 private:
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

  Owned<cudaStream_t> make_stream(unsigned flags) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreate");
    return own(stream, cudaStreamDestroy);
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
  Index processors_ = 0;
  bool capturing_ = false;
  Owned<cudaStream_t> stream_;
  Owned<cudaStream_t> capture_stream_;
  Owned<cudaMemPool_t> pool_;
};

}  // namespace cohort::detail::gpu
