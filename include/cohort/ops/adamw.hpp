// The ops of an optimiser step.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort::ops {

/// sums[i] = Σ x², in double, over block i of `values`.
template <class T>
struct SumSquares {
  static constexpr const char* name = "SumSquares";
  static constexpr Index kBlock = 4096;
  View<const T> values{};
  View<double> sums{};

  void check() const { detail::check_size(name, "sums", sums, divide_up(values.size(), kBlock)); }

  Index size() const { return sums.size(); }

  COHORT_HOST_DEVICE void operator()(Index block) const {
    double sum = 0;
    for (Index i = block * kBlock; i < (block + 1) * kBlock && i < values.size(); ++i) {
      sum = detail::multiply_add<double>(values[i], values[i], sum);
    }
    sums[block] = sum;
  }
};

/// With g = gradient · gradient_scale: moves `mean` towards g and `variance` towards g² by their
/// rates (1 − β), then
/// parameter = parameter · decay − step_size · mean / (√variance · variance_scale + epsilon).
template <class T>
struct AdamWUpdate {
  static constexpr const char* name = "AdamWUpdate";
  View<T> parameters{};
  View<const T> gradient{};
  View<T> mean{};
  View<T> variance{};
  T gradient_scale = 1;
  T mean_rate = 1;
  T variance_rate = 1;
  T decay = 1;
  T step_size = 0;
  T variance_scale = 1;
  T epsilon = 0;

  void check() const {
    detail::check_size(name, "gradient", gradient, parameters.size());
    detail::check_size(name, "mean", mean, parameters.size());
    detail::check_size(name, "variance", variance, parameters.size());
  }

  Index size() const { return parameters.size(); }

  COHORT_HOST_DEVICE void operator()(Index i) const {
    using detail::multiply_add;
    const T g = gradient[i] * gradient_scale;
    mean[i] = multiply_add(mean_rate, g, (1 - mean_rate) * mean[i]);
    variance[i] = multiply_add(variance_rate * g, g, (1 - variance_rate) * variance[i]);
    const T spread = multiply_add(std::sqrt(variance[i]), variance_scale, epsilon);
    const T direction = spread == 0 ? 0 : mean[i] / spread;
    parameters[i] = multiply_add(-step_size, direction, parameters[i] * decay);
  }
};

}  // namespace cohort::ops
