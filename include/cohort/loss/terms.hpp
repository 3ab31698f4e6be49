// The passes over tokens that make up a loss. Each handles one row, and adds to its LossStats.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cohort/experience/batch_view.hpp"
#include "cohort/loss/result.hpp"

namespace cohort::detail {

/// A row's part in the loss.
struct RowShare {
  Index tokens;   ///< 0 if it takes none.
  double weight;  ///< The aggregation's factor on each of those tokens.
  double entropy_weight;
};

/// What every pass works on.
struct LossRows {
  Layout layout;
  View<const RowShare> shares;
  View<LossStats> stats;

  COHORT_HOST_DEVICE Index begin(Index row) const { return layout.offsets[row]; }
  COHORT_HOST_DEVICE Index end(Index row) const { return layout.offsets[row + 1]; }

  COHORT_HOST_DEVICE bool trained(Index row, Index token) const {
    return shares[row].tokens > 0 && layout.acted(token);
  }
};

/// Counts the trained tokens, weighs the rows, and in the end adds up their statistics.
class LossFrame {
 public:
  template <Backend B>
  LossFrame(B& backend, const Layout& layout, Index tokens, Aggregation mode,
            const LossOptions& options)
      : layout_(layout) {
    check_layout(backend, layout, tokens);
    const Aggregation entropy_mode = options.entropy_aggregation.value_or(mode);
    const Aggregation normed = Aggregation::seq_mean_token_sum_norm;
    require((mode != normed && entropy_mode != normed) || options.max_length > 0,
            "loss: max_length is ", options.max_length,
            "; seq_mean_token_sum_norm needs the constant length that it divides by");
    check_finite("loss: scale", options.scale);
    counts_ = download(backend, count_trained(backend, layout));
    for (const Index count : counts_) {
      own_ += {count, count > 0 ? 1 : 0};
    }
    const Denominators step = options.denominators.value_or(own_);
    require(step.tokens >= own_.tokens && step.rows >= own_.rows, "loss: denominators counts ",
            step.tokens, " tokens in ", step.rows, " rows, but this batch alone has ", own_.tokens,
            " in ", own_.rows, "; count them over the whole step");
    std::vector<RowShare> shares;
    std::vector<LossStats> stats;
    for (const Index count : counts_) {
      const auto weight = [&](Aggregation how) {
        return count > 0 ? options.scale * token_weight(how, step, count, options.max_length) : 0;
      };
      shares.push_back({count, weight(mode), weight(entropy_mode)});
      stats.push_back({.rows = count > 0 ? 1 : 0, .tokens = count});
    }
    shares_ = upload(backend, shares);
    stats_ = upload(backend, stats);
  }

  bool empty() const { return own_.empty(); }
  const std::vector<Index>& counts() const { return counts_; }
  LossRows rows() { return {layout_, view(shares_), view(stats_)}; }

  /// Checks a field that the loss reads. A batch in which nothing takes part needs none.
  template <class T>
  void need(std::string_view field, View<T> values, Index tokens) const {
    if (!empty()) {
      check_size(field, values.size(), tokens);
    }
  }

  /// In row order, so that neither threads nor placeholders can change a bit.
  template <Backend B>
  LossStats total(B& backend) const {
    LossStats sum;
    for (const LossStats& row : download(backend, stats_)) {
      sum += row;
    }
    return sum;
  }

 private:
  Layout layout_;
  std::vector<Index> counts_;
  Denominators own_;
  Buffer<RowShare> shares_;
  Buffer<LossStats> stats_;
};

/// The first pass: it writes every element of `gradient`.
template <class L, class T>
struct PolicyTerm {
  L loss;
  RolloutCorrection correction;
  LossRows rows;
  View<const T> logprobs;
  View<const T> old_logprobs;
  View<const T> sampler_logprobs;
  View<const T> advantages;
  View<T> gradient;
  View<const std::uint8_t> ratio_mask{};

  COHORT_HOST_DEVICE PolicyToken<T> token(Index t) const {
    return {.logprob = logprobs[t],
            .log_ratio = logprobs[t] - old_logprobs[t],
            .advantage = advantages.empty() ? T(0) : advantages[t],
            .index = t};
  }

