// The recurrence of the gated delta rule (Yang et al., 2024), forward and backward. Each head has a
// state S of keys × values, which a token changes and then reads:
//
//     miss = v − decay · Sᵀk        S ← decay · S + k (rate · miss)ᵀ        out = Sᵀq
//
// Decoding, prefill and training all take one token at a time, so they have the same bits.
//
// Backward needs S and its gradient G. No result needs both, so they are swept apart, each in its
// own direction, and no token's state is stored. In every sweep a column depends on no other.
#pragma once

#include "cohort/core/number.hpp"
#include "cohort/ops/state_walk.hpp"

namespace cohort::ops {

/// G is what the later tokens give, and d_writes is the gradient of rate · miss.
enum class Sweep {
  forward,  ///< S: from `values` to `misses` and `out`
  writes,   ///< G, reversed: from `d_out` to `d_writes`
  later,    ///< Gᵀ, reversed: out = G · miss
  earlier,  ///< Sᵀ before the token's write: out = S · d_out, and second = S · d_writes
};

inline constexpr Index kLargestDeltaHead = 256;

/// A head's state is stored in slabs of so many columns, each row by row.
inline constexpr Index kSlab = 32;

/// How many values the states of so many heads take, in any sweep.
inline Index delta_state_size(Index heads, Index key_size, Index value_size) {
  return heads * round_up(key_size, kSlab) * round_up(value_size, kSlab);
}

/// All its matrices have a row for each token. Consecutive heads may share queries and keys.
template <class T>
struct DeltaInput {
  MatrixView<const T> queries{};  ///< [rows, key heads · key_size]
  MatrixView<const T> keys{};
  MatrixView<const T> decays{};  ///< [rows, heads]
  MatrixView<const T> rates{};
  Index key_size = 0;
  Index value_size = 0;
  MatrixView<const T> values{};  ///< [rows, heads · value_size], as are the rest
  MatrixView<T> misses{};
  MatrixView<const T> d_out{};
  MatrixView<T> d_writes{};
};

/// One head's vectors of one token. Those that a sweep does not use may be null.
template <class T>
struct DeltaToken {
  const T* query;
  const T* key;
  const T* value;
  T* miss;
  const T* d_out;
  T* d_write;
  T* out;
  T* second;
  T decay;
  T rate;
};

template <class T, Sweep kSweep>
struct DeltaSweep {
  static constexpr const char* name = "DeltaSweep";
  static constexpr bool kByValues = kSweep == Sweep::forward || kSweep == Sweep::writes;

  StateWalk<T> walk{};
  DeltaInput<T> in{};
  MatrixView<T> out{};  ///< [rows, heads · width()]
  MatrixView<T> second{};

  /// The rows and the columns of a head's state in this sweep.
  COHORT_HOST_DEVICE Index depth() const { return kByValues ? in.key_size : in.value_size; }
  COHORT_HOST_DEVICE Index width() const { return kByValues ? in.value_size : in.key_size; }
  COHORT_HOST_DEVICE Index heads() const { return in.decays.columns; }
  COHORT_HOST_DEVICE Index slabs() const { return divide_up(width(), kSlab); }

  /// Where a column's first value stands in the state. The others follow, kSlab apart.
  COHORT_HOST_DEVICE Index place(Index head, Index column) const {
    return (head * slabs() + column / kSlab) * depth() * kSlab + column % kSlab;
  }

  COHORT_HOST_DEVICE Index key_head(Index head) const {
    return head / (heads() * in.key_size / in.keys.columns);
  }

  COHORT_HOST_DEVICE DeltaToken<T> token(Index row, Index head, Index its_keys) const {
    const auto at = [row](auto matrix, Index first) {
      return matrix.empty() ? nullptr : matrix.row(row) + first;
    };
    const Index first = head * in.value_size;
    return {at(in.queries, its_keys * in.key_size),
            at(in.keys, its_keys * in.key_size),
            at(in.values, first),
            at(in.misses, first),
            at(in.d_out, first),
            at(in.d_writes, first),
            at(out, head * width()),
            at(second, head * width()),
            in.decays(row, head),
            in.rates(row, head)};
  }

