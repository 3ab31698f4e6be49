// Estimators that sum the rewards still to come: GAE, REINFORCE++ and ReMax.
//
// Time runs over the tokens that the policy chose. A reward on any other token, such as a tool's
// output, goes to the last chosen token before it.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/token.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {
namespace detail {

/// δ = r + γ·v′ − v, A = δ + γ·λ·A′, return = A + v. Without values, v is 0.
template <class T>
struct Discount {
  Layout layout;
  double gamma;
  double lambda;
  View<const T> rewards;
  View<const T> values;
  View<const T> baselines;  ///< [rows], taken from A. May be empty.
  View<T> advantages;
  View<T> returns;
  View<std::uint8_t> finite{};  ///< [rows]

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const bool real = layout.real(row);
    const double baseline = real && !baselines.empty() ? baselines[row] : 0;
    const double decay = gamma * lambda;
    double reward = 0;
    double next_value = 0;
    double advantage = 0;
    for (Index t = layout.offsets[row + 1] - 1, first = layout.offsets[row]; t >= first; --t) {
      reward += real ? rewards[t] : T(0);
      if (!real || !layout.acted(t)) {
        advantages[t] = 0;
        returns[t] = 0;
        continue;
      }
      const double value = values.empty() ? 0 : values[t];
      advantage = reward + gamma * next_value - value + decay * advantage;
      advantages[t] = T(advantage - baseline);
      returns[t] = T(advantage + value);
      next_value = value;
      reward = 0;
    }
    finite[row] = std::isfinite(advantage + reward + baseline) ? 1 : 0;
  }
};

template <Backend B, class T>
void discount(B& backend, Discount<T> pass, bool whitened) {
  check_size("token_rewards", pass.rewards.size(), pass.advantages.size());
  Buffer<std::uint8_t> finite(backend, pass.layout.rows());
  pass.finite = view(finite);
  for_each_row(backend, pass.layout, pass);
  const std::vector<std::uint8_t> flags = download(backend, finite);
  for (Index row = 0; row < std::ssize(flags); ++row) {
    require(flags[row] != 0, "row ", row, ": token_rewards",
            pass.values.empty() ? "" : " or values", pass.baselines.empty() ? "" : " or baselines",
            " holds a number that is not finite");
  }
  if (whitened) {
    whiten(backend, pass.layout, pass.advantages,
           token_moments(backend, pass.layout, pass.advantages));
  }
}

}  // namespace detail

/// Generalised advantage estimation (Schulman et al., 2016), from `token_rewards` and `values`.
struct Gae {
  double gamma = 1;
  double lambda = 1;
  bool whiten = true;

  void fields(auto& visit) {
    visit("gamma", gamma);
    visit("lambda", lambda);
    visit("whiten", whiten);
  }

  Needs needs() const { return {.values = true}; }

  void check() const {
    detail::check_range("gae: gamma", gamma, 0, 1);
    detail::check_range("gae: lambda", lambda, 0, 1);
  }

  template <Backend B, class T>
  void operator()(B& backend, const BatchView<T>& batch, View<T> out, View<T> returns) const {
    detail::check_size("values", batch.values.size(), out.size());
    detail::discount<B, T>(
        backend, {batch.layout, gamma, lambda, batch.token_rewards, batch.values, {}, out, returns},
        whiten);
  }
};

/// REINFORCE++ (Hu, 2025): the discounted reward to come, whitened over the batch's tokens.
struct ReinforcePlusPlus {
  double gamma = 1;
  bool whiten = true;

  void fields(auto& visit) {
    visit("gamma", gamma);
    visit("whiten", whiten);
  }

  void check() const { detail::check_range("reinforce_plus_plus: gamma", gamma, 0, 1); }

  template <Backend B, class T>
  void operator()(B& backend, const BatchView<T>& batch, View<T> out, View<T> returns) const {
    detail::discount<B, T>(
        backend, {batch.layout, gamma, 1, batch.token_rewards, {}, {}, out, returns}, whiten);
  }
};

/// ReMax (Li et al., 2024) on views: the reward to come, less the reward of a greedy reply.
template <class T>
struct RemaxBaselines {
  View<const T> baselines{};  ///< [rows], in the backend's memory.

  template <Backend B>
  void operator()(B& backend, const BatchView<T>& batch, View<T> out, View<T> returns) const {
    require(baselines.size() == batch.layout.rows(), "remax: baselines has ", baselines.size(),
            " values, but there are ", batch.layout.rows(), " rows");
    detail::discount<B, T>(
        backend, {batch.layout, 1, 1, batch.token_rewards, {}, baselines, out, returns}, false);
  }
};

/// ReMax on experiences, each of which has the greedy reply's reward in its metrics or info.
struct Remax {
  std::string key = "greedy_reward";

  void fields(auto& visit) { visit("key", key); }

  Needs needs() const { return {.greedy_reward_keys = {key}}; }

  template <Backend B>
  AdvantageStats assign(B& backend, std::vector<Experience>& rows) const {
    std::vector<double> baselines(rows.size());
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (takes_part(rows[i]) && total_reward(rows[i])) {
        const std::optional<double> baseline = detail::finite_number(rows[i], i, key);
        require(baseline.has_value(), "row ", i, ": remax needs the number ", key,
                " in info or metrics");
        baselines[i] = baseline.value_or(0);
      }
    }
    const Buffer<double> uploaded = upload(backend, baselines);
    return detail::assign_per_token(backend, RemaxBaselines<double>{view(uploaded)}, rows);
  }
};

}  // namespace cohort
