// The limits of a job that has no budget, and the memory that they go by.
#include "cohort/sys/free_memory.hpp"

#include <filesystem>
#include <fstream>

#include "cohort/train/memory.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

TEST_CASE("free memory is the system's, within the limits of every group above the process") {
  const Scratch scratch;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((scratch / name).parent_path());
    std::ofstream(scratch / name) << text;
  };
  const auto found = [&] { return detail::free_memory(scratch / "."); };
  write("proc/meminfo", "MemTotal: 90 kB\nMemFree: 1 kB\nMemAvailable:   50 kB\n");
  CHECK(found() == 51200);

  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  CHECK(found() == 51200);
  write("sys/fs/cgroup/job/memory.max", "9000\n");
  write("sys/fs/cgroup/job/memory.current", "5000\n");
  write("sys/fs/cgroup/job/memory.stat", "active_file 7\ninactive_file 2000\n");
  CHECK(found() == 6000);

  write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/a\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "800\n");
  CHECK(found() == 0);
  CHECK(detail::free_memory() > 0);
}

TEST_CASE("activations take what is free, and micro-batches do not depend on it") {
  const ModelConfig config = small_config();
  const MemoryJob job{.group_tokens = 4224};
  const MemoryPlan roomy = plan_free_memory(20'000 * kMegabyte, config, job);
  const MemoryPlan crowded = plan_free_memory(0, config, job);
  CHECK(roomy.sampler.kept_bytes > 14'000 * kMegabyte);
  CHECK(roomy.update.activation_bytes < 15'000 * kMegabyte);
  CHECK(crowded.sampler.kept_bytes == 256 * kMegabyte);
  CHECK((roomy.update.micro_batch_tokens == 4224 && crowded.update.micro_batch_tokens == 4224));
  CHECK(plan_free_memory(0, config, {}).update.micro_batch_tokens == kMicroBatchTokens);
}

TEST_CASE("a budget leaves room for the gaps between a large micro-batch's arrays") {
  const ModelConfig config = small_config();
  const auto unused = [&](Index tokens) {
    const MemoryJob job{.sequences = 0, .micro_batch_tokens = tokens};
    return 1000 * kMegabyte - pass_bytes(config, job) -
           plan_memory(1000 * kMegabyte, config, job).update.activation_bytes;
  };
  const Index arrays = 4224 * config.hidden * Index{sizeof(float)};
  CHECK(unused(4224) - unused(kMicroBatchTokens) > 2 * arrays);
}

}  // namespace cohort::test
