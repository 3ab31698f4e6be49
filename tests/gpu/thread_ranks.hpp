// Threads as ranks, with as much of a communicator as NCCL needs to start.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <functional>
#include <thread>
#include <vector>

#include "cohort/dist/communicator.hpp"

namespace cohort::test {

class ThreadRanks {
 public:
  using space = Host;

  /// Calls `work` on a thread for each rank, and waits for them all.
  static void run(int size, const std::function<void(const ThreadRanks&)>& work) {
    Meeting meeting{.brought = std::vector<View<std::byte>>(size)};
    pthread_barrier_init(&meeting.barrier, nullptr, size);
    std::vector<std::thread> threads;
    threads.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back(work, ThreadRanks(meeting, rank));
    }
    for (std::thread& thread : threads) {
      thread.join();
    }
    pthread_barrier_destroy(&meeting.barrier);
  }

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(meeting_->brought.size()); }
  void all_reduce(View<float>) const { throw Error("threads do not sum"); }
  void all_reduce(View<double>) const { throw Error("threads do not sum"); }
  void all_gather(View<std::byte> bytes) const { exchange(bytes, size()); }
  void broadcast(View<std::byte> bytes) const { exchange(bytes, 1); }

 private:
  struct Meeting {
    pthread_barrier_t barrier{};
    std::vector<View<std::byte>> brought{};
  };

  ThreadRanks(Meeting& meeting, int rank) : meeting_(&meeting), rank_(rank) {}

  // Takes each of so many equal pieces from the rank of that number.
  void exchange(View<std::byte> bytes, int pieces) const {
    meeting_->brought[rank_] = bytes;
    pthread_barrier_wait(&meeting_->barrier);
    const Index piece = bytes.size() / pieces;
    for (int from = 0; from < pieces; ++from) {
      if (from != rank_) {
        std::copy_n(&meeting_->brought[from][from * piece], piece, &bytes[from * piece]);
      }
    }
    pthread_barrier_wait(&meeting_->barrier);
  }

  Meeting* meeting_;
  int rank_;
};

}  // namespace cohort::test
