// The product on AVX-512's bf16 dot products.

template <>
struct Arithmetic<Bf16Pair> {
  static constexpr Index kSteps = 1 << 20;  // one chain: rounding the inputs loses far more

  static __attribute__((always_inline)) Vector step(const Vector& a, const Vector& b, Vector sum) {
    asm("vdpbf16ps {%2, %1, %0|%0, %1, %2}" : "+v"(sum.part[0]) : "v"(a.part[0]), "v"(b.part[0]));
    return sum;
  }
};

inline void round_to_pairs(const float* x, Index n, float* pairs) {
  for (Index i = 0; i < n; i += 2 * kLanes) {
    const Vector low = load_some(x + i, n - i);
    const Vector high = n - i > kLanes ? load_some(x + i + kLanes, n - i - kLanes) : splat(0);
    Vector both;
    asm("vcvtne2ps2bf16 {%2, %1, %0|%0, %1, %2}"
        : "=v"(both.part[0])
        : "v"(high.part[0]), "v"(low.part[0]));
    store(pairs + i / 2, both);
  }
}
