// The kernels for NEON.

using Register = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 6;

inline Register fused_register(Register a, Register b, Register c) {
  return vfmaq_f32(c, a, b);
}

inline Register widen_register(const f16* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(&from->bits)));
}

inline void narrow_register(Register value, f16* to) {
  vst1_u16(&to->bits, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

inline Ints nearest_integers(Register value) {
  return vcvtnq_s32_f32(value);
}

inline Ints narrow_integers(const Ints (&wide)[2]) {
  return vreinterpretq_s32_s16(vqmovn_high_s32(vqmovn_s32(wide[0]), wide[1]));
}

inline Ints narrow_integers(const Ints (&wide)[4]) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(wide[0]), wide[1]);
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(wide[2]), wide[3]);
  return vreinterpretq_s32_s8(vqmovn_high_s16(vqmovn_s16(low), high));
}

// The pairs' first halves, and then their second ones, each times one value.
struct Dot16 {
  static constexpr int kBits = 16;
  static constexpr int kRows = 6;
  static constexpr int kSums = 6;
  static constexpr bool kBiased = false;

  static int16x8_t right(Ints words) {
    const int16x8_t pairs = vreinterpretq_s16_s32(words);
    return __builtin_shufflevector(pairs, pairs, 0, 2, 4, 6, 1, 3, 5, 7);
  }

  static Ints step(Ints sum, Ints left, int16x8_t right) {
    const int16x8_t pair = vreinterpretq_s16_s32(left);
    return vmlal_high_laneq_s16(vmlal_laneq_s16(sum, vget_low_s16(right), pair, 0), right, pair, 1);
  }
};

struct Dot8 {
  static constexpr int kBits = 8;
  static constexpr int kRows = 5;
  static constexpr int kSums = 5;
  static constexpr bool kBiased = false;

  static int8x16_t right(Ints words) { return vreinterpretq_s8_s32(words ^ ~0x7F7F7F7F); }

  static Ints step(Ints sum, Ints left, int8x16_t right) {
    const int8x16_t four = vreinterpretq_s8_s32(left);
    const int16x8_t low = vmull_s8(vget_low_s8(four), vget_low_s8(right));
    return vpadalq_s16(sum, vpaddq_s16(low, vmull_high_s8(four, right)));
  }
};

/// Only with the dot product extension. It is in assembly, so that the rest runs without that.
struct FusedDot8 : Dot8 {
  static Ints step(Ints sum, Ints left, int8x16_t right) {
#if defined(__ARM_FEATURE_DOTPROD)
    return vdotq_s32(sum, vreinterpretq_s8_s32(left), right);
#else
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(left), "w"(right));
    return sum;
#endif
  }
};

#include "cohort/backend/cpu/kernels/all.inc"

constexpr KernelTable kernels_with(bool dot_product) {
  KernelTable table = kKernels;
  if (dot_product) {
    table.int8.multiply = multiply_integers<FusedDot8>;
    table.multiply_nibbles = multiply_nibbles<FusedDot8>;
  }
  return table;
}
