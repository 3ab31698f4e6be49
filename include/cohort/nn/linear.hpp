// A frozen linear map with the adapters of a batch on top, forward and backward.
#pragma once

#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/lora/adapter.hpp"
#include "cohort/nn/dropout.hpp"
#include "cohort/ops/lora.hpp"

namespace cohort::detail {

/// Consecutive rows of a batch that share an adapter.
template <class T>
struct AdapterRows {
  const Adapter<T>* adapter;
  Index first;
  Index rows;
  View<T> gradient{};  // set for backward
  double dropout = 0;
  View<const RandomStream> streams{};  // of the rows' masks, with dropout

  template <class U>
  MatrixView<U> of(MatrixView<U> matrix) const {
    return matrix.slice_rows(first, rows);
  }
};

/// Adds `rows` rows from `first` on to the ranges. The base model's rows need none.
template <class T>
void add_adapter_rows(std::vector<AdapterRows<T>>& ranges, const Adapter<T>* adapter, Index first,
                      Index rows) {
  if (!ranges.empty() && ranges.back().adapter == adapter &&
      ranges.back().first + ranges.back().rows == first) {
    ranges.back().rows += rows;
  } else if (adapter != nullptr) {
    ranges.push_back({adapter, first, rows});
  }
}

/// Gives `row`, which is the next, the adapter of the row before it.
template <class T>
void repeat_adapter_row(std::vector<AdapterRows<T>>& ranges, Index row) {
  if (!ranges.empty() && ranges.back().first + ranges.back().rows == row) {
    ++ranges.back().rows;
  }
}

/// One use of a linear map. All rows share one product with the frozen weights. The outputs may be
/// taken a few columns at a time, as the head does. A rank that holds a part of the weights uses
/// the matching rows of A and columns of B, and gives its part of their gradients.
template <class T>
class LinearPass {
 public:
  /// For a pass that `as_map` starts. The projection and `adapters` must outlive this.
  template <Backend B>
  LinearPass(B& backend, const Projection<T>& projection,
             const std::vector<AdapterRows<T>>& adapters)
      : projection_(&projection), part_(projection.site.part()) {
    for (const AdapterRows<T>& range : adapters) {
      if (layout_of(*range.adapter).adapts(projection.site)) {
        Branch branch{&range, Matrix<T>(backend, range.rows, place(range).rank), {}};
        const auto [a, b] = parameters(branch);
        views_.push_back({range.first, a, b, scale(branch), branch.inner.view()});
        branches_.push_back(std::move(branch));
      }
    }
  }

  /// Computes scale · x·A for each adapter, after any dropout.
  template <Backend B>
  LinearPass(B& backend, const Projection<T>& projection,
             const std::vector<AdapterRows<T>>& adapters, MatrixView<const T> x)
      : LinearPass(backend, projection, adapters) {
    std::vector<ops::LoraSegment<T>> segments;
    std::vector<Matrix<T>> rooms(branches_.size());
    for (std::size_t i = 0; i < branches_.size(); ++i) {
      const auto& [first, a, b, scale, inner] = views_[i];
      segments.push_back({input_of(backend, branches_[i], x, rooms[i]), a, inner, scale});
    }
    run(backend, ops::LoraDown<T>{segments});
  }

  /// The whole of the forward pass, for ops::Project.
  ops::LinearMap<T> as_map(MatrixView<T> out, MatrixView<const T> addend) const {
    const Frozen& weight = projection_->weight;
    return {weight.weights(), weight.arithmetic(), views_, view(projection_->bias), addend, out};
  }

  Index outputs() const { return part_.rows.count; }

  /// Writes the outputs from `first` on.
  template <Backend B>
  void forward(B& backend, MatrixView<const T> x, MatrixView<T> out, Index first = 0) const {
    std::vector<ops::LoraSegment<T>> segments;
    for (const Branch& branch : branches_) {
      const MatrixView<const T> b = parameters(branch).b.slice_columns(first, out.columns);
      segments.push_back({branch.inner.view(), b, branch.range->of(out)});
    }
    projection_->weight.template multiply<B, T>(backend, x, out, first, segments);
    if (!projection_->bias.empty()) {
      run(backend, ops::Add<T>{out, {projection_->bias.data() + first, out.rows, out.columns, 0}});
    }
  }

