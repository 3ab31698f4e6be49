// `--backend cuda`, with NCCL between the ranks.
#include "backends/gpu_engine.hpp"
#include "cohort/backend/cuda.hpp"

#if defined(COHORT_WITH_NCCL)
#include "cohort/dist/nccl.hpp"
#endif

namespace cohort::examples {
namespace {

AnyCommunicator<Device> join_gpus([[maybe_unused]] const Cuda& cuda,
                                  [[maybe_unused]] const AnyCommunicator<>& hosts) {
#if defined(COHORT_WITH_NCCL)
  return Nccl(cuda, hosts);
#else
  throw InputError(
      "this program was built without NCCL, which several GPUs need; install it and build again");
#endif
}

}  // namespace

const char* cuda_lacking() {
  return nullptr;
}

Index gpu_bytes() {
  return cuda_memory();
}

std::unique_ptr<Engine> make_cuda_engine(int local_rank, const EngineOptions& options) {
  return make_gpu_engine(own_gpu<Cuda>(local_rank, cuda_devices), options, join_gpus);
}

}  // namespace cohort::examples
