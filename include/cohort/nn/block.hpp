// One block of the decoder, forward and backward. The sampler and the trainer both run this code.
//
//     middle = input  + attention(norm(input))
//     output = middle + mlp(norm(middle))
//
// The last block stops at `middle`: only the rows that predict a token need its MLP (readout.hpp).
// A model that is split over ranks adds up their shares twice in each direction (see shard.hpp).
#pragma once

#include <array>
#include <utility>

#include "cohort/nn/mlp.hpp"
#include "cohort/nn/token_rows.hpp"
#include "cohort/ops/rope.hpp"

namespace cohort::detail {

/// One block's keys and values, by slot.
template <class T>
struct KeysAndValues {
  Matrix<T> keys;  // [slots, key heads · head size]
  Matrix<T> values;
};

/// The widths of what a block's backward needs of a row, besides its input, key and value. Whatever
/// takes no frozen product is cheap, and is computed again.
inline std::array<Index, 7> kept_widths(const ModelConfig& config, const Shard& shard,
                                        Index layer) {
  const Index queries = shard.heads.count * config.head_size;
  const Index raw_keys = config.qk_norm ? shard.key_heads.count * config.head_size : 0;
  const Index middle = layer + 1 < config.layers ? config.hidden : 0;
  const Index columns = layer + 1 < config.layers ? shard.columns.count : 0;
  return {queries, raw_keys, queries, shard.heads.count, middle, columns, columns};
}

/// How many values a block's pass holds for each row, besides its input, adapters aside.
inline Index block_values(const ModelConfig& config, const Shard& shard) {
  const Index queries = shard.heads.count * config.head_size;
  const Index keys = shard.key_heads.count * config.head_size;
  return 2 * queries + 2 * keys + (config.qk_norm ? queries + keys : 0) + shard.heads.count +
         config.hidden + 2 * shard.columns.count;
}

/// A block's pass over some rows, holding what backward needs.
template <class T>
class BlockPass : public LayerPass<T> {
 public:
  /// The model and the rows must outlive this.
  BlockPass(const Model<T>& model, const TokenRows<T>& rows, Index layer, Matrix<T> input)
      : LayerPass<T>(model, rows.adapters, layer),
        rows_(&rows),
        input_(std::move(input)),
        mlp_(model, rows.adapters, layer) {}

  const Matrix<T>& input() const { return input_; }

  /// In the order of `kept_widths`.
  std::array<Matrix<T>*, 7> kept() {
    Matrix<T>* queries = config().qk_norm ? &raw_queries_ : &queries_;
    return {queries, &raw_keys_, &attended_, &log_sums_, &mlp_.input, &mlp_.gate, &mlp_.up};
  }

  /// Stands for `forward`, once the caller has filled `kept`.
  template <Backend B>
  void restore(B& backend, KeysAndValues<T> own) {
    own_ = std::move(own);
    if (config().qk_norm) {
      queries_ = normalise(backend, model(), raw_queries_, norms().query);
      run(backend, ops::Rope<T>{queries_.view(), rotations()});
    }
  }

  /// Keeps only the input, from which `backward` makes the rest again.
  void forget() { *this = BlockPass(model(), *rows_, layer(), std::move(input_)); }

  /// With a cache, the rows' keys and values join it, and attention reads them there.
  template <Backend B>
  Matrix<T> forward(B& backend, KeysAndValues<T>* cache = nullptr) {
    attend(backend, cache);
    if (is_last()) {
      return middle(backend);
    }
    mlp_.input = middle(backend);
    return mlp_.forward(backend);
  }

