#include "kernels/block.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <vector>

#include "cohort/core/error.hpp"
#include "kernels/fiber_place.hpp"
#include "kernels/tensor_cores.hpp"

namespace cohort::test {

using detail::gpu::kLanes;

struct EmulatedThread::Fiber {
  enum class State { at_barrier, ended, exchanging, loading, transposing, multiplying };

  struct Copy {
    Words* to;
    Words value;
    int group;
  };

  FiberPlace place;
  FiberPlace* scheduler = nullptr;
  const EmulatedBlock* block = nullptr;
  std::unique_ptr<char[]> stack;
  State state = State::ended;
  const char* fault = nullptr;
  std::vector<Copy> copies;
  int groups = 0;

  // What it brings to an instruction of the whole warp, and takes from it.
  std::uint64_t bits = 0;
  int mask = 0;
  const Words* row = nullptr;
  Words left{};
  Words right{};
  detail::gpu::Patch sums{};

  void wait(State until) {
    state = until;
    place.switch_to(*scheduler);
  }

  // The scheduler never comes back to a fiber that has failed.
  void expect(bool holds, const char* otherwise) {
    if (!holds) {
      fault = otherwise;
      wait(State::ended);
    }
  }

  void expect_shared(const Words* address) {
    const auto offset =
        static_cast<std::size_t>(reinterpret_cast<std::uintptr_t>(address) -
                                 reinterpret_cast<std::uintptr_t>(block->shared.data()));
    expect(offset < block->shared.size() && offset % sizeof(Words) == 0,
           "an address is not that of a word of shared memory");
  }

  Words load(const Words* from, State how) {
    expect_shared(from);
    row = from;
    wait(how);
    return left;
  }
};

namespace {

using Fiber = EmulatedThread::Fiber;
using State = Fiber::State;

// The layouts are those of the PTX manual, in which a lane is 4 · group + member.

void load_matrices(Fiber* lanes, bool transposed) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    std::uint16_t values[8][8];
    for (int row = 0; row < 8; ++row) {
      std::memcpy(values[row], lanes[8 * matrix + row].row, sizeof(values[row]));
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const int group = lane / 4;
      const int first = lane % 4 * 2;
      const std::uint32_t low = transposed ? values[first][group] : values[group][first];
      const std::uint32_t high = transposed ? values[first + 1][group] : values[group][first + 1];
      lanes[lane].left.at[matrix] = high << 16 | low;
    }
  }
}

bool spreads_over_banks(const Fiber* lanes) {
  std::uint32_t banks = 0;
  for (int lane = 0; lane < kLanes; ++lane) {
    banks |= 1U << (lane / 8 * 8 + reinterpret_cast<std::uintptr_t>(lanes[lane].row) / 16 % 8);
  }
  return banks == ~0U;
}

void multiply(Fiber* lanes) {
  const auto widened = [](std::uint32_t word, int half) {
    return std::bit_cast<float>(half == 0 ? word << 16 : word & 0xFFFF0000U);
  };
  const auto each_value = [&](const auto& f) {
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int i = 0; i < 8; ++i) {
        f(lanes[lane], i / 2, i % 2, lane / 4, lane % 4 * 2 + i % 2);
      }
    }
  };
  Square left;
  Square right;
  Square sums;
  each_value([&](const Fiber& own, int word, int half, int group, int along) {
    left[group + word % 2 * 8][along + word / 2 * 8] = widened(own.left.at[word], half);
    right[along + word % 2 * 8][group + word / 2 * 8] = widened(own.right.at[word], half);
    sums[group + word % 2 * 8][along + word / 2 * 8] = own.sums.at[2 * word + half];
  });
  multiply_as_hopper(left, right, sums);
  each_value([&](Fiber& own, int word, int half, int group, int along) {
    own.sums.at[2 * word + half] = sums[group + word % 2 * 8][along + word / 2 * 8];
  });
}

class Scheduler {
 public:
  /// The fibers are made once, and serve every launch of the calling thread.
  static Scheduler& instance() {
    static thread_local Scheduler scheduler;
    return scheduler;
  }

  void run(const EmulatedBlock& block, const std::function<void(EmulatedThread)>& body) {
    block_ = block;
    body_ = &body;
    const std::span<Fiber> all(fibers_.data(), block.threads);
    for (Fiber& fiber : all) {
      fiber.copies.clear();
      fiber.groups = 0;
    }
    for (Index waiting = block.threads; waiting > 0;) {
      expect(waiting == block.threads, "only some threads reach a barrier");
      for (int first = 0; first < block.threads; first += kLanes) {
        run_warp(&all[block.reversed ? block.threads - kLanes - first : first]);
      }
      waiting = std::ranges::count(all, State::at_barrier, &Fiber::state);
    }
  }

