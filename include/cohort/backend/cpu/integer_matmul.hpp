// The tuned products of integers. Each rounds its left side once, and then shares out the outputs.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "cohort/backend/cpu/gemm.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::detail {

/// The rounded left side of a product with weights of `kBits`.
template <int kBits>
class IntegerRows {
 public:
  static constexpr int kDotBits = std::max(kBits, 8);
  static constexpr Index kBlock = Integers<kBits>::kBlock;
  static constexpr Index kPanelWords = kLanes * kBlock * kDotBits / 32;  ///< in a block

  IntegerRows(Tuned tuned, Index rows, Index depth)
      : tuned_(tuned),
        depth_(depth),
        memory_(tuned.workers.allocate(divide_up(depth, kBlock) * rows * sizeof(Rounded))),
        blocks_{static_cast<Rounded*>(memory_.data()), divide_up(depth, kBlock), rows, rows} {}

  const IntegerKernels<kDotBits>& kernels() const {
    if constexpr (kBits == 16) {
      return tuned_.kernels.int16;
    } else {
      return tuned_.kernels.int8;
    }
  }

  /// Calls `f(some rows, scratch)` for all of them. It may do so much `work` for each value.
  template <class F>
  void share_rows(Index work, const F& f) const {
    const Index rows = blocks_.columns;
    const Index tasks = std::clamp(tuned_.workers.tasks_for(rows * depth_ * work), rows / 48, rows);
    tuned_.workers.run(tasks,
                       [&](Index task, Scratch& scratch) { f(Share(rows, tasks, task), scratch); });
  }

  void set_row(Index row, const float* x, const float* factors = nullptr) const {
    kernels().round(x, factors, depth_, blocks_.data + row, blocks_.row_stride);
  }

  MatrixView<const IntegerBlock<kDotBits>> blocks_of(Index row) const {
    return blocks_.slice_columns(row, 1);
  }

  void set_all(MatrixView<const float> x, const float* factors = nullptr) const {
    share_rows(16, [&](Share rows, Scratch&) {
      for (Index row = rows.first; row < rows.end; ++row) {
        set_row(row, x.row(row), factors);
      }
    });
  }

  /// out = (these rows · weights) ∘ scales, or with `accumulate` out plus that, for a block of
  /// columns. `weights_of(some blocks)` gives those of a part of the summed axis, which stay
  /// in cache. `out` has room for whole panels.
  template <class F>
  void multiply(Share rows, const F& weights_of, MatrixView<float> out, const float* scales,
                bool accumulate, Scratch& scratch) const {
    out.columns = round_up(out.columns, kLanes);
    constexpr Index kMostBlocks = 24;
    const Index parts = divide_up(blocks_.rows, kMostBlocks);
    const MatrixView<float> sums = scratch.matrix(3, parts > 1 ? out.rows : 0, out.columns);
    for (Index part = 0; part < parts; ++part) {
      const Share own(blocks_.rows, parts, part);
      const bool last = part + 1 == parts;
      kernels().multiply(
          {blocks_.slice_rows(own.first, own.size()).slice_columns(rows.first, rows.size()),
           weights_of(own), last ? out : sums, part > 0 ? sums : MatrixView<float>(),
           last ? scales : nullptr, last && accumulate});
    }
  }

 private:
  using Rounded = IntegerBlock<kDotBits>;

  Tuned tuned_;
  Index depth_;
  Allocation memory_;
  MatrixView<Rounded> blocks_;  // [blocks, rows], so that a tile's rows lie side by side
};

inline constexpr Index kMostIntegerRows = 384;

/// The words of a panel from a block on. Those of 4 bits are unpacked into `room`.
template <int kBits>
const std::int32_t* words_of(const KernelTable& kernels, const WeightView<Integers<kBits>>& weights,
                             Index row, Index column, Index blocks, std::int32_t* room) {
  if constexpr (kBits == 4) {
    kernels.unpack(address_of(weights.values, row, column / 2),
                   address_of(weights.grids, row, column / kGridWeights), blocks, room);
    return room;
  } else {
    return reinterpret_cast<const std::int32_t*>(address_of(weights.values, row, column));
  }
}

/// out = x · weightsᵀ + terms + bias + addend, of which the last three may be empty.
template <int kBits>
struct IntegerMap {
  ops::Matmul<float, Integers<kBits>> product;
  View<const float> bias{};
  MatrixView<const float> addend{};
};

