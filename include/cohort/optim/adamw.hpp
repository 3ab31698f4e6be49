// AdamW (Loshchilov and Hutter, 2019) with clipping by norm, as PyTorch computes them.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "cohort/lora/adapter.hpp"
#include "cohort/ops/adamw.hpp"

namespace cohort {

struct AdamWOptions {
  double learning_rate = 3e-4;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  double max_gradient_norm = 1;  ///< 0 turns clipping off

  void fields(auto& visit) {
    visit("learning_rate", learning_rate);
    visit("beta1", beta1);
    visit("beta2", beta2);
    visit("epsilon", epsilon);
    visit("weight_decay", weight_decay);
    visit("max_gradient_norm", max_gradient_norm);
  }
};

struct OptimizerStep {
  double gradient_norm = 0;  ///< before clipping
  bool applied = false;
};

/// All that AdamW remembers between steps.
template <class T = float>
struct AdamWState {
  Index steps = 0;
  Buffer<T> mean{};  ///< laid out as the parameters; empty before the first step
  Buffer<T> variance{};
};

/// The Euclidean norm, summed in double in a fixed order.
template <Backend B, class T>
double norm(B& backend, View<const T> values) {
  Buffer<double> sums(backend, divide_up(values.size(), ops::SumSquares<T>::kBlock));
  run(backend, ops::SumSquares<T>{values, view(sums)});
  const std::vector<double> host = download(backend, sums);
  return std::sqrt(std::accumulate(host.begin(), host.end(), 0.0));
}

/// The optimiser of one adapter. Its options may change between steps.
template <class T = float>
struct AdamW {
  AdamWOptions options;
  AdamWState<T> state;

  explicit AdamW(AdamWOptions given = {}) : options(given) { check(); }

  /// Moves the adapter against its gradient, raises its version and clears the gradient. With no
  /// gradient, or one that is not finite, the adapter and the state stay as they are.
  template <Backend B>
  OptimizerStep step(B& backend, Adapter<T>& adapter) {
    check();
    const View<const T> gradient = adapter.gradient();
    const double length = cohort::norm(backend, gradient);
    if (gradient.empty() || !std::isfinite(length)) {
      adapter.clear_gradient();
      return {.gradient_norm = length};
    }
    if (state.steps == 0) {
      for (Buffer<T>* moment : {&state.mean, &state.variance}) {
        *moment = Buffer<T>(backend, gradient.size());
        run(backend, ops::Fill<T>{view(*moment), 0});
      }
    }
    const auto steps = static_cast<double>(state.steps + 1);
    const double most = options.max_gradient_norm;
    run(backend,
        ops::AdamWUpdate<T>{
            .parameters = adapter.edit_parameters(),
            .gradient = gradient,
            .mean = view(state.mean),
            .variance = view(state.variance),
            .gradient_scale = static_cast<T>(most > 0 ? std::min(1.0, most / (length + 1e-6)) : 1),
            .mean_rate = static_cast<T>(1 - options.beta1),
            .variance_rate = static_cast<T>(1 - options.beta2),
            .decay = static_cast<T>(1 - options.learning_rate * options.weight_decay),
            .step_size =
                static_cast<T>(options.learning_rate / (1 - std::pow(options.beta1, steps))),
            .variance_scale = static_cast<T>(1 / std::sqrt(1 - std::pow(options.beta2, steps))),
            .epsilon = static_cast<T>(options.epsilon)});
    ++state.steps;
    adapter.set_version(adapter.version() + 1);
    adapter.clear_gradient();
    return {.gradient_norm = length, .applied = true};
  }

 private:
  void check() const {
    detail::check_not_negative("AdamW: learning_rate", options.learning_rate);
    detail::check_not_negative("AdamW: epsilon", options.epsilon);
    detail::check_not_negative("AdamW: weight_decay", options.weight_decay);
    detail::check_not_negative("AdamW: max_gradient_norm", options.max_gradient_norm);
    for (const auto& [name, value] :
         {std::pair{"beta1", options.beta1}, {"beta2", options.beta2}}) {
      require(value >= 0 && value < 1, "AdamW: ", name, " is ", value,
              "; it must be at least 0 and below 1");
    }
  }
};

}  // namespace cohort
