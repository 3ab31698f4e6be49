// One block of the decoder, forward and backward. The sampler and the trainer both run this code.
//
//     middle = input  + mixer(norm(input))
//     output = middle + mlp(norm(middle))
//
// The last block stops at `middle`: only the rows that predict a token need its MLP (readout.hpp).
#pragma once

#include <utility>

#include "cohort/nn/mlp_pass.hpp"

namespace cohort::detail {

/// How many values a block's pass holds for each row, besides its input, adapters aside.
inline Index block_values(const ModelConfig& config, const LayerInventory& layer) {
  Index width = config.hidden * std::ssize(layer.mlps);
  for (const Inventory* part : layer.parts()) {
    width += width_of(part->state) + width_of(part->saved) + width_of(part->derived);
  }
  return width;
}

/// A block's pass over some rows, holding what backward needs.
template <class T>
class BlockPass {
 public:
  /// The model and the rows must outlive this. With a cache, the rows' state joins it, and the
  /// mixer reads it there.
  BlockPass(const Model<T>& model, const TokenRows<T>& rows, Index layer, Matrix<T> input,
            LayerCache<T>* cache = nullptr)
      : model_(&model),
        layer_(layer),
        mixer_{&model.config().layers[layer].mixer,
               {weights_of(model), weights_of(model).layers[layer].mixer, rows.adapters,
                rows.tokens, &rows, cache},
               std::move(input)},
        mlp_(model, layer, rows.adapters, rows.tokens) {}

  const Matrix<T>& input() const { return mixer_.input; }
  PartPass<T>& mixer() { return mixer_.part; }

  /// How many values of a row `for_each_saved` meets.
  static Index saved_width(const Model<T>& model, Index layer) {
    return width_of(weights_of(model).layers[layer].mixer.inventory.saved) +
           (is_last(model, layer) ? 0 : saved_mlp_width(model, layer));
  }

  /// Calls `f(matrix, width)` for all that backward needs, besides the input and the state.
  template <class F>
  void for_each_saved(const F& f) {
    for (const Values& saved : mixer_.part.inventory().saved) {
      f(mixer_.part[saved.name], saved.width);
    }
    if (!is_last(*model_, layer_)) {
      mlp_.for_each_saved(f);
    }
  }

  /// Stands for `forward`, once the caller has filled in what is saved.
  template <Backend B>
  void restore(B& backend, NamedMatrices<T> state) {
    for (auto& [name, values] : state) {
      mixer_.part[name] = std::move(values);
    }
    mixer_.restore(backend);
    if (!is_last(*model_, layer_)) {
      mlp_.restore(backend);
    }
    prepared_ = true;
  }

  /// Keeps only the input, from which `backward` makes the rest again.
  void forget() { *this = BlockPass(*model_, mixer_.part.rows(), layer_, std::move(mixer_.input)); }

  template <Backend B>
  Matrix<T> forward(B& backend) {
    prepare(backend);
    return is_last(*model_, layer_) ? mixer_.finish(backend) : mlp_.finish(backend);
  }

  /// Adds to the adapters' gradients, and turns `gradient` from the output's into the input's. The
  /// first block stops short of that, since the embeddings are frozen.
  template <Backend B>
  void backward(B& backend, Matrix<T>& gradient) {
    if (!prepared_) {
      prepare(backend);
    }
    if (!is_last(*model_, layer_)) {
      mlp_.backward(backend, gradient);
    }
    mixer_.backward(backend, gradient, layer_ > 0);
  }

 private:
  static bool is_last(const Model<T>& model, Index layer) {
    return layer + 1 == std::ssize(model.config().layers);
  }

  template <Backend B>
  void prepare(B& backend) {
    mixer_.prepare(backend);
    if (!is_last(*model_, layer_)) {
      mlp_.prepare(backend, mixer_.finish(backend));
    }
    prepared_ = true;
  }

  const Model<T>* model_;
  Index layer_;
  ResidualPass<T, MixerSpec> mixer_;
  MlpPass<T> mlp_;
  bool prepared_ = false;
};

}  // namespace cohort::detail
