// The gated activation of the MLP (Shazeer, 2020), forward and backward.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// out = gate · sigmoid(gate) · up.
template <class T>
struct Swiglu {
  static constexpr const char* name = "Swiglu";
  View<const T> gate{};
  View<const T> up{};
  View<T> out{};

  void check() const {
    detail::check_size(name, "up", up, gate.size());
    detail::check_size(name, "out", out, gate.size());
  }

  Index size() const { return gate.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    out[i] = gate[i] / (1 + std::exp(-gate[i])) * up[i];
  }
};

/// Replaces `gate` and `up` by their gradients.
template <class T>
struct SwigluBackward {
  static constexpr const char* name = "SwigluBackward";
  View<const T> d_out{};
  View<T> gate{};
  View<T> up{};

  void check() const {
    detail::check_size(name, "gate", gate, d_out.size());
    detail::check_size(name, "up", up, d_out.size());
  }

  Index size() const { return d_out.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    const T x = gate[i];
    const T sigmoid = 1 / (1 + std::exp(-x));
    gate[i] = d_out[i] * sigmoid * up[i] * detail::multiply_add<T>(x, 1 - sigmoid, 1);
    up[i] = d_out[i] * sigmoid * x;
  }
};

}  // namespace cohort::ops
