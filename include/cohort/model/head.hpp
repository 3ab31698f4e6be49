// From final hidden states to log-probs: of given tokens for the trainer, of drawn ones for the
// sampler.
#pragma once

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/model/linear.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/sample.hpp"
#include "cohort/ops/targets.hpp"

namespace cohort::detail {

/// The one rule of sampler and trainer: logits are divided by the temperature, and temperature 0,
/// which is greedy, reports the log-probs of temperature 1.
template <class T>
T inverse_temperature(std::string_view what, double temperature) {
  require(temperature == 0 || (temperature >= 1e-6 && temperature <= 1e6), what,
          ": temperature is ", temperature, "; it must be 0 (greedy), or 1e-6 to 1e6");
  return temperature == 0 ? 1 : static_cast<T>(1 / temperature);
}

/// The rows of the head, on the host.
template <class T>
struct HeadPlan {
  std::vector<Index> sources;  // the row of hidden states that each one reads
  std::vector<T> inverse_temperatures;
  std::vector<AdapterRows<T>> adapters;

  Index rows() const { return std::ssize(sources); }

  void add(const Adapter<T>* adapter, Index source, T inverse_temperature) {
    add_adapter_rows(adapters, adapter, rows(), 1);
    sources.push_back(source);
    inverse_temperatures.push_back(inverse_temperature);
  }
};

template <class T>
class HeadPass {
 public:
  /// `hidden` has been through the final norm.
  template <Backend B>
  HeadPass(B& backend, const Model<T>& model, const HeadPlan<T>& plan, MatrixView<const T> hidden)
      : vocabulary_(model.config().vocabulary),
        adapters_(plan.adapters),
        inverse_temperatures_(upload(backend, plan.inverse_temperatures)),
        x_(backend, plan.rows(), hidden.columns),
        tiles_(backend, plan.rows(), divide_up(vocabulary_, ops::kVocabularyTile)),
        softmax_(backend, plan.rows()),
        logprobs_(backend, plan.rows()),
        entropies_(backend, plan.rows()) {
    const Buffer<Index> sources = upload(backend, plan.sources);
    run(backend, ops::GatherRows<T>{hidden, view(sources), x_.view()});
    linear_ = LinearPass<T>(backend, model, head_site(model.config()), adapters_, x_.view());
  }

  View<const Token> targets() const { return view(targets_); }
  View<const T> logprobs() const { return view(logprobs_); }  ///< the rows', then the listed ones
  View<const T> entropies() const { return view(entropies_); }
  std::vector<AdapterRows<T>>& adapters() { return adapters_; }

  /// Computes the log-probs of these tokens, holding one tile of logits at a time. A row with a
  /// list has the target −1.
  template <Backend B>
  void score(B& backend, const std::vector<Token>& targets, const Ragged<Token>& lists = {}) {
    targets_ = upload(backend, targets);
    if (!lists.values().empty()) {
      upload_lists(backend, lists);
      logprobs_ = Buffer<T>(backend, x_.rows() + listed_.size());
      run(backend, ops::Fill<T>{view(logprobs_), 0});
    }
    const View<T> own = view(logprobs_).slice(0, x_.rows());
    const View<T> listed = view(logprobs_).slice(x_.rows(), listed_.size());
    for_each_tile(backend, [&](MatrixView<T> logits, Index first) {
      const auto sums = tiles_.view().slice_columns(first / ops::kVocabularyTile, 1);
      run(backend, ops::SoftmaxTiles<T>{logits, inverses(), sums});
      run(backend, ops::PickLogits<T>{logits, first, view(targets_), own});
      if (!listed.empty()) {
        run(backend, ops::PickListed<T>{logits, first, list_view(), listed});
      }
    });
    run(backend, ops::SoftmaxMerge<T>{tiles_.view(), inverses(), view(softmax_)});
    run(backend, ops::LogProbs<T>{view(softmax_), inverses(), own, view(entropies_)});
    if (!listed.empty()) {
      run(backend, ops::ListedLogProbs<T>{view(softmax_), inverses(), {listed, view(offsets_)}});
    }
  }

  /// Computes all the logits at once, for the functions below.
  template <Backend B>
  void hold_logits(B& backend) {
    logits_ = Matrix<T>(backend, x_.rows(), vocabulary_);
    linear_.forward(backend, x_.view(), logits_.view());
    sum_softmax(backend);
  }

  /// Changes the rows' temperatures.
  template <Backend B>
  void heat(B& backend, const std::vector<T>& inverse_temperatures) {
    inverse_temperatures_ = upload(backend, inverse_temperatures);
    sum_softmax(backend);
  }

