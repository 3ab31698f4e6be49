// The loss of one row in host memory, for a caller that runs the forward and backward passes
// itself.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <vector>

#include "cohort/loss/any_loss.hpp"

namespace cohort {

/// A loss with one row's inputs, which are named as in `BatchView`. Give `options.denominators`
/// the counts of the whole step, and the rows' losses add up to the step's.
struct RowLoss {
  AnyLoss loss{};
  LossOptions options{};
  std::vector<std::uint8_t> mask{};
  std::vector<std::uint8_t> ratio_mask{};
  std::vector<double> old_logprobs{};  ///< empty on policy, where the ratio is 1
  std::vector<double> reference_logprobs{};
  std::vector<double> advantages{};
  std::vector<double> top_logprobs{};
  Index top = 0;

  /// The loss, computed in double. It writes the derivative by each log-prob to `slopes`, as
  /// `Engine::backward` takes them. A loss or a derivative that is not finite is an error.
  double operator()(View<const float> logprobs, View<float> slopes) const {
    require(slopes.size() == logprobs.size(), "loss: there is room for ", slopes.size(),
            " slopes, but there are ", logprobs.size(), " log-probs");
    const std::vector<double> current(logprobs.begin(), logprobs.end());
    const Index offsets[] = {0, logprobs.size() / (1 + top)};
    const BatchView<double> batch{.layout = {view(offsets), view(mask)},
                                  .logprobs = view(old_logprobs.empty() ? current : old_logprobs),
                                  .reference_logprobs = view(reference_logprobs),
                                  .advantages = view(advantages),
                                  .ratio_mask = view(ratio_mask),
                                  .top_logprobs = view(top_logprobs),
                                  .top = top};
    detail::InPlace host;
    const LossResult<double> result = cohort::loss(host, loss, view(current), batch, options);
    const auto checked = [](double value, double most) {
      require(std::abs(value) <= most, "the loss or its gradient is not finite");
      return value;
    };
    for (Index i = 0; i < slopes.size(); ++i) {
      slopes[i] =
          static_cast<float>(checked(result.gradient()[i], std::numeric_limits<float>::max()));
    }
    return checked(result.value(), std::numeric_limits<double>::max());
  }
};

}  // namespace cohort
