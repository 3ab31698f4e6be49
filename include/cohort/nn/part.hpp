// What a part of a layer computes with: its weights and its activations, by the names in its
// inventory. A part is four functions of its spec and a PartPass:
//
//     prepare_part    from its input to its state, and its saved and derived values
//     restore_part    from the state and the saved values to the derived ones
//     finish_part     from all those to its output, plus an addend, which may be empty
//     backward_part   from its output's gradient to its input's, which may be empty and unwanted
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/state.hpp"
#include "cohort/nn/token_rows.hpp"
#include "cohort/ops/gate.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::detail {

template <Backend B, class T>
Matrix<T> shaped_like(B& backend, const Matrix<T>& other) {
  return {backend, other.rows(), other.columns()};
}

/// These rows of a matrix, with zeros for a negative one.
template <Backend B, class T>
Matrix<T> gather(B& backend, MatrixView<const T> from, View<const Index> rows) {
  Matrix<T> out(backend, rows.size(), from.columns);
  run(backend, ops::GatherRows<T>{from, rows, out.view()});
  return out;
}

template <Backend B, class T>
Matrix<T> copy_of(B& backend, const Matrix<T>& other) {
  Matrix<T> out = shaped_like(backend, other);
  cohort::copy(backend, out.flat(), other.flat(), Direction::within_backend);
  return out;
}

template <Backend B, class T>
void scale_values(B& backend, Matrix<T>& values, double factor) {
  if (factor != 1) {
    run(backend, ops::Scale<T>{values.flat(), static_cast<T>(factor)});
  }
}

/// A matrix of its own with the results of a gate, and so many columns; 0 for as many as the gate.
template <Backend B, class T>
Matrix<T> gated(B& backend, const ops::Gated<T>& in, Index columns = 0) {
  columns = columns > 0 ? columns : in.gate.columns;
  Matrix<T> out(backend, in.gate.rows * in.gate.columns / columns, columns);
  run(backend, ops::Gate<T>{in, as_matrix(out.flat(), in.gate.columns)});
  return out;
}

/// A matrix of its own with the values of a view, whose rows may lie apart.
template <Backend B, class T>
Matrix<T> dense_copy(B& backend, MatrixView<T> from) {
  Matrix<T> out(backend, from.rows, from.columns);
  run(backend, ops::Fill<T>{out.flat(), 0});
  run(backend, ops::Add<T>{out.view(), from});
  return out;
}

/// A rank's own columns of a matrix, unless it has only those.
template <Backend B, class T>
Matrix<T> narrow_columns(B& backend, Matrix<T> whole, Stretch own) {
  if (whole.columns() == own.count) {
    return whole;
  }
  return dense_copy(backend, whole.view().slice_columns(own.first, own.count));
}

/// Its backward, with zeros for the other ranks' columns. All that follows is linear in the
/// gradient, so the ranks' results add up to the whole.
template <Backend B, class T>
Matrix<T> widen_columns(B& backend, Matrix<T> gradient, Stretch own, Index columns) {
  if (columns == own.count) {
    return gradient;
  }
  Matrix<T> out(backend, gradient.rows(), columns);
  run(backend, ops::Fill<T>{out.flat(), 0});
  run(backend, ops::Add<T>{out.view().slice_columns(own.first, own.count), gradient.view()});
  return out;
}

/// The first block's input.
template <Backend B, class T>
Matrix<T> embed(B& backend, const ModelWeights<T>& model, View<const Token> tokens) {
  Matrix<T> out(backend, tokens.size(), model.config.hidden);
  model.embedding.look_up(backend, tokens, out.view());
  scale_values(backend, out, model.config.embedding_scale);
  return out;
}

template <class T>
class PartPass {
 public:
  /// All that it is given must outlive it. A part that mixes tokens needs their `rows`, and in the
  /// sampler a `cache` of the state that it reads, by slot.
  PartPass(const ModelWeights<T>& model, const PartWeights<T>& weights,
           const std::vector<AdapterRows<T>>& adapters, View<const Token> tokens,
           const TokenRows<T>* rows = nullptr, LayerCache<T>* cache = nullptr)
      : model_(&model),
        weights_(&weights),
        adapters_(&adapters),
        tokens_(tokens),
        rows_(rows),
        cache_(cache) {
    for (const auto* list : {&inventory().state, &inventory().saved, &inventory().derived}) {
      for (const Values& values : *list) {
        held_.try_emplace(values.name);
      }
    }
  }

  const Inventory& inventory() const { return weights_->inventory; }
  const ModelWeights<T>& model() const { return *model_; }
  const PartWeights<T>& weights() const { return *weights_; }
  View<const Token> tokens() const { return tokens_; }
  const TokenRows<T>& rows() const { return *rows_; }
  const FrozenNorm<T>& norm(std::string_view name) const { return weights_->norms.at(name); }
  View<const T> tensor(std::string_view name) const { return view(weights_->tensors.at(name)); }
  const std::vector<AdapterRows<T>>& adapters() const { return *adapters_; }

  const Projection<T>& projection(std::string_view site) const {
    return model_->projections[weights_->sites.at(site)];
  }

  void sum_shards(Matrix<T>& share) const { model_->sum_shards(share.flat()); }

  /// These rows' values of that name.
  Matrix<T>& operator[](std::string_view name) { return held_.at(name); }

