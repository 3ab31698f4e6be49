// NCCL on the devices present, with a thread for each: its collectives, and both kinds of
// parallelism against one device.
#pragma once

#include "cohort/dist/nccl.hpp"
//
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <thread>
#include <vector>

#include "../support/rank_checks.hpp"

namespace cohort::test {

/// Threads as ranks, with as much of a communicator as NCCL needs to start: one broadcast.
class ThreadRanks {
 public:
  using space = Host;

  struct Mailbox {
    std::mutex mutex;
    std::condition_variable filled;
    std::vector<std::byte> bytes;
  };

  ThreadRanks(Mailbox& mailbox, int rank, int size)
      : mailbox_(&mailbox), rank_(rank), size_(size) {}

  int rank() const { return rank_; }
  int size() const { return size_; }
  void all_reduce(View<float>) const { throw Error("threads only broadcast"); }
  void all_reduce(View<double>) const { throw Error("threads only broadcast"); }
  void all_gather(View<std::byte>) const { throw Error("threads only broadcast"); }

  void broadcast(View<std::byte> bytes) const {
    std::unique_lock<std::mutex> lock(mailbox_->mutex);
    if (rank_ == 0) {
      mailbox_->bytes.assign(bytes.begin(), bytes.end());
      mailbox_->filled.notify_all();
    }
    mailbox_->filled.wait(lock, [this] { return !mailbox_->bytes.empty(); });
    std::memcpy(bytes.data(), mailbox_->bytes.data(), mailbox_->bytes.size());
  }

 private:
  Mailbox* mailbox_;
  int rank_;
  int size_;
};

/// `tolerance` is relative, and must allow for the backend's products, which may round their inputs
/// to bf16. A failure ends the process with status 1, since the other threads would wait for ever.
template <class Gpu>
void check_nccl(int devices, double tolerance = 2e-2) {
  expect(devices >= 1, "there is no device");
  const LayerSpec layer{
      AttentionSpec{.heads = 16, .key_heads = 4, .head_size = 64, .qkv_bias = true},
      GatedMlpSpec{.intermediate = 256}};
  const ModelConfig config{
      .vocabulary = 1104, .hidden = 128, .layers = std::vector(2, layer), .context = 96};
  ThreadRanks::Mailbox mailbox;
  const auto run_rank = [&](int rank) {
    try {
      Gpu gpu({.device = rank});
      const Nccl ranks(gpu, ThreadRanks(mailbox, rank, devices));
      check_collectives(gpu, ranks);
      check_data_parallel(gpu, ranks, random_model(gpu, config), tolerance);
      const double gap = check_tensor_parallel(gpu, ranks, config, tolerance);
      expect(gap <= 10 * tolerance, "the log-prob gap is ", gap);
      if (rank == 0) {
        std::printf("NCCL on %d devices: the split model's log-prob gap is %g\n", devices, gap);
      }
    } catch (const std::exception& error) {
      std::fprintf(stderr, "NCCL, rank %d: %s\n", rank, error.what());
      std::_Exit(1);
    }
  };
  std::vector<std::thread> threads;
  for (int rank = 0; rank < devices; ++rank) {
    threads.emplace_back(run_rank, rank);
  }
  for (std::thread& thread : threads) {
    thread.join();
  }
}

}  // namespace cohort::test
