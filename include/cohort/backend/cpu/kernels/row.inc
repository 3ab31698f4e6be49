// Kernels over one row. Value i goes to lane i % kLanes, so a sum's order depends only on n.

inline float dot(const float* a, const float* b, Index n) {
  Vector sum = splat(0);
  for (Index i = 0; i < n; i += kLanes) {
    sum = fused(load_some(a + i, n - i), load_some(b + i, n - i), sum);
  }
  return sum_lanes(sum);
}

inline void scale_row(const float* x, Index n, float factor, float* out) {
  for (Index i = 0; i < n; i += kLanes) {
    store_some(out + i, n - i, times(load_some(x + i, n - i), splat(factor)));
  }
}

inline void add_row(const float* addend, Index n, float* sum) {
  for (Index i = 0; i < n; i += kLanes) {
    store_some(sum + i, n - i, add(load_some(sum + i, n - i), load_some(addend + i, n - i)));
  }
}

// multiply_add(a, b, c · d), rounded as the generic ops round it.
COHORT_KERNEL_INLINE Vector two_products(const Vector& a, const Vector& b, const Vector& c,
                                         const Vector& d) {
  const Vector addend = times_rounded(c, d);
  return kCompilerFuses ? fused(a, b, addend) : add(times_rounded(a, b), addend);
}

inline void rope(const float* rotations, Index half, float sign, float* head) {
  for (Index i = 0; i < half; i += kLanes) {
    const Index left = half - i;
    const Vector cosine = load_some(rotations + i, left);
    const Vector sine = load_some(rotations + half + i, left);
    const Vector first = load_some(head + i, left);
    const Vector second = load_some(head + half + i, left);
    store_some(head + i, left, two_products(first, cosine, second, times(sine, splat(-sign))));
    store_some(head + half + i, left,
               two_products(second, cosine, first, times(sine, splat(sign))));
  }
}

inline float inverse_rms(const float* x, Index n, float epsilon) {
  return 1 / std::sqrt(dot(x, x, n) / static_cast<float>(n) + epsilon);
}

inline void rms_norm(const float* x, const float* weight, Index n, float epsilon, float* out) {
  const Vector r = splat(inverse_rms(x, n, epsilon));
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    store_some(out + i, left, times(times(load_some(x + i, left), r), load_some(weight + i, left)));
  }
}

inline void rms_norm_backward(const float* x, const float* weight, Index n, float epsilon,
                              float* gradient) {
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    store_some(gradient + i, left,
               times(load_some(gradient + i, left), load_some(weight + i, left)));
  }
  const float r = inverse_rms(x, n, epsilon);
  const Vector pull = splat(-r * r * dot(gradient, x, n) / static_cast<float>(n));
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    const Vector sum = fused(load_some(x + i, left), pull, load_some(gradient + i, left));
    store_some(gradient + i, left, times(splat(r), sum));
  }
}

COHORT_KERNEL_INLINE Vector sigmoid(const Vector& x) {
  return divide(splat(1), add(splat(1), exponential(subtract(splat(0), x))));
}

// x · ops::steepness(activation, x, power)
COHORT_KERNEL_INLINE Vector steepened(ops::Activation activation, const Vector& x, float power) {
  if (activation == ops::Activation::silu) {
    return x;
  }
  const Vector cubic = times(splat(power * static_cast<float>(ops::kGeluCubic)), x);
  return times(x, fused(cubic, x, splat(static_cast<float>(ops::kGeluLinear))));
}

inline void swiglu(ops::Activation activation, const float* gate, const float* up, Index n,
                   float* out) {
  for (Index i = 0; i < n; i += kLanes) {
    const Vector x = load_some(gate + i, n - i);
    const Vector open = sigmoid(steepened(activation, x, 1));
    store_some(out + i, n - i, times(times(x, open), load_some(up + i, n - i)));
  }
}

inline void swiglu_backward(ops::Activation activation, const float* d_out, Index n, float* gate,
                            float* up) {
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    const Vector x = load_some(gate + i, left);
    const Vector open = sigmoid(steepened(activation, x, 1));
    const Vector passed = times(load_some(d_out + i, left), open);
    const Vector slope = fused(steepened(activation, x, 3), subtract(splat(1), open), splat(1));
    store_some(gate + i, left, times(times(passed, load_some(up + i, left)), slope));
    store_some(up + i, left, times(passed, x));
  }
}

