// Draws each row's token with a block of threads. There is no sort, and nothing is atomic.
#pragma once

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/sample.hpp"

namespace cohort::detail::gpu {

/// Every thread of a block takes the same decisions, from sums in shared memory.
struct SampleKernel {
  using Op = ops::Sample<float>;
  using Key = Op::Key;
  static constexpr int kDigitBits = 4;
  static constexpr int kBins = 1 << kDigitBits;

  struct Shared {
    double parts[kBins][kBlockThreads];
    double totals[kBins];
  };

  Op op;

  Index blocks() const { return op.size(); }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const ops::Draw draw = op.draws[thread.block()];
    const bool filtered = !draw.greedy && (draw.top_k > 0 || draw.top_p < 1 || draw.min_p > 0);
    const Index token =
        filtered ? draw_filtered(thread, shared, draw) : draw_by_tile(thread, shared, draw);
    if (thread.id() == 0) {
      op.tokens[thread.block()] = static_cast<Token>(token);
    }
  }

 private:
  // The first index of [first, end) at which the weights add up to more than `mass`, or else the
  // last with any weight. `mass` becomes what is left on reaching it. Each round cuts the range
  // into a part for each thread, and keeps one.
  template <class Thread, class Weight>
  COHORT_DEVICE static Index find(Thread thread, Shared& shared, Index first, Index end,
                                  double& mass, const Weight& weight) {
    while (end - first > 1) {
      const Index part = divide_up(end - first, kBlockThreads);
      const Index mine = first + thread.id() * part;
      double sum = 0;
      for (Index i = mine; i < least(mine + part, end); ++i) {
        const double p = weight(i);
        sum += p > 0 ? p : 0;
      }
      thread.sync();
      shared.parts[0][thread.id()] = sum;
      thread.sync();
      int chosen = 0;
      double left = mass;
      for (int i = 0; i < kBlockThreads && left >= 0; ++i) {
        if (shared.parts[0][i] > 0) {
          chosen = i;
          mass = left;
          left -= shared.parts[0][i];
        }
      }
      first += chosen * part;
      end = least(first + part, end);
    }
    return first;
  }

  // To be greedy is to draw the first of the tokens that have the highest logit.
  template <class Thread>
  COHORT_DEVICE Index draw_by_tile(Thread thread, Shared& shared, const ops::Draw& draw) const {
    const Index row = thread.block();
    const auto weight = [&](float logit) {
      return draw.greedy ? (logit == op.rows[row].max ? 1.0 : 0.0) : op.probability(row, logit);
    };
    double mass = draw.greedy ? 0 : draw.uniform;
    const Index first =
        ops::kVocabularyTile * find(thread, shared, 0, op.tiles.columns, mass, [&](Index tile) {
          return weight(op.tiles(row, tile).max) * op.tiles(row, tile).sum;
        });
    return find(thread, shared, first, least(first + ops::kVocabularyTile, op.logits.columns), mass,
                [&](Index token) { return weight(op.logits.row(row)[token]); });
  }

  COHORT_DEVICE double kept(Index row, Index token, Key floor) const {
    const float logit = op.logits.row(row)[token];
    return Op::key_of(logit) >= floor ? op.probability(row, logit) : 0;
  }

  template <class Thread>
  COHORT_DEVICE double mass_from(Thread thread, Shared& shared, Key floor) const {
    double mass = 0;
    for (Index token = thread.id(); token < op.logits.columns; token += kBlockThreads) {
      mass += kept(thread.block(), token, floor);
    }
    mass = lane_sum(thread, mass);
    thread.sync();
    if (lane_of(thread) == 0) {
      shared.totals[warp_of(thread)] = mass;
    }
    thread.sync();
    mass = 0;
    for (int warp = 0; warp < kWarps; ++warp) {
      mass += shared.totals[warp];
    }
    return mass;
  }

  // Radix selection, as in the generic op. Each thread has bins of its own.
  template <class Thread>
  COHORT_DEVICE Key select(Thread thread, Shared& shared, Key floor, double goal,
                           bool by_count) const {
    const Index row = thread.block();
    Key found = 0;
    for (int shift = Op::kKeyBits - kDigitBits; shift >= 0; shift -= kDigitBits) {
      for (int bin = 0; bin < kBins; ++bin) {
        shared.parts[bin][thread.id()] = 0;
      }
      for (Index token = thread.id(); token < op.logits.columns; token += kBlockThreads) {
        const float logit = op.logits.row(row)[token];
        const Key key = Op::key_of(logit);
        if (key >= floor && ((key ^ found) >> shift) < kBins) {
          shared.parts[(key >> shift) % kBins][thread.id()] +=
              by_count ? 1 : op.probability(row, logit);
        }
      }
      thread.sync();
      for (int bin = warp_of(thread); bin < kBins; bin += kWarps) {
        double total = 0;
        for (int i = lane_of(thread); i < kBlockThreads; i += kLanes) {
          total += shared.parts[bin][i];
        }
        total = lane_sum(thread, total);
        if (lane_of(thread) == 0) {
          shared.totals[bin] = total;
        }
      }
      thread.sync();
      int bin = kBins - 1;
      for (; bin > 0 && shared.totals[bin] < goal; --bin) {
        goal -= shared.totals[bin];
      }
      found |= static_cast<Key>(bin) << shift;
    }
    return found > floor ? found : floor;
  }

  template <class Thread>
  COHORT_DEVICE Index draw_filtered(Thread thread, Shared& shared, const ops::Draw& draw) const {
    const Index row = thread.block();
    Key floor = 0;
    if (draw.top_k > 0) {
      floor = select(thread, shared, floor, static_cast<double>(draw.top_k), true);
    }
    if (draw.top_p < 1) {
      const double all = floor == 0 ? 1 : mass_from(thread, shared, floor);
      floor = select(thread, shared, floor, draw.top_p * all, false);
    }
    floor = op.raise_to_min_p(row, floor, draw.min_p);
    double mass = draw.uniform * mass_from(thread, shared, floor);
    return find(thread, shared, 0, op.logits.columns, mass,
                [&](Index token) { return kept(row, token, floor); });
  }
};

template <class B>
void run_kernels(B& backend, const ops::Sample<float>& op) {
  queue_of(backend).launch(SampleKernel{op});
}

}  // namespace cohort::detail::gpu
