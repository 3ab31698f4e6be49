// The gated activation of the MLP (Shazeer, 2020), forward and backward.
#pragma once

#include "cohort/core/backend.hpp"
#include "cohort/core/number.hpp"
#include "cohort/ops/exponential.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// Each is x · sigmoid(g(x)). SiLU has g(x) = x. GELU in its tanh form, which transformers calls
/// `gelu_pytorch_tanh`, has g(x) = kGeluLinear · x + kGeluCubic · x³.
enum class Activation : Index { silu, gelu_tanh };

inline constexpr double kGeluLinear = 1.5957691216057308;  // 2 · √(2 / π)
inline constexpr double kGeluCubic = 0.044715 * kGeluLinear;

/// g(x) / x, or with `power` 3 the derivative of g.
template <class T>
COHORT_HOST_DEVICE T steepness(Activation activation, T x, T power = 1) {
  // 0 or 1, since a loop with a branch would not vectorise.
  const auto gelu = static_cast<T>(activation == Activation::gelu_tanh);
  return detail::multiply_add(gelu * power * T(kGeluCubic) * x, x,
                              gelu * T(kGeluLinear) + (1 - gelu));
}

template <class T>
COHORT_HOST_DEVICE T gated(Activation activation, T gate, T up) {
  return gate / (1 + detail::exponential(-gate * steepness(activation, gate))) * up;
}

/// out = activation(gate) · up.
template <class T>
struct Swiglu {
  static constexpr const char* name = "Swiglu";
  View<const T> gate{};
  View<const T> up{};
  View<T> out{};
  Activation activation = Activation::silu;

  unsigned features() const { return detail::when(activation == Activation::gelu_tanh, kGeluTanh); }

  void check() const {
    detail::check_size(name, "up", up, gate.size());
    detail::check_size(name, "out", out, gate.size());
  }

  Index size() const { return gate.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const { out[i] = gated(activation, gate[i], up[i]); }
};

/// Replaces `gate` and `up` by their gradients.
template <class T>
struct SwigluBackward {
  static constexpr const char* name = "SwigluBackward";
  View<const T> d_out{};
  View<T> gate{};
  View<T> up{};
  Activation activation = Activation::silu;

  unsigned features() const { return detail::when(activation == Activation::gelu_tanh, kGeluTanh); }

  void check() const {
    detail::check_size(name, "gate", gate, d_out.size());
    detail::check_size(name, "up", up, d_out.size());
  }

  Index size() const { return d_out.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const T x = gate[i];
    const T sigmoid = 1 / (1 + detail::exponential(-x * steepness(activation, x)));
    const T slope = detail::multiply_add<T>(x * steepness<T>(activation, x, 3), 1 - sigmoid, 1);
    gate[i] = d_out[i] * sigmoid * up[i] * slope;
    up[i] = d_out[i] * sigmoid * x;
  }
};

}  // namespace cohort::ops
