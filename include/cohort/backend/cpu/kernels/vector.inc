// The vector layer: kLanes floats, in as many registers as that takes.

using Words = std::uint32_t __attribute__((vector_size(sizeof(Register))));

inline constexpr int kWidth = sizeof(Register) / sizeof(float);
inline constexpr int kParts = kLanes / kWidth;

struct Vector {
  Register part[kParts];
};

alignas(64) inline constexpr std::uint32_t kHighHalves[kLanes] = {
    ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU,
    ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU, ~0xFFFFU};

// Defines a function by what it does to register `i` of its result.
#define COHORT_BY_PART(signature, ...)                 \
  COHORT_KERNEL_INLINE Vector signature {              \
    Vector result;                                     \
    COHORT_UNROLL for (Index i = 0; i < kParts; ++i) { \
      result.part[i] = __VA_ARGS__;                    \
    }                                                  \
    return result;                                     \
  }

COHORT_KERNEL_INLINE Register load_register(const void* from) {
  Register value;
  __builtin_memcpy(&value, from, sizeof(value));
  return value;
}

// A cast between vector types keeps the bits.
COHORT_KERNEL_INLINE Words bits_of(Register value) {
  return reinterpret_cast<Words>(value);
}

COHORT_KERNEL_INLINE Register from_bits(Words bits) {
  return reinterpret_cast<Register>(bits);
}

// The compiler cannot see through this, so it cannot fuse a product into the sum that takes it.
COHORT_KERNEL_INLINE Register settled(Register value) {
  const volatile Register stored = value;
  return stored;
}

COHORT_BY_PART(splat(float value), value - Register{})  // minus, so that −0 stays −0
COHORT_BY_PART(load(const float* from), load_register(from + i * kWidth))
COHORT_BY_PART(load(const f16* from), widen_register(from + i * kWidth))
COHORT_BY_PART(load_bits(const void* from),
               load_register(static_cast<const float*>(from) + i * kWidth))
COHORT_BY_PART(load_even(const bf16* pairs),
               from_bits(bits_of(load_register(pairs + 2 * i * kWidth)) << 16))
COHORT_BY_PART(load_odd(const bf16* pairs, const std::uint32_t* mask),
               from_bits(bits_of(load_register(pairs + 2 * i * kWidth)) &
                         bits_of(load_register(mask))))
COHORT_BY_PART(add(const Vector& a, const Vector& b), a.part[i] + b.part[i])
COHORT_BY_PART(subtract(const Vector& a, const Vector& b), a.part[i] - b.part[i])
COHORT_BY_PART(times(const Vector& a, const Vector& b), a.part[i] * b.part[i])
COHORT_BY_PART(times_rounded(const Vector& a, const Vector& b), settled(a.part[i] * b.part[i]))
COHORT_BY_PART(divide(const Vector& a, const Vector& b), a.part[i] / b.part[i])
COHORT_BY_PART(fused(const Vector& a, const Vector& b, const Vector& c),
               fused_register(a.part[i], b.part[i], c.part[i]))
COHORT_BY_PART(if_less(const Vector& a, const Vector& b, const Vector& then, const Vector& other),
               a.part[i] < b.part[i] ? then.part[i] : other.part[i])
COHORT_BY_PART(low_bits_as_exponent(const Vector& a), from_bits(bits_of(a.part[i]) << 23))

#undef COHORT_BY_PART

COHORT_KERNEL_INLINE void store(void* to, const Vector& value) {
  COHORT_UNROLL for (Index i = 0; i < kParts; ++i) {
    const Register part = value.part[i];
    __builtin_memcpy(static_cast<float*>(to) + i * kWidth, &part, sizeof(part));
  }
}

// Loads what is there of the `left` values that remain, and pads the other lanes.
COHORT_KERNEL_INLINE Vector load_some(const float* from, Index left, float padding = 0) {
  if (left >= kLanes) {
    return load(from);
  }
  float lanes[kLanes];
  store(lanes, splat(padding));
  __builtin_memcpy(lanes, from, static_cast<std::size_t>(left) * sizeof(float));
  return load(lanes);
}

COHORT_KERNEL_INLINE void store_some(float* to, Index left, const Vector& value) {
  if (left >= kLanes) {
    store(to, value);
    return;
  }
  float lanes[kLanes];
  store(lanes, value);
  __builtin_memcpy(to, lanes, static_cast<std::size_t>(left) * sizeof(float));
}

COHORT_KERNEL_INLINE float sum_lanes(const Vector& value) {
  float lanes[kLanes];
  store(lanes, value);
  COHORT_UNROLL for (Index half = kLanes / 2; half > 0; half /= 2) {
    COHORT_UNROLL for (Index i = 0; i < half; ++i) {
      lanes[i] += lanes[i + half];
    }
  }
  return lanes[0];
}

COHORT_KERNEL_INLINE float max_lanes(const Vector& value) {
  float lanes[kLanes];
  store(lanes, value);
  COHORT_UNROLL for (Index half = kLanes / 2; half > 0; half /= 2) {
    COHORT_UNROLL for (Index i = 0; i < half; ++i) {
      lanes[i] = lanes[i] < lanes[i + half] ? lanes[i + half] : lanes[i];
    }
  }
  return lanes[0];
}

// Below this, eˣ is taken as 0. It could not change a sum of probabilities, and its products would
// be subnormal, which some processors handle a hundred times slower.
inline constexpr float kLowestExponent = -64;

// eˣ = power · (1 + r · series), with a power of two and |r| ≤ ln 2 / 2, by the Taylor series to
// r⁷.
struct Exponential {
  Vector power;
  Vector r;
  Vector series;
};

COHORT_KERNEL_INLINE Exponential expand_exponential(const Vector& x) {
  const Vector rounder = splat(0x1.8p23F + 127);  // leaves n + 127 in the low bits
  const Vector shifted = fused(x, splat(1.44269504F), rounder);
  const Vector n = subtract(shifted, rounder);
  const Vector r = fused(n, splat(-1.42860682e-6F), fused(n, splat(-0.693145752F), x));
  Vector series = fused(splat(1.0F / 5040), r, splat(1.0F / 720));
  series = fused(series, r, splat(1.0F / 120));
  series = fused(series, r, splat(1.0F / 24));
  series = fused(series, r, splat(1.0F / 6));
  series = fused(series, r, splat(0.5F));
  return {low_bits_as_exponent(shifted), r, fused(series, r, splat(1))};
}

// A NaN stays a NaN.
COHORT_KERNEL_INLINE Vector exponential(const Vector& argument) {
  const Vector x = if_less(splat(88), argument, splat(88), argument);
  const Exponential e = expand_exponential(x);
  const Vector value = times(fused(e.series, e.r, splat(1)), e.power);
  return if_less(x, splat(kLowestExponent), splat(0), value);
}

// tanh(factor · x) = m / (m + 2), where m = exp(2 · factor · x) − 1 is formed without that
// subtraction, which would cancel near 0. A NaN stays a NaN.
COHORT_KERNEL_INLINE Vector tanh_of(float factor, const Vector& x) {
  constexpr float kSaturated = 20;  // from here on the result rounds to ±1
  Vector twice = times(splat(2 * factor), x);
  twice = if_less(splat(kSaturated), twice, splat(kSaturated), twice);
  twice = if_less(twice, splat(-kSaturated), splat(-kSaturated), twice);
  const Exponential e = expand_exponential(twice);
  const Vector m = fused(times(e.series, e.r), e.power, subtract(e.power, splat(1)));
  return divide(m, add(m, splat(2)));
}
