// The ops for which the Cuda backend must have kernels of its own.
#pragma once

#include "cohort/backend/cuda/device.hpp"
#include "cohort/ops/formats/blocks.hpp"
#include "cohort/ops/rows.hpp"

namespace cohort::test {

template <class B>
constexpr bool has_every_kernel() {
  static_assert(Backend<B>);
  static_assert(overrides<B, ops::Matmul<float, bf16>>);
  static_assert(overrides<B, ops::Matmul<float, f16>>);
  static_assert(overrides<B, ops::Matmul<float, float>>);
  static_assert(overrides<B, ops::Matmul<float, Blocks<8>>>);
  static_assert(overrides<B, ops::MatmulBackward<float, bf16>>);
  static_assert(overrides<B, ops::MatmulBackward<float, Blocks<8>>>);
  static_assert(overrides<B, ops::Embed<float, Blocks<8>>>);
  static_assert(overrides<B, ops::Matmul<float, Blocks<4>>>);
  static_assert(overrides<B, ops::MatmulBackward<float, Blocks<4>>>);
  static_assert(overrides<B, ops::Gemm<float>>);
  static_assert(overrides<B, ops::GroupedMatmul<float, bf16>>);
  static_assert(overrides<B, ops::GroupedMatmul<float, Blocks<4>>>);
  static_assert(overrides<B, ops::GroupedMatmul<float, Mxfp4>>);
  static_assert(overrides<B, ops::GroupedGemm<float>>);
  static_assert(overrides<B, ops::GroupedGemmBackward<float>>);
  static_assert(overrides<B, ops::DeltaSweep<float, ops::Sweep::forward>>);
  static_assert(overrides<B, ops::DeltaSweep<float, ops::Sweep::later>>);
  static_assert(overrides<B, ops::Gate<float>>);
  static_assert(overrides<B, ops::DotRows<float>>);
  static_assert(overrides<B, ops::Attention<float>>);
  static_assert(overrides<B, ops::AttentionBackward<float>>);
  static_assert(overrides<B, ops::Attention<float, bf16>>);
  static_assert(overrides<B, ops::AttentionBackward<float, bf16>>);
  static_assert(overrides<B, ops::TopTokens<float>>);
  static_assert(overrides<B, ops::WritePages<float>>);
  static_assert(overrides<B, ops::ReadPages<float>>);
  static_assert(overrides<B, ops::RmsNorm<float>>);
  static_assert(overrides<B, ops::RmsNormBackward<float>>);
  static_assert(overrides<B, ops::SoftmaxTiles<float>>);
  static_assert(overrides<B, ops::SoftmaxMerge<float>>);
  static_assert(overrides<B, ops::SoftmaxBackward<float>>);
  static_assert(overrides<B, ops::Softcap<float>>);
  static_assert(overrides<B, ops::SoftcapBackward<float>>);
  static_assert(overrides<B, ops::Sample<float>>);
  static_assert(overrides<B, ops::LoraDown<float>>);
  static_assert(overrides<B, ops::SumRows<float>>);
  static_assert(overrides<B, ops::SumSquares<float>>);
  static_assert(overrides<B, ops::AdamWUpdate<float>>);
  static_assert(overrides<B, ops::Add<float>>);
  static_assert(overrides<B, ops::Rope<float>>);
  static_assert(overrides<B, ops::GatherRows<float>>);
  static_assert(overrides<B, ops::ScatterRows<float>>);
  static_assert(overrides<B, ops::Embed<float, bf16>>);
  static_assert(!overrides<B, ops::Attention<double>>);
  return true;
}

}  // namespace cohort::test