  /// A token with only the row's means filled in.
  COHORT_HOST_DEVICE PolicyToken<T> row_means(Index row) const {
    PolicyToken<T> means;
    if constexpr (requires { loss.row_term(means); }) {
      double term = 0;
      double advantage = 0;
      double count = 0;
      for (Index t = rows.begin(row); t < rows.end(row); ++t) {
        if (rows.layout.acted(t) && (ratio_mask.empty() || ratio_mask[t] != 0)) {
          ++count;
          term += loss.row_term(token(t));
          advantage += token(t).advantage;
        }
      }
      means.row_mean = T(count > 0 ? term / count : 0);
      means.row_advantage = T(count > 0 ? advantage / count : 0);
    }
    return means;
  }

  COHORT_HOST_DEVICE T row_weight(Index row) const {
    if (correction.level != CorrectionLevel::sequence) {
      return 1;
    }
    double difference = 0;
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      if (rows.layout.acted(t)) {
        difference += old_logprobs[t] - sampler_logprobs[t];
      }
    }
    return T(correction.weight(difference));
  }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Index end = rows.end(row);
    const RowShare share = rows.shares[row];
    if (share.tokens == 0) {
      for (Index t = rows.begin(row); t < end; ++t) {
        gradient[t] = 0;
      }
      return;
    }
    const PolicyToken<T> means = row_means(row);
    T weight = row_weight(row);
    LossStats stats = rows.stats[row];
    double sum = 0;
    for (Index t = rows.begin(row); t < end; ++t) {
      if (!rows.layout.acted(t)) {
        gradient[t] = 0;
        continue;
      }
      if (correction.level == CorrectionLevel::token) {
        weight = correction.weight(old_logprobs[t] - sampler_logprobs[t]);
      }
      PolicyToken<T> input = token(t);
      input.row_mean = means.row_mean;
      input.row_advantage = means.row_advantage;
      const TokenLoss<T> term = loss(input);
      gradient[t] = weight * term.slope * T(share.weight);
      sum += weight * term.value;
      stats.clipped_tokens += term.clipped ? 1 : 0;
      stats.log_ratio_sum += input.log_ratio;
      stats.weight_sum += weight;
      stats.weight_square_sum += weight * weight;
    }
    stats.policy_loss = sum * share.weight;
    stats.loss = stats.policy_loss;
    rows.stats[row] = stats;
  }
};

template <class T>
struct KlTerm {
  KlPenalty penalty;
  LossRows rows;
  View<const T> logprobs;
  View<const T> old_logprobs;
  View<const T> reference_logprobs;
  View<T> gradient;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const RowShare share = rows.shares[row];
    if (share.tokens == 0) {
      return;
    }
    const double factor = penalty.coefficient * share.weight;
    double sum = 0;
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      if (rows.layout.acted(t)) {
        const TokenLoss<T> term =
            penalty.term(logprobs[t] - reference_logprobs[t], logprobs[t] - old_logprobs[t]);
        sum += term.value;
        gradient[t] += factor == 0 ? T(0) : T(factor) * term.slope;
      }
    }
    rows.stats[row].loss += factor == 0 ? 0 : factor * sum;
    rows.stats[row].kl_sum = sum;
    rows.stats[row].kl_row_sum = sum / double(share.tokens);
  }
};

template <class T>
struct EntropyTerm {
  double coefficient;
  LossRows rows;
  View<const T> entropies;
  View<T> gradient;  ///< Empty if the coefficient is 0.

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const double factor = -coefficient * rows.shares[row].entropy_weight;
    double sum = 0;
    for (Index t = rows.begin(row); t < rows.end(row); ++t) {
      const bool trained = rows.trained(row, t);
      sum += trained ? entropies[t] : T(0);
      if (!gradient.empty()) {
        gradient[t] = trained ? T(factor) : T(0);
      }
    }
    rows.stats[row].loss += factor == 0 ? 0 : factor * sum;
    rows.stats[row].entropy_sum = sum;
  }
};

}  // namespace cohort::detail
