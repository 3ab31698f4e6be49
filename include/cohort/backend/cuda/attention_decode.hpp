// Attention for a few rows of each sequence, as in decoding, and the choice between the two
// kernels.
#pragma once

#include "cohort/backend/cuda/attention.hpp"

namespace cohort::detail::gpu {

/// The widest head whose queries fit in the shared memory of a DecodeKernel.
inline constexpr int kWidestDecoded = 512;

/// A block for each slice of each key head of each row, and for up to 8 query heads that share it,
/// so that a whole group reads the cache together. Each warp takes 16 of every 128 keys, straight
/// from memory into registers. Between the two products, warp h takes the softmax of head h.
template <int kHeadTiles>
struct DecodeKernel {
  static constexpr int kHeads = kWarps;
  static constexpr int kWarpKeys = 16;
  static constexpr int kKeys = kWarps * kWarpKeys;
  static constexpr int kWidth = kHeadTiles * kTile;
  static constexpr int kEach = kWidth / kLanes;  // a lane's values of a head

  struct Shared {
    union {
      float queries[kHeads][kWidestDecoded];
      float parts[kWarps][kHeads][kWidth];  // once every key is scored
    };
    Quad weights[kHeads][kKeys / 4 + 1];
    float shrinks[kHeads];

    COHORT_DEVICE float& weight(int head, int key) { return weights[head][key / 4].at[key % 4]; }
  };

  ops::Attention<float> op;

  COHORT_HOST_DEVICE Index blocks_per_group() const {
    return divide_up(op.in.group_size(), kHeads);
  }

  Index blocks() const {
    return op.in.queries.rows * op.in.key_heads() * blocks_per_group() * HeadTile::slices(op.in);
  }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const AttentionInput& in = op.in;
    const int lane = lane_of(thread);
    const int warp = warp_of(thread);
    const Index block = thread.block() / HeadTile::slices(in);
    const int first_value = static_cast<int>(thread.block() % HeadTile::slices(in)) * kSlice;
    const Index group = block / blocks_per_group();
    const Index row = group / in.key_heads();
    const Index key_head = group % in.key_heads();
    const Index member = block % blocks_per_group() * kHeads + warp;
    const Index head = key_head * in.group_size() + member;
    const Index size = member < in.group_size() ? in.head_size : 0;  // a spare head is zeros
    const View<const Index> slots = in.in_window(row);
    for (int d = lane; d < round_up(in.head_size, kWidth); d += kLanes) {
      shared.queries[warp][d] = d < size ? in.scale() * in.head_of(in.queries, row, head)[d] : 0;
    }

    float results[kHeads][kEach] = {};  // over this warp's keys
    float max = -INFINITY;
    float sum = 0;
    for (Index first = 0; first < slots.size(); first += kKeys) {
      thread.sync();
      score(thread, shared, slot_heads(in, in.keys, key_head, slots, first, kKeys));
      const Heads values =
          slot_heads(in, in.values, key_head, slots, first, kKeys).from(first_value);
      float held[kWarpKeys][kEach];
      COHORT_UNROLL
      for (int i = 0; i < kWarpKeys * kEach; ++i) {
        held[i / kEach][i % kEach] =
            values(warp * kWarpKeys + i / kEach, i % kEach * kLanes + lane);
      }
      thread.sync();
      weigh(thread, shared, max, sum);
      thread.sync();
      COHORT_UNROLL
      for (int h = 0; h < kHeads; ++h) {
        COHORT_UNROLL
        for (int i = 0; i < kEach; ++i) {
          results[h][i] *= shared.shrinks[h];
          COHORT_UNROLL
          for (int key = 0; key < kWarpKeys; ++key) {
            const Quad weights = shared.weights[h][warp * (kWarpKeys / 4) + key / 4];
            results[h][i] = multiply_add(weights.at[key % 4], held[key][i], results[h][i]);
          }
        }
      }
    }

    COHORT_UNROLL
    for (int i = 0; i < kHeads * kEach; ++i) {
      shared.parts[warp][i / kEach][i % kEach * kLanes + lane] = results[i / kEach][i % kEach];
    }
    sum = lane_sum(thread, sum);
    thread.sync();
    for (int d = lane; d < least(size - first_value, kWidth); d += kLanes) {
      float result = 0;
      for (int part = 0; part < kWarps; ++part) {
        result += shared.parts[part][warp][d];
      }
      in.head_of(op.out, row, head)[first_value + d] = result / sum;
    }
    if (first_value + lane == 0 && size > 0) {
      op.log_sums(row, head) = max + std::log(sum);
    }
  }

 private:
  // Eight lanes share a key, and each ends with its score for one head.
  template <class Thread>
  COHORT_DEVICE void score(Thread thread, Shared& shared, const Heads& keys) const {
    constexpr int kAtOnce = kLanes / kHeads;
    constexpr int kRounds = kWarpKeys / kAtOnce;
    const int own = thread.id() % kHeads;
    const int first = warp_of(thread) * kWarpKeys + lane_of(thread) / kHeads;
    float sums[kRounds][kHeads] = {};
    const int steps = static_cast<int>(round_up(keys.size, kWidth)) / kHeads;
    COHORT_UNROLL_8
    for (int step = 0; step < steps; ++step) {
      const int d = step * kHeads + own;
      COHORT_UNROLL
      for (int round = 0; round < kRounds; ++round) {
        const float key = keys(first + round * kAtOnce, d);
        COHORT_UNROLL
        for (int h = 0; h < kHeads; ++h) {
          sums[round][h] = multiply_add(shared.queries[h][d], key, sums[round][h]);
        }
      }
    }
    COHORT_UNROLL
    for (int round = 0; round < kRounds; ++round) {
      const int key = first + round * kAtOnce;
      const float total = lane_sums(thread, sums[round]);
      shared.weight(own, key) = key < keys.count ? op.in.capped(total) : -INFINITY;
    }
  }

  // Turns the scores of a warp's head into weights. `sum` is over this lane's keys.
  template <class Thread>
  COHORT_DEVICE static void weigh(Thread thread, Shared& shared, float& max, float& sum) {
    Quad& scores = shared.weights[warp_of(thread)][lane_of(thread)];
    float highest = max;
    for (const float score : scores.at) {
      highest = std::fmax(highest, score);
    }
    highest = lane_max(thread, highest);
    const float shrink = std::exp(max - highest);
    max = highest;
    sum *= shrink;
    for (float& score : scores.at) {
      score = std::exp(score - highest);
      sum += score;
    }
    if (lane_of(thread) == 0) {
      shared.shrinks[warp_of(thread)] = shrink;
    }
  }
};

template <class B>
void run_kernels(B& backend, ops::Attention<float> op) {
  // With so few rows, tiles would be nearly empty.
  if (op.in.queries.rows < 8 * op.in.spans.size() && op.in.head_size <= kWidestDecoded) {
    // The slots grow at each step. The kernel needs no count, and without one its launch repeats.
    op.in.slots = op.in.slots.slice(0, 0);
    launch_for_heads<DecodeKernel>(backend, op);
  } else {
    launch_for_heads<PrefillKernel>(backend, op);
  }
}

}  // namespace cohort::detail::gpu
