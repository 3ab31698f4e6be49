#include "cohort/rollout/run_ahead.hpp"

#include <thread>
#include <vector>

#include "support/catch.hpp"

namespace cohort::test {
namespace {

TEST_CASE("jobs run ahead in order, while the caller works, and no further than allowed") {
  std::atomic<Index> finished = 0;
  RunAhead<std::pair<Index, Index>> ahead;
  Index version = 0;
  const auto plan = [&] {
    return
        [&finished, version](const std::atomic<bool>&) { return std::pair(finished++, version); };
  };
  for (; version < 6; ++version) {
    const auto [order, planned_at] = ahead.next(2, plan);
    CHECK(order == version);
    CHECK(planned_at == std::max<Index>(version - 2, 0));
    CHECK(ahead.pending() == 2);
    while (finished < version + 3) {
      std::this_thread::yield();
    }
  }
  CHECK(finished == 8);
}

TEST_CASE("a job's error comes in its turn, and no later job runs") {
  Index started = 0;
  RunAhead<Index> ahead;
  const auto plan = [&] {
    return
        [&](const std::atomic<bool>&) { return ++started < 2 ? started : throw Error("broken"); };
  };
  CHECK(ahead.next(2, plan) == 1);
  CHECK(error_of([&] { ahead.next(2, plan); }) == "broken");
  CHECK(error_of([&] { ahead.next(0, plan); }) == "broken");
  CHECK(started == 2);
}

TEST_CASE("giving up cancels the running job, and drops the others") {
  std::atomic<Index> started = 0;
  const auto plan = [&] {
    return [&](const std::atomic<bool>& cancelled) {
      for (++started; !cancelled;) {
        std::this_thread::yield();
      }
      return 0;
    };
  };
  const auto give_up = [&] {
    if (started > 0) {
      throw Error("enough");
    }
  };
  CHECK(error_of([&] { RunAhead<int>().next(2, plan, give_up); }) == "enough");
  CHECK(started == 1);
}

}  // namespace
}  // namespace cohort::test
