// What an instruction set supplies to the Cpu backend: single-threaded kernels over raw memory.
#pragma once

#include <cstdint>
#include <type_traits>

#include "cohort/core/number.hpp"
#include "cohort/ops/delta_sweep.hpp"
#include "cohort/ops/formats/integers.hpp"
#include "cohort/ops/formats/mxfp4.hpp"
#include "cohort/ops/gate.hpp"
#include "cohort/ops/softmax.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort::detail {

/// Kernels compute on 16 lanes whatever the register width, so every instruction set with a fused
/// multiply-add does the same arithmetic in the same order, and reads the same packed weights.
inline constexpr Index kLanes = 16;

/// bf16 pairs let one 32-bit lane widen to two steps, by a shift and by a mask.
template <class W>
inline constexpr Packing kCpuPacking{.panel = kLanes, .depth = std::is_same_v<W, bf16> ? 2 : 1};

/// Memory that will be wanted next: `bytes` of it, in runs with `gap` bytes between.
struct Upcoming {
  const void* data = nullptr;
  Index bytes = 0;
  Index gap = 0;
  int run_bits = 11;  ///< a run has 2 to this power bytes
};

/// Two steps of the shared axis in one lane, for a bf16 dot product. Both sides of a product of
/// these hold such pairs, the left one in the bits of its floats.
struct Bf16Pair {
  bf16 halves[2];
};

/// The right side of a product, in panels of kLanes columns. Element (k, column) of a panel is
/// `data[k · step + column / kLanes · panel + column % kLanes]`, except that a bf16 panel has k and
/// k + 1 side by side in each lane. The last panel is readable in full.
template <class W>
struct Panels {
  const W* data;
  Index step;
  Index panel;
  Upcoming upcoming{};
};

/// A product's shared axis is summed in chains of this many steps, which are then added in order.
/// One long chain would lose accuracy: a real model's gradients were then three times as far from
/// the exact ones as PyTorch's are.
inline constexpr Index kChain = 128;

/// c = a · b, or with `accumulate` c + a · b.
template <class W>
struct Product {
  MatrixView<const float> a;
  Panels<W> b;
  MatrixView<float> c;
  bool accumulate = false;
};

/// A block of one row's activations, as the integer products of `Integers<kBits>` take it.
template <int kBits>
struct IntegerBlock {
  std::int32_t words[Integers<kBits>::kBlock * kBits / 32];
  float scale;
  std::int32_t offset;  ///< what cancels the bias of the weights
};

/// c = (start + a · b) ∘ scales, or with `accumulate` c plus that, for whole panels of columns. The
/// blocks' exact sums are scaled and added in order, so the axis may be cut between any two.
template <int kBits>
struct IntegerProduct {
  MatrixView<const IntegerBlock<kBits>> a;  ///< [blocks, rows]
  Panels<std::int32_t> b;                   ///< words, in steps of kLanes
  MatrixView<float> c;
  MatrixView<const float> start{};  ///< or empty
  const float* scales = nullptr;    ///< by column
  bool accumulate = false;
};

template <int kBits>
struct IntegerKernels {
  /// Rounds a row, times the `factors` if there are any, into blocks that lie `stride` apart. With
  /// none, whole blocks are mixed as the format says.
  void (*round)(const float* x, const float* factors, Index n, IntegerBlock<kBits>* out,
                Index stride);
  void (*multiply)(const IntegerProduct<kBits>&);

  /// Transposes one block of a panel into kLanes steps of four panels, which lie `stride` apart.
  void (*turn)(const std::int32_t* block, std::int32_t* out, Index stride);
};

/// Rows that lie anywhere. A kernel that reads a part of one fetches that of its twin `ahead`.
template <class K>
struct ListedRows {
  const K* const* rows;
  const K* const* ahead;
  Index column = 0;  ///< of `rows`, at which they begin

  ListedRows from(Index first) const { return {rows + first, ahead + first, column}; }
};

template <class K>
struct CacheKernels {
  void (*widen)(const K* x, Index n, float* out);

  /// out[k · kLanes + lane] = rows[lane][k], for k below `depth`.
  void (*turn)(ListedRows<K> rows, Index depth, float* out);

  /// out = weights · rows, in one chain. The columns of `out` are whole vectors.
  void (*weigh)(MatrixView<const float> weights, ListedRows<K> rows, MatrixView<float> out);
};

