// A batch as views of anybody's arrays, which is all that the per-token maths needs.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/core/ragged.hpp"

namespace cohort {

/// Which tokens belong to which row, and which of them count. All in a backend's memory.
/// A row-major padded matrix fits as it is: its offsets are multiples of its width.
struct Layout {
  View<const Index> offsets{};              ///< [rows + 1], into the flat response tokens.
  View<const std::uint8_t> mask{};          ///< [tokens]: not 0 where trained. Empty: everywhere.
  View<const std::uint8_t> placeholders{};  ///< [rows]: not 0 for a placeholder. Empty: none.

  COHORT_HOST_DEVICE Index rows() const { return offsets.empty() ? 0 : offsets.size() - 1; }
  COHORT_HOST_DEVICE bool acted(Index token) const { return mask.empty() || mask[token] != 0; }

  COHORT_HOST_DEVICE bool real(Index row) const {
    return placeholders.empty() || placeholders[row] == 0;
  }
};

/// Per-token fields, named as in `Experience`. Each is empty, or flat over all response tokens.
template <class T>
struct BatchView {
  Layout layout{};
  View<const T> token_rewards{};
  View<const T> logprobs{};
  View<const T> old_logprobs{};
  View<const T> reference_logprobs{};
  View<const T> teacher_logprobs{};
  View<const T> values{};
  View<const T> advantages{};
  View<const T> returns{};
  bool paired = false;  ///< The rows that take part alternate: chosen, rejected.

  /// Not 0 at the trained tokens that enter a row's means, such as GSPO's ratio. Empty: all do.
  View<const std::uint8_t> ratio_mask{};

  /// [tokens, top]: the sampler's log-probs of its likeliest tokens, for `StableReinforce`.
  View<const T> top_logprobs{};
  Index top = 0;

  /// Calls `visit` with all the views.
  void visit_views(const auto& visit) {
    visit(layout.offsets, layout.mask, layout.placeholders, token_rewards, logprobs, old_logprobs,
          reference_logprobs, teacher_logprobs, values, advantages, returns, ratio_mask,
          top_logprobs);
  }
};

namespace detail {

inline void check_size(std::string_view field, Index size, Index tokens) {
  require(size > 0 || tokens == 0, field, " is missing; it needs a value for each of the ", tokens,
          " response tokens");
  require(size == tokens, field, " has ", size, " values, but there are ", tokens,
          " response tokens");
}

/// ℓ_old: the batch's `old_logprobs`, or else its `logprobs`.
template <class T>
View<const T> sampled_logprobs(const BatchView<T>& batch, Index tokens) {
  const bool recomputed = !batch.old_logprobs.empty();
  const View<const T> logprobs = recomputed ? batch.old_logprobs : batch.logprobs;
  check_size(recomputed ? "old_logprobs" : "logprobs", logprobs.size(), tokens);
  return logprobs;
}

template <Backend B>
void check_layout(B& backend, const Layout& layout, Index tokens) {
  const std::vector<Index> offsets = download(backend, layout.offsets);
  check_offsets("layout", view(offsets), tokens);
  if (!layout.mask.empty()) {
    check_size("mask", layout.mask.size(), tokens);
  }
  require(layout.placeholders.empty() || layout.placeholders.size() == layout.rows(),
          "placeholders has ", layout.placeholders.size(), " values, but there are ", layout.rows(),
          " rows");
}

/// Calls `f(row)` for each row of the layout, on the backend.
template <Backend B, class F>
void for_each_row(B& backend, const Layout& layout, const F& f) {
  if (layout.rows() > 0) {
    backend.for_each(layout.rows(), f);
  }
}

/// Writes each row's number of trained tokens.
struct CountTrained {
  Layout layout;
  View<Index> counts;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    Index count = 0;
    if (layout.real(row)) {
      for (Index t = layout.offsets[row], end = layout.offsets[row + 1]; t < end; ++t) {
        count += layout.acted(t) ? 1 : 0;
      }
    }
    counts[row] = count;
  }
};

template <Backend B>
Buffer<Index> count_trained(B& backend, const Layout& layout) {
  Buffer<Index> counts(backend, layout.rows());
  for_each_row(backend, layout, CountTrained{layout, view(counts)});
  return counts;
}

}  // namespace detail
}  // namespace cohort
