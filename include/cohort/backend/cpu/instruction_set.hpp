// The instruction sets that the Cpu backend has kernels for, and which of them a processor runs.
#pragma once

#include <initializer_list>
#include <string_view>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace cohort {

/// `avx2`, `avx512` and `neon` do the same arithmetic. `portable` runs anywhere, and rounds
/// differently where the processor has no fused multiply-add.
enum class InstructionSet { portable, avx2, avx512, neon };

inline std::string_view name_of(InstructionSet set) {
  constexpr std::string_view kNames[] = {"portable", "avx2", "avx512", "neon"};
  return kNames[static_cast<int>(set)];
}

/// Whether this processor and system can run the set.
inline bool is_supported(InstructionSet set) {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (set == InstructionSet::avx2) {
    unsigned words[4] = {};  // clang 14 cannot ask for F16C by name
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &words[0], &words[1], &words[2], &words[3]) != 0 &&
           (words[2] & bit_F16C) != 0;
  }
  if (set == InstructionSet::avx512) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
  }
#elif defined(__aarch64__)
  if (set == InstructionSet::neon) {
    return true;
  }
#endif
  return set == InstructionSet::portable;
}

inline InstructionSet best_instruction_set() {
  for (const auto set : {InstructionSet::avx512, InstructionSet::avx2, InstructionSet::neon}) {
    if (is_supported(set)) {
      return set;
    }
  }
  return InstructionSet::portable;
}

namespace detail {

inline bool has_neon_dot_product() {
#if defined(__ARM_FEATURE_DOTPROD)
  return true;
#elif defined(__aarch64__) && defined(__linux__)
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return false;
#endif
}

}  // namespace detail
}  // namespace cohort
