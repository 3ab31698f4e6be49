// The kernels for AVX-512. The instructions of its extensions are written in assembly, so that the
// rest runs on processors without them.

using Register = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 24;

COHORT_KERNEL_INLINE Register fused_register(Register a, Register b, Register c) {
  return _mm512_fmadd_ps(a, b, c);
}

// The unmasked forms draw a false warning from g++ 12.
COHORT_KERNEL_INLINE Register widen_register(const f16* from) {
  return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

COHORT_KERNEL_INLINE void narrow_register(Register value, f16* to) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_maskz_cvtps_ph(0xFFFF, value, 0));
}

COHORT_KERNEL_INLINE Ints nearest_integers(Register value) {
  return reinterpret_cast<Ints>(_mm512_maskz_cvtps_epi32(0xFFFF, value));
}

COHORT_KERNEL_INLINE __m512i raw(Ints value) {
  return reinterpret_cast<__m512i>(value);
}

// Packing works within each quarter of a register, so the pieces are then put in order.
COHORT_KERNEL_INLINE Ints narrow_integers(const Ints (&wide)[2]) {
  const auto packed = reinterpret_cast<Ints>(_mm512_packs_epi32(raw(wide[0]), raw(wide[1])));
  return __builtin_shufflevector(packed, packed, 0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14,
                                 15);
}

COHORT_KERNEL_INLINE Ints narrow_integers(const Ints (&wide)[4]) {
  const auto packed =
      reinterpret_cast<Ints>(_mm512_packs_epi16(_mm512_packs_epi32(raw(wide[0]), raw(wide[1])),
                                                _mm512_packs_epi32(raw(wide[2]), raw(wide[3]))));
  return __builtin_shufflevector(packed, packed, 0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11,
                                 15);
}

struct Dot16 {
  static constexpr int kBits = 16;
  static constexpr int kRows = 6;
  static constexpr int kSums = 12;
  static constexpr bool kBiased = false;

  static COHORT_KERNEL_INLINE Ints right(Ints words) { return words; }

  static COHORT_KERNEL_INLINE Ints step(Ints sum, Ints left, Ints right) {
    Ints pairs;
    asm volatile("vpmaddwd {%3, %2, %1|%1, %2, %3}\n vpaddd {%1, %0, %0|%0, %0, %1}"
                 : "+v"(sum), "=v"(pairs)
                 : "v"(left), "v"(right));
    return sum;
  }
};

/// Only with VNNI.
template <int kWeightBits>
struct FusedDot : Dot16 {
  static constexpr int kBits = kWeightBits;
  static constexpr bool kBiased = kBits == 8;

  static COHORT_KERNEL_INLINE Ints step(Ints sum, Ints left, Ints right) {
    if constexpr (kBits == 16) {
      asm volatile("vpdpwssd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(right), "v"(left));
    } else {
      asm volatile("vpdpbusd {%2, %1, %0|%0, %1, %2}" : "+v"(sum) : "v"(right), "v"(left));
    }
    return sum;
  }
};

using Dot8 = FusedDot<8>;

#include "cohort/backend/cpu/kernels/all.inc"
#include "cohort/backend/cpu/kernels/avx512_bf16.inc"

constexpr KernelTable kernels_with(bool vnni, bool bf16_dot) {
  KernelTable table = kKernels;
  if (vnni) {
    table.int16.multiply = multiply_integers<FusedDot<16>>;
  } else {
    table.int8.multiply = avx2::kKernels.int8.multiply;  // AVX-512 has no vpsignb
    table.multiply_nibbles = avx2::kKernels.multiply_nibbles;
  }
  if (bf16_dot) {
    table.multiply_pairs = multiply<Bf16Pair>;
    table.round_to_pairs = round_to_pairs;
  }
  return table;
}
