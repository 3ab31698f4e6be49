// The tuned backward of attention: blocks of keys, each against the rows that see it.
//
// A query's gradient is summed over the blocks in order. A key's is summed over the rows in order
// for each query head, and then over the heads. With enough trees and heads for the threads, one
// pass finds both. Otherwise each has tasks of its own, which compute the probabilities twice but
// make the same sums.
#pragma once

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "cohort/backend/cpu/attention_tiles.hpp"
#include "cohort/backend/cpu/rows.hpp"

namespace cohort::detail {

/// Consecutive keys of one span, with the rows that see any of them.
struct KeyBlock {
  Share slots;
  Index first_position;
  std::vector<Share> viewers{};
};

template <class K>
std::vector<KeyBlock> key_blocks(const ops::AttentionInput<float, K>& in) {
  std::vector<KeyBlock> blocks;
  for (Index first = 0; first < in.queries.rows; first = blocks.back().slots.end) {
    KeyBlock block{{first, std::min(first + kChain, span_end(in, first))}, in.position(first)};
    const Index unseen_from = block.first_position + block.slots.size() - 1 + in.window;
    const Index subtree_end = in.spans[in.row_spans[first]].subtree_end;
    for (Index row = first; row < subtree_end; row = span_end(in, row)) {
      const Index end = in.window == 0
                            ? subtree_end
                            : std::min(span_end(in, row), row + unseen_from - in.position(row));
      if (!block.viewers.empty() && block.viewers.back().end >= row) {
        block.viewers.back().end = std::max(row, end);
      } else if (end > row) {
        block.viewers.emplace_back(row, end);
      }
    }
    blocks.push_back(std::move(block));
  }
  return blocks;
}

/// One query head against one block of keys.
template <class K>
class BlockGradients {
 public:
  BlockGradients(const KernelTable& kernels, const ops::AttentionBackward<float, K>& op,
                 const KeyBlock& block, Index head, Scratch& scratch)
      : kernels_(kernels),
        op_(op),
        in_(op.in),
        block_(block),
        head_(head),
        scratch_(scratch),
        keys_(turned(in_.keys, 0)),
        values_(turned(in_.values, 1)),
        key_rows_(scratch.matrix(2, block.slots.size(), in_.head_size)) {
    for (Index i = 0; i < key_rows_.rows; ++i) {
      cache_kernels<K>(kernels).widen(own(in_.keys).row(i), in_.head_size, key_rows_.row(i));
    }
  }

  /// Adds the block's share to the gradients of the `queries`. Unless `d_keys` is empty, it and
  /// `d_values` receive the head's share of theirs.
  void run(Share queries, MatrixView<float> d_keys = {}, MatrixView<float> d_values = {}) {
    constexpr Index kTileRows = 48;
    std::ranges::fill(View<float>(d_keys.data, d_keys.rows * d_keys.columns), 0.0F);
    std::ranges::fill(View<float>(d_values.data, d_values.rows * d_values.columns), 0.0F);
    for (Share rows : block_.viewers) {
      if (d_keys.empty()) {
        rows = {std::max(rows.first, queries.first), std::min(rows.end, queries.end)};
      }
      for (Index first = rows.first; first < rows.end; first += kTileRows) {
        find_edges({first, std::min(first + kTileRows, rows.end)});
        if (queries.size() > 0) {
          kernels_.multiply(
              {d_dots_, as_panels(key_rows_),
               head_columns(in_, op_.d_queries, head_).slice_rows(first, d_dots_.rows), true});
        }
        if (!d_keys.empty()) {
          const Index seen = d_dots_.columns;
          kernels_.multiply(
              {d_dots_.transposed(), as_panels(queries_), d_keys.slice_rows(0, seen), true});
          kernels_.multiply(
              {probabilities_.transposed(), as_panels(d_out_), d_values.slice_rows(0, seen), true});
        }
      }
    }
  }

 private:
  static Panels<float> as_panels(MatrixView<const float> rows) {
    return {rows.data, rows.row_stride, kLanes};
  }

  MatrixView<const K> own(MatrixView<const K> all) const {
    return head_columns(in_, all, head_ / in_.group_size())
        .slice_rows(block_.slots.first, block_.slots.size());
  }

  Panels<float> turned(MatrixView<const K> all, int slot) const {
    const Index count = block_.slots.size();
    const auto panels = scratch_.matrix(slot, divide_up(count, kLanes), in_.head_size * kLanes);
    for (Index panel = 0; panel < panels.rows; ++panel) {
      const auto row_of = [&](Index lane) { return std::min(panel * kLanes + lane, count - 1); };
      turn_rows(kernels_, own(all), row_of, panels.row(panel));
    }
    return {panels.data, kLanes, panels.row_stride};
  }

