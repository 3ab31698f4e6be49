// The keys, values and last hidden states of the tokens that the sampler has computed, by slot.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cohort/cache/kept_rows.hpp"

namespace cohort::detail {

/// How many values the cache holds of a token.
inline Index cached_values(const ModelConfig& config, const Shard& shard) {
  return 2 * config.layers * shard.key_heads.count * config.head_size + config.hidden;
}

template <class T>
class KvCache {
 public:
  /// Before the last MLP. With these, a sequence whose tokens are all cached needs only a readout.
  MatrixView<const T> hidden() const { return hidden_.view(); }

  const KeysAndValues<T>& block(Index layer) const { return blocks_[layer]; }

  /// Makes room for `slots`, and a quarter more as far as `budget`.
  template <Backend B>
  void reserve(B& backend, const Model<T>& model, Index slots, Index budget) {
    if (slots <= hidden_.rows()) {
      return;
    }
    const Index rows = std::clamp(budget, slots, slots + slots / 4 + 64);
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

  /// Runs the plan's tokens through the decoder, and fills their slots, and their records if
  /// they have any.
  template <Backend B>
  void compute(B& backend, const Model<T>& model, const RowPlan<T>& plan, KeptRows<T>& kept,
               View<const Index> records) {
    const TokenRows<T> rows(backend, model, plan);
    Matrix<T> hidden = embed(backend, model, rows);
    for (Index layer = 0; layer < model.config().layers; ++layer) {
      BlockPass<T> block(model, rows, layer, std::move(hidden));
      hidden = block.forward(backend, &blocks_[layer]);
      if (!records.empty()) {
        kept.keep(backend, layer, block, records);
      }
    }
    run(backend, ops::ScatterRows<T>{hidden.view(), view(rows.own_slots), hidden_.view()});
  }

 private:
  std::vector<KeysAndValues<T>> blocks_;
  Matrix<T> hidden_;
};

}  // namespace cohort::detail
