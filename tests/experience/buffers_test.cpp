#include <atomic>
#include <thread>

#include "cohort/experience/queue.hpp"
#include "cohort/experience/replay.hpp"
#include "support/experiences.hpp"

namespace cohort::test {
namespace {

Rows versioned(Index task, Index version) {
  Rows rows = rewarded({1, 0, 1}, task);
  for (Experience& row : rows) {
    row.policy_version = version;
  }
  return rows;
}

std::vector<Index> tasks_of(const std::vector<Rows>& groups) {
  std::vector<Index> tasks;
  for (const Rows& group : groups) {
    CHECK(group.size() == 3);
    tasks.push_back(group[0].id.task.number());
  }
  return tasks;
}

constexpr std::chrono::milliseconds kBriefly{5};

}  // namespace

TEST_CASE("a queue is first in, first out, bounded, and drains after it is closed") {
  GroupQueue queue({.capacity = 2});
  CHECK_FALSE(queue.pop(kBriefly).has_value());
  CHECK(queue.push(versioned(0, 0)));
  CHECK(queue.push(versioned(1, 0)));
  CHECK_FALSE(queue.push(versioned(2, 0), kBriefly));
  CHECK(queue.pop() == versioned(0, 0));
  queue.close();
  CHECK_FALSE(queue.push(versioned(3, 0)));
  CHECK(queue.pop() == versioned(1, 0));
  CHECK_FALSE(queue.pop().has_value());
  CHECK_THAT(error_of([&] { queue.push({}); }), contains("real row"));
  CHECK_THAT(error_of([] { GroupQueue({.capacity = 0}); }), contains("capacity is 0"));
}

TEST_CASE("a group is as stale as its oldest real row") {
  GroupQueue queue({.max_staleness = 1});
  Rows mixed = versioned(0, 5);
  mixed[1].policy_version = 3;
  Rows padded = mixed;
  padded[1].placeholder = true;
  queue.push(std::move(mixed));
  queue.push(Rows(padded));
  queue.set_version(4);
  CHECK(queue.size() == 2);
  queue.set_version(5);
  queue.push(versioned(1, 3));
  CHECK(queue.stale() == 2);
  CHECK(queue.pop() == padded);
}

TEST_CASE("threads pass every group through a small queue once, and whole") {
  GroupQueue queue({.capacity = 2});
  std::vector<std::vector<Rows>> received(3);
  std::vector<std::thread> readers;
  std::vector<std::thread> writers;
  for (Index k = 0; k < 3; ++k) {
    readers.emplace_back([&, k] {
      while (std::optional<Rows> group = queue.pop()) {
        received[k].push_back(*group);
      }
    });
    writers.emplace_back([&, k] {
      for (Index i = 0; i < 100; ++i) {
        queue.push(versioned(100 * k + i, 0));
      }
    });
  }
  for (std::thread& writer : writers) {
    writer.join();
  }
  queue.close();
  std::vector<int> seen(300);
  for (Index k = 0; k < 3; ++k) {
    readers[k].join();
    for (const Index task : tasks_of(received[k])) {
      ++seen[task];
    }
  }
  CHECK(seen == std::vector<int>(300, 1));
}

TEST_CASE("closing a queue wakes a writer that waits for room") {
  GroupQueue queue({.capacity = 1});
  queue.push(versioned(0, 0));
  std::atomic<bool> pushed = true;
  std::thread writer([&] { pushed = queue.push(versioned(1, 0)); });
  std::this_thread::sleep_for(kBriefly);
  queue.close();
  writer.join();
  CHECK_FALSE(pushed);
}

TEST_CASE("replay gives the newest and least used groups first, up to the use limit") {
  ReplayBuffer buffer({.max_uses = 2});
  buffer.push(versioned(0, 1));
  buffer.push(versioned(1, 4));
  buffer.push(versioned(2, 1));
  CHECK(tasks_of(buffer.take(2)) == std::vector<Index>{1, 0});
  CHECK(tasks_of(buffer.take(9)) == std::vector<Index>{1, 2, 0});
  CHECK(tasks_of(buffer.take(9)) == std::vector<Index>{2});
  CHECK(buffer.size() == 0);
}

TEST_CASE("a full replay buffer evicts its oldest lowest group, and stale ones leave") {
  ReplayBuffer buffer({.capacity = 2, .max_staleness = 1, .max_uses = 1});
  buffer.push(versioned(0, 2));
  buffer.push(versioned(1, 2));
  CHECK_FALSE(buffer.push(versioned(2, 1)));
  CHECK(buffer.push(versioned(3, 2)));
  CHECK(buffer.push(versioned(4, 3)));
  CHECK(tasks_of(buffer.take(1)) == std::vector<Index>{4});
  CHECK(buffer.size() == 1);
  buffer.set_version(4);
  CHECK_FALSE(buffer.push(versioned(5, 2)));
  CHECK(buffer.stale() == 2);
  CHECK(buffer.take(1).empty());
}

}  // namespace cohort::test
