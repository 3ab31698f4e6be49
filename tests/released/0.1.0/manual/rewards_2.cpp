#include <cohort/rollout/reward.hpp>

struct Brevity {
  std::size_t limit = 80;

  cohort::RewardResult operator()(const cohort::Json& /*row*/, std::string_view response) const {
    return {.value = response.size() <= limit ? 1.0 : 0.0};
  }
};

static_assert(cohort::Reward<Brevity>);