/// Adds to a finished block of outputs all else that its map has, while that is in cache.
template <int kBits>
void add_rest(const KernelTable& kernels, const IntegerMap<kBits>& map, Share rows,
              const Block& block, Scratch& scratch) {
  add_terms(kernels, map.product, rows, block, scratch);
  for (Index row = rows.first; row < rows.end && !(map.bias.empty() && map.addend.empty()); ++row) {
    float* const out = map.product.out.row(row) + block.first_column;
    if (!map.bias.empty()) {
      kernels.add_row(&map.bias[block.first_column], block.columns, out);
    }
    if (!map.addend.empty()) {
      const float* const later = map.addend.row(std::min(row + 8, rows.end - 1));
      for (Index i = 0; i < block.columns; i += kLanes) {
        __builtin_prefetch(later + block.first_column + i);
      }
      kernels.add_row(map.addend.row(row) + block.first_column, block.columns, out);
    }
  }
}

/// One block of a map's outputs. `after` is the weights that follow.
template <int kBits>
void multiply_outputs(const KernelTable& kernels, const IntegerRows<kBits>& left,
                      const IntegerMap<kBits>& map, Share rows, const Block& block, Upcoming after,
                      Scratch& scratch) {
  constexpr Index kBlock = Integers<kBits>::kBlock;
  constexpr Index kWords = IntegerRows<kBits>::kPanelWords;
  const WeightView<Integers<kBits>>& weights = map.product.weights;
  const auto out = map.product.out.slice_rows(rows.first, rows.size())
                       .slice_columns(block.first_column, block.columns);
  const MatrixView<float> c =
      out.columns % kLanes == 0 ? out : scratch.matrix(1, out.rows, out.columns);
  for (const ops::LoraSegment<float>& term : map.product.terms) {
    const bool is_own = rows.within(map.product.first_row(term), term.x.rows).size() > 0;
    for (Index i = 0; i < term.weights.rows * kBlockPanels && is_own; ++i) {
      __builtin_prefetch(
          term.weights.row(i / kBlockPanels) + block.first_column + i % kBlockPanels * kLanes, 0,
          2);
    }
  }
  const Index blocks = divide_up(weights.columns, kBlock);
  const auto weights_of = [&](Share own) {
    const auto words = [&](Index panel, std::int32_t* room) {
      return words_of(kernels, weights, block.first_column + panel * kLanes, own.first * kBlock,
                      own.size(), room);
    };
    const Upcoming upcoming{static_cast<const char*>(after.data) + after.bytes * own.first / blocks,
                            after.bytes * own.size() / blocks};
    if constexpr (kBits != 4) {
      return Panels<std::int32_t>{words(0, nullptr), kLanes, blocks * kWords, upcoming};
    }
    const Index stride = own.size() * kWords + kLanes;
    auto* const room =
        reinterpret_cast<std::int32_t*>(scratch.matrix(0, kBlockPanels, stride).data);
    for (Index panel = 0; panel * kLanes < block.columns; ++panel) {
      words(panel, room + panel * stride);
    }
    return Panels<std::int32_t>{room, kLanes, stride, upcoming};
  };
  if (kBits != 4 || rows.size() > 1) {
    left.multiply(rows, weights_of, c, weights.scales + block.first_column, false, scratch);
  } else if constexpr (kBits == 4) {
    kernels.multiply_nibbles(left.blocks_of(rows.first),
                             weights.slice_rows(block.first_column, block.columns), c.data);
  }
  for (Index row = 0; row < out.rows && c.data != out.data; ++row) {
    std::copy_n(c.row(row), out.columns, out.row(row));
  }
  add_rest(kernels, map, rows, block, scratch);
}

/// The maps' outputs stand side by side, and are shared out in one go.
template <int kBits>
void multiply_maps(Tuned tuned, const IntegerRows<kBits>& left,
                   std::span<const IntegerMap<kBits>> maps) {
  const MatrixView<const float> x = maps[0].product.x;
  ProductShape shape{x.rows, 0, x.columns, kMostIntegerRows, 2 * kLanes, true};
  for (const IntegerMap<kBits>& map : maps) {
    shape.columns += round_up(map.product.out.columns, shape.unit);
  }
  share_product(tuned, shape, [&](const ProductTask& task, Scratch& scratch) {
    // Each block is computed once the one after it is known.
    const IntegerMap<kBits>* waiting_map = nullptr;
    Block waiting;
    const auto go_on = [&](Upcoming after) {
      if (waiting_map != nullptr) {
        multiply_outputs(tuned.kernels, left, *waiting_map, task.rows, waiting, after, scratch);
      }
    };
    Index start = 0;
    for (const IntegerMap<kBits>& map : maps) {
      const auto& values = map.product.weights.values;
      const Share own = Share(task.first_column, task.end_column).within(start, values.rows);
      for (Index first = own.first; first < own.end; first += kBlockColumns) {
        const Index columns = std::min(kBlockColumns, own.end - first);
        go_on(
            {address_of(values, first, 0), columns * values.columns * Index{sizeof(*values.data)}});
        waiting_map = &map;
        waiting = {.first_column = first, .columns = columns};
      }
      start += round_up(values.rows, shape.unit);
    }
    go_on({});
  });
}

