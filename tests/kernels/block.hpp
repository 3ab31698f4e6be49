// Runs one block of a kernel on the CPU, with a fiber for each of its threads.
//
// A warp runs until all its lanes wait at a barrier, and only then does the next one start. That is
// as far apart as a GPU could let them drift, so a missing barrier reads stale or unwritten shared
// memory in one of the two orders.
#pragma once

#include <ucontext.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/core/error.hpp"

namespace cohort::test {

/// Where a fiber goes on from. On x86-64 a switch makes no system call, unlike swapcontext.
struct FiberPlace {
  ucontext_t context{};
  void* registers[5] = {};
  bool has_registers = false;

#if defined(__x86_64__)
  [[gnu::noinline, gnu::no_sanitize_address]] static void jump(FiberPlace& to) {
    if (to.has_registers) {
      __builtin_longjmp(to.registers, 1);
    }
    setcontext(&to.context);
  }

  [[gnu::noinline, gnu::no_sanitize_address]] void switch_to(FiberPlace& to) {
    has_registers = true;
    if (__builtin_setjmp(registers) == 0) {
      jump(to);
      asm volatile("");  // a tail call would give up the frame that we come back to
    }
  }
#else
  void switch_to(FiberPlace& to) {
    swapcontext(&context, &to.context);
  }
#endif
};

class EmulatedBlock {
  static constexpr int kLanes = detail::gpu::kLanes;
  static constexpr int kWarps = detail::gpu::kWarps;
  static constexpr std::size_t kStackBytes = std::size_t{128} << 10;

  enum class State { running, at_exchange, at_barrier, ended };

  struct Fiber {
    FiberPlace place;
    std::unique_ptr<char[]> stack;
    State state = State::ended;
    std::uint64_t offered = 0;
    std::uint64_t received = 0;
    int mask = 0;
  };

 public:
  struct Thread {
    EmulatedBlock* owner;
    Index number;
    int index;

    Index block() const { return number; }
    int id() const { return index; }
    void sync() const { owner->wait(index, State::at_barrier); }

    template <class T>
    T exchange(T value, int mask) const {
      Fiber& fiber = owner->fibers_[index];
      std::memcpy(&fiber.offered, &value, sizeof(T));
      fiber.mask = mask;
      owner->wait(index, State::at_exchange);
      std::memcpy(&value, &fiber.received, sizeof(T));
      return value;
    }
  };

  /// The fibers are made once, and serve every launch of the calling thread.
  static EmulatedBlock& instance() {
    static thread_local EmulatedBlock block;
    return block;
  }

  void run(Index number, bool reversed, const std::function<void(Thread)>& body) {
    number_ = number;
    body_ = &body;
    for (Fiber& fiber : fibers_) {
      fiber.state = State::running;
    }
    for (;;) {
      for (int warp = 0; warp < kWarps; ++warp) {
        run_warp(reversed ? kWarps - 1 - warp : warp, reversed);
      }
      const int waiting = count(0, kWarps * kLanes, State::at_barrier);
      if (waiting == 0) {
        return;
      }
      expect(waiting == kWarps * kLanes, "only some threads reach a barrier");
      for (Fiber& fiber : fibers_) {
        fiber.state = State::running;
      }
    }
  }

 private:
  EmulatedBlock() : fibers_(kWarps * kLanes) { start_fibers(); }

  void start_fibers() {
    for (int i = 0; i < kWarps * kLanes; ++i) {
      start(fibers_[i], i);
    }
  }

  [[gnu::noinline]] static void start(Fiber& fiber, int index) {
    fiber.place = {};
    fiber.stack.reset(new char[kStackBytes]);
    getcontext(&fiber.place.context);
    fiber.place.context.uc_stack.ss_sp = fiber.stack.get();
    fiber.place.context.uc_stack.ss_size = kStackBytes;
    makecontext(&fiber.place.context, reinterpret_cast<void (*)()>(&serve), 1, index);
  }

  static void serve(int index) {
    EmulatedBlock& self = instance();
    for (;;) {
      (*self.body_)({&self, self.number_, index});
      self.wait(index, State::ended);
    }
  }

  void wait(int index, State state) {
    fibers_[index].state = state;
    fibers_[index].place.switch_to(scheduler_);
  }

  void run_warp(int warp, bool reversed) {
    Fiber* lanes = &fibers_[warp * kLanes];
    for (;;) {
      for (int i = 0; i < kLanes; ++i) {
        Fiber& fiber = lanes[reversed ? kLanes - 1 - i : i];
        if (fiber.state == State::running) {
          scheduler_.switch_to(fiber.place);
        }
      }
      const int waiting = count(warp * kLanes, kLanes, State::at_exchange);
      if (waiting == 0) {
        return;
      }
      expect(waiting == kLanes, "only some lanes reach an exchange");
      for (int i = 0; i < kLanes; ++i) {
        expect(lanes[i].mask == lanes[0].mask, "lanes are in different exchanges");
        lanes[i].received = lanes[i ^ lanes[i].mask].offered;
        lanes[i].state = State::running;
      }
    }
  }

  int count(int first, int size, State state) const {
    int found = 0;
    for (int i = first; i < first + size; ++i) {
      found += fibers_[i].state == state ? 1 : 0;
    }
    return found;
  }

  void expect(bool holds, const char* fault) {
    if (!holds) {
      start_fibers();  // some are stuck in the kernel
      fail<Error>("emulation: in block ", number_, ", ", fault);
    }
  }

  std::vector<Fiber> fibers_;
  FiberPlace scheduler_;
  Index number_ = 0;
  const std::function<void(Thread)>* body_ = nullptr;
};

}  // namespace cohort::test