  /// Takes the gradient of the outputs from `first` on, back through W and B. `d_x` is empty where
  /// it is not wanted.
  template <Backend B>
  void backward(B& backend, MatrixView<const T> d_out, MatrixView<T> d_x, bool accumulate,
                Index first = 0) {
    if (!d_x.empty()) {
      projection_->weight.multiply_backward(backend, d_out, d_x, first, accumulate);
    }
    for (Branch& branch : branches_) {
      const MatrixView<const T> mine = branch.range->of(d_out);
      const MatrixView<const T> b = parameters(branch).b.slice_columns(first, mine.columns);
      const MatrixView<T> d_b = gradients(branch).b.slice_columns(first, mine.columns);
      if (first == 0) {
        branch.d_inner = Matrix<T>(backend, mine.rows, b.rows);
      }
      run(backend, ops::Gemm<T>{mine, b.transposed(), branch.d_inner.view(), first > 0});
      run(backend, ops::Gemm<T>{branch.inner.view().transposed(), mine, d_b, true});
    }
  }

  /// Goes on through A, once `backward` has had every output.
  template <Backend B>
  void finish_backward(B& backend, MatrixView<const T> x, MatrixView<T> d_x) {
    for (Branch& branch : branches_) {
      run(backend, ops::Scale<T>{branch.d_inner.flat(), scale(branch)});
      const MatrixView<const T> d_inner = branch.d_inner.view();
      Matrix<T> room;
      run(backend, ops::Gemm<T>{input_of(backend, branch, x, room).transposed(), d_inner,
                                gradients(branch).a, true});
      if (d_x.empty()) {
        continue;
      }
      const bool drops = branch.range->dropout > 0;
      run(backend, ops::Gemm<T>{d_inner, parameters(branch).a.transposed(),
                                drops ? room.view() : branch.range->of(d_x), !drops});
      if (drops) {
        run(backend, mask(branch, room.view(), branch.range->of(d_x), true));
      }
    }
  }

 private:
  struct Branch {
    const AdapterRows<T>* range;
    Matrix<T> inner;  // [rows, rank]
    Matrix<T> d_inner;
  };

  DropInputs<T> mask(const Branch& branch, MatrixView<const T> from, MatrixView<T> to,
                     bool accumulate) const {
    const AdapterRows<T>& range = *branch.range;
    return {
        from,      to, range.streams, range.dropout, projection_->site.index, part_.columns.first,
        accumulate};
  }

  // The branch's rows of `x`, as its A sees them. `room` may be needed to hold them.
  template <Backend B>
  MatrixView<const T> input_of(B& backend, const Branch& branch, MatrixView<const T> x,
                               Matrix<T>& room) const {
    if (branch.range->dropout == 0) {
      return branch.range->of(x);
    }
    room = Matrix<T>(backend, branch.range->rows, x.columns);
    run(backend, mask(branch, branch.range->of(x), room.view(), false));
    return room.view();
  }

  const LoraPlace& place(const AdapterRows<T>& range) const {
    return layout_of(*range.adapter).places[projection_->site.index];
  }

  T scale(const Branch& branch) const { return static_cast<T>(place(*branch.range).scale); }

  template <class U>
  LoraPair<U> own_part(const Branch& branch, View<U> values) const {
    const LoraPair<U> whole = layout_of(*branch.range->adapter).pair(values, projection_->site);
    return {whole.a.slice_rows(part_.columns.first, part_.columns.count),
            whole.b.slice_columns(part_.rows.first, part_.rows.count)};
  }

  LoraPair<const T> parameters(const Branch& branch) const {
    return own_part(branch, branch.range->adapter->parameters());
  }

  LoraPair<T> gradients(const Branch& branch) const {
    return own_part(branch, branch.range->gradient);
  }

  const Projection<T>* projection_;
  TensorPart part_;
  std::vector<Branch> branches_;
  std::vector<ops::LoraBranch<T>> views_;  // of those
};

}  // namespace cohort::detail
