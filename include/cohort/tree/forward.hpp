// Log-probs of given tokens, and their gradient with respect to the adapters.
#pragma once

#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "cohort/experience/batch.hpp"
#include "cohort/tree/tree_pass.hpp"

namespace cohort {

/// The result of `forward`, with what `backward` needs.
template <class T = float>
class Pass {
 public:
  explicit Pass(std::unique_ptr<detail::TreePass<T>> tree) : tree_(std::move(tree)) {}

  /// In the backend's memory: one for each token after its row's prompt, row after row.
  View<const T> logprobs() const { return tree_->logprobs(); }

  /// The entropy of the distribution that each of those tokens came from.
  View<const T> entropies() const { return tree_->entropies(); }

  /// How many tokens went through the decoder, with shared prefixes counted once.
  Index computed_tokens() const { return tree_->computed_tokens(); }

  /// For the library's own use.
  friend detail::TreePass<T>& tree_of(Pass& pass) { return *pass.tree_; }

 private:
  std::unique_ptr<detail::TreePass<T>> tree_;
};

/// log softmax(logits / temperature) of each token after its row's prompt. Rows may have different
/// adapters. On Serial, Cpu and Cuda a log-prob has the same bits in any batch, and as the
/// sampler's.
template <Backend B, class T>
Pass<T> forward(B& backend, const Model<T>& model,
                std::type_identity_t<std::span<const Sequence<T>>> sequences,
                const ForwardOptions& options = {}) {
  return Pass<T>(std::make_unique<detail::TreePass<T>>(backend, model, sequences, options));
}

namespace detail {

template <class T>
std::vector<Sequence<T>> sequences_of(const Batch<T>& batch, Adapter<T>* adapter,
                                      double temperature) {
  std::vector<Sequence<T>> sequences;
  sequences.reserve(batch.rows());
  for (Index row = 0; row < batch.rows(); ++row) {
    const auto own = row < std::ssize(batch.temperatures) ? batch.temperatures[row] : std::nullopt;
    sequences.push_back({batch.tokens[row], batch.prompt_lengths[row], adapter,
                         scoring_temperature(own, temperature), batch.placeholders[row] != 0});
  }
  return sequences;
}

}  // namespace detail

/// The same for a batch under one adapter. `temperature` is for rows that carry none.
template <Backend B, class T>
Pass<T> forward(B& backend, const Model<T>& model, Adapter<T>& adapter, const Batch<T>& batch,
                double temperature = 1, const ForwardOptions& options = {}) {
  return forward(backend, model, detail::sequences_of(batch, &adapter, temperature), options);
}

/// The same under the base model, which is the reference policy of an adapter.
template <Backend B, class T>
Pass<T> forward(B& backend, const Model<T>& model, const Batch<T>& batch, double temperature = 1) {
  return forward(backend, model, detail::sequences_of<T>(batch, nullptr, temperature),
                 {.for_backward = false});
}

/// Adds the gradient of a loss to each adapter of the pass, given ∂loss/∂log-prob and, if the loss
/// uses them, ∂loss/∂entropy. Values at placeholders are not read. A pass goes backward once.
template <Backend B, class T>
void backward(B& backend, Pass<T>& pass, std::type_identity_t<View<const T>> d_logprobs,
              std::type_identity_t<View<const T>> d_entropies = {}) {
  tree_of(pass).backward(backend, d_logprobs, d_entropies);
}

}  // namespace cohort
