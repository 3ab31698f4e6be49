// The derivative of a log-prob with respect to the head's input, formed while its logits exist:
//
//     ∂ log p[target] / ∂x = ((1 − p[target]) · W[target] − Σ p[v] · W[v], v ≠ target) /
//     temperature
//
// It does not depend on the loss, so backward only scales it, and computes no logits. The target is
// left out of the sum so that nothing cancels where the model is sure. Under a softcap, each W[v]
// is also multiplied by the cap's slope at that logit.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>
#include <vector>

#include "cohort/nn/part.hpp"
#include "cohort/ops/softcap.hpp"
#include "cohort/ops/softmax.hpp"

namespace cohort::detail {

/// Calls `differentiate`, which replaces a tile of logits by their gradient, and takes that back
/// through the softcap, if there is one.
template <Backend B, class T, class F>
void through_softcap(B& backend, double softcap, MatrixView<T> logits, const F& differentiate) {
  if (softcap == 0) {
    differentiate();
    return;
  }
  const Matrix<T> capped = dense_copy(backend, logits);
  differentiate();
  run(backend, ops::SoftcapBackward<T>{capped.view(), softcap, logits});
}

/// Raises a row's running maximum to cover a tile, and gives the factor by which its sum so far
/// must shrink. It keeps the target's logit, and lowers it in the tile until it weighs nothing.
template <class T>
struct JacobianTile {
  static constexpr const char* name = "JacobianTile";
  MatrixView<T> logits;
  Index first_token;
  MatrixView<const ops::SoftmaxSums<T>> tile;
  View<const Token> targets;
  View<const T> inverse_temperatures;
  View<ops::SoftmaxRow<T>> running;
  View<T> target_logits;
  View<T> factors;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const T inverse = inverse_temperatures[row];
    const T max = tile(row, 0).max;
    factors[row] = 1;
    if (first_token == 0) {
      running[row] = {max, 0, 0};
    } else if (max > running[row].max) {
      factors[row] = std::exp((running[row].max - max) * inverse);
      running[row].max = max;
    }
    const Index column = targets[row] - first_token;
    if (column >= 0 && column < logits.columns) {
      target_logits[row] = logits(row, column);
      logits(row, column) = running[row].max - (std::fabs(running[row].max) + 1000 / inverse);
    }
  }
};

/// Multiplies each row of the sums by its factor, which is most often 1.
template <class T>
struct ShrinkJacobian {
  static constexpr const char* name = "ShrinkJacobian";
  View<const T> factors;
  MatrixView<T> sums;

  void check() const { check_size(name, "factors", factors, sums.rows); }
  Index size() const { return sums.rows; }
  COHORT_HOST_DEVICE Index width() const { return sums.columns; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    if (factors[row] != 1) {
      each_cell(*this, row);
    }
  }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    if (factors[row] != 1) {
      sums.row(row)[column] *= factors[row];
    }
  }
};

/// Normalises a row's sum, and adds the target's own term.
template <class T>
struct JacobianEnd {
  static constexpr const char* name = "JacobianEnd";
  View<const ops::SoftmaxRow<T>> softmax;
  View<const T> logprobs;
  View<const T> inverse_temperatures;
  View<const T> target_logits;
  double softcap;
  MatrixView<const T> target_weights;
  MatrixView<T> sums;

  void check() const { check_rows(name, "sums", sums, softmax.size(), target_weights.columns); }
  Index size() const { return sums.rows; }
  COHORT_HOST_DEVICE Index width() const { return sums.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { finish(row, 0, width()); }
  COHORT_HOST_DEVICE void cell(Index row, Index column) const { finish(row, column, column + 1); }

  COHORT_HOST_DEVICE void finish(Index row, Index first, Index end) const {
    const T others = std::exp(-softmax[row].log_sum);
    const T slope = softcap > 0 ? cap_slope(target_logits[row], T(softcap)) : 1;
    const T own = -std::expm1(logprobs[row]) * inverse_temperatures[row] * slope;
    for (Index column = first; column < end; ++column) {
      sums(row, column) =
          multiply_add(own, target_weights(row, column), others * sums(row, column));
    }
  }
};

/// d_x = d_logprob · jacobian, in the chosen rows.
template <class T>
struct ApplyJacobian {
  static constexpr const char* name = "ApplyJacobian";
  View<const std::uint8_t> chosen;
  View<const T> d_logprobs;
  MatrixView<const T> jacobians;
  MatrixView<T> d_x;

  void check() const { check_rows(name, "d_x", d_x, chosen.size(), jacobians.columns); }
  Index size() const { return d_x.rows; }
  COHORT_HOST_DEVICE Index width() const { return d_x.columns; }
  COHORT_HOST_DEVICE void operator()(Index row) const { each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    if (chosen[row] != 0) {
      d_x.row(row)[column] = d_logprobs[row] * jacobians.row(row)[column];
    }
  }
};

/// Sums the rows' Jacobians a tile at a time, for a head that has no adapter.
template <class T>
class JacobianSum {
 public:
  /// The row of a negative target gets nothing of use. `inverse_temperatures` must outlive this.
  template <Backend B>
  JacobianSum(B& backend, const Model<T>& model, std::vector<Token> targets,
              View<const T> inverse_temperatures)
      : weights_(&weights_of(model).projections.back().weight),
        vocabulary_(model.config().vocabulary),
        softcap_(model.config().logit_softcap),
        inverses_(inverse_temperatures),
        ones_(upload(backend, std::vector<T>(targets.size(), 1))),
        running_(backend, ones_.size()),
        target_logits_(backend, ones_.size()),
        factors_(backend, ones_.size()),
        sums_(backend, ones_.size(), model.config().hidden) {
    for (Token& target : targets) {
      target = std::max(target, 0);
    }
    targets_ = upload(backend, targets);
  }

  /// Takes each tile of logits in turn, with its sums, and overwrites it.
  template <Backend B>
  void add(B& backend, MatrixView<T> logits, Index first,
           MatrixView<const ops::SoftmaxSums<T>> tile) {
    through_softcap(backend, softcap_, logits, [&] {
      backend.for_each(sums_.rows(),
                       JacobianTile<T>{logits, first, tile, view(targets_), inverses_,
                                       view(running_), view(target_logits_), view(factors_)});
      run(backend, ShrinkJacobian<T>{view(factors_), sums_.view()});
      // As columns past the vocabulary, none is a target: each becomes −eᶻ / temperature.
      run(backend, ops::SoftmaxBackward<T>{logits, vocabulary_, view(targets_), inverses_,
                                           view(running_), view(ones_)});
    });
    weights_->template multiply_backward<B, T>(backend, logits, sums_.view(), first, first > 0);
  }

  /// [rows, hidden]
  template <Backend B>
  Matrix<T> finish(B& backend, View<const ops::SoftmaxRow<T>> softmax, View<const T> logprobs) {
    Matrix<T> own(backend, sums_.rows(), sums_.columns());
    weights_->look_up(backend, view(std::as_const(targets_)), own.view());
    run(backend, JacobianEnd<T>{softmax, logprobs, inverses_, view(target_logits_), softcap_,
                                own.view(), sums_.view()});
    return std::move(sums_);
  }

 private:
  const Frozen* weights_;
  Index vocabulary_;
  double softcap_;
  View<const T> inverses_;
  Buffer<T> ones_;
  Buffer<Token> targets_;
  Buffer<ops::SoftmaxRow<T>> running_;
  Buffer<T> target_logits_;
  Buffer<T> factors_;
  Matrix<T> sums_;
};

}  // namespace cohort::detail
