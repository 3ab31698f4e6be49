// A GPU for each rank, with NCCL between them.
#include "backends/backends.hpp"
#include "cohort/backend/cuda.hpp"
#include "cohort/engine/local.hpp"

#if defined(COHORT_WITH_NCCL)
#include "cohort/dist/nccl.hpp"
#endif

namespace cohort::examples {
namespace {

/// Rank i of a machine takes its GPU i.
Cuda own_gpu(int local_rank) {
  try {
    require(local_rank < cuda_devices(), "this machine has ", local_ranks(),
            " ranks, but they see ", cuda_devices(), " GPUs; start one rank for each");
    return Cuda({.device = local_rank});
  } catch (const InputError& error) {
    if (job_size() > 1) {  // the others would wait for this rank, so the job must end
      throw Error(error.what());
    }
    throw;
  }
}

AnyCommunicator<Device> on_gpus([[maybe_unused]] const Cuda& cuda, const AnyCommunicator<>& hosts) {
  if (hosts.size() == 1) {
    return {};
  }
#if defined(COHORT_WITH_NCCL)
  return Nccl(cuda, hosts);
#else
  throw InputError(
      "this program was built without NCCL, which several GPUs need; install it and build again");
#endif
}

}  // namespace

Index gpu_bytes() {
  cuda_devices();
  return cuda_memory();
}

std::unique_ptr<Engine> make_cuda_engine(int local_rank, const EngineOptions& options) {
  const Cuda cuda = own_gpu(local_rank);
  Grid<Device> grid{on_gpus(cuda, options.grid.tensor), on_gpus(cuda, options.grid.replicas)};
  return std::make_unique<LocalEngine<Cuda, Device>>(cuda, options, std::move(grid));
}

}  // namespace cohort::examples
