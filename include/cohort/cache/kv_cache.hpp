// What the sampler holds of each token that it has computed: the state of each layer's mixer, such
// as keys and values, and the last hidden state. A CacheIndex says in which rows.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cohort/cache/cache_index.hpp"
#include "cohort/cache/kept_rows.hpp"

namespace cohort::detail {

template <class T>
class KvCache {
 public:
  /// Before the last MLP. With these, a sequence whose tokens are all cached needs only a readout.
  MatrixView<const T> hidden() const { return hidden_.view(); }

  const NamedMatrices<T>& state(Index layer) const { return states_[layer]; }

  /// Makes room for what the index lists, and a quarter more as far as its budgets. A lone sequence
  /// may outgrow those, and must not then copy the cache for each token.
  template <Backend B>
  void reserve(B& backend, const Model<T>& model, const CacheIndex& index) {
    const auto grow = [&](Matrix<T>& matrix, Index columns, Index window) {
      const auto [needed, budget] = index.extent(window);
      if (matrix.rows() < needed) {
        const Index rows =
            needed > budget ? needed + needed / 64 : std::min(budget, needed + needed / 4 + 64);
        Matrix<T> larger(backend, rows, columns);
        cohort::copy(backend, larger.flat().slice(0, matrix.flat().size()), matrix.flat(),
                     Direction::within_backend);
        matrix = std::move(larger);
      }
    };
    const std::vector<LayerWeights<T>>& layers = weights_of(model).layers;
    states_.resize(layers.size());
    for (std::size_t layer = 0; layer < layers.size(); ++layer) {
      const Inventory& mixer = layers[layer].mixer.inventory;
      for (const Values& state : mixer.state) {
        grow(states_[layer][state.name], state.width, mixer.window);
      }
    }
    grow(hidden_, model.config().hidden, 0);
  }

  /// Runs the plan's tokens through the decoder, and fills their slots, and their records if
  /// they have any.
  template <Backend B>
  void compute(B& backend, const Model<T>& model, const RowPlan<T>& plan, KeptRows<T>& kept,
               View<const Record> records) {
    const TokenRows<T> rows(backend, model, plan);
    Matrix<T> hidden = embed(backend, weights_of(model), view(rows.tokens));
    for (Index layer = 0; layer < std::ssize(states_); ++layer) {
      const Index from = weights_of(model).layers[layer].mixer.inventory.state_from;
      BlockPass<T> block(model, rows, layer, std::move(hidden), &states_[from < 0 ? layer : from]);
      hidden = block.forward(backend);
      if (!records.empty()) {
        kept.keep(backend, layer, block, records);
      }
    }
    run(backend, ops::ScatterRows<T>{hidden.view(), view(rows.own_slots), hidden_.view()});
  }

 private:
  std::vector<NamedMatrices<T>> states_;
  Matrix<T> hidden_;
};

}  // namespace cohort::detail
