// `--backend cuda`, with NCCL between the ranks.
#include "backends/gpu_engine.hpp"
#include "cohort/backend/cuda.hpp"
#include "cohort/dist/nccl.hpp"

namespace cohort::examples {
namespace {

AnyCommunicator<Device> join_gpus(const Cuda& cuda, const AnyCommunicator<>& hosts) {
  return Nccl(cuda, hosts);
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