  void check() const {
    detail::check_range("DeltaSweep: key_size", in.key_size, 1, kLargestDeltaHead);
    detail::check_range("DeltaSweep: value_size", in.value_size, 1, kLargestDeltaHead);
    require(in.keys.columns > 0 && in.keys.columns % in.key_size == 0 &&
                heads() % (in.keys.columns / in.key_size) == 0,
            name, ": ", in.keys.columns, " columns of keys do not fit ", heads(), " heads");
    require(walk.reversed == (kSweep == Sweep::writes || kSweep == Sweep::later), name,
            ": the walk has the wrong direction");
    const auto check_width = [&](bool used, const char* what, auto matrix, Index columns) {
      if (used) {
        detail::check_rows(name, what, matrix, in.decays.rows, columns);
      }
    };
    const Index all = heads() * in.value_size;
    check_width(true, "queries", in.queries, in.keys.columns);
    check_width(true, "keys", in.keys, in.queries.columns);
    check_width(true, "rates", in.rates, heads());
    check_width(kSweep == Sweep::forward, "values", in.values, all);
    check_width(kSweep != Sweep::writes, "misses", in.misses, all);
    check_width(kSweep != Sweep::forward, "d_out", in.d_out, all);
    check_width(kSweep != Sweep::forward, "d_writes", in.d_writes, all);
    check_width(kSweep != Sweep::writes, "out", out, heads() * width());
    check_width(kSweep == Sweep::earlier, "second", second, heads() * width());
  }

  Index size() const { return walk.lanes.rows() * heads() * width(); }

  COHORT_HOST_DEVICE void operator()(Index index) const {
    const Index column = index % width();
    const Index head = index / width() % heads();
    const Index its_keys = key_head(head);
    T state[kLargestDeltaHead];
    for (const StateSpan<T>& span : walk.lanes[index / width() / heads()]) {
      for (Index i = 0; i < depth(); ++i) {
        state[i] = walk.start(span, place(head, column) + i * kSlab);
      }
      for (Index step = 0; step < span.rows; ++step) {
        take(token(walk.row(span, step), head, its_keys), column, state);
      }
      for (Index i = 0; i < depth(); ++i) {
        walk.end(span, place(head, column) + i * kSlab, state[i]);
      }
    }
  }

 private:
  COHORT_HOST_DEVICE T dot(const T* a, const T* b) const {
    T sum = 0;
    for (Index i = 0; i < depth(); ++i) {
      sum = detail::multiply_add(a[i], b[i], sum);
    }
    return sum;
  }

  // state = factor · state + amount · along
  COHORT_HOST_DEVICE void write(T* state, T factor, T amount, const T* along) const {
    for (Index i = 0; i < depth(); ++i) {
      state[i] = detail::multiply_add(amount, along[i], factor * state[i]);
    }
  }

  COHORT_HOST_DEVICE void take(const DeltaToken<T>& x, Index j, T* state) const {
    if constexpr (kSweep == Sweep::forward) {
      x.miss[j] = detail::multiply_add(-x.decay, dot(state, x.key), x.value[j]);
      write(state, x.decay, x.rate * x.miss[j], x.key);
      x.out[j] = dot(state, x.query);
    } else if constexpr (kSweep == Sweep::writes) {
      write(state, 1, x.d_out[j], x.query);
      x.d_write[j] = dot(state, x.key);
      write(state, x.decay, -x.decay * x.rate * x.d_write[j], x.key);
    } else if constexpr (kSweep == Sweep::later) {
      x.out[j] = dot(state, x.miss);
      write(state, 1, x.query[j], x.d_out);
      write(state, x.decay, -x.decay * x.rate * x.key[j], x.d_write);
    } else {
      x.out[j] = x.decay * dot(state, x.d_out);
      x.second[j] = x.decay * dot(state, x.d_write);
      write(state, x.decay, x.rate * x.key[j], x.miss);
    }
  }
};

}  // namespace cohort::ops
