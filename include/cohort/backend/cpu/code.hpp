// Declares all that is slow to compile in the Cpu backend. `definitions.hpp` defines it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <variant>

#include "cohort/backend/cpu/instruction_set.hpp"
#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/adamw.hpp"
#include "cohort/ops/attention.hpp"
#include "cohort/ops/convolve.hpp"
#include "cohort/ops/pages.hpp"
#include "cohort/ops/project.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/sample.hpp"

namespace cohort::detail {

template <class... Ops>
using OneOf = std::variant<const Ops*...>;

/// The ops that have a `run_tuned`.
template <class... Formats>
using TunedOpFor =
    OneOf<ops::Matmul<float, Formats>..., ops::MatmulBackward<float, Formats>..., ops::Gemm<float>,
          ops::LoraDown<float>, ops::Attention<float>, ops::AttentionBackward<float>,
          ops::Attention<float, f16>, ops::AttentionBackward<float, f16>,
          ops::RoundRows<float, f16>, ops::GatherRows<float, f16>, ops::Project<float>,
          ops::WritePages<float>, ops::ReadPages<float>, ops::RmsNorm<float>,
          ops::RmsNormBackward<float>, ops::Swiglu<float>, ops::SwigluBackward<float>,
          ops::SoftmaxTiles<float>, ops::SoftmaxBackward<float>, ops::Softcap<float>,
          ops::SoftcapBackward<float>, ops::Scale<float>, ops::Add<float>, ops::SumRows<float>,
          ops::Rope<float>, ops::Gate<float>, ops::GateBackward<float>, ops::ScaleRows<float>,
          ops::DotRows<float>, ops::Convolve<float>, ops::DeltaSweep<float, ops::Sweep::forward>,
          ops::DeltaSweep<float, ops::Sweep::writes>, ops::DeltaSweep<float, ops::Sweep::later>,
          ops::DeltaSweep<float, ops::Sweep::earlier>>;
using TunedOp = TunedOpFor<bf16, f16, float, Integers<16>, Integers<8>, Integers<4>, Mxfp4>;

/// Whether a call has a tuned form. The generic form of any other goes through tuned ops.
template <class Op>
bool is_tuned(const Op&) {
  return true;
}

template <int kBits>
bool is_tuned(const ops::Matmul<float, Integers<kBits>>& op) {
  return op.arithmetic == ops::Arithmetic::full;
}

template <int kBits>
bool is_tuned(const ops::MatmulBackward<float, Integers<kBits>>& op) {
  return op.arithmetic == ops::Arithmetic::full;
}

inline bool is_tuned(const ops::Gated<float>& in) {
  return in.gating != ops::Gating::clamped && in.gate.column_stride == 1 &&
         in.up.column_stride == 1;
}

inline bool is_tuned(const ops::Gate<float>& op) {
  return is_tuned(op.in);
}

inline bool is_tuned(const ops::GateBackward<float>& op) {
  return is_tuned(op.in) && op.d_gate.column_stride == 1 && op.d_up.column_stride == 1;
}

inline bool is_tuned(const ops::Project<float>& op) {
  const auto is_integer = []<class W>(const WeightView<W>&) { return kIsInteger<W>; };
  const auto is_like_first = [&](const ops::LinearMap<float>& map) {
    return map.weights.index() == op.maps[0].weights.index() &&
           map.arithmetic == ops::Arithmetic::full;
  };
  return !op.maps.empty() && std::visit(is_integer, op.maps[0].weights) &&
         std::ranges::all_of(op.maps, is_like_first);
}

/// The generic forms that would take most of a step in a program that is not optimised.
using BusyLoop = OneOf<ops::Pack<bf16>, ops::Pack<f16>, ops::Pack<float>, ops::Pack<std::int16_t>,
                       ops::Pack<std::uint8_t>, ops::Fill<float>, ops::GatherRows<float>,
                       ops::ScatterRows<float>, ops::Sample<float>, ops::SumSquares<float>,
                       ops::AdamWUpdate<float>>;

/// A template, so that a program either makes what it uses or links one explicit instantiation.
template <class = void>
struct CpuCode {
  static const KernelTable& kernels(InstructionSet set);
  static void run(Tuned tuned, TunedOp op);
  static void for_each(Workers& workers, Index n, BusyLoop loop);
};

}  // namespace cohort::detail
