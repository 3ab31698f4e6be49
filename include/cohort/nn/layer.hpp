// What the two halves of a block are made of: norms, and linear maps over the same rows.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cohort/nn/linear.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::detail {

template <Backend B, class T>
Matrix<T> shaped_like(B& backend, const Matrix<T>& other) {
  return {backend, other.rows(), other.columns()};
}

/// These rows of a matrix, with zeros for a negative one.
template <Backend B, class T>
Matrix<T> gather(B& backend, MatrixView<const T> from, const Buffer<Index>& rows) {
  Matrix<T> out(backend, rows.size(), from.columns);
  run(backend, ops::GatherRows<T>{from, view(rows), out.view()});
  return out;
}

/// Normalises each run of `weight.size()` values: a whole row, or a head.
template <Backend B, class T>
Matrix<T> normalise(B& backend, const Model<T>& model, const Matrix<T>& x,
                    const Buffer<T>& weight) {
  Matrix<T> out = shaped_like(backend, x);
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

/// One layer's weights, with the adapters of some rows.
template <class T>
class LayerPass {
 public:
  /// The model and the adapters' rows must outlive this.
  LayerPass(const Model<T>& model, const std::vector<AdapterRows<T>>& adapters, Index layer)
      : model_(&model), adapters_(&adapters), layer_(layer) {}

 protected:
  template <Backend B>
  Matrix<T> project(B& backend, Linear linear, const Matrix<T>& x) {
    Matrix<T> out(backend, x.rows(), shard().part(config(), linear).rows.count);
    pass_of(backend, linear, x).forward(backend, x.view(), out.view());
    return out;
  }

  /// It needs no `project` before it.
  template <Backend B>
  void project_back(B& backend, Linear linear, const Matrix<T>& x, const Matrix<T>& d_out,
                    Matrix<T>& d_x, bool accumulate) {
    LinearPass<T>& pass = pass_of(backend, linear, x);
    pass.backward(backend, d_out.view(), d_x.view(), accumulate);
    pass.finish_backward(backend, x.view(), d_x.view());
  }

  void sum_shards(Matrix<T>& share) const { weights_of(*model_).sum_shards(share.flat()); }

  const Model<T>& model() const { return *model_; }
  const ModelConfig& config() const { return model_->config(); }
  const Shard& shard() const { return weights_of(*model_).shard; }
  const BlockNorms<T>& norms() const { return weights_of(*model_).norms[layer_]; }
  Index layer() const { return layer_; }

 private:
  template <Backend B>
  LinearPass<T>& pass_of(B& backend, Linear linear, const Matrix<T>& x) {
    std::optional<LinearPass<T>>& pass = linears_[static_cast<int>(linear)];
    if (!pass) {
      pass.emplace(backend, *model_, Site{layer_, linear}, *adapters_, x.view());
    }
    return *pass;
  }

  const Model<T>* model_;
  const std::vector<AdapterRows<T>>* adapters_;
  Index layer_;
  std::array<std::optional<LinearPass<T>>, kBlockLinears> linears_;
};

}  // namespace cohort::detail
