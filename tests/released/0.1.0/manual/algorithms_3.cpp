#include "cohort/advantage/group.hpp"
#include "cohort/loss/loss.hpp"

/// Runs on the host, once for each group of two or more.
struct BeatsTheMean {
  void operator()(const cohort::Group& group, cohort::View<double> out) const {
    for (cohort::Index i = 0; i < out.size(); ++i) {
      out[i] = group.rewards[i] > group.moments.mean ? 1 : 0;
    }
  }
};

/// Runs on the backend, once for each trained token. It returns a value and its derivative by ℓ.
struct LinearInLogRatio {
  template <class T>
  COHORT_HOST_DEVICE cohort::TokenLoss<T> operator()(const cohort::PolicyToken<T>& token) const {
    return {.value = -token.advantage * token.log_ratio, .slope = -token.advantage};
  }
};

static_assert(cohort::GroupEstimator<BeatsTheMean> && cohort::PolicyLoss<LinearInLogRatio>);
