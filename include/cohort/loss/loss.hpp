// From log-probs to a loss and its gradient.
#pragma once

#include <type_traits>
#include <utility>

#include "cohort/experience/batch.hpp"
#include "cohort/loss/result.hpp"
#include "cohort/loss/terms.hpp"

namespace cohort {

/// A loss that is not a function of one token. It makes its own passes over the batch.
template <class L, class B, class T = float>
concept BatchLoss = requires(const L& loss, B& backend, View<const T> values,
                             const BatchView<T>& batch, const LossOptions& options) {
  { loss.evaluate(backend, values, batch, options, values) } -> std::same_as<LossResult<T>>;
};

template <class L, class B, class T = float>
concept Loss = PolicyLoss<L, T> || BatchLoss<L, B, T>;

namespace detail {

/// Adds the KL and entropy terms to a first pass, and gathers the result.
template <Backend B, class T>
LossResult<T> finish_loss(B& backend, LossFrame& frame, Buffer<T> gradient, View<const T> logprobs,
                          View<const T> old_logprobs, View<const T> reference_logprobs,
                          const LossOptions& options, View<const T> entropies) {
  const Index tokens = logprobs.size();
  const LossRows rows = frame.rows();
  options.kl.check();
  check_finite("loss: entropy", options.entropy);
  if (options.kl.coefficient != 0 || !reference_logprobs.empty()) {
    frame.need("reference_logprobs", reference_logprobs, tokens);
    for_each_row(
        backend, rows.layout,
        KlTerm<T>{options.kl, rows, logprobs, old_logprobs, reference_logprobs, view(gradient)});
  }
  Buffer<T> entropy_gradient(backend, options.entropy != 0 ? tokens : 0);
  if (options.entropy != 0 || !entropies.empty()) {
    frame.need("entropies", entropies, tokens);
    for_each_row(backend, rows.layout,
                 EntropyTerm<T>{options.entropy, rows, entropies, view(entropy_gradient)});
  }
  return {frame.total(backend), std::move(gradient), std::move(entropy_gradient)};
}

template <Backend B, class L, class T>
LossResult<T> policy_loss(B& backend, const L& policy, View<const T> logprobs,
                          const BatchView<T>& batch, const LossOptions& options,
                          View<const T> entropies) {
  static_assert(std::is_trivially_copyable_v<L>, "a policy loss must be trivially copyable");
  const LossTraits traits = loss_traits(policy);
  const Index tokens = logprobs.size();
  options.correction.check();
  LossFrame frame(backend, batch.layout, tokens, options.aggregation.value_or(traits.aggregation),
                  options);

  const bool corrected = options.correction.level != CorrectionLevel::none;
  View<const T> old_logprobs = logprobs;
  if (!batch.old_logprobs.empty()) {
    old_logprobs = batch.old_logprobs;
    frame.need("old_logprobs", old_logprobs, tokens);
  } else if (!corrected && (traits.uses_ratio || !batch.logprobs.empty())) {
    old_logprobs = batch.logprobs;
    frame.need("logprobs", old_logprobs, tokens);
  }
  if (corrected) {
    frame.need("logprobs", batch.logprobs, tokens);
  }
  const View<const T> advantages = traits.uses_advantages ? batch.advantages : View<const T>();
  if (traits.uses_advantages) {
    frame.need("advantages", advantages, tokens);
  }
  if (!batch.ratio_mask.empty()) {
    frame.need("ratio_mask", batch.ratio_mask, tokens);
  }

  Buffer<T> gradient(backend, tokens);
  for_each_row(backend, batch.layout,
               PolicyTerm<L, T>{policy, options.correction, frame.rows(), logprobs, old_logprobs,
                                batch.logprobs, advantages, view(gradient), batch.ratio_mask});
  return finish_loss(backend, frame, std::move(gradient), logprobs, old_logprobs,
                     batch.reference_logprobs, options, entropies);
}

}  // namespace detail

/// The loss of one micro-batch. `logprobs` [tokens] and `entropies` [tokens, or empty] are the
/// model's, flat over the batch's response tokens, in the backend's memory. The ratio is taken to
/// the batch's `old_logprobs`, or else to its `logprobs`. Nothing is read at an untrained token.
/// If no row takes part, the loss and the gradient are 0. Deterministic on any thread count.
template <Backend B, class T, Loss<B, T> L>
LossResult<T> loss(B& backend, const L& objective, std::type_identity_t<View<const T>> logprobs,
                   const BatchView<T>& batch, const LossOptions& options = {},
                   std::type_identity_t<View<const T>> entropies = {}) {
  detail::check_options(objective);
  if constexpr (BatchLoss<L, B, T>) {
    return objective.evaluate(backend, logprobs, batch, options, entropies);
  } else {
    return detail::policy_loss(backend, objective, logprobs, batch, options, entropies);
  }
}

template <Backend B, class T, Loss<B, T> L>
LossResult<T> loss(B& backend, const L& objective, std::type_identity_t<View<const T>> logprobs,
                   const Batch<T>& batch, const LossOptions& options = {},
                   std::type_identity_t<View<const T>> entropies = {}) {
  return cohort::loss(backend, objective, logprobs, view(batch), options, entropies);
}

}  // namespace cohort
