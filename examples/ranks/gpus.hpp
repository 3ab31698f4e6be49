// A GPU for each rank, with NCCL between them. For nvcc only.
#pragma once

#include "cohort/backend/cuda.hpp"
#include "ranks/job.hpp"

#if defined(COHORT_WITH_NCCL)
#include "cohort/dist/nccl.hpp"
#endif

namespace cohort::ranks {

/// Rank i of a machine takes its GPU i.
inline Cuda own_gpu(const Grid<>& grid) {
  try {
    require(grid.local_rank < cuda_devices(), "this machine has ", local_ranks(),
            " ranks, but they see ", cuda_devices(), " GPUs; start one rank for each");
    return Cuda({.device = grid.local_rank});
  } catch (const InputError& error) {
    end_job_if_shared(error);
  }
}

/// Every rank must call it.
inline Grid<Device> on_gpus([[maybe_unused]] const Cuda& cuda, const Grid<>& grid) {
  const auto join = [&](const AnyCommunicator<>& hosts) -> AnyCommunicator<Device> {
    if (hosts.size() == 1) {
      return {};
    }
#if defined(COHORT_WITH_NCCL)
    return Nccl(cuda, hosts);
#else
    throw InputError(
        "this program was built without NCCL, which several GPUs need; install it and build again");
#endif
  };
  return {join(grid.tensor), join(grid.replicas), grid.local_rank};
}

}  // namespace cohort::ranks
