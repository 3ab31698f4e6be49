// One block of the decoder, forward and backward. The sampler and the trainer both run this code.
//
//     middle = input  + attention(norm(input))
//     output = middle + mlp(norm(middle))
//
// A model that is split over ranks adds up their shares twice in each direction (see shard.hpp).
#pragma once

#include <array>
#include <utility>

#include "cohort/model/token_rows.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

/// One block's keys and values, by slot.
template <class T>
struct KeysAndValues {
  Matrix<T> keys;  // [slots, key heads · head size]
  Matrix<T> values;
};

/// Normalises each run of `weight.size()` values: a whole row, or a head.
template <Backend B, class T>
Matrix<T> normalise(B& backend, const Model<T>& model, const Matrix<T>& x,
                    const Buffer<T>& weight) {
  Matrix<T> out(backend, x.rows(), x.columns());
  run(backend, ops::RmsNorm<T>{as_matrix(x.flat(), weight.size()), view(weight),
                               static_cast<T>(model.config().norm_epsilon),
                               as_matrix(out.flat(), weight.size())});
  return out;
}

template <Backend B, class T>
void normalise_backward(B& backend, const Model<T>& model, const Matrix<T>& x,
                        const Buffer<T>& weight, Matrix<T>& gradient) {
  run(backend, ops::RmsNormBackward<T>{as_matrix(x.flat(), weight.size()), view(weight),
                                       static_cast<T>(model.config().norm_epsilon),
                                       as_matrix(gradient.flat(), weight.size())});
}

/// A block's pass over some rows, holding what backward needs. Norms and the activation are cheap,
/// and are computed again.
template <class T>
class BlockPass {
 public:
  /// The model and the rows must outlive this.
  BlockPass(const Model<T>& model, const TokenRows<T>& rows, Index layer, Matrix<T> input)
      : model_(&model), rows_(&rows), layer_(layer), input_(std::move(input)) {}

  /// The bytes that `forward` keeps for each row, adapters aside.
  static Index kept_bytes(const ModelConfig& config, const Shard& shard) {
    const Index queries = shard.heads.count * config.head_size;
    const Index keys = shard.key_heads.count * config.head_size;
    return Index{sizeof(T)} * (2 * queries + 2 * keys + (config.qk_norm ? queries + keys : 0) +
                               shard.heads.count + config.hidden + 2 * shard.columns.count);
  }

  bool has_run() const { return !middle_.empty(); }

  /// Keeps only the input, from which `forward` can make the rest again.
  void forget() { *this = BlockPass(*model_, *rows_, layer_, std::move(input_)); }

  /// With a cache, the rows' keys and values join it, and attention reads them there.
  template <Backend B>
  Matrix<T> forward(B& backend, KeysAndValues<T>* cache = nullptr) {
    attend(backend, cache);
    middle_ = project(backend, Linear::output, attended_);
    sum_shards(middle_);
    run(backend, ops::Add<T>{middle_.view(), input_.view()});

    const Matrix<T> normed = normalise(backend, *model_, middle_, norms().mlp);
    gate_ = project(backend, Linear::gate, normed);
    up_ = project(backend, Linear::up, normed);
    Matrix<T> output = project(backend, Linear::down, activate(backend));
    sum_shards(output);
    run(backend, ops::Add<T>{output.view(), middle_.view()});
    return output;
  }

  /// Adds to the adapters' gradients, and turns `gradient` from the output's into the input's. The
  /// first block stops short of that, since the embeddings are frozen.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    Matrix<T> d_active = like(backend, gate_);
    project_back(backend, Linear::down, activate(backend), gradient, d_active, false);
    run(backend, ops::SwigluBackward<T>{d_active.flat(), gate_.flat(), up_.flat()});

    const Matrix<T> normed = normalise(backend, *model_, middle_, norms().mlp);
    Matrix<T> d_normed = like(backend, normed);
    project_back(backend, Linear::gate, normed, gate_, d_normed, false);
    project_back(backend, Linear::up, normed, up_, d_normed, true);
    sum_shards(d_normed);
    normalise_backward(backend, *model_, middle_, norms().mlp, d_normed);
    run(backend, ops::Add<T>{gradient.view(), d_normed.view()});

