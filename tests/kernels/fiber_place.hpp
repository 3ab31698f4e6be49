// The switch from one of the emulation's fibers to another.
#pragma once

#include <ucontext.h>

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

}  // namespace cohort::test
