// The tuned ops of the recurrent layers.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/convolve.hpp"
#include "cohort/ops/delta_sweep.hpp"

namespace cohort::detail {

/// Passes on `count` values of the state that a span ends with, from `first` on.
inline void end_span(const KernelTable& kernels, const ops::StateWalk<float>& walk,
                     const ops::StateSpan<float>& span, Index first, const float* values,
                     Index count) {
  if (span.to == nullptr) {
    return;
  }
  float* const to = span.to + walk.offset + first;
  if (span.adds != 0) {
    kernels.add_row(values, count, to);
  } else if (to != values) {
    std::copy_n(values, count, to);
  }
}

/// A task takes some channels of a lane.
inline void run_tuned(Tuned tuned, const ops::Convolve<float>& op) {
  constexpr Index kChannels = 512;
  static constexpr float kZeros[kChannels] = {};
  const Index width = op.x.columns;
  const Index blocks = divide_up(width, kChannels);
  const Index held = op.taps.rows - 1;
  const auto convolve = [&](const ops::StateSpan<float>& span, Index first) {
    const Index count = std::min(kChannels, width - first);
    const auto input = [&](Index step) -> const float* {
      if (step >= 0) {
        return op.x.row(op.walk.row(span, step)) + first;
      }
      return span.from == nullptr ? kZeros
                                  : span.from + op.walk.offset + (-1 - step) * width + first;
    };
    for (Index step = 0; step < span.rows; ++step) {
      const float* taps[ops::kMostTaps];
      const float* rows[ops::kMostTaps];
      for (Index d = 0; d <= held; ++d) {
        taps[d] = op.taps.row(held - d) + first;
        rows[d] = input(step - d);
      }
      tuned.kernels.convolve_row(taps, rows, held + 1, count,
                                 op.out.row(op.walk.row(span, step)) + first);
    }
    for (Index d = held; d-- > 0;) {
      end_span(tuned.kernels, op.walk, span, d * width + first, input(span.rows - 1 - d), count);
    }
  };
  const Index tasks = op.walk.lanes.rows() * blocks;
  tuned.workers.share(tasks, op.x.rows > op.walk.lanes.rows() ? 1 : 8, [&](Share share) {
    for (Index task = share.first; task < share.end; ++task) {
      for (const ops::StateSpan<float>& span : op.walk.lanes[task / blocks]) {
        convolve(span, task % blocks * kChannels);
      }
    }
  });
}

/// A slab stays in the first-level cache while it takes a span's tokens. A span's first token reads
/// it where it is, and the last writes it where it belongs, so decoding copies nothing.
template <ops::Sweep kSweep>
void sweep_span(const KernelTable& kernels, const ops::DeltaSweep<float, kSweep>& op,
                const ops::StateSpan<float>& span, Index head, Index column, float* room) {
  const Index size = op.depth() * ops::kSlab;
  const Index first = op.place(head, column);
  const Index its_keys = op.key_head(head);
  SlabStep slab{room, room, room, op.depth(), column, std::min(ops::kSlab, op.width() - column)};
  if (span.from == nullptr) {
    std::fill_n(room, size, 0.0F);
  } else {
    slab.from = span.from + op.walk.offset + first;
    const bool is_last = head + 1 == op.heads() && column + ops::kSlab >= op.width();
    slab.ahead = span.rows == 1 && !is_last ? slab.from + size : room;
  }
  for (Index step = 0; step < span.rows; ++step) {
    if (step + 1 == span.rows && span.to != nullptr && span.adds == 0) {
      slab.to = span.to + op.walk.offset + first;
    }
    kernels.sweeps[static_cast<int>(kSweep)](op.token(op.walk.row(span, step), head, its_keys),
                                             slab);
    slab.from = slab.to;
  }
  end_span(kernels, op.walk, span, first, slab.from, size);
}

/// A task takes some heads of a lane.
template <ops::Sweep kSweep>
void run_tuned(Tuned tuned, const ops::DeltaSweep<float, kSweep>& op) {
  const Index lanes = op.walk.lanes.rows();
  const Index parts =
      std::min(op.heads(), divide_up(4 * tuned.workers.threads(), std::max<Index>(lanes, 1)));
  tuned.workers.run(lanes * parts, [&](Index task, Scratch& scratch) {
    float* const room = scratch.matrix(0, op.depth(), ops::kSlab).data;
    const Share heads(op.heads(), parts, task % parts);
    for (Index head = heads.first; head < heads.end; ++head) {
      for (const ops::StateSpan<float>& span : op.walk.lanes[task / parts]) {
        for (Index column = 0; column < op.width(); column += ops::kSlab) {
          sweep_span(tuned.kernels, op, span, head, column, room);
        }
      }
    }
  });
}

}  // namespace cohort::detail
