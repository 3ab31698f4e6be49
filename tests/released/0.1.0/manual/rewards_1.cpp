#include <cohort/rollout/reward_by_name.hpp>

cohort::AnyReward reward = cohort::weighted_sum_by_name({{1, "math"}, {0.2, "length:max=400"}});