  // The probabilities and the gradients of q · k, with zeros where a row does not see a key.
  void find_edges(Share rows) {
    queries_ = scratch_.matrix(3, rows.size(), in_.head_size);
    d_out_ = scratch_.matrix(4, rows.size(), in_.head_size);
    for (Index line = 0, row = rows.first; row < rows.end; ++line, ++row) {
      std::copy_n(in_.head_of(in_.queries, row, head_), in_.head_size, queries_.row(line));
      std::copy_n(in_.head_of(op_.d_out, row, head_), in_.head_size, d_out_.row(line));
    }
    const Index seen = std::min(block_.slots.end, rows.end) - block_.slots.first;
    const Index width = round_up(seen, kLanes);
    // An odd number of vectors, since lines a power of two apart would fight over the cache.
    probabilities_ = scratch_.matrix(5, rows.size(), width | kLanes).slice_columns(0, width);
    d_dots_ = scratch_.matrix(6, rows.size(), width | kLanes).slice_columns(0, width);
    const auto ahead = [&](MatrixView<const float> matrix) {  // the head's next rows
      const Index bytes = std::bit_ceil<std::size_t>(in_.head_size * sizeof(float));
      return Upcoming{in_.head_of(matrix, rows.end - 1, head_), rows.size() * bytes,
                      matrix.row_stride * Index{sizeof(float)} - bytes,
                      std::countr_zero<std::size_t>(bytes)};
    };
    keys_.upcoming = ahead(in_.queries);
    values_.upcoming = ahead(op_.d_out);
    kernels_.multiply({queries_, keys_, probabilities_});
    kernels_.multiply({d_out_, values_, d_dots_});
    for (Index line = 0, row = rows.first; row < rows.end; ++line, ++row) {
      for (Index i = 0; i < in_.head_size; i += kLanes) {
        __builtin_prefetch(in_.head_of(op_.d_queries, row, head_) + i, 1);
      }
      kernels_.attention_edges(
          probabilities_.row(line), d_dots_.row(line), width,
          {in_.scale(), in_.softcap, op_.log_sums(row, head_), op_.deltas(row, head_)});
      const Share own =
          Share(in_.before_window(row), in_.position(row) + 1).within(block_.first_position, seen);
      for (float* edges : {probabilities_.row(line), d_dots_.row(line)}) {
        std::fill_n(edges, own.first, 0.0F);
        std::fill(edges + own.end, edges + seen, 0.0F);
      }
    }
    probabilities_.columns = d_dots_.columns = seen;
  }

  const KernelTable& kernels_;
  const ops::AttentionBackward<float, K>& op_;
  const ops::AttentionInput<float, K>& in_;
  const KeyBlock& block_;
  Index head_;
  Scratch& scratch_;
  Panels<float> keys_;
  Panels<float> values_;
  MatrixView<float> key_rows_;

  // The tile of rows.
  MatrixView<float> queries_;
  MatrixView<float> d_out_;
  MatrixView<float> probabilities_;
  MatrixView<float> d_dots_;
};

template <class K>
void run_tuned(Tuned tuned, const ops::AttentionBackward<float, K>& op) {
  const ops::AttentionInput<float, K>& in = op.in;
  const KernelTable& kernels = tuned.kernels;
  const Index rows = in.queries.rows;
  const Index heads = in.heads();
  const Index size = in.head_size;
  for_each_row(tuned, rows, in.queries.columns, [&](Index row) {
    std::fill_n(op.d_queries.row(row), op.d_queries.columns, 0.0F);
    for (Index head = 0; head < heads; ++head) {
      op.deltas(row, head) =
          kernels.dot(in.head_of(op.d_out, row, head), in.head_of(op.out, row, head), size);
    }
  });

  // Each query head's share of the gradients of the keys, and then of the values.
  const Allocation memory = tuned.workers.allocate(2 * heads * rows * size * sizeof(float));
  const auto share_of = [&](Index head, Index kind, Share slots) {
    float* const start = static_cast<float*>(memory.data()) + (2 * head + kind) * rows * size;
    return MatrixView<float>{start + slots.first * size, slots.size(), size, size};
  };
  const std::vector<KeyBlock> blocks = key_blocks(in);
  const auto whole_block = [&](const KeyBlock& block, Index head, Share queries, Scratch& scratch) {
    BlockGradients(kernels, op, block, head, scratch)
        .run(queries, share_of(head, 0, block.slots), share_of(head, 1, block.slots));
  };
  std::vector<Index> roots;  // their blocks
  for (Index i = 0; i < std::ssize(blocks); ++i) {
    if (blocks[i].first_position == 0) {
      roots.push_back(i);
    }
  }
  const Index passes = std::ssize(roots) * heads;
  const Index threads = tuned.workers.threads();
  roots.push_back(std::ssize(blocks));
  if (5 * round_up(passes, threads) <= 7 * passes) {  // five products against seven
    tuned.workers.run(passes, [&](Index task, Scratch& scratch) {
      for (Index i = roots[task / heads]; i < roots[task / heads + 1]; ++i) {
        whole_block(blocks[i], task % heads, {0, rows}, scratch);
      }
    });
  } else {
    tuned.workers.run(2 * std::ssize(blocks) * heads, [&](Index task, Scratch& scratch) {
      const Index head = task % heads;
      const Index index = task / heads / 2;
      if (task / heads % 2 == 0) {
        return whole_block(blocks[index], head, {0, 0}, scratch);
      }
      const Share queries = blocks[index].slots;
      const auto sees = [&](Share some) {
        return some.first < queries.end && queries.first < some.end;
      };
      for (Index i = 0; i <= index; ++i) {
        if (std::ranges::any_of(blocks[i].viewers, sees)) {
          BlockGradients(kernels, op, blocks[i], head, scratch).run(queries);
        }
      }
    });
  }

  const Index group = in.group_size();
  for_each_row(tuned, rows, in.queries.columns, [&](Index row) {
    for (Index head = 0; head < heads; ++head) {
      for (const Index kind : {0, 1}) {
        const float* const share = share_of(head, kind, {row, row + 1}).data;
        float* const sum = in.head_of(kind == 0 ? op.d_keys : op.d_values, row, head / group);
        if (head % group == 0) {
          std::copy_n(share, size, sum);
        } else {
          kernels.add_row(share, size, sum);
        }
      }
    }
  });
}

}  // namespace cohort::detail
