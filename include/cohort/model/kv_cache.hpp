// The keys, values and final hidden states of the tokens that the sampler has computed, by slot.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cohort/model/block.hpp"

namespace cohort::detail {

template <class T>
class KvCache {
 public:
  /// After the final norm. With these, a sequence whose tokens are all cached needs only the head.
  MatrixView<const T> hidden() const { return hidden_.view(); }

  /// Makes room for `slots`, doubling as far as `budget`.
  template <Backend B>
  void reserve(B& backend, const Model<T>& model, Index slots, Index budget) {
    if (slots <= hidden_.rows()) {
      return;
    }
    const Index rows = slots <= budget ? std::min(2 * slots, budget) : slots + slots / 4;
    const auto grow = [&](Matrix<T>& matrix, Index columns) {
      if (matrix.rows() < rows) {
        Matrix<T> larger(backend, rows, columns);
        cohort::copy(backend, larger.flat().slice(0, matrix.flat().size()), matrix.flat(),
                     Direction::within_backend);
        matrix = std::move(larger);
      }
    };
    const ModelConfig& config = model.config();
    const Index width = weights_of(model).shard.key_heads.count * config.head_size;
    blocks_.resize(config.layers);
    for (KeysAndValues<T>& block : blocks_) {
      grow(block.keys, width);
      grow(block.values, width);
    }
    grow(hidden_, config.hidden);
  }

  /// Runs the plan's tokens through the decoder, and fills their slots.
  template <Backend B>
  void compute(B& backend, const Model<T>& model, const RowPlan<T>& plan) {
    const TokenRows<T> rows(backend, model, plan);
    Matrix<T> hidden = embed(backend, model, rows);
    for (Index layer = 0; layer < model.config().layers; ++layer) {
      hidden =
          BlockPass<T>(model, rows, layer, std::move(hidden)).forward(backend, &blocks_[layer]);
    }
    hidden = normalise(backend, model, hidden, weights_of(model).final_norm);
    run(backend, ops::ScatterRows<T>{hidden.view(), view(rows.own_slots), hidden_.view()});
  }

 private:
  std::vector<KeysAndValues<T>> blocks_;
  Matrix<T> hidden_;
};

}  // namespace cohort::detail
