// The sweeps of the gated delta rule. A block holds one slab of a head's state in registers, with
// four threads to a column, and takes its lane's tokens through shared memory a few at a time.
#pragma once

#include "cohort/backend/cuda/patch.hpp"
#include "cohort/ops/delta_sweep.hpp"

namespace cohort::detail::gpu {

template <ops::Sweep kSweep>
struct SweepKernel {
  using Sweep = ops::Sweep;
  using Op = ops::DeltaSweep<float, kSweep>;
  static constexpr int kSlab = ops::kSlab;
  static constexpr int kThreads = 4 * kSlab;
  static constexpr int kBlocks = 3;
  static constexpr int kDepth = kThreads;  // the most; a thread stages one value of each vector
  static constexpr int kQuads = kDepth / 16;
  static constexpr int kTokens = 16;

  /// With zeros past the head's end.
  struct Token {
    Quad along[Op::kByValues ? 2 : 3][kDepth / 4];  // key and query; or miss, d_out and d_write
    float across[2][kSlab];                         // value or d_out; or key and query
    float decay;
    float rate;
  };

  struct Shared {
    Token tokens[kTokens];
  };

  Op op;

  Index blocks() const { return op.walk.lanes.rows() * op.heads() * op.slabs(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const Index head = thread.block() / op.slabs() % op.heads();
    const Index first = thread.block() % op.slabs() * kSlab;
    const Place place{head, op.key_head(head), first, first + thread.id() / 4};
    const auto each_value = [&](const auto& f) {
      COHORT_UNROLL
      for (int n = 0; n < 4 * kQuads; ++n) {
        const int i = n / 4 * 16 + thread.id() % 4 * 4 + n % 4;
        f(n, i < op.depth(), op.place(head, place.column) + i * kSlab);
      }
    };
    float state[4 * kQuads];
    for (const ops::StateSpan<float> span :
         op.walk.lanes[thread.block() / op.slabs() / op.heads()]) {
      each_value(
          [&](int n, bool real, Index at) { state[n] = real ? op.walk.start(span, at) : 0; });
      for (Index step = 0; step < span.rows; step += kTokens) {
        const auto count = static_cast<int>(least(span.rows - step, kTokens));
        thread.sync();
        COHORT_UNROLL_4
        for (int t = 0; t < count; ++t) {
          stage(thread, place, op.walk.row(span, step + t), shared.tokens[t]);
        }
        thread.sync();
        for (int t = 0; t < count; ++t) {
          take(thread, place, op.walk.row(span, step + t), shared.tokens[t], state);
        }
      }
      each_value([&](int n, bool real, Index at) {
        if (real) {
          op.walk.end(span, at, state[n]);
        }
      });
    }
  }

 private:
  struct Place {
    Index head;
    Index key_head;
    Index first;  // the slab's first column
    Index column;
  };

  template <class Thread>
  COHORT_DEVICE void stage(Thread thread, const Place& place, Index row, Token& to) const {
    const ops::DeltaToken<float> x = op.token(row, place.head, place.key_head);
    const int i = thread.id();
    const auto along = [&](int which, const float* from) {
      to.along[which][i / 4].at[i % 4] = i < op.depth() ? from[i] : 0;
    };
    const auto across = [&](int which, const float* from) {
      if (i / kSlab == which) {
        const Index column = place.first + i % kSlab;
        to.across[which][i % kSlab] = column < op.width() ? from[column] : 0;
      }
    };
    if constexpr (Op::kByValues) {
      along(0, x.key);
      along(1, x.query);
      across(0, kSweep == Sweep::forward ? x.value : x.d_out);
    } else {
      along(0, x.miss);
      along(1, x.d_out);
      along(2, x.d_write);
      across(0, x.key);
      across(1, x.query);
    }
    if (i == kThreads - 1) {
      to.decay = x.decay;
      to.rate = x.rate;
    }
  }

  // The steps of ops::DeltaSweep's generic form.
  template <class Thread>
  COHORT_DEVICE void take(Thread thread, const Place& place, Index row, const Token& x,
                          float (&state)[4 * kQuads]) const {
    const auto each = [&](int which, const auto& f) {
      COHORT_UNROLL
      for (int quad = 0; quad < kQuads; ++quad) {
        const Quad values = thread.read(&x.along[which][4 * quad + thread.id() % 4]);
        COHORT_UNROLL
        for (int n = 0; n < 4; ++n) {
          f(n, state[4 * quad + n], values.at[n]);
        }
      }
    };
    const auto dot = [&](int which) {
      float sums[4] = {};
      each(which,
           [&](int n, float own, float along) { sums[n] = multiply_add(own, along, sums[n]); });
      return lane_sum<4>(thread, (sums[0] + sums[1]) + (sums[2] + sums[3]));
    };
    const auto write = [&](float factor, float amount, int which) {
      each(which,
           [&](int, float& own, float along) { own = multiply_add(amount, along, factor * own); });
    };
    const auto give = [&](MatrixView<float> to, float value) {
      if (thread.id() % 4 == 0 && place.column < op.width()) {
        to.row(row)[place.head * op.width() + place.column] = value;
      }
    };
    const float decay = x.decay;
    const float rate = x.rate;
    const float own = x.across[0][thread.id() / 4];
    if constexpr (kSweep == Sweep::forward) {
      const float miss = multiply_add(-decay, dot(0), own);
      give(op.in.misses, miss);
      write(decay, rate * miss, 0);
      give(op.out, dot(1));
    } else if constexpr (kSweep == Sweep::writes) {
      write(1, own, 1);
      const float d_write = dot(0);
      give(op.in.d_writes, d_write);
      write(decay, -decay * rate * d_write, 0);
    } else if constexpr (kSweep == Sweep::later) {
      give(op.out, dot(0));
      write(1, x.across[1][thread.id() / 4], 1);
      write(decay, -decay * rate * own, 2);
    } else {
      give(op.out, decay * dot(1));
      give(op.second, decay * dot(2));
      write(decay, rate * own, 0);
    }
  }
};

template <class B, ops::Sweep kSweep>
void run_kernels(B& backend, const ops::DeltaSweep<float, kSweep>& op) {
  if (op.depth() > SweepKernel<kSweep>::kDepth) {
    return run_generic(backend, op);
  }
  queue_of(backend).launch(SweepKernel<kSweep>{op});
}

}  // namespace cohort::detail::gpu
