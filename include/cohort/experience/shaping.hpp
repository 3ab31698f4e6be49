// Operators that change rewards and masks. They pass over placeholders and rows without a reward.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cohort/core/spec.hpp"
#include "cohort/experience/gather.hpp"
#include "cohort/experience/group.hpp"
#include "cohort/experience/pipeline.hpp"

namespace cohort {

/// total ← factor·total + offset, in `reward` and in `token_rewards`, wherever the row has them.
/// The offset goes to the last token that the policy chose.
inline void adjust_reward(Experience& row, double factor, double offset) {
  if (row.reward) {
    row.reward = factor * *row.reward + offset;
  }
  Index last = std::ssize(row.token_rewards) - 1;
  while (last > 0 && !row.acted(last)) {
    --last;
  }
  for (Index t = 0; t < std::ssize(row.token_rewards); ++t) {
    row.token_rewards[t] =
        static_cast<float>(factor * row.token_rewards[t] + (t == last ? offset : 0));
  }
}

/// DAPO's soft penalty (Yu et al., 2025). It falls from 0, at a response of `max_length − buffer`
/// tokens, to −factor at `max_length`.
struct OverlongPenalty {
  Index max_length = 0;
  Index buffer = 0;
  double factor = 1;
  bool floor = true;  ///< It stays at −factor beyond `max_length`.

  void fields(auto& visit) {
    visit("max_length", max_length);
    visit("buffer", buffer);
    visit("factor", factor);
    visit("floor", floor);
  }

  void check() const {
    require(buffer > 0 && buffer <= max_length, "overlong_penalty: buffer is ", buffer,
            " and max_length is ", max_length, "; set 0 < buffer <= max_length");
  }

  void operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    for (const Index i : detail::real_rows(rows)) {
      const Index excess = rows[i].response_length() - (max_length - buffer);
      if (excess > 0) {
        const auto counted = static_cast<double>(floor ? std::min(excess, buffer) : excess);
        adjust_reward(rows[i], 1, -factor * counted / static_cast<double>(buffer));
        cohort::check(rows[i], i);
      }
    }
  }
};

enum class Shaping { add, subtract, multiply, divide };

inline Choices<Shaping> choices_of(Shaping) {
  return {{"add", Shaping::add},
          {"subtract", Shaping::subtract},
          {"multiply", Shaping::multiply},
          {"divide", Shaping::divide}};
}

/// r ← r `op` weight·x, where x is the number `key` of the row's metrics or info. A row without
/// it, or with a divisor of 0, keeps its reward, and the metric `skipped` counts such rows.
struct ShapeReward {
  std::string key{};
  Shaping op = Shaping::add;
  double weight = 1;

  void fields(auto& visit) {
    visit("key", key);
    visit("weight", weight);
    visit("op", op);
  }

  void check() const {
    require(!key.empty(), "shape_reward: key is empty; name a number in info or metrics");
  }

  Metrics operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    double skipped = 0;
    for (const Index i : detail::real_rows(rows)) {
      const std::optional<double> number = detail::finite_number(rows[i], i, key);
      const double term = weight * number.value_or(0);
      if (!number || (op == Shaping::divide && term == 0)) {
        ++skipped;
      } else if (op == Shaping::add || op == Shaping::subtract) {
        adjust_reward(rows[i], 1, op == Shaping::add ? term : -term);
      } else {
        adjust_reward(rows[i], op == Shaping::multiply ? term : 1 / term, 0);
      }
      cohort::check(rows[i], i);
    }
    return {{"skipped", skipped}};
  }
};

/// Takes truncated rows out of the loss. Their rewards still count in their groups.
struct MaskTruncated {
  void operator()(std::vector<Experience>& rows) const {
    check(rows);
    for (Experience& row : rows) {
      if (row.truncated && !row.placeholder) {
        detail::mask_out(row);
      }
    }
  }
};

}  // namespace cohort
