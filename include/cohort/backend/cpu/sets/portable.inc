// The kernels in plain C++, for any processor.

using Register = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
inline constexpr int kTileRows = 2;
inline constexpr int kTileVectors = 2;

inline Register fused_register(Register a, Register b, Register c) {
  return a * b + c;
}

#include "cohort/backend/cpu/sets/plain.inc"

#include "cohort/backend/cpu/kernels/all.inc"
