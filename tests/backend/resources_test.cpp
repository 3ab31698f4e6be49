#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/core/buffer.hpp"
#include "cohort/core/random.hpp"
#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("the thread pool runs each task once, for several callers, and after sleeping") {
  detail::ThreadPool pool(3);
  std::atomic<Index> sum = 0;
  const auto call = [&] {
    for (int round = 0; round < 300; ++round) {
      pool.run(round % 10, [&](Index task, int) { sum += task + 1; });
      if (round == 150) {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
      }
    }
  };
  std::thread other(call);
  call();
  other.join();
  CHECK(sum == 2 * 30 * 165);
}

TEST_CASE("a task's exception reaches the caller, and the pool goes on") {
  Cpu cpu({.threads = 2});
  CHECK(error_of([&] { cpu.for_each(100, [](Index i) { require(i != 70, "seventy"); }); }) ==
        "seventy");
  std::atomic<int> visits = 0;
  cpu.for_each(100, [&](Index) { ++visits; });
  CHECK(visits == 100);
  CHECK_THAT(error_of([] { Cpu({.threads = -1}); }), contains("threads is -1"));
}

TEST_CASE("memory outlives its backend") {
  const std::vector<int> values(100000, 7);
  Buffer<int> buffer;
  {
    Cpu cpu;
    buffer = upload(cpu, values);
  }
  CHECK(buffer.data()[99999] == 7);
}

TEST_CASE("pooled blocks are aligned, never overlap, and are joined again") {
  Cpu cpu({.threads = 1});
  const RandomStream stream(5);
  std::vector<Buffer<int>> held(12);
  for (int round = 0; round < 300; ++round) {
    Buffer<int>& buffer = held[stream.below(12, round)];
    if (!buffer.empty()) {
      CHECK(std::ranges::count(view(buffer), buffer.data()[0]) == buffer.size());
    }
    buffer = Buffer<int>(cpu, 1 + stream.fork(1).below(50000, round));
    REQUIRE(reinterpret_cast<std::uintptr_t>(buffer.data()) % 64 == 0);
    std::ranges::fill(view(buffer), round);
  }
#if !defined(COHORT_DETAIL_ASAN)  // which turns the pool off
  held.clear();
  const void* const start = cpu.allocate(1 << 20).data();
  CHECK(cpu.allocate(30 << 20).data() == start);
#endif
}

TEST_CASE("the strict backend catches what a device would") {
  Strict strict;
  Buffer<float> buffer(strict, 4);
  CHECK(std::isnan(download(strict, buffer)[3]));
  std::vector<float> host(4);
  CHECK_THAT(error_of([&] { copy(strict, view(host), view(buffer), Direction::to_backend); }),
             contains("wrong direction"));

  std::vector<Index> order;
  strict.for_each(20, [&order](Index i) { order.push_back(i); });
  CHECK(!std::is_sorted(order.begin(), order.end()));

  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGSEGV, [](int) { _exit(42); });
    std::signal(SIGBUS, [](int) { _exit(42); });
    *static_cast<volatile float*>(buffer.data()) = 1;
    _exit(0);
  }
  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  CHECK(WEXITSTATUS(status) == 42);
}

}  // namespace cohort::test
