// Padding with placeholders: rows that fill a slot, and that no other stage reads.
#pragma once

#include <algorithm>
#include <iterator>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/core/spec.hpp"
#include "cohort/experience/experience.hpp"
#include "cohort/experience/group.hpp"
#include "cohort/experience/moments.hpp"

namespace cohort {

/// A placeholder with the model's id, prompt, version, info and metrics, step −1, and one masked
/// response token. It has a zero in each per-token field that the model has, and no reward.
inline Experience make_placeholder(const Experience& model) {
  check(model, 0);
  Experience row{.id = model.id,
                 .tokens = {model.tokens.begin(), model.tokens.begin() + model.prompt_length},
                 .prompt_length = model.prompt_length,
                 .action_mask = {0},
                 .policy_version = model.policy_version,
                 .placeholder = true,
                 .info = model.info,
                 .metrics = model.metrics};
  row.id.step = -1;
  row.tokens.push_back(model.tokens.back());
  for (const detail::FloatField& field : detail::kFloatFields) {
    (row.*field.member).resize((model.*field.member).empty() ? 0 : 1);
  }
  for (const auto& [name, field] : model.fields) {
    row.fields[name] = std::visit(
        [](const auto& values) { return TokenField(std::decay_t<decltype(values)>(1)); }, field);
  }
  return row;
}

/// What `PadSteps` does with a run that has more steps than it asks for.
enum class TooLong { keep, drop, keep_last, error };

inline Choices<TooLong> choices_of(TooLong) {
  return {{"keep", TooLong::keep},
          {"drop", TooLong::drop},
          {"keep_last", TooLong::keep_last},
          {"error", TooLong::error}};
}

namespace detail {

/// Far above any real use. It turns a slip in an option into a message, not a full memory.
inline constexpr Index kMaxPadding = 100'000;

}  // namespace detail

/// Brings each run to `steps` rows. Its placeholders go before its first row, and carry the mean of
/// the rewards that its steps have, or none if they have none. Real rows keep their order.
/// Placeholders that were there before are replaced.
struct PadSteps {
  Index steps = 0;
  TooLong too_long = TooLong::keep;

  void fields(auto& visit) {
    visit("steps", steps);
    visit("too_long", too_long);
  }

  void check() const { detail::check_range("pad_steps: steps", steps, 1, detail::kMaxPadding); }

  void operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    std::vector<bool> kept(rows.size());
    std::vector<std::vector<Experience>> before(rows.size());
    for (const std::vector<Index>& run : ordered_runs(rows)) {
      const Index excess = std::ssize(run) - steps;
      require(excess <= 0 || too_long != TooLong::error, "row ", run.back(), ": its run has ",
              run.size(), " steps, but pad_steps allows ", steps);
      for (Index k = 0; k < std::ssize(run); ++k) {
        kept[run[k]] = excess <= 0 || too_long == TooLong::keep ||
                       (too_long == TooLong::keep_last && k >= excess);
      }
      if (excess < 0) {
        Experience filler = make_placeholder(rows[run.front()]);
        filler.reward = mean_reward(rows, run);
        if (!filler.token_rewards.empty()) {
          filler.token_rewards[0] = static_cast<float>(filler.reward.value_or(0));
        }
        before[*std::min_element(run.begin(), run.end())].assign(-excess, filler);
      }
    }
    std::vector<Experience> padded;
    for (std::size_t i = 0; i < rows.size(); ++i) {
      std::move(before[i].begin(), before[i].end(), std::back_inserter(padded));
      if (kept[i]) {
        padded.push_back(std::move(rows[i]));
      }
    }
    rows = std::move(padded);
  }

 private:
  static std::optional<double> mean_reward(const std::vector<Experience>& rows,
                                           const std::vector<Index>& run) {
    std::vector<double> rewards;
    for (const Index i : run) {
      if (const std::optional<double> reward = total_reward(rows[i])) {
        rewards.push_back(*reward);
      }
    }
    return rewards.empty() ? std::nullopt : std::optional(moments(view(rewards)).mean);
  }
};

/// Appends placeholders until the rows divide evenly among `multiple` ranks or micro-batches.
struct PadToMultiple {
  Index multiple = 0;

  void fields(auto& visit) { visit("multiple", multiple); }

  void check() const {
    detail::check_range("pad_to_multiple: multiple", multiple, 1, detail::kMaxPadding);
  }

  void operator()(std::vector<Experience>& rows) const {
    check();
    cohort::check(rows);
    if (!rows.empty()) {
      rows.resize(round_up(std::ssize(rows), multiple), make_placeholder(rows.back()));
    }
  }
};

/// Removes every placeholder.
struct DropPlaceholders {
  void operator()(std::vector<Experience>& rows) const {
    std::erase_if(rows, [](const Experience& row) { return row.placeholder; });
  }
};

}  // namespace cohort
