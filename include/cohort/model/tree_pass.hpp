// The whole decoder over a prefix tree, forward and backward.
#pragma once

#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cohort/model/block.hpp"
#include "cohort/model/prefix_tree.hpp"

namespace cohort::detail {

/// The backward of gathering rows: row i of the result is the sum of the rows j of `gradient` with
/// `sources[j] == i`, in order of j.
template <Backend B, class T>
Matrix<T> ungather(B& backend, MatrixView<const T> gradient, const std::vector<Index>& sources,
                   Index rows) {
  std::vector<Index> offsets(rows + 1);
  for (const Index source : sources) {
    offsets[source + 1] += source >= 0 ? 1 : 0;
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  std::vector<Index> readers(offsets.back());
  std::vector<Index> next = offsets;
  for (Index j = 0; j < std::ssize(sources); ++j) {
    if (sources[j] >= 0) {
      readers[next[sources[j]]++] = j;
    }
  }
  const Buffer<Index> uploaded_readers = upload(backend, readers);
  const Buffer<Index> uploaded_offsets = upload(backend, offsets);
  Matrix<T> sums(backend, rows, gradient.columns);
  run(backend,
      ops::SumRows<T>{gradient, {view(uploaded_readers), view(uploaded_offsets)}, sums.view()});
  return sums;
}

/// Its parts point at each other, so it stays where it is made.
template <class T>
class TreePass {
 public:
  /// Without `kept_bytes` nothing is kept for backward.
  template <Backend B>
  TreePass(B& backend, Model<T> model, std::span<const Sequence<T>> sequences,
           std::optional<Index> kept_bytes)
      : model_(std::move(model)),
        tree_(model_.config(), sequences),
        rows_(backend, model_, tree_.rows),
        ready_for_backward_(kept_bytes.has_value()) {
    for (const Sequence<T>& sequence : sequences) {
      if (sequence.adapter != nullptr && !sequence.placeholder) {
        const AdapterUse use{sequence.adapter, stamp_of(*sequence.adapter)};
        if (adapters_.insert({sequence.adapter, use}).second) {
          in_order_.push_back(sequence.adapter);
        }
      }
    }
    const ModelConfig& config = model_.config();
    // Ranks must agree on which blocks they compute again, so each goes by the first one's size.
    const Shard first(config, 0, weights_of(model_).shard.ranks);
    const Index block_bytes = rows_.size() * BlockPass<T>::kept_bytes(config, first);
    hidden_ = embed(backend, model_, rows_);
    for (Index layer = 0; layer < config.layers && rows_.size() > 0; ++layer) {
      BlockPass<T> block(model_, rows_, layer, std::move(hidden_));
      hidden_ = block.forward(backend);
      if (kept_bytes) {
        // The last blocks are the ones to keep: backward frees them before it recomputes any.
        if ((config.layers - layer) * block_bytes > *kept_bytes) {
          block.forget();
        }
        blocks_.push_back(std::move(block));
      }
    }
    const Matrix<T> normed = normalise(backend, model_, hidden_, weights_of(model_).final_norm);
    head_.emplace(backend, model_, tree_.head, normed.view());
    head_->score(backend, tree_.targets, tree_.lists);
    logprobs_ = spread(backend, head_->logprobs(), tree_.values);
    entropies_ = spread(backend, head_->entropies(), tree_.outputs);
  }

  TreePass(const TreePass&) = delete;
  TreePass& operator=(const TreePass&) = delete;

  View<const T> logprobs() const { return view(logprobs_); }
  View<const T> entropies() const { return view(entropies_); }
  Index computed_tokens() const { return rows_.size(); }

  template <Backend B>
  void backward(B& backend, View<const T> d_logprobs, View<const T> d_entropies) {
    check_size("backward", "d_logprobs", d_logprobs, logprobs_.size());
    check_size("backward", "d_entropies", d_entropies, d_entropies.empty() ? 0 : logprobs_.size());
    require(ready_for_backward_,
            "backward: this pass was made without for_backward, or has had its backward; run "
            "forward again");
    for (const auto& [key, use] : adapters_) {
      require(!use.stamp.expired(),
              "backward: an adapter has changed since the forward pass; run forward again");
    }
    if (rows_.size() == 0) {
      return;
    }
    require(!adapters_.empty(), "backward: no row has an adapter, and the base model is frozen");
    ready_for_backward_ = false;
    for (auto* ranges : {&rows_.adapters, &head_->adapters()}) {
      for (AdapterRows<T>& range : *ranges) {
        range.gradient = adapters_.at(range.adapter).adapter->edit_gradient(backend);
      }
    }

    const auto by_head_row = [&](View<const T> values) {
      return values.empty()
                 ? Matrix<T>()
                 : ungather(backend, as_matrix(values, 1), tree_.outputs, tree_.head.rows());
    };
    const Index listed = std::ssize(tree_.lists.values());
    const Matrix<T> d_values = listed == 0 ? Matrix<T>()
                                           : ungather(backend, as_matrix(d_logprobs, 1),
                                                      tree_.values, head_->logprobs().size());
    Matrix<T> gradient =
        head_->backward(backend, by_head_row(d_logprobs).flat(), by_head_row(d_entropies).flat(),
                        d_values.flat().slice(d_values.rows() - listed, listed));
    gradient = ungather(backend, std::as_const(gradient).view(), tree_.head.sources, rows_.size());
    normalise_backward(backend, model_, hidden_, weights_of(model_).final_norm, gradient);
    // So far all ranks hold the same gradient. The blocks add each rank's share, and in the sum
    // over ranks what came before must count once.
    for (Adapter<T>* adapter : in_order_) {
      if (weights_of(model_).shard.rank > 0 && !adapter->gradient().empty()) {
        run(backend, ops::Fill<T>{adapter->edit_gradient(backend), 0});
      }
    }
    for (; !blocks_.empty(); blocks_.pop_back()) {
      if (!blocks_.back().has_run()) {
        blocks_.back().forward(backend);
      }
      blocks_.back().backward(backend, gradient);
    }
    for (Adapter<T>* adapter : in_order_) {
      if (!adapter->gradient().empty()) {
        weights_of(model_).sum_shards(adapter->edit_gradient(backend));
      }
    }
  }

 private:
  struct AdapterUse {
    Adapter<T>* adapter;
    std::weak_ptr<const void> stamp;
  };

  // From the head's distinct rows to every scored token.
  template <Backend B>
  Buffer<T> spread(B& backend, View<const T> values, const std::vector<Index>& places) const {
    const Buffer<Index> sources = upload(backend, places);
    Buffer<T> out(backend, sources.size());
    run(backend, ops::GatherRows<T>{as_matrix(values, 1), view(sources), as_matrix(view(out), 1)});
    return out;
  }

  Model<T> model_;
  PrefixTree<T> tree_;
  TokenRows<T> rows_;
  bool ready_for_backward_;
  std::map<const Adapter<T>*, AdapterUse> adapters_;
  std::vector<Adapter<T>*> in_order_;  // of their first rows, which is the same on every rank
  std::vector<BlockPass<T>> blocks_;
  Matrix<T> hidden_;  // the last block's output
  std::optional<HeadPass<T>> head_;
  Buffer<T> logprobs_;
  Buffer<T> entropies_;
};

}  // namespace cohort::detail