 private:
  static constexpr std::size_t kStackBytes = std::size_t{128} << 10;

  Scheduler() : fibers_(detail::gpu::kBlockThreads) { start_fibers(); }

  void start_fibers() {
    for (int i = 0; i < std::ssize(fibers_); ++i) {
      start(fibers_[i], i);
    }
  }

  [[gnu::noinline]] void start(Fiber& fiber, int index) {
    fiber = {};
    fiber.scheduler = &place_;
    fiber.block = &block_;
    fiber.stack.reset(new char[kStackBytes]);
    getcontext(&fiber.place.context);
    fiber.place.context.uc_stack.ss_sp = fiber.stack.get();
    fiber.place.context.uc_stack.ss_size = kStackBytes;
    makecontext(&fiber.place.context, reinterpret_cast<void (*)()>(&serve), 1, index);
  }

  static void serve(int index) {
    Scheduler& self = instance();
    Fiber& fiber = self.fibers_[index];
    for (;;) {
      (*self.body_)({&fiber, self.block_.number, index});
      fiber.expect(fiber.copies.empty(), "a thread ends before its copies do");
      fiber.wait(State::ended);
    }
  }

  // Until its lanes have all ended, or reached a barrier.
  void run_warp(Fiber* lanes) {
    for (;;) {
      int together = 0;
      for (int i = 0; i < kLanes; ++i) {
        Fiber& fiber = lanes[block_.reversed ? kLanes - 1 - i : i];
        place_.switch_to(fiber.place);
        expect(fiber.fault == nullptr, fiber.fault);
        together += fiber.state >= State::exchanging ? 1 : 0;
      }
      if (together == 0) {
        return;
      }
      for (int i = 0; i < kLanes; ++i) {
        expect(lanes[i].state == lanes[0].state,
               "only some lanes reach an instruction of the warp");
      }
      execute(lanes);
    }
  }

  void execute(Fiber* lanes) {
    if (lanes[0].state == State::multiplying) {
      multiply(lanes);
    } else if (lanes[0].state == State::exchanging) {
      for (int i = 0; i < kLanes; ++i) {
        expect(lanes[i].mask == lanes[0].mask, "lanes are in different exchanges");
        if (i < (i ^ lanes[i].mask)) {
          std::swap(lanes[i].bits, lanes[i ^ lanes[i].mask].bits);
        }
      }
    } else {
      expect(spreads_over_banks(lanes), "a matrix has two rows in the same banks");
      load_matrices(lanes, lanes[0].state == State::transposing);
    }
  }

  void expect(bool holds, const char* fault) {
    if (!holds) {
      start_fibers();  // some are stuck in the kernel
      fail<Error>("emulation: in block ", block_.number, ", ", fault);
    }
  }

  std::vector<Fiber> fibers_;
  FiberPlace place_;
  EmulatedBlock block_{};
  const std::function<void(EmulatedThread)>* body_ = nullptr;
};

}  // namespace

void run_block(const EmulatedBlock& block, const std::function<void(EmulatedThread)>& body) {
  Scheduler::instance().run(block, body);
}

void EmulatedThread::sync() const {
  fiber->wait(State::at_barrier);
}

void EmulatedThread::check_alignment(const void* address, std::size_t alignment) const {
  fiber->expect(reinterpret_cast<std::uintptr_t>(address) % alignment == 0, "a misaligned address");
}

void EmulatedThread::start_copy(Words* to, const Words& value) const {
  fiber->expect_shared(to);
  *to = {{~0U, ~0U, ~0U, ~0U}};  // NaNs
  fiber->copies.push_back({to, value, fiber->groups});
}

void EmulatedThread::commit() const {
  ++fiber->groups;
}

void EmulatedThread::finish_copies(int groups_left) const {
  auto copy = fiber->copies.begin();
  for (; copy != fiber->copies.end() && copy->group < fiber->groups - groups_left; ++copy) {
    *copy->to = copy->value;
  }
  fiber->copies.erase(fiber->copies.begin(), copy);
}

std::uint64_t EmulatedThread::exchange_bits(std::uint64_t bits, int mask) const {
  fiber->bits = bits;
  fiber->mask = mask;
  fiber->wait(State::exchanging);
  return fiber->bits;
}

EmulatedThread::Words EmulatedThread::load_matrices(const Words* row) const {
  return fiber->load(row, State::loading);
}

EmulatedThread::Words EmulatedThread::load_transposed(const Words* row) const {
  return fiber->load(row, State::transposing);
}

void EmulatedThread::multiply(detail::gpu::Patch& sums, const Words& left,
                              const Words& right) const {
  fiber->sums = sums;
  fiber->left = left;
  fiber->right = right;
  fiber->wait(State::multiplying);
  sums = fiber->sums;
}

}  // namespace cohort::test
