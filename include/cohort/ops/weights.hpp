// Frozen weights in the layout that a backend chooses, and the ops that pack and look up rows.
#pragma once

#include <type_traits>

#include "cohort/core/backend.hpp"
#include "cohort/core/number.hpp"
#include "cohort/ops/shape.hpp"

namespace cohort {

/// A layout for a matrix: rows are cut into panels of `panel` rows, and a panel is stored column
/// by column, with each row's next `depth` columns side by side. Both are powers of two, and the
/// matrix is padded with zeros to multiples of them. The default is row-major.
struct Packing {
  Index panel = 1;
  Index depth = 1;

  bool operator==(const Packing&) const = default;

  COHORT_HOST_DEVICE Index padded_rows(Index rows) const { return (rows + panel - 1) & -panel; }

  COHORT_HOST_DEVICE Index padded_columns(Index columns) const {
    return (columns + depth - 1) & -depth;
  }

  COHORT_HOST_DEVICE Index offset(Index row, Index column, Index columns) const {
    return (row & -panel) * padded_columns(columns) + (column & -depth) * panel +
           (row & (panel - 1)) * depth + (column & (depth - 1));
  }
};

/// The layout that backend `B` wants for weights of type `W`: its member
/// `template <class W> static constexpr Packing packing`, or else row-major.
template <class B, class W>
constexpr Packing packing_of() {
  if constexpr (requires { B::template packing<W>; }) {
    return B::template packing<W>;
  } else {
    return {};
  }
}

namespace detail {

template <class B>
struct WeightTypeOf {
  using type = void;
};

template <class B>
requires requires {
  typename B::weight_type;
}
struct WeightTypeOf<B> {
  using type = typename B::weight_type;
};

}  // namespace detail

/// The backend's member `weight_type`, which is bf16, f16 or float, or else void. Weights that are
/// not quantised are converted to it as they load. With float and no `packing`, a model in float
/// multiplies only by `Gemm`.
template <class B>
using weight_type_of = typename detail::WeightTypeOf<B>::type;

/// The formats that store each weight as one number.
template <class W>
concept PlainFormat = std::is_same_v<W, bf16> || std::is_same_v<W, f16> || std::is_same_v<W, float>;

/// A packed matrix of `rows` outputs by `columns` inputs, in the format `W`. A format that is not
/// plain specialises this in `formats/`, and keeps `rows`, `columns`, the call and `slice_rows`.
template <class W>
struct WeightView {
  const W* data = nullptr;
  Index rows = 0;
  Index columns = 0;
  Packing packing{};

  COHORT_HOST_DEVICE float operator()(Index row, Index column) const {
    return data[packing.offset(row, column, columns)];
  }

  /// `first` is a multiple of `packing.panel`.
  COHORT_HOST_DEVICE WeightView slice_rows(Index first, Index count) const {
    return {data + packing.offset(first, 0, columns), count, columns, packing};
  }
};

namespace detail {

/// Calls `f(column, weight)` for each weight of a row. A format may have a faster way, by blocks.
template <class W, class F>
COHORT_HOST_DEVICE void for_each_weight(const WeightView<W>& weights, Index row, const F& f) {
  if constexpr (requires { &WeightView<W>::read_block; }) {
    for (Index first = 0; first < weights.columns; first += W::kBlock) {
      float block[W::kBlock];
      weights.read_block(row, first, block);
      for (Index i = 0; i < W::kBlock && first + i < weights.columns; ++i) {
        f(first + i, block[i]);
      }
    }
  } else {
    for (Index column = 0; column < weights.columns; ++column) {
      f(column, weights(row, column));
    }
  }
}

}  // namespace detail

namespace ops {

/// Writes `from` into `to` in the given layout.
template <class W>
struct Pack {
  static constexpr const char* name = "Pack";
  MatrixView<const W> from{};
  Packing packing{};
  View<W> to{};

  void check() const {
    for (const Index side : {packing.panel, packing.depth}) {
      require(side > 0 && side <= 1024 && (side & (side - 1)) == 0, name,
              ": panel and depth must be powers of two up to 1024, not ", side);
    }
    detail::check_size(name, "to", to, size() * width());
  }

  Index size() const { return packing.padded_rows(from.rows); }
  COHORT_HOST_DEVICE Index width() const { return packing.padded_columns(from.columns); }
  COHORT_HOST_DEVICE void operator()(Index row) const { detail::each_cell(*this, row); }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    const bool inside = row < from.rows && column < from.columns;
    to[packing.offset(row, column, from.columns)] = inside ? from(row, column) : W{};
  }
};

/// Writes weights of any format into `to`, as floats in the given layout.
template <class W>
struct Widen {
  static constexpr const char* name = "Widen";
  WeightView<W> from{};
  Packing packing{};
  View<float> to{};

  void check() const { detail::check_size(name, "to", to, size() * width()); }
  Index size() const { return packing.padded_rows(from.rows); }
  COHORT_HOST_DEVICE Index width() const { return packing.padded_columns(from.columns); }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const auto put = [&](Index column, float weight) {
      to[packing.offset(row, column, from.columns)] = weight;
    };
    if (row < from.rows) {
      detail::for_each_weight(from, row, put);
    }
    for (Index column = row < from.rows ? from.columns : 0; column < width(); ++column) {
      put(column, 0);
    }
  }
};

/// out[i] = weights[tokens[i]]. Every token is below `weights.rows`.
template <class T, class W>
struct Embed {
  static constexpr const char* name = "Embed";
  static constexpr unsigned kFeatures = detail::when(!PlainFormat<W>, kWeightFormat);
  WeightView<W> weights{};
  View<const Token> tokens{};
  MatrixView<T> out{};

  void check() const { detail::check_rows(name, "out", out, tokens.size(), weights.columns); }
  Index size() const { return out.rows; }
  COHORT_HOST_DEVICE Index width() const { return out.columns; }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    T* const to = out.row(row);
    detail::for_each_weight(weights, tokens[row], [to](Index i, float weight) { to[i] = weight; });
  }

  COHORT_HOST_DEVICE void cell(Index row, Index column) const {
    out.row(row)[column] = weights(tokens[row], column);
  }
};

}  // namespace ops
}  // namespace cohort
