// NCCL on the devices present, with a thread for each: its collectives, and both kinds of
// parallelism against one device.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cohort/dist/nccl.hpp"
#include "gpu/thread_ranks.hpp"
#include "support/rank_checks.hpp"

namespace cohort::test {

/// Gives the split model's log-prob gap. A failure ends the process with status 1, since the other
/// threads would wait for ever.
template <class Gpu>
double check_nccl(int devices) {
  constexpr double kTolerance = 2e-3;
  const LayerSpec layer{
      AttentionSpec{.heads = 16, .key_heads = 4, .head_size = 64, .qkv_bias = true},
      GatedMlpSpec{.intermediate = 256}};
  const ModelConfig config{
      .vocabulary = 1104, .hidden = 128, .layers = std::vector(2, layer), .context = 96};
  std::vector<double> gaps(devices);
  ThreadRanks::run(devices, [&](const ThreadRanks& hosts) {
    try {
      Gpu gpu({.device = hosts.rank()});
      const Nccl ranks(gpu, hosts);
      check_collectives(gpu, ranks);
      check_data_parallel(gpu, ranks, random_model(gpu, config), kTolerance);
      gaps[hosts.rank()] = check_tensor_parallel(gpu, ranks, config, kTolerance);
    } catch (const std::exception& error) {
      std::printf("FAILED NCCL, rank %d: %s\n", hosts.rank(), error.what());
      std::_Exit(1);
    }
  });
  return gaps[0];
}

}  // namespace cohort::test
