// Draws a token from each row of logits, without sorting the vocabulary.
#pragma once

#include <cstdint>

#include "cohort/ops/softmax.hpp"

namespace cohort::ops {

/// How one row is drawn. The filters apply in the order top-k, top-p, min-p, each to what the one
/// before kept. Tokens that tie with the last one kept are kept too.
struct Draw {
  double uniform = 0;  ///< in [0, 1)
  bool greedy = false;
  Index top_k = 0;  ///< 0 keeps all
  double top_p = 1;
  double min_p = 0;
};

/// tokens[row] = the first id at which the kept probabilities add up to more than `uniform` of
/// their total; or the lowest id with the highest logit. It is in range whatever the logits hold.
template <class T>
struct Sample {
  static constexpr const char* name = "Sample";
  MatrixView<const T> logits{};
  MatrixView<const SoftmaxSums<T>> tiles{};
  View<const SoftmaxRow<T>> rows{};
  View<const T> inverse_temperatures{};
  View<const Draw> draws{};
  View<Token> tokens{};

  void check() const {
    detail::check_rows(name, "logits", logits, rows.size(), logits.columns);
    detail::check_rows(name, "tiles", tiles, rows.size(),
                       divide_up(logits.columns, kVocabularyTile));
    detail::check_size(name, "inverse_temperatures", inverse_temperatures, rows.size());
    detail::check_size(name, "draws", draws, rows.size());
    detail::check_size(name, "tokens", tokens, rows.size());
  }

  Index size() const { return rows.size(); }

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const Draw& draw = draws[row];
    Index token = 0;
    if (draw.greedy) {
      token = highest(row);
    } else if (draw.top_k > 0 || draw.top_p < 1 || draw.min_p > 0) {
      token = draw_filtered(row, draw);
    } else {
      token = draw_by_tile(row, draw.uniform);
    }
    tokens[row] = static_cast<Token>(token);
  }

  // For overrides too.
  using Key = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  static constexpr int kKeyBits = 8 * sizeof(Key);

  // An unsigned integer that sorts as the logit does.
  COHORT_HOST_DEVICE static Key key_of(T logit) {
    const Key bits = detail::bit_cast<Key>(logit + T{0});  // −0 becomes +0
    return (bits >> (kKeyBits - 1)) != 0 ? ~bits : bits | (Key{1} << (kKeyBits - 1));
  }

  COHORT_HOST_DEVICE double probability(Index row, T logit) const {
    return std::exp(
        detail::multiply_add(logit - rows[row].max, inverse_temperatures[row], -rows[row].log_sum));
  }

  COHORT_HOST_DEVICE Key raise_to_min_p(Index row, Key floor, double min_p) const {
    if (min_p > 0) {
      const double lowest = rows[row].max + std::log(min_p) / inverse_temperatures[row];
      const Key key = key_of(static_cast<T>(lowest));
      floor = key > floor ? key : floor;
    }
    return floor;
  }

 private:
  COHORT_HOST_DEVICE Index highest(Index row) const {
    for (Index token = 0; token < logits.columns; ++token) {
      if (logits.row(row)[token] == rows[row].max) {
        return token;
      }
    }
    return 0;
  }

  // Walks [first, end) until `mass` is used up. Rounding may leave some: the last candidate gets
  // it.
  COHORT_HOST_DEVICE Index walk(Index row, Index first, Index end, Key floor, double mass) const {
    Index token = first;
    for (Index i = first; i < end && mass >= 0; ++i) {
      const T logit = logits.row(row)[i];
      const double p = key_of(logit) >= floor ? probability(row, logit) : 0;
      if (p > 0) {
        token = i;
        mass -= p;
      }
    }
    return token;
  }

  COHORT_HOST_DEVICE Index draw_by_tile(Index row, double mass) const {
    Index first = 0;
    double inside = 0;
    for (Index tile = 0; tile < tiles.columns && mass >= 0; ++tile) {
      const double p = probability(row, tiles(row, tile).max) * tiles(row, tile).sum;
      if (p > 0) {
        first = tile * kVocabularyTile;
        inside = mass;
        mass -= p;
      }
    }
    const Index end = first + kVocabularyTile;
    return walk(row, first, end < logits.columns ? end : logits.columns, 0, inside);
  }

  COHORT_HOST_DEVICE double mass_from(Index row, Key floor) const {
    double mass = 0;
    for (Index i = 0; i < logits.columns; ++i) {
      const T logit = logits.row(row)[i];
      mass += key_of(logit) >= floor ? probability(row, logit) : 0;
    }
    return mass;
  }

  // Radix selection: the highest key, from `floor` up, such that the tokens at or above it reach
  // `goal` in number or in probability.
  template <bool kByCount>
  COHORT_HOST_DEVICE Key select(Index row, Key floor, double goal) const {
    Key found = 0;
    for (int shift = kKeyBits - 8; shift >= 0; shift -= 8) {
      double bins[256] = {};
      for (Index i = 0; i < logits.columns; ++i) {
        const T logit = logits.row(row)[i];
        const Key key = key_of(logit);
        if (key >= floor && ((key ^ found) >> shift) < 256) {
          bins[(key >> shift) & 255U] += kByCount ? 1 : probability(row, logit);
        }
      }
      int bin = 255;
      for (; bin > 0 && bins[bin] < goal; --bin) {
        goal -= bins[bin];
      }
      found |= static_cast<Key>(bin) << shift;
    }
    return found > floor ? found : floor;
  }

  COHORT_HOST_DEVICE Index draw_filtered(Index row, const Draw& draw) const {
    Key floor = 0;
    if (draw.top_k > 0) {
      floor = select<true>(row, floor, static_cast<double>(draw.top_k));
    }
    if (draw.top_p < 1) {
      floor = select<false>(row, floor, draw.top_p * (floor == 0 ? 1 : mass_from(row, floor)));
    }
    floor = raise_to_min_p(row, floor, draw.min_p);
    return walk(row, 0, logits.columns, floor, draw.uniform * mass_from(row, floor));
  }
};

}  // namespace cohort::ops
