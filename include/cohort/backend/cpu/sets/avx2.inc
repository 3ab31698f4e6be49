// The kernels for AVX2.

using Register = float __attribute__((vector_size(32)));
using Ints = std::int32_t __attribute__((vector_size(32)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 6;

COHORT_KERNEL_INLINE Register fused_register(Register a, Register b, Register c) {
  // The product tile needs all 16 registers. Given the intrinsic, g++ reorders its steps, spills
  // sums to make room, and runs at half the speed.
  asm volatile("vfmadd231ps {%2, %1, %0|%0, %1, %2}" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

COHORT_KERNEL_INLINE Register widen_register(const f16* from) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}

COHORT_KERNEL_INLINE void narrow_register(Register value, f16* to) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm256_cvtps_ph(value, 0));
}

COHORT_KERNEL_INLINE __m256i raw(Ints value) {
  return reinterpret_cast<__m256i>(value);
}

COHORT_KERNEL_INLINE Ints nearest_integers(Register value) {
  return reinterpret_cast<Ints>(_mm256_cvtps_epi32(value));
}

// Packing works within each half of a register, so the pieces are then put in order.
COHORT_KERNEL_INLINE Ints narrow_integers(const Ints (&wide)[2]) {
  const auto packed = reinterpret_cast<Ints>(_mm256_packs_epi32(raw(wide[0]), raw(wide[1])));
  return __builtin_shufflevector(packed, packed, 0, 1, 4, 5, 2, 3, 6, 7);
}

COHORT_KERNEL_INLINE Ints narrow_integers(const Ints (&wide)[4]) {
  const auto packed =
      reinterpret_cast<Ints>(_mm256_packs_epi16(_mm256_packs_epi32(raw(wide[0]), raw(wide[1])),
                                                _mm256_packs_epi32(raw(wide[2]), raw(wide[3]))));
  return __builtin_shufflevector(packed, packed, 0, 4, 1, 5, 2, 6, 3, 7);
}

// In assembly, for the same reason as `fused_register`.
struct Dot16 {
  static constexpr int kBits = 16;
  static constexpr int kRows = 6;
  static constexpr int kSums = 6;
  static constexpr bool kBiased = false;

  static COHORT_KERNEL_INLINE Ints right(Ints words) { return words; }

  static COHORT_KERNEL_INLINE Ints step(Ints sum, Ints left, Ints right) {
    Ints pairs;
    asm volatile("vpmaddwd {%3, %2, %1|%1, %2, %3}\n vpaddd {%1, %0, %0|%0, %0, %1}"
                 : "+x"(sum), "=x"(pairs)
                 : "x"(left), "x"(right));
    return sum;
  }
};

// vpmaddubsw saturates at 16 bits, which two products of 255 by 127 would pass. So it takes the
// weight's magnitude, and the activation takes its sign.
struct Dot8 {
  static constexpr int kBits = 8;
  static constexpr int kRows = 4;
  static constexpr int kSums = 4;
  static constexpr bool kBiased = false;

  struct Weights {
    Ints signs;
    Ints magnitudes;
  };

  static COHORT_KERNEL_INLINE Weights right(Ints words) {
    const Ints signs = words ^ ~0x7F7F7F7F;
    return {signs, reinterpret_cast<Ints>(_mm256_abs_epi8(raw(signs)))};
  }

  static COHORT_KERNEL_INLINE Ints step(Ints sum, Ints left, const Weights& right) {
    Ints pairs;
    asm volatile("vpsignb {%3, %1, %0|%0, %1, %3}\n vpmaddubsw {%0, %2, %0|%0, %2, %0}"
                 : "=&x"(pairs)
                 : "x"(left), "x"(right.magnitudes), "x"(right.signs));
    return Dot16::step(sum, pairs, Ints{} + 0x00010001);
  }
};

#include "cohort/backend/cpu/kernels/all.inc"
