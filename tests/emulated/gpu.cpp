// `--backend cuda` on a machine with two emulated GPUs, in the place of examples/backends/cuda.cu.
//
//     COHORT_EMULATED_MB       the memory that each one reports; 80,000 by default
//     COHORT_EMULATED_COUNTS   a file. They then only count, and each engine adds a line of JSON
#include <cstdlib>
#include <fstream>

#include "backends/gpu_engine.hpp"
#include "kernels/emulated.hpp"

namespace cohort::test {
namespace {

class CountsFile {
 public:
  CountsFile(Emulated gpu, const char* path) : gpu_(std::move(gpu)), file_(path, std::ios::app) {
    runtime_of(gpu_).computes = false;
  }

  CountsFile(const CountsFile&) = delete;
  CountsFile& operator=(const CountsFile&) = delete;

  ~CountsFile() {
    const EmulatedRuntime& runtime = runtime_of(gpu_);
    file_ << R"({"peak_bytes": )" << runtime.memory.peak_bytes()
          << R"(, "launches_after_decoding": )" << runtime.counts.launches - decoded_ << "}\n";
  }

  void note_decoding() { decoded_ = runtime_of(gpu_).counts.launches; }

 private:
  Emulated gpu_;
  std::ofstream file_;
  Index decoded_ = 0;
};

class EmulatedGpu : public Emulated {
 public:
  explicit EmulatedGpu(CudaOptions options) : Emulated(options) {
    runtime_of(*this).memory.guarded = true;
    if (const char* path = std::getenv("COHORT_EMULATED_COUNTS")) {
      counts_ = std::make_shared<CountsFile>(*this, path);
    }
  }

  static std::string description() { return "cuda (emulated)"; }
  static Index device_bytes() { return examples::gpu_bytes(); }

  std::function<void()> record(const std::function<void()>& work) {
    std::function<void()> replay = Emulated::record(work);
    if (!replay || !counts_) {
      return replay;
    }
    return [replay, counts = counts_] {
      replay();
      counts->note_decoding();
    };
  }

 private:
  std::shared_ptr<CountsFile> counts_;
};

/// As NCCL's, its calls take their place among the launches, and in a graph.
struct EmulatedNccl {
  using space = Device;

  Emulated gpu;
  AnyCommunicator<> hosts;

  int rank() const { return hosts.rank(); }
  int size() const { return hosts.size(); }

  template <class T>
  void all_reduce(View<T> values) const {
    runtime_of(gpu).enqueue([hosts = hosts, values] { hosts.all_reduce(values); });
  }

  void all_gather(View<std::byte> bytes) const {
    runtime_of(gpu).enqueue([hosts = hosts, bytes] { hosts.all_gather(bytes); });
  }

  void broadcast(View<std::byte> bytes) const {
    runtime_of(gpu).enqueue([hosts = hosts, bytes] { hosts.broadcast(bytes); });
  }
};

}  // namespace
}  // namespace cohort::test

template <>
inline constexpr bool cohort::batch_invariant<cohort::test::EmulatedGpu> = true;

namespace cohort::examples {

const char* cuda_lacking() {
  return nullptr;
}

Index gpu_bytes() {
  const char* const megabytes = std::getenv("COHORT_EMULATED_MB");
  return (megabytes != nullptr ? std::atol(megabytes) : 80'000) * kMegabyte;
}

std::unique_ptr<Engine> make_cuda_engine(int local_rank, const EngineOptions& options) {
  const auto join = [](const test::Emulated& gpu, const AnyCommunicator<>& hosts) {
    return AnyCommunicator<Device>(test::EmulatedNccl{gpu, hosts});
  };
  return make_gpu_engine(own_gpu<test::EmulatedGpu>(local_rank, [] { return 2; }), options, join);
}

}  // namespace cohort::examples