  /// Draws the targets, and computes their log-probs.
  template <Backend B>
  void draw(B& backend, const std::vector<ops::Draw>& draws) {
    const Buffer<ops::Draw> uploaded = upload(backend, draws);
    targets_ = Buffer<Token>(backend, x_.rows());
    run(backend, ops::Sample<T>{logits_.view(), tiles_.view(), view(softmax_), inverses(),
                                view(uploaded), view(targets_)});
    run(backend, ops::PickLogits<T>{logits_.view(), 0, view(targets_), view(logprobs_)});
    run(backend, ops::LogProbs<T>{view(softmax_), inverses(), view(logprobs_), view(entropies_)});
  }

  /// So many of each row's likeliest tokens.
  template <Backend B>
  Ragged<Token> top(B& backend, const std::vector<Index>& counts) const {
    std::vector<Index> offsets{0};
    for (const Index count : counts) {
      offsets.push_back(offsets.back() + count);
    }
    Buffer<Token> tokens(backend, offsets.back());
    if (!tokens.empty()) {
      const Buffer<Index> uploaded = upload(backend, offsets);
      run(backend, ops::TopTokens<T>{logits_.view(), {view(tokens), view(uploaded)}});
    }
    return {download(backend, tokens), std::move(offsets)};
  }

  /// The log-probs of each row's list, flat, on the host.
  template <Backend B>
  std::vector<T> look_up(B& backend, const Ragged<Token>& lists) {
    Buffer<T> values(backend, std::ssize(lists.values()));
    if (!values.empty()) {
      upload_lists(backend, lists);
      run(backend, ops::PickListed<T>{logits_.view(), 0, list_view(), view(values)});
      run(backend,
          ops::ListedLogProbs<T>{view(softmax_), inverses(), {view(values), view(offsets_)}});
    }
    return download(backend, values);
  }

  /// The gradient of each row's hidden state. The logits are computed again, a tile at a time.
  template <Backend B>
  Matrix<T> backward(B& backend, View<const T> d_logprobs, View<const T> d_entropies,
                     View<const T> d_listed = {}) {
    Matrix<T> d_x(backend, x_.rows(), x_.columns());
    for_each_tile(backend, [&](MatrixView<T> logits, Index first) {
      run(backend, ops::SoftmaxBackward<T>{logits, first, view(targets_), inverses(),
                                           view(softmax_), d_logprobs, d_entropies});
      if (!d_listed.empty()) {
        run(backend, ops::ListedBackward<T>{logits, first, list_view(), inverses(), d_listed});
      }
      linear_.backward(backend, logits, d_x.view(), first > 0, first);
    });
    linear_.finish_backward(backend, x_.view(), d_x.view());
    return d_x;
  }

 private:
  View<const T> inverses() const { return view(inverse_temperatures_); }

  RaggedView<const Token> list_view() const { return {view(listed_), view(offsets_)}; }

  template <Backend B>
  void upload_lists(B& backend, const Ragged<Token>& lists) {
    listed_ = upload(backend, lists.values());
    offsets_ = upload(backend, lists.offsets());
  }

  template <Backend B>
  void sum_softmax(B& backend) {
    run(backend, ops::SoftmaxTiles<T>{logits_.view(), inverses(), tiles_.view()});
    run(backend, ops::SoftmaxMerge<T>{tiles_.view(), inverses(), view(softmax_)});
  }

  template <Backend B, class F>
  void for_each_tile(B& backend, const F& f) {
    // Rows a power of two apart would fight over the same few cache lines.
    Matrix<T> tile(backend, x_.rows(), ops::kVocabularyTile + 16);
    for (Index first = 0; first < vocabulary_; first += ops::kVocabularyTile) {
      const MatrixView<T> logits =
          tile.view().slice_columns(0, std::min(ops::kVocabularyTile, vocabulary_ - first));
      linear_.forward(backend, x_.view(), logits, first);
      f(logits, first);
    }
  }

  Index vocabulary_;
  std::vector<AdapterRows<T>> adapters_;
  Buffer<T> inverse_temperatures_;
  Matrix<T> x_;  // [rows, hidden]
  LinearPass<T> linear_;
  Matrix<ops::SoftmaxSums<T>> tiles_;
  Buffer<ops::SoftmaxRow<T>> softmax_;
  Matrix<T> logits_;  // [rows, vocabulary], for the sampler only
  Buffer<Token> targets_;
  Buffer<Token> listed_;
  Buffer<Index> offsets_;
  Buffer<T> logprobs_;
  Buffer<T> entropies_;
};

}  // namespace cohort::detail
