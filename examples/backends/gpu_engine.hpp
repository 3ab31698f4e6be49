// A GPU for each rank, whatever stands for the GPUs: CUDA's, or the tests' emulation of them.
#pragma once

#include "backends/backends.hpp"
#include "cohort/engine/local.hpp"

namespace cohort::examples {

/// Rank i of a machine takes its GPU i, of the `count()` that it sees.
template <class Gpu>
Gpu own_gpu(int local_rank, int (*count)()) {
  try {
    require(local_rank < count(), "this machine has ", local_ranks(), " ranks, but they see ",
            count(), " GPUs; start one rank for each");
    return Gpu({.device = local_rank});
  } catch (const InputError& error) {
    if (job_size() > 1) {  // the others would wait for this rank, so the job must end
      throw Error(error.what());
    }
    throw;
  }
}

/// `join(gpu, hosts)` gives the same ranks as `hosts`, for values in the GPUs' memory.
template <class Gpu, class Join>
std::unique_ptr<Engine> make_gpu_engine(const Gpu& gpu, const EngineOptions& options, Join join) {
  const auto on_gpus = [&](const AnyCommunicator<>& hosts) {
    return hosts.size() == 1 ? AnyCommunicator<Device>() : join(gpu, hosts);
  };
  Grid<Device> grid{on_gpus(options.grid.tensor), on_gpus(options.grid.replicas)};
  return std::make_unique<LocalEngine<Gpu, Device>>(gpu, options, std::move(grid));
}

}  // namespace cohort::examples
