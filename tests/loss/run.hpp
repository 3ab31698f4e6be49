// Runs a loss over experiences whose user fields stand in for the model.
#pragma once

#include <string>
#include <vector>

#include "cohort/loss/by_name.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {

/// What a loss gave, with the gradients of the real rows alone.
struct Evaluated {
  LossStats stats{};
  std::vector<double> gradient{};
  std::vector<double> entropy_gradient{};

  Evaluated& operator+=(const Evaluated& next) {
    stats += next.stats;
    gradient.insert(gradient.end(), next.gradient.begin(), next.gradient.end());
    entropy_gradient.insert(entropy_gradient.end(), next.entropy_gradient.begin(),
                            next.entropy_gradient.end());
    return *this;
  }
};

/// The field `name`, with NaN wherever a token is not trained.
template <class T>
std::vector<T> model_output(const Rows& rows, std::string_view name) {
  std::vector<T> flat;
  for (const Experience& row : rows) {
    for (Index t = 0; t < row.response_length(); ++t) {
      flat.push_back(!row.placeholder && row.acted(t) ? T(UserField<double>{name}(row)[t]) : kNan);
    }
  }
  return flat;
}

template <class T>
std::vector<double> of_real_rows(const Rows& rows, const std::vector<T>& flat) {
  std::vector<double> kept;
  std::size_t at = 0;
  for (const Experience& row : rows) {
    for (Index t = 0; t < row.response_length() && !flat.empty(); ++t, ++at) {
      if ((row.placeholder || !row.acted(t)) && flat.at(at) != 0) {
        FAIL("an untrained token has the gradient " << flat.at(at));
      }
      kept.resize(kept.size() + (row.placeholder ? 0 : 1), flat.at(at));
    }
  }
  return kept;
}

template <class T = float, class B, class L>
Evaluated evaluate(B& backend, const L& objective, const Rows& rows,
                   const LossOptions& options = {}) {
  const Batch<T> batch = make_batch<T>(backend, rows);
  const Buffer<T> current = upload(backend, model_output<T>(rows, "current"));
  const Buffer<T> entropy = upload(backend, model_output<T>(rows, "entropy"));
  const auto result = loss(backend, objective, view(current), batch, options, view(entropy));
  return {result.stats(), of_real_rows(rows, download(backend, result.gradient())),
          of_real_rows(rows, download(backend, result.entropy_gradient()))};
}

/// Gives each row log-probs within `spread` of its sampler's, and entropies.
inline Rows with_model(Rows rows, double spread = 0.6) {
  const RandomStream stream(77);
  std::uint64_t draws = 0;
  for (Experience& row : rows) {
    std::vector<double> current;
    std::vector<double> entropy;
    for (const float logprob : row.logprobs) {
      current.push_back(logprob + spread * (2 * stream.uniform(draws++) - 1));
      entropy.push_back(stream.uniform(draws++));
    }
    row.fields = {{"current", current}, {"entropy", entropy}};
  }
  return rows;
}

/// Turns the rows that take part into preference pairs.
inline Rows as_pairs(Rows rows) {
  std::erase_if(rows, [](const Experience& row) { return !takes_part(row); });
  rows.resize(rows.size() / 2 * 2);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].id = {.task = i / 2};
    rows[i].preference = i % 2 == 0 ? Preference::chosen : Preference::rejected;
  }
  return rows;
}

/// All but stable_reinforce, which needs more than rows hold once the model has moved.
inline std::vector<std::string> row_loss_names() {
  std::vector<std::string> names = losses().names();
  std::erase(names, "stable_reinforce");
  return names;
}

inline const std::vector<Aggregation> kModes{
    Aggregation::token_mean, Aggregation::token_sum, Aggregation::seq_mean_token_sum,
    Aggregation::seq_mean_token_mean, Aggregation::seq_mean_token_sum_norm};

}  // namespace cohort::test
