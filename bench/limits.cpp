// bench-limits [--threads N]: the machine's peaks of arithmetic and of reading from memory.
#include <sys/mman.h>

#include <algorithm>
#include <numeric>
#include <thread>

#include "cohort/backend/cpu/thread_pool.hpp"
#include "figures.hpp"

namespace {

using namespace cohort;
using namespace cohort::bench;

constexpr Index kRepeats = 40'000'000;
constexpr Index kReadBytes = Index{1} << 30;

struct Peak {
  const char* name;
  double flops;  ///< in one repeat
  void (*loop)();
};

// Enough independent sums to hide the latency, in assembly so that no compiler can change them.
#if defined(__x86_64__)

#define COHORT_PEAK(instruction, size)                                                           \
  [] {                                                                                           \
    Index left = kRepeats;                                                                       \
    asm volatile("vzeroall\n 1:\n .irp sum,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction        \
                 " %%" size "14, %%" size "15, %%" size                                          \
                 "\\sum\n .endr\n"                                                               \
                 "dec %0\n jnz 1b\n vzeroupper"                                                  \
                 : "+r"(left)                                                                    \
                 :                                                                               \
                 : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", \
                   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");                \
  }

std::vector<Peak> peaks() {
  if (!__builtin_cpu_supports("avx512f")) {
    require(__builtin_cpu_supports("fma"), "this processor has no fused multiply-add");
    return {{"fp32", 14 * 8 * 2, COHORT_PEAK("vfmadd231ps", "ymm")}};
  }
  std::vector<Peak> found{{"fp32", 14 * 16 * 2, COHORT_PEAK("vfmadd231ps", "zmm")}};
  if (__builtin_cpu_supports("avx512bf16")) {
    found.push_back({"bf16", 14 * 16 * 4, COHORT_PEAK("vdpbf16ps", "zmm")});
  }
  if (__builtin_cpu_supports("avx512vnni")) {
    found.push_back({"int16", 14 * 16 * 4, COHORT_PEAK("vpdpwssd", "zmm")});
    found.push_back({"int8", 14 * 16 * 8, COHORT_PEAK("vpdpbusd", "zmm")});
  }
  return found;
}

#elif defined(__aarch64__)

void neon_peak() {
  Index left = kRepeats;
  asm volatile(
      ".irp r,0,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n movi v\\r\\().4s, 0\n .endr\n"
      "1:\n .irp sum,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
      "fmla v\\sum\\().4s, v0.4s, v0.4s\n .endr\n subs %0, %0, 1\n b.ne 1b"
      : "+r"(left)
      :
      : "cc", "v0", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26",
        "v27", "v28", "v29", "v30", "v31");
}

std::vector<Peak> peaks() {
  return {{"fp32", 16 * 4 * 2, neon_peak}};
}

#else

std::vector<Peak> peaks() {
  throw Error("the peak of arithmetic is measured only on x86-64 and Arm");
}

#endif

/// Touches each cache line, which brings all of it from memory, along several streams at once.
void read_lines(const volatile char* data, Index bytes, Index streams) {
  const Index length = bytes / streams;
  for (Index at = 0; at < length; at += 64) {
    for (Index stream = 0; stream < streams; ++stream) {
      [[maybe_unused]] const char value = data[stream * length + at];
    }
  }
}

/// Keeps the calling thread on one of the cores that the process may use.
void pin([[maybe_unused]] Index thread) {
#if defined(__linux__)
  cpu_set_t cores;
  require(sched_getaffinity(0, sizeof(cores), &cores) == 0, "cannot list the cores");
  Index before = thread % CPU_COUNT(&cores);
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores) && before-- != 0) {
      CPU_CLR(core, &cores);
    }
  }
  sched_setaffinity(0, sizeof(cores), &cores);
#endif
}

template <class F>
double time_on(Index threads, const F& f) {
  return seconds_of([&] {
    std::vector<std::thread> all;
    for (Index thread = 0; thread < threads; ++thread) {
      all.emplace_back([&f, thread] {
        pin(thread);
        f(thread);
      });
    }
    std::ranges::for_each(all, &std::thread::join);
  });
}

}  // namespace

int main(int argc, char** argv) try {
  Flags flags(argv + 1, argv + argc);
  const Index threads = flags.number("threads", available_cores());
  void* memory =
      mmap(nullptr, kReadBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "there is no room for the 1 GB that is to be read");
#if defined(MADV_HUGEPAGE)
  madvise(memory, kReadBytes, MADV_HUGEPAGE);
#endif
  // No two pages are alike, or a hypervisor could keep one for all, and that one in cache.
  std::iota(static_cast<Index*>(memory), static_cast<Index*>(memory) + kReadBytes / 8, Index{1});

  serve(flags, [&] {
    std::vector<Figure> figures;
    for (const Peak& peak : peaks()) {
      figures.push_back({peak.name,
                         time_on(threads, [&](Index) { peak.loop(); }),
                         {.flops = peak.flops * static_cast<double>(kRepeats * threads)}});
    }
    const Index share = kReadBytes / threads;
    double best = 1e9;
    for (const Index streams : {1, 2, 4, 8}) {
      const auto read = [&](Index thread) {
        read_lines(static_cast<char*>(memory) + thread * share, share, streams);
      };
      best = std::min(best, time_on(threads, read));
    }
    figures.push_back({"read", best, {.bytes = kReadBytes}});
    return figures;
  });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench-limits: %s\n", error.what());
  return 1;
}
