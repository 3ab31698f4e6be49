// What the kernels need of an instruction set, in plain C++ for a Register of any width.

inline constexpr int kPlainLanes = sizeof(Register) / sizeof(float);

inline Register widen_register(const f16* from) {
  Register wide{};
  for (int i = 0; i < kPlainLanes; ++i) {
    wide[i] = from[i];
  }
  return wide;
}

inline void narrow_register(Register value, f16* to) {
  for (int i = 0; i < kPlainLanes; ++i) {
    to[i] = f16::nearest(value[i]);
  }
}

inline Ints nearest_integers(Register value) {
  Ints rounded{};
  for (int i = 0; i < kPlainLanes; ++i) {
    rounded[i] = static_cast<std::int32_t>(std::lrint(value[i]));
  }
  return rounded;
}

template <int kCount>
Ints narrow_integers(const Ints (&wide)[kCount]) {
  using Narrow = std::conditional_t<kCount == 2, std::int16_t, std::int8_t>;
  Narrow narrow[kPlainLanes * kCount];
  for (int i = 0; i < kPlainLanes * kCount; ++i) {
    narrow[i] = static_cast<Narrow>(wide[i / kPlainLanes][i % kPlainLanes]);
  }
  Ints packed;
  __builtin_memcpy(&packed, narrow, sizeof(packed));
  return packed;
}

template <int kWeightBits>
struct PlainDot {
  static constexpr int kBits = kWeightBits;
  static constexpr int kRows = 1;
  static constexpr int kSums = 1;
  static constexpr bool kBiased = false;

  static Ints right(Ints words) { return kBits == 8 ? words ^ ~0x7F7F7F7F : words; }

  static Ints step(Ints sum, Ints left, Ints right) {
    for (int shift = 0; shift < 32; shift += kBits) {
      sum += (left << shift >> (32 - kBits)) * (right << shift >> (32 - kBits));
    }
    return sum;
  }
};

using Dot16 = PlainDot<16>;
using Dot8 = PlainDot<8>;