    Matrix<T> d_attended = like(backend, attended_);
    project_back(backend, Linear::output, attended_, gradient, d_attended, false);
    attend_backward(backend, d_attended, gradient);
  }

 private:
  template <Backend B>
  void attend(B& backend, KeysAndValues<T>* cache) {
    const Matrix<T> normed = normalise(backend, *model_, input_, norms().attention);
    queries_ = project(backend, Linear::query, normed);
    own_.keys = project(backend, Linear::key, normed);
    own_.values = project(backend, Linear::value, normed);
    if (config().qk_norm) {
      raw_queries_ = std::exchange(queries_, normalise(backend, *model_, queries_, norms().query));
      raw_keys_ = std::exchange(own_.keys, normalise(backend, *model_, own_.keys, norms().key));
    }
    run(backend, ops::Rope<T>{queries_.view(), rotations()});
    run(backend, ops::Rope<T>{own_.keys.view(), rotations()});
    if (cache != nullptr) {
      const View<const Index> slots = view(rows_->own_slots);
      run(backend, ops::ScatterRows<T>{own_.keys.view(), slots, cache->keys.view()});
      run(backend, ops::ScatterRows<T>{own_.values.view(), slots, cache->values.view()});
    }
    attended_ = like(backend, queries_);
    log_sums_ = Matrix<T>(backend, rows_->size(), shard().heads.count);
    run(backend, ops::Attention<T>{attention_input(cache != nullptr ? *cache : own_),
                                   attended_.view(), log_sums_.view()});
  }

  template <Backend B>
  void attend_backward(B& backend, const Matrix<T>& d_attended, Matrix<T>& gradient) {
    Matrix<T> deltas = like(backend, log_sums_);
    Matrix<T> d_queries = like(backend, queries_);
    Matrix<T> d_keys = like(backend, own_.keys);
    Matrix<T> d_values = like(backend, own_.values);
    run(backend, ops::AttentionBackward<T>{attention_input(own_), attended_.view(),
                                           log_sums_.view(), d_attended.view(), deltas.view(),
                                           d_queries.view(), d_keys.view(), d_values.view()});
    run(backend, ops::Rope<T>{.x = d_queries.view(), .rotations = rotations(), .inverse = true});
    run(backend, ops::Rope<T>{.x = d_keys.view(), .rotations = rotations(), .inverse = true});
    if (config().qk_norm) {
      normalise_backward(backend, *model_, raw_queries_, norms().query, d_queries);
      normalise_backward(backend, *model_, raw_keys_, norms().key, d_keys);
    }

    const Matrix<T> normed = normalise(backend, *model_, input_, norms().attention);
    Matrix<T> d_normed = layer_ == 0 ? Matrix<T>() : like(backend, normed);
    project_back(backend, Linear::query, normed, d_queries, d_normed, false);
    project_back(backend, Linear::key, normed, d_keys, d_normed, true);
    project_back(backend, Linear::value, normed, d_values, d_normed, true);
    if (layer_ > 0) {
      sum_shards(d_normed);
      normalise_backward(backend, *model_, input_, norms().attention, d_normed);
      run(backend, ops::Add<T>{gradient.view(), d_normed.view()});
    }
  }

  template <Backend B>
  Matrix<T> project(B& backend, Linear linear, const Matrix<T>& x) {
    LinearPass<T>& pass = linears_[static_cast<int>(linear)];
    pass = LinearPass<T>(backend, *model_, {layer_, linear}, rows_->adapters, x.view());
    Matrix<T> out(backend, x.rows(), shard().part(config(), linear).rows.count);
    pass.forward(backend, x.view(), out.view());
    return out;
  }

  template <Backend B>
  void project_back(B& backend, Linear linear, const Matrix<T>& x, const Matrix<T>& d_out,
                    Matrix<T>& d_x, bool accumulate) {
    LinearPass<T>& pass = linears_[static_cast<int>(linear)];
    pass.backward(backend, d_out.view(), d_x.view(), accumulate);
    pass.finish_backward(backend, x.view(), d_x.view());
  }

  template <Backend B>
  Matrix<T> activate(B& backend) const {
    Matrix<T> active = like(backend, gate_);
    run(backend, ops::Swiglu<T>{gate_.flat(), up_.flat(), active.flat()});
    return active;
  }

  template <Backend B>
  static Matrix<T> like(B& backend, const Matrix<T>& other) {
    return {backend, other.rows(), other.columns()};
  }

  ops::AttentionInput<T> attention_input(const KeysAndValues<T>& seen) const {
    return {queries_.view(),    seen.keys.view(),       seen.values.view(), config().head_size,
            view(rows_->spans), view(rows_->row_spans), view(rows_->slots)};
  }

  void sum_shards(Matrix<T>& share) const { weights_of(*model_).sum_shards(share.flat()); }

  const ModelConfig& config() const { return model_->config(); }
  const Shard& shard() const { return weights_of(*model_).shard; }
  const BlockNorms<T>& norms() const { return weights_of(*model_).norms[layer_]; }
  MatrixView<const T> rotations() const {
    return as_matrix(view(rows_->rotations), config().head_size);
  }

  const Model<T>* model_;
  const TokenRows<T>* rows_;
  Index layer_;
  std::array<LinearPass<T>, kBlockLinears> linears_;
  Matrix<T> input_;        // [rows, hidden]
  Matrix<T> raw_queries_;  // before QK norm, where there is one
  Matrix<T> raw_keys_;
  Matrix<T> queries_;  // [rows, heads · head size], rotated
  KeysAndValues<T> own_;
  Matrix<T> attended_;  // as the queries
  Matrix<T> log_sums_;  // [rows, heads]
  Matrix<T> middle_;    // [rows, hidden]
  Matrix<T> gate_;      // [rows, intermediate]
  Matrix<T> up_;
};

/// The first block's input.
template <Backend B, class T>
Matrix<T> embed(B& backend, const Model<T>& model, const TokenRows<T>& rows) {
  Matrix<T> out(backend, rows.size(), model.config().hidden);
  weights_of(model).embedding.look_up(backend, view(rows.tokens), out.view());
  return out;
}

}  // namespace cohort::detail