/// For each logit, with z = (logit − max) · scale − log_sum: eᶻ · (constant + slope · z).
struct SoftmaxPull {
  float max;
  float scale;
  float log_sum;
  float constant;
  float slope;
};

/// What the backward of attention knows of one query head.
struct AttentionEdges {
  float scale;
  float cap;  ///< 0 for none
  float log_sum;
  float delta;  ///< d_out · out
};

/// One token's change of one slab of a delta rule's state.
struct SlabStep {
  const float* from;
  float* to;           ///< may be `from`
  const float* ahead;  ///< a slab that will be wanted next
  Index depth;
  Index first_column;
  Index columns;
};

struct KernelTable {
  void (*multiply)(const Product<float>&);
  void (*multiply_bf16)(const Product<bf16>&);
  void (*multiply_pairs)(const Product<Bf16Pair>&);  // null without the instruction

  IntegerKernels<16> int16;
  IntegerKernels<8> int8;

  /// Unpacks so many blocks of a panel of 4-bit weights to 8 bits.
  void (*unpack)(const std::uint8_t* nibbles, const std::uint8_t* grids, Index blocks,
                 std::int32_t* out);

  /// One row times 4-bit weights, which it unpacks in registers, with the bits of `int8.multiply`.
  void (*multiply_nibbles)(MatrixView<const IntegerBlock<8>> blocks, const WeightView<Integers<4>>&,
                           float* out);

  /// out = block · H for each row of 64 values, or with `accumulate` out plus that.
  void (*mix_rows)(MatrixView<const float> blocks, MatrixView<float> out, bool accumulate);

  /// Rounds to bf16. `pairs` receives whole vectors, padded with zeros.
  void (*round_to_pairs)(const float* x, Index n, float* pairs);  // null without the instruction

  /// Widen `depth` steps of a packed panel into a float panel.
  void (*widen_bf16)(const bf16* panel, Index depth, float* out);
  void (*widen_mxfp4)(const std::uint8_t* codes, const std::uint8_t* scales, Index depth,
                      float* out);

  /// Transposes the first `depth` steps of a packed panel. Each kLanes of them become kLanes steps
  /// of a panel of `out`, whose panels lie `stride` apart.
  void (*turn_bf16)(const bf16* panel, Index depth, bf16* out, Index stride);

  CacheKernels<float> full_cache;
  CacheKernels<f16> half_cache;
  void (*round_row)(const float* x, Index n, f16* out);

  float (*dot)(const float* a, const float* b, Index n);
  void (*scale_row)(const float* x, Index n, float factor, float* out);  // `out` may be x
  void (*add_row)(const float* addend, Index n, float* sum);

  /// Turns `half` pairs of a head, forwards with `sign` 1 and backwards with −1.
  void (*rope)(const float* rotations, Index half, float sign, float* head);

  void (*rms_norm)(const float* x, const float* weight, Index n, float epsilon, float* out);
  void (*rms_norm_backward)(const float* x, const float* weight, Index n, float epsilon,
                            float* gradient);
  void (*swiglu)(ops::Activation, const float* gate, const float* up, Index n, float* out);
  void (*swiglu_backward)(ops::Activation, const float* d_out, Index n, float* gate, float* up);

  /// For all but Gating::clamped. `up` and `d_up` may be null.
  void (*gate)(ops::Gating, const float* gate, const float* up, Index n, float* out);
  void (*gate_backward)(ops::Gating, const float* gate, const float* up, const float* d_out,
                        Index n, float* d_gate, float* d_up);

  /// out = Σ taps[d] ∘ rows[d], over so many d.
  void (*convolve_row)(const float* const* taps, const float* const* rows, Index count, Index n,
                       float* out);
  void (*sweeps[4])(const ops::DeltaToken<float>&, const SlabStep&);  // by ops::Sweep

  /// The sums of softmax(scale · x). `exponentials`, unless null, receives each eᶻ; it may be x.
  ops::SoftmaxSums<float> (*softmax_sums)(const float* x, Index n, float scale,
                                          float* exponentials);
  void (*softmax_pull)(float* logits, Index n, const SoftmaxPull&);

  /// out = cap · tanh(scale · x / cap). It may be x.
  void (*softcap)(const float* x, Index n, float scale, float cap, float* out);
  void (*softcap_backward)(const float* out, Index n, float cap, float* gradient);

  /// Turns q · k into probabilities, and d_out · v into the gradients of q · k.
  void (*attention_edges)(float* dots, float* d_dots, Index n, const AttentionEdges&);
};

}  // namespace cohort::detail
