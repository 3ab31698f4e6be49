// The tuned ops that work a row at a time: sums, RoPE, norms, the activation, and the head's
// softmax.
#pragma once

#include <algorithm>

#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/elementwise.hpp"
#include "cohort/ops/gate.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/softcap.hpp"
#include "cohort/ops/softmax.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

/// Fewer values than this are not worth handing to another thread.
inline constexpr Index kGrain = 4096;

template <class F>
void for_each_row(Tuned tuned, Index rows, Index columns, const F& f) {
  tuned.workers.share(rows, kGrain / std::max<Index>(columns, 1) + 1, [&](Share share) {
    for (Index row = share.first; row < share.end; ++row) {
      f(row);
    }
  });
}

inline void run_tuned(Tuned tuned, const ops::Scale<float>& op) {
  tuned.workers.share(op.size(), kGrain, [&](Share share) {
    float* const values = &op.values[share.first];
    tuned.kernels.scale_row(values, share.size(), op.factor, values);
  });
}

inline void run_tuned(Tuned tuned, const ops::Add<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.add_row(op.addend.row(row), op.width(), op.values.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::SumRows<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    std::fill_n(op.out.row(row), op.width(), 0.0F);
    for (const Index source : op.sources[row]) {
      tuned.kernels.add_row(op.from.row(source), op.width(), op.out.row(row));
    }
  });
}

inline void run_tuned(Tuned tuned, const ops::RoundRows<float, f16>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.round_row(op.from.row(row), op.width(),
                            op.out.row(op.rows.empty() ? row : op.rows[row]));
  });
}

inline void run_tuned(Tuned tuned, const ops::GatherRows<float, f16>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    if (op.rows[row] < 0) {
      std::fill_n(op.out.row(row), op.width(), 0.0F);
    } else {
      tuned.kernels.half_cache.widen(op.from.row(op.rows[row]), op.width(), op.out.row(row));
    }
  });
}

inline void run_tuned(Tuned tuned, const ops::Rope<float>& op) {
  for_each_row(tuned, op.x.rows, op.x.columns, [&](Index row) {
    for (Index head = 0; head < op.x.columns; head += op.head_stride()) {
      tuned.kernels.rope(op.rotations.row(row), op.rotations.columns / 2, op.inverse ? -1 : 1,
                         op.x.row(row) + head);
    }
  });
}

inline void run_tuned(Tuned tuned, const ops::RmsNorm<float>& op) {
  for_each_row(tuned, op.x.rows, op.x.columns, [&](Index row) {
    tuned.kernels.rms_norm(op.x.row(row), op.weight.data(), op.x.columns, op.epsilon,
                           op.out.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::RmsNormBackward<float>& op) {
  for_each_row(tuned, op.x.rows, op.x.columns, [&](Index row) {
    tuned.kernels.rms_norm_backward(op.x.row(row), op.weight.data(), op.x.columns, op.epsilon,
                                    op.gradient.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::Swiglu<float>& op) {
  tuned.workers.share(op.size(), kGrain, [&](Share share) {
    const Index first = share.first;
    tuned.kernels.swiglu(op.activation, &op.gate[first], &op.up[first], share.size(),
                         &op.out[first]);
  });
}

inline void run_tuned(Tuned tuned, const ops::SwigluBackward<float>& op) {
  tuned.workers.share(op.size(), kGrain, [&](Share share) {
    const Index first = share.first;
    tuned.kernels.swiglu_backward(op.activation, &op.d_out[first], share.size(), &op.gate[first],
                                  &op.up[first]);
  });
}

template <class T>
T* row_if_any(MatrixView<T> matrix, Index row) {
  return matrix.empty() ? nullptr : matrix.row(row);
}

inline void run_tuned(Tuned tuned, const ops::Gate<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.gate(op.in.gating, op.in.gate.row(row), row_if_any(op.in.up, row), op.width(),
                       op.out.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::GateBackward<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.gate_backward(op.in.gating, op.in.gate.row(row), row_if_any(op.in.up, row),
                                op.d_out.row(row), op.width(), op.d_gate.row(row),
                                row_if_any(op.d_up, row));
  });
}

inline void run_tuned(Tuned tuned, const ops::ScaleRows<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.scale_row(op.values.row(row), op.width(), op.factors[row], op.values.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::DotRows<float>& op) {
  for_each_row(tuned, op.size(), op.a.columns, [&](Index row) {
    const float dot = tuned.kernels.dot(op.a.row(row), op.other(row), op.a.columns);
    op.out[row] = op.accumulate ? op.out[row] + dot : dot;
  });
}

inline void run_tuned(Tuned tuned, const ops::Softcap<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.softcap(op.x.row(row), op.width(), 1, static_cast<float>(op.cap),
                          op.out.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::SoftcapBackward<float>& op) {
  for_each_row(tuned, op.size(), op.width(), [&](Index row) {
    tuned.kernels.softcap_backward(op.out.row(row), op.width(), static_cast<float>(op.cap),
                                   op.gradient.row(row));
  });
}

inline void run_tuned(Tuned tuned, const ops::SoftmaxTiles<float>& op) {
  for_each_row(tuned, op.size(), ops::kVocabularyTile, [&](Index i) {
    const Index row = i / op.tiles.columns;
    const Index tile = i % op.tiles.columns;
    const View<const float> logits = op.tile_of(op.logits, row, tile);
    op.tiles(row, tile) = tuned.kernels.softmax_sums(logits.data(), logits.size(),
                                                     op.inverse_temperatures[row], nullptr);
  });
}

inline void run_tuned(Tuned tuned, const ops::SoftmaxBackward<float>& op) {
  for_each_row(tuned, op.logits.rows, op.logits.columns, [&](Index row) {
    const float inverse = op.inverse_temperatures[row];
    const float d_entropy = op.d_entropies.empty() ? 0 : op.d_entropies[row];
    const float pull = multiply_add(d_entropy, op.rows[row].entropy, op.d_logprobs[row]);
    tuned.kernels.softmax_pull(op.logits.row(row), op.logits.columns,
                               {.max = op.rows[row].max,
                                .scale = inverse,
                                .log_sum = op.rows[row].log_sum,
                                .constant = -pull * inverse,
                                .slope = -d_entropy * inverse});
    const Index target = op.targets[row] - op.first_token;
    if (target >= 0 && target < op.logits.columns) {
      op.logits(row, target) = multiply_add(op.d_logprobs[row], inverse, op.logits(row, target));
    }
  });
}

}  // namespace cohort::detail
