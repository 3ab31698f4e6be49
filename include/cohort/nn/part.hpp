// What a part of a layer computes with: its weights and its activations, by the names in its
// inventory. A part is four functions of its spec and a PartPass:
//
//     prepare_part    from its input to its state, and its saved and derived values
//     restore_part    from the state and the saved values to the derived ones
//     finish_part     from all those to its output
//     backward_part   from its output's gradient to its input's, which may be empty and unwanted
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "cohort/nn/token_rows.hpp"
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

template <class T>
using NamedMatrices = std::map<std::string_view, Matrix<T>>;

template <class T>
class PartPass {
 public:
  /// All that it is given must outlive it. A part that mixes tokens needs their `rows`, and in the
  /// sampler a `cache` of its state, by slot.
  PartPass(const ModelWeights<T>& model, const PartWeights<T>& weights,
           const std::vector<AdapterRows<T>>& adapters, const TokenRows<T>* rows = nullptr,
           NamedMatrices<T>* cache = nullptr)
      : model_(&model), weights_(&weights), adapters_(&adapters), rows_(rows), cache_(cache) {
    for (const auto* list : {&inventory().state, &inventory().saved, &inventory().derived}) {
      for (const Values& values : *list) {
        held_.try_emplace(values.name);
      }
    }
  }

  const Inventory& inventory() const { return weights_->inventory; }
  const TokenRows<T>& rows() const { return *rows_; }
  const FrozenNorm<T>& norm(std::string_view name) const { return weights_->norms.at(name); }
  const FrozenNorm<T>& input_norm() const { return weights_->input_norm; }
  void sum_shards(Matrix<T>& share) const { model_->sum_shards(share.flat()); }

  /// These rows' values of that name.
  Matrix<T>& operator[](std::string_view name) { return held_.at(name); }

  /// The state that the rows see, by slot: the cache's if there is one, and otherwise their own.
  const Matrix<T>& state(std::string_view name) const {
    return (cache_ != nullptr ? *cache_ : held_).at(name);
  }

  /// Adds the rows' state to the cache, if there is one.
  template <Backend B>
  void cache_state(B& backend) {
    if (cache_ != nullptr) {
      for (auto& [name, cached] : *cache_) {
        run(backend,
            ops::ScatterRows<T>{held_.at(name).view(), view(rows_->own_slots), cached.view()});
      }
    }
  }

  /// Each row's cosines, then its sines.
  MatrixView<const T> rotations() const {
    return as_matrix(view(rows_->rotations[weights_->rotations]), inventory().rotated);
  }

  template <Backend B>
  Matrix<T> project(B& backend, std::string_view site, const Matrix<T>& x) {
    const LinearPass<T>& pass = pass_of(backend, site, x);
    Matrix<T> out(backend, x.rows(), pass.outputs());
    pass.forward(backend, x.view(), out.view());
    return out;
  }

  /// Adds to the adapters' gradients. It needs no `project` before it.
  template <Backend B>
  void project_back(B& backend, std::string_view site, const Matrix<T>& x, const Matrix<T>& d_out,
                    Matrix<T>& d_x, bool accumulate) {
    LinearPass<T>& pass = pass_of(backend, site, x);
    pass.backward(backend, d_out.view(), d_x.view(), accumulate);
    pass.finish_backward(backend, x.view(), d_x.view());
  }

 private:
  template <Backend B>
  LinearPass<T>& pass_of(B& backend, std::string_view site, const Matrix<T>& x) {
    const Projection<T>& projection = model_->projections[weights_->sites.at(site)];
    return linears_.try_emplace(site, backend, projection, *adapters_, x.view()).first->second;
  }

  const ModelWeights<T>* model_;
  const PartWeights<T>* weights_;
  const std::vector<AdapterRows<T>>* adapters_;
  const TokenRows<T>* rows_;
  NamedMatrices<T>* cache_;
  NamedMatrices<T> held_;
  std::map<std::string_view, LinearPass<T>> linears_;
};

}  // namespace cohort::detail