  /// Adds to the adapters' gradients, and turns `gradient` from the output's into the input's. The
  /// first block stops short of that, since the embeddings are frozen.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    if (attended_.empty()) {
      attend<B>(backend, nullptr);
    }
    if (!is_last()) {
      if (mlp_.input.empty()) {
        mlp_.input = middle(backend);
        mlp_.prepare(backend);
      }
      mlp_.backward(backend, gradient);
    }
    Matrix<T> d_attended = shaped_like(backend, attended_);
    project_back(backend, Linear::output, attended_, gradient, d_attended, false);
    attend_backward(backend, d_attended, gradient);
  }

 private:
  using LayerPass<T>::config;
  using LayerPass<T>::layer;
  using LayerPass<T>::model;
  using LayerPass<T>::norms;
  using LayerPass<T>::project;
  using LayerPass<T>::project_back;
  using LayerPass<T>::shard;
  using LayerPass<T>::sum_shards;

  bool is_last() const { return layer() + 1 == config().layers; }

  template <Backend B>
  void attend(B& backend, KeysAndValues<T>* cache) {
    const Matrix<T> normed = normalise(backend, model(), input_, norms().attention);
    queries_ = project(backend, Linear::query, normed);
    own_.keys = project(backend, Linear::key, normed);
    own_.values = project(backend, Linear::value, normed);
    if (config().qk_norm) {
      raw_queries_ = std::exchange(queries_, normalise(backend, model(), queries_, norms().query));
      raw_keys_ = std::exchange(own_.keys, normalise(backend, model(), own_.keys, norms().key));
    }
    run(backend, ops::Rope<T>{queries_.view(), rotations()});
    run(backend, ops::Rope<T>{own_.keys.view(), rotations()});
    if (cache != nullptr) {
      const View<const Index> slots = view(rows_->own_slots);
      run(backend, ops::ScatterRows<T>{own_.keys.view(), slots, cache->keys.view()});
      run(backend, ops::ScatterRows<T>{own_.values.view(), slots, cache->values.view()});
    }
    attended_ = shaped_like(backend, queries_);
    log_sums_ = Matrix<T>(backend, rows_->size(), shard().heads.count);
    run(backend, ops::Attention<T>{attention_input(cache != nullptr ? *cache : own_),
                                   attended_.view(), log_sums_.view()});
  }

  template <Backend B>
  Matrix<T> middle(B& backend) {
    Matrix<T> sum = project(backend, Linear::output, attended_);
    sum_shards(sum);
    run(backend, ops::Add<T>{sum.view(), input_.view()});
    return sum;
  }

  template <Backend B>
  void attend_backward(B& backend, const Matrix<T>& d_attended, Matrix<T>& gradient) {
    Matrix<T> deltas = shaped_like(backend, log_sums_);
    Matrix<T> d_queries = shaped_like(backend, queries_);
    Matrix<T> d_keys = shaped_like(backend, own_.keys);
    Matrix<T> d_values = shaped_like(backend, own_.values);
    run(backend, ops::AttentionBackward<T>{attention_input(own_), attended_.view(),
                                           log_sums_.view(), d_attended.view(), deltas.view(),
                                           d_queries.view(), d_keys.view(), d_values.view()});
    run(backend, ops::Rope<T>{.x = d_queries.view(), .rotations = rotations(), .inverse = true});
    run(backend, ops::Rope<T>{.x = d_keys.view(), .rotations = rotations(), .inverse = true});
    if (config().qk_norm) {
      normalise_backward(backend, model(), raw_queries_, norms().query, d_queries);
      normalise_backward(backend, model(), raw_keys_, norms().key, d_keys);
    }

    const Matrix<T> normed = normalise(backend, model(), input_, norms().attention);
    Matrix<T> d_normed = layer() == 0 ? Matrix<T>() : shaped_like(backend, normed);
    project_back(backend, Linear::query, normed, d_queries, d_normed, false);
    project_back(backend, Linear::key, normed, d_keys, d_normed, true);
    project_back(backend, Linear::value, normed, d_values, d_normed, true);
    if (layer() > 0) {
      sum_shards(d_normed);
      normalise_backward(backend, model(), input_, norms().attention, d_normed);
      run(backend, ops::Add<T>{gradient.view(), d_normed.view()});
    }
  }

  ops::AttentionInput<T> attention_input(const KeysAndValues<T>& seen) const {
    return {queries_.view(),    seen.keys.view(),       seen.values.view(), config().head_size,
            view(rows_->spans), view(rows_->row_spans), view(rows_->slots)};
  }

  MatrixView<const T> rotations() const {
    return as_matrix(view(rows_->rotations), config().head_size);
  }

  const TokenRows<T>* rows_;
  Matrix<T> input_;        // [rows, hidden]
  Matrix<T> raw_queries_;  // before QK norm, where there is one
  Matrix<T> raw_keys_;
  Matrix<T> queries_;  // [rows, heads · head size], rotated
  KeysAndValues<T> own_;
  Matrix<T> attended_;  // as the queries
  Matrix<T> log_sums_;  // [rows, heads]
  MlpPass<T> mlp_;
};

/// The first block's input.
template <Backend B, class T>
Matrix<T> embed(B& backend, const Model<T>& model, const TokenRows<T>& rows) {
  Matrix<T> out(backend, rows.size(), model.config().hidden);
  weights_of(model).embedding.look_up(backend, view(rows.tokens), out.view());
  return out;
}

}  // namespace cohort::detail