template <int kBits>
void run_tuned(Tuned tuned, const ops::Matmul<float, Integers<kBits>>& op) {
  const IntegerRows<kBits> left(tuned, op.x.rows, op.x.columns);
  left.set_all(op.x);
  const IntegerMap<kBits> maps[] = {{op}};
  multiply_maps<kBits>(tuned, left, maps);
}

/// Turns a block of weights so that its outputs are the summed axis.
template <int kBits>
Panels<std::int32_t> turned_block(const KernelTable& kernels, const IntegerRows<kBits>& left,
                                  const WeightView<Integers<kBits>>& weights, const Block& block,
                                  const Block& next, Scratch& scratch) {
  constexpr Index kBlock = Integers<kBits>::kBlock;
  constexpr Index kWords = IntegerRows<kBits>::kPanelWords;
  // Panels a power of two apart would fight over the cache. Steps beyond the last meet zeros.
  const Index stride = divide_up(block.steps, kBlock) * kWords + 5 * kLanes;
  auto* const turned =
      reinterpret_cast<std::int32_t*>(scratch.matrix(0, kBlockPanels, stride).data);
  alignas(64) std::int32_t room[kWords];
  for (Index step = 0; step < block.steps; step += kLanes) {
    left.kernels().turn(
        words_of(kernels, weights, block.first_step + step, block.first_column, 1, room),
        turned + step * kWords / kBlock, stride);
  }
  constexpr Index kRun = kLanes * kBlock * kBits / 8;
  const Index panel_bytes = divide_up(weights.columns, kBlock) * kRun;
  return {turned,
          kLanes,
          stride,
          {address_of(weights.values, next.first_step, next.first_column / (kBits == 4 ? 2 : 1)),
           divide_up(next.steps, kLanes) * kRun, panel_bytes - kRun,
           std::countr_zero<std::size_t>(kRun)}};
}

template <int kBits>
void run_tuned(Tuned tuned, const ops::MatmulBackward<float, Integers<kBits>>& op) {
  static_assert(kBlockColumns == Integers<kBits>::kBlock);
  const Index depth = op.d_out.columns;
  const IntegerRows<kBits> left(tuned, op.d_out.rows, depth);
  left.set_all(op.d_out, op.weights.scales);
  const ProductShape shape{op.d_x.rows,      op.d_x.columns, depth,
                           kMostIntegerRows, kBlockColumns,  true};
  share_product(tuned, shape, [&](const ProductTask& task, Scratch& scratch) {
    task.for_each_block(depth, depth, [&](const Block& block, Block after) {
      if (after.columns == 0) {  // the head goes a tile at a time, and its next lies below this one
        after = {round_up(depth, kLanes), depth, task.first_column, kBlockColumns};
      }
      const auto weights_of = [&](Share own) {
        const auto part = [&](Index first, const Block& of) {
          const Index steps = std::min(own.size() * kBlockColumns, of.steps - first);
          return Block{of.first_step + first, steps, of.first_column, of.columns};
        };
        const Index end = own.end * kBlockColumns;
        return turned_block(tuned.kernels, left, op.weights, part(own.first * kBlockColumns, block),
                            end < depth ? part(end, block) : part(0, after), scratch);
      };
      const auto d_x = task.own_rows(op.d_x).slice_columns(block.first_column, block.columns);
      const bool mixed = op.weights.is_mixed(block.first_column);
      const bool direct = !mixed && block.columns % kLanes == 0;
      const MatrixView<float> sums = direct ? d_x : scratch.matrix(1, d_x.rows, d_x.columns);
      left.multiply(task.rows, weights_of, sums, nullptr, direct && op.accumulate, scratch);
      if (mixed) {
        return tuned.kernels.mix_rows(sums, d_x, op.accumulate);
      }
      for (Index row = 0; row < d_x.rows && !direct; ++row) {
        std::fill_n(d_x.row(row), op.accumulate ? 0 : d_x.columns, 0.0F);
        tuned.kernels.add_row(sums.row(row), d_x.columns, d_x.row(row));
      }
    });
  });
}

}  // namespace cohort::detail