// A gate's value at x, and its slope.
COHORT_KERNEL_INLINE Vector gate_value(ops::Gating gating, const Vector& x, Vector& slope) {
  if (gating == ops::Gating::identity) {
    slope = splat(1);
    return x;
  }
  const auto activation =
      gating == ops::Gating::gelu_tanh ? ops::Activation::gelu_tanh : ops::Activation::silu;
  const Vector open = sigmoid(steepened(activation, x, 1));
  const Vector shut = subtract(splat(1), open);
  if (gating == ops::Gating::sigmoid) {
    slope = times(open, shut);
    return open;
  }
  slope = times(open, fused(steepened(activation, x, 3), shut, splat(1)));
  return times(x, open);
}

inline void gate(ops::Gating gating, const float* gate, const float* up, Index n, float* out) {
  for (Index i = 0; i < n; i += kLanes) {
    Vector slope;
    const Vector value = gate_value(gating, load_some(gate + i, n - i), slope);
    store_some(out + i, n - i, up != nullptr ? times(value, load_some(up + i, n - i)) : value);
  }
}

inline void gate_backward(ops::Gating gating, const float* gate, const float* up,
                          const float* d_out, Index n, float* d_gate, float* d_up) {
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    Vector slope;
    const Vector value = gate_value(gating, load_some(gate + i, left), slope);
    const Vector given = load_some(d_out + i, left);
    const Vector other = up != nullptr ? load_some(up + i, left) : splat(1);
    store_some(d_gate + i, left, times(times(given, slope), other));
    if (d_up != nullptr) {
      store_some(d_up + i, left, times(given, value));
    }
  }
}

inline ops::SoftmaxSums<float> softmax_sums(const float* x, Index n, float scale,
                                            float* exponentials) {
  Vector highest = splat(-INFINITY);
  for (Index i = 0; i < n; i += kLanes) {
    const Vector value = load_some(x + i, n - i, -INFINITY);
    highest = if_less(highest, value, value, highest);
  }
  const float max = max_lanes(highest);
  const Vector floor = splat(2 * kLowestExponent);  // keeps −∞ · 0 out of the moment
  Vector sum = splat(0);
  Vector moment = splat(0);
  for (Index i = 0; i < n; i += kLanes) {
    __builtin_prefetch(x + n + i, 0, 2);  // the next row, as a rule
    Vector z = times(subtract(load_some(x + i, n - i, -INFINITY), splat(max)), splat(scale));
    z = if_less(z, floor, floor, z);
    const Vector weight = exponential(z);
    sum = add(sum, weight);
    moment = fused(z, weight, moment);
    if (exponentials != nullptr) {
      store_some(exponentials + i, n - i, weight);
    }
  }
  return {max, sum_lanes(sum), sum_lanes(moment)};
}

inline void softmax_pull(float* logits, Index n, const SoftmaxPull& given) {
  const SoftmaxPull pull = given;  // a copy, which the stores below cannot alias
  for (Index i = 0; i < n; i += kLanes) {
    const Vector shifted = subtract(load_some(logits + i, n - i), splat(pull.max));
    const Vector z = fused(shifted, splat(pull.scale), splat(-pull.log_sum));
    store_some(logits + i, n - i,
               times(exponential(z), fused(z, splat(pull.slope), splat(pull.constant))));
  }
}

inline void softcap(const float* x, Index n, float scale, float cap, float* out) {
  for (Index i = 0; i < n; i += kLanes) {
    store_some(out + i, n - i, times(splat(cap), tanh_of(scale / cap, load_some(x + i, n - i))));
  }
}

COHORT_KERNEL_INLINE Vector tanh_slope(const Vector& tanh) {
  return fused(subtract(splat(0), tanh), tanh, splat(1));
}

inline void softcap_backward(const float* out, Index n, float cap, float* gradient) {
  for (Index i = 0; i < n; i += kLanes) {
    const Vector slope = tanh_slope(divide(load_some(out + i, n - i), splat(cap)));
    store_some(gradient + i, n - i, times(load_some(gradient + i, n - i), slope));
  }
}

inline void attention_edges(float* dots, float* d_dots, Index n, const AttentionEdges& given) {
  const AttentionEdges edges = given;  // a copy, which the stores below cannot alias
  const float factor = edges.cap > 0 ? edges.cap : edges.scale;
  for (Index i = 0; i < n; i += kLanes) {
    const Index left = n - i;
    Vector x = load_some(dots + i, left);  // the score is factor · x
    Vector slope = splat(edges.scale);
    if (edges.cap > 0) {
      x = tanh_of(edges.scale / edges.cap, x);
      slope = times(slope, tanh_slope(x));
    }
    const Vector p = exponential(fused(x, splat(factor), splat(-edges.log_sum)));
    const Vector excess = subtract(load_some(d_dots + i, left), splat(edges.delta));
    store_some(dots + i, left, p);
    store_some(d_dots + i, left, times(times(p, excess), slope));
  }
}