  /// The sampler's cache of that state, or null in a tree's pass.
  CachedState<T>* cache(std::string_view name) const {
    return cache_ != nullptr ? &cache_->at(name) : nullptr;
  }

  /// In a tree's pass, the state that the rows see: their own, or the earlier layer's.
  const Matrix<T>& state(std::string_view name) const {
    return (borrows() ? shared_->values : held_).at(name);
  }

  /// For a part of a tree's pass that reads an earlier layer's state, or whose own is read.
  void share(SharedState<T>* shared) { shared_ = shared; }

  /// Adds what later layers found for the state's gradient. Where the state is an earlier layer's,
  /// the sum goes on to that, and nothing is left here.
  template <Backend B>
  void gather_gradient(B& backend, std::string_view name, Matrix<T>& gradient) {
    if (shared_ != nullptr) {
      Matrix<T>& later = shared_->gradients[name];
      if (!later.empty()) {
        run(backend, ops::Add<T>{gradient.view(), later.view()});
      }
      later = borrows() ? std::exchange(gradient, {}) : Matrix<T>();
    }
  }

  /// The way of what the part carries under that name. In the sampler a state has the values of all
  /// layers. In a tree's pass it is only room for one op.
  ops::StateWalk<T> walk(std::string_view name, bool reversed = false) const {
    Index offset = weights_->first_carried;
    for (auto values = inventory().carried.begin(); values->name != name; ++values) {
      offset += values->width;
    }
    return {reversed ? rows_->walk_back : rows_->walk, cache_ != nullptr ? offset : 0, reversed};
  }

  /// Gives the rows that only pad a step, and are on no walk, the results of their originals.
  template <Backend B>
  Matrix<T> with_padding(B& backend, Matrix<T> results) const {
    return rows_->originals.empty()
               ? std::move(results)
               : gather(backend, std::as_const(results).view(), rows_->originals);
  }

  /// Whatever else the part's four functions pass on to each other, which is of one type.
  template <class Notes>
  Notes& notes() {
    notes_ = notes_ != nullptr ? notes_ : std::make_shared<Notes>();
    return *static_cast<Notes*>(notes_.get());
  }

  /// Each row's cosines, then its sines.
  MatrixView<const T> rotations(bool of_queries) const {
    const Index table = of_queries ? weights_->query_rotations : weights_->rotations;
    return as_matrix(rows_->rotations[table], inventory().rotated);
  }

  /// The outputs of these sites, each plus the addend if there is one.
  template <Backend B>
  std::vector<Matrix<T>> project_all(B& backend, const std::vector<std::string_view>& sites,
                                     const ops::LinearInput<T>& x,
                                     MatrixView<const T> addend = {}) {
    if (!adapters_->empty() && adapters_->front().dropout > 0) {
      return project_apart(backend, sites, x, addend);
    }
    std::vector<Matrix<T>> outputs;
    std::vector<ops::LinearMap<T>> maps;
    for (const std::string_view site : sites) {
      const LinearPass<T>& pass = pass_of(backend, site);
      outputs.emplace_back(backend, x.x.rows, pass.outputs());
      maps.push_back(pass.as_map(outputs.back().view(), addend));
    }
    run(backend, ops::Project<T>{x, maps});
    return outputs;
  }

  template <Backend B>
  Matrix<T> project(B& backend, std::string_view site, const ops::LinearInput<T>& x,
                    MatrixView<const T> addend = {}) {
    return std::move(project_all(backend, {site}, x, addend)[0]);
  }

  /// Adds to the adapters' gradients. It needs no `project` before it.
  template <Backend B>
  void project_back(B& backend, std::string_view site, const Matrix<T>& x, const Matrix<T>& d_out,
                    Matrix<T>& d_x, bool accumulate) {
    LinearPass<T>& pass = pass_of(backend, site, x.view());
    pass.backward(backend, d_out.view(), d_x.view(), accumulate);
    pass.finish_backward(backend, x.view(), d_x.view());
  }

 private:
  bool borrows() const { return inventory().state_from >= 0; }

  // Under dropout each adapter has an input of its own, which ops::Project has no place for.
  template <Backend B>
  std::vector<Matrix<T>> project_apart(B& backend, const std::vector<std::string_view>& sites,
                                       const ops::LinearInput<T>& input,
                                       MatrixView<const T> addend) {
    Matrix<T> room;
    const MatrixView<const T> x = input.values(backend, room);
    std::vector<Matrix<T>> outputs;
    for (const std::string_view site : sites) {
      const LinearPass<T>& pass = pass_of(backend, site, x);
      const MatrixView<T> out = outputs.emplace_back(backend, x.rows, pass.outputs()).view();
      pass.forward(backend, x, out);
      if (!addend.empty()) {
        run(backend, ops::Add<T>{out, addend});
      }
    }
    return outputs;
  }

  template <Backend B, class... Input>
  LinearPass<T>& pass_of(B& backend, std::string_view site, Input... x) {
    return linears_.try_emplace(site, backend, projection(site), *adapters_, x...).first->second;
  }

  const ModelWeights<T>* model_;
  const PartWeights<T>* weights_;
  const std::vector<AdapterRows<T>>* adapters_;
  View<const Token> tokens_;
  const TokenRows<T>* rows_;
  LayerCache<T>* cache_;
  SharedState<T>* shared_ = nullptr;
  NamedMatrices<T> held_;
  std::map<std::string_view, LinearPass<T>> linears_;
  std::shared_ptr<void> notes_;
};

}  // namespace cohort::detail
