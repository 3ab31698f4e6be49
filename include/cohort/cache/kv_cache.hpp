// What the sampler holds of each token that it has computed: the state of each layer's mixer, such
// as keys and values, and the last hidden state. And the recurrent states of some. A CacheIndex
// says in which rows.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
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

  const LayerCache<T>& state(Index layer) const { return states_[layer]; }

  /// The recurrent state in that row, or null for −1. It never moves.
  T* carried(Index row) { return row < 0 ? nullptr : carried_[row].data(); }

  /// Makes room for what the index lists, and says whether that moved anything. `coming` is how
  /// many more tokens are likely. With `whole`, it makes room for all of the index's budget.
  template <Backend B>
  bool reserve(B& backend, const Model<T>& model, const CacheIndex& index, Index coming,
               bool whole) {
    bool moved = false;
    const auto grow = [&]<class U>(Matrix<U>& matrix, Index columns, Index window, Index layer) {
      const CacheIndex::Extent extent = index.extent(window);
      if (matrix.rows() < extent.rows) {
        const Index rows = std::max(rows_for<B>(extent, coming, layer), whole ? extent.budget : 0);
        Matrix<U> larger(backend, rows, columns);
        cohort::copy(backend, larger.flat().slice(0, matrix.flat().size()), matrix.flat(),
                     Direction::within_backend);
        matrix = std::move(larger);
        moved = true;
      }
    };
    const std::vector<LayerWeights<T>>& layers = weights_of(model).layers;
    states_.resize(layers.size());
    for (Index layer = 0; layer < std::ssize(layers); ++layer) {
      const Inventory& mixer = layers[layer].mixer.inventory;
      for (const Values& state : mixer.state) {
        CachedState<T>& cached = states_[layer][state.name];
        if (rounds_state<T>(model.config())) {
          grow(cached.template rounded<B>(), state.width, mixer.window, layer);
        } else {
          grow(cached.full, state.width, mixer.window, layer);
        }
      }
    }
    grow(hidden_, model.config().hidden, 0, 0);
    while (std::ssize(carried_) < index.states()) {
      carried_.emplace_back(backend, weights_of(model).carried);
    }
    return moved;
  }

  /// Runs the rows through the decoder, and fills their slots, and their records if they have any.
  template <Backend B>
  void compute(B& backend, const Model<T>& model, const TokenRows<T>& rows, const KeptRows<T>& kept,
               const KeptStep<T>& step, const std::function<void()>& between_blocks) {
    Matrix<T> hidden = embed(backend, weights_of(model), rows.tokens);
    for (Index layer = 0; layer < std::ssize(states_); ++layer) {
      if (between_blocks) {
        between_blocks();
      }
      const Index from = weights_of(model).layers[layer].mixer.inventory.state_from;
      BlockPass<T> block(model, rows, layer, std::move(hidden), &states_[from < 0 ? layer : from]);
      hidden = block.forward(backend);
      if (!step.records.empty()) {
        kept.keep(backend, layer, block, step);
      }
    }
    run(backend, ops::ScatterRows<T>{hidden.view(), rows.slots_in(0).own_slots, hidden_.view()});
  }

 private:
  // A lone sequence may outgrow the budget, and must not then copy the cache for each token. Where
  // steps are replayed, each move costs their recordings, so the strides are longer. Elsewhere
  // layers grow by about a quarter, each by its own stride, so that no one step moves them all.
  template <class B>
  static Index rows_for(CacheIndex::Extent extent, Index coming, Index layer) {
    const auto [needed, budget] = extent;
    const auto doubled = static_cast<Index>(std::bit_ceil<std::uint64_t>(needed + coming));
    const Index stride = needed * (48 + layer % 32) / 256 + 64;
    return needed > budget ? needed + needed / 64
                           : std::min(budget, Replays<B> ? doubled : needed + stride);
  }

  std::vector<LayerCache<T>> states_;
  Matrix<T> hidden_;
  std::vector<Buffer<T>> carried_;
};

}  // namespace cohort::detail
