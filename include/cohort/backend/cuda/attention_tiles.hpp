// What attention's kernels share: tiles of rows that cross no branch of the tree, heads in shared
// memory, and the two products.
#pragma once

#include <type_traits>

#include "cohort/backend/cuda/patch.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail::gpu {

inline constexpr int kAttentionThreads = 4 * kLanes;

/// The rows of a block, 16 for each warp.
inline constexpr int kTile = 64;

/// Keys and values in fp32 take two terms, and so do the other factors then.
template <class K>
inline constexpr int kTermsOf = std::is_same_v<K, float> ? 2 : 1;

COHORT_DEVICE float exp_of_difference(float a, float b) {
  const float power = rounded_product(rounded_sum(a, -b), 1.442695041F);  // log₂ e
#if defined(__CUDA_ARCH__)
  float result;  // std::exp2 spends three more instructions on results that are nearly 0
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(power));
  return result;
#else
  return std::exp2(power);
#endif
}

/// From dot products to scaled and capped scores.
template <class Input, int kPatches>
COHORT_DEVICE void scale_scores(const Input& in, Patch (&scores)[kPatches]) {
  const float scale = in.scale();
  COHORT_UNROLL
  for (int n = 0; n < 8 * kPatches; ++n) {
    scores[n / 8].at[n % 8] = rounded_product(scores[n / 8].at[n % 8], scale);
  }
  if (in.softcap > 0) {
    COHORT_UNROLL
    for (int n = 0; n < 8 * kPatches; ++n) {
      scores[n / 8].at[n % 8] = capped(scores[n / 8].at[n % 8], in.softcap);
    }
  }
}

/// A block's share of the work: a tile of one span, and one slice of kWidth values of one head. The
/// block of each slice computes the scores again. A token has `group` rows, one for each of so many
/// heads. Span s has the tiles from first_row · group / 64 + s on, which leaves room for all its
/// rows, so the host can count tiles without reading the spans.
template <int kWidth>
struct SpanTile {
  ops::AttentionSpan span;
  int first;  // among the span's rows
  int rows;   // none, if the tile is spare
  int head;   // or group of heads
  int slice;
  int slices;

  template <class Input>
  static Index blocks(const Input& in, Index group) {
    return (in.queries.rows * group / kTile + in.spans.size()) * (in.heads() / group) *
           divide_up(in.head_size, kWidth);
  }

  template <class Input>
  COHORT_DEVICE SpanTile(const Input& in, int group, int block)
      : slices(static_cast<int>(divide_up(in.head_size, kWidth))) {
    const int heads = static_cast<int>(in.queries.columns) / static_cast<int>(in.head_size) / group;
    slice = block % slices;
    head = block / slices % heads;
    const int tile = block / slices / heads;
    int low = 0;
    for (int high = static_cast<int>(in.spans.size()) - 1; low < high;) {
      const int middle = (low + high + 1) / 2;
      if (in.spans[middle].first_row * group / kTile + middle <= tile) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    span = in.spans[low];
    const int all = static_cast<int>(span.rows) * group;
    first = least((tile - static_cast<int>(span.first_row * group / kTile) - low) * kTile, all);
    rows = least(all - first, kTile);
  }
};

/// The keys that a query at `position` sees start here.
COHORT_DEVICE int window_start(int position, int window) {
  return window > 0 && position >= window ? position + 1 - window : 0;
}

/// Whether each head of a matrix is whole runs of eight values, which move in one or two
/// instructions.
template <class K>
COHORT_DEVICE bool has_whole_words(MatrixView<const K> matrix, int size) {
  return is_aligned_for<Words>(matrix.data) && matrix.row_stride % 8 == 0 && size % 8 == 0;
}

/// One head of the keys or values at the positions from `first` to `end`, and null for the others.
template <class K>
struct SlotHeads {
  MatrixView<const K> matrix;
  int column;
  const Index* slots;
  int first;
  int end;

  COHORT_DEVICE const K* operator()(int position) const {
    return position >= first && position < end ? matrix.row(slots[position]) + column : nullptr;
  }
};

/// kWidth values of each of kRows heads, in shared memory. Eight threads share a row.
template <int kRows, int kWidth, int kTerms>
struct Panel {
  static constexpr int kAtOnce = kAttentionThreads / 8;
  Tile<kRows, kWidth> terms[kTerms];

  /// Fills it with a slice of `heads(first)` and those after it, which have `size` values of any
  /// type. A null head is zeros.
  template <class Thread, class Heads>
  COHORT_DEVICE void fill(Thread thread, const Heads& heads, int first, int slice, int size) {
    COHORT_NO_UNROLL
    for (int row = thread.id() / 8; row < kRows; row += kAtOnce) {
      const auto* head = heads(first + row);
      COHORT_NO_UNROLL
      for (int word = thread.id() % 8; word < kWidth / 8; word += 8) {
        const int column = slice * kWidth + 8 * word;
        store(row, word,
              head != nullptr && column < size ? read_eight(thread, head, column, size) : Patch{});
      }
    }
  }

