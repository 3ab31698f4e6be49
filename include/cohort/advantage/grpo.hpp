// GRPO: a reward's distance from its group's mean (Shao et al., 2024, "DeepSeekMath").
#pragma once

#include "cohort/advantage/group.hpp"
#include "cohort/core/spec.hpp"

namespace cohort {

/// Whose standard deviation divides the centred rewards. `none` is Dr. GRPO (Liu et al., 2025).
enum class Scale { group, batch, none };

inline Choices<Scale> choices_of(Scale) {
  return {{"group", Scale::group}, {"batch", Scale::batch}, {"none", Scale::none}};
}

/// A = (r − μ) / (σ + ε). Equal rewards give exactly 0.
struct Grpo {
  double epsilon = 1e-6;
  Scale scale = Scale::group;
  Index ddof = 1;          ///< σ² divides by n − ddof.
  bool keep_lone = false;  ///< A group of one takes μ = 0 and σ = 1, as in verl, and not A = 0.

  void fields(auto& visit) {
    visit("epsilon", epsilon);
    visit("scale", scale);
    visit("ddof", ddof);
    visit("keep_lone", keep_lone);
  }

  void check() const {
    detail::check_not_negative("grpo: epsilon", epsilon);
    require(ddof == 0 || ddof == 1, "grpo: ddof is ", ddof, "; it must be 0 or 1");
  }

  void operator()(const Group& group, View<double> out) const {
    const Moments& spread = scale == Scale::batch ? group.batch : group.moments;
    const double deviation = spread.count > 1 ? spread.deviation(ddof) : 1;
    const double divisor = scale == Scale::none ? 1 : deviation + epsilon;
    const double mean = out.size() > 1 ? group.moments.mean : 0;
    for (Index i = 0; i < out.size(); ++i) {
      out[i] = divisor > 0 ? (group.rewards[i] - mean) / divisor : 0;
    }
  }
};

}  // namespace cohort