  /// Starts the same for the heads of a matrix, with all its loads under way at once if it can.
  template <class Thread, class Heads>
  COHORT_DEVICE void stage(Thread thread, const Heads& heads, int first, int slice, int size) {
    if (!has_whole_words(heads.matrix, size)) {
      return fill(thread, heads, first, slice, size);
    }
    constexpr int kEach = kWidth / 64;
    const int row = thread.id() / 8;
    const int word = thread.id() % 8;
    decltype(heads(0)) from[kRows / kAtOnce];
    COHORT_UNROLL
    for (int i = 0; i < kRows / kAtOnce; ++i) {
      from[i] = heads(first + i * kAtOnce + row);
    }
    COHORT_UNROLL
    for (int i = 0; i < kRows / kAtOnce * kEach; ++i) {
      const int column = slice * kWidth + 8 * word + i % kEach * 64;
      const bool real = from[i / kEach] != nullptr && column < size;
      place(thread, row + i / kEach * kAtOnce, word + i % kEach * 8,
            real ? from[i / kEach] + column : heads.matrix.data, real);
    }
  }

  /// The terms that `load(tile)` gives.
  template <class Load>
  COHORT_DEVICE Terms each(const Load& load) const {
    if constexpr (kTerms == 2) {
      return {load(terms[0]), load(terms[1])};
    } else {
      return {load(terms[0]), {}};
    }
  }

 private:
  COHORT_DEVICE void store(int row, int word, const Patch& values) {
    const Terms split = terms_of(values);
    terms[0].words[row][word] = split.high;
    if constexpr (kTerms == 2) {
      terms[1].words[row][word] = split.low;
    }
  }

  template <class Thread>
  COHORT_DEVICE void place(Thread thread, int row, int word, const bf16* from, bool real) {
    thread.copy_async(&terms[0].words[row][word], reinterpret_cast<const Words*>(from), real);
  }

  template <class Thread>
  COHORT_DEVICE void place(Thread thread, int row, int word, const float* from, bool real) {
    const Patch values = read_aligned_eight(thread, from);
    store(row, word, real ? values : Patch{});
  }
};

/// Waits until all that the block has staged is there.
template <class Thread>
COHORT_DEVICE void await_panels(Thread thread) {
  thread.commit();
  thread.wait(Pending<0>());
  thread.sync();
}

/// dots[i][j] += own[row + i] · others[j], over their first `size` values.
template <class Thread, int kRows, int kWidth, int kTerms>
COHORT_DEVICE void add_dots(Thread thread, const Panel<kTile, kWidth, kTerms>& own, int row,
                            const Panel<kRows, kWidth, kTerms>& others, int size,
                            Patch (&dots)[kRows / kPatch]) {
  COHORT_UNROLL
  for (int step = 0; step < kWidth; step += kPatch) {
    if (step % (kWidth / 2) == kPatch && step >= size) {  // more tests would keep the loads apart
      break;
    }
    const Terms left = own.each([&](const auto& tile) { return tile.left(thread, row, step); });
    COHORT_UNROLL
    for (int j = 0; j < kRows / kPatch; ++j) {
      const Terms right = others.each(
          [&](const auto& tile) { return tile.transposed_right(thread, j * kPatch, step); });
      add_product<kTerms>(thread, dots[j], left, right);
    }
  }
}

/// sums[i] += Σ weights[i][j] · heads[j]. From `count` on, the weights are zeros.
template <class Thread, int kRows, int kWidth, int kTerms>
COHORT_DEVICE void add_mix(Thread thread, const Patch (&weights)[kRows / kPatch],
                           const Panel<kRows, kWidth, kTerms>& heads, int count,
                           Patch (&sums)[kWidth / kPatch]) {
  COHORT_UNROLL
  for (int step = 0; step < kRows; step += kPatch) {
    if (step < count) {
      const Terms left = terms_of(weights[step / kPatch]);
      COHORT_UNROLL
      for (int j = 0; j < kWidth / kPatch; ++j) {
        const Terms right =
            heads.each([&](const auto& tile) { return tile.right(thread, step, j * kPatch); });
        add_product<kTerms>(thread, sums[j], left, right);
      }
    }
  }
}

/// Writes a slice of one of a lane's two rows to a head of `size` values.
template <class Thread, int kPatches>
COHORT_DEVICE void write_slice(Thread thread, const Patch (&sums)[kPatches], int half, float* head,
                               int slice, int size) {
  COHORT_UNROLL
  for (int j = 0; j < 2 * kPatches; ++j) {
    const int i = 2 * half + j % 2 * 4;
    write_pair(thread, sums[j / 2], i, head,
               (slice * kPatches + j / 2) * kPatch + patch_column(thread, i), size);
  }
}

/// Two terms of wider slices would not fit in shared memory.
template <template <class, int> class Kernel, class K, class B, class Given>
void launch_for_heads(B& backend, Index head_size, const Given& given) {
  if constexpr (kTermsOf<K> == 1) {
    if (head_size > 64) {
      return queue_of(backend).launch(Kernel<K, 128>{given});
    }
  }
  queue_of(backend).launch(Kernel<K, 64>{given});
}

}  // namespace cohort::detail::gpu
