// Declares all that is slow to compile in the Cpu backend. `definitions.hpp` defines it.
#pragma once

#include <cstdint>
#include <variant>

#include "cohort/backend/cpu/instruction_set.hpp"
#include "cohort/backend/cpu/workers.hpp"
#include "cohort/ops/adamw.hpp"
#include "cohort/ops/attention.hpp"
#include "cohort/ops/matmul.hpp"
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
          ops::RmsNorm<float>, ops::RmsNormBackward<float>, ops::Swiglu<float>,
          ops::SwigluBackward<float>, ops::SoftmaxTiles<float>, ops::SoftmaxBackward<float>,
          ops::Softcap<float>, ops::SoftcapBackward<float>, ops::Scale<float>, ops::Add<float>,
          ops::SumRows<float>, ops::Rope<float>>;
using TunedOp = TunedOpFor<bf16, f16, float, Int8Blocks>;

/// The generic forms that would take most of a step in a program that is not optimised.
using BusyLoop = OneOf<ops::Pack<bf16>, ops::Pack<f16>, ops::Pack<float>, ops::Pack<std::int8_t>,
                       ops::Fill<float>, ops::GatherRows<float>, ops::ScatterRows<float>,
                       ops::Sample<float>, ops::SumSquares<float>, ops::AdamWUpdate<float>>;

/// A template, so that a program either makes what it uses or links one explicit instantiation.
template <class = void>
struct CpuCode {
  static const KernelTable& kernels(InstructionSet set);
  static void run(Tuned tuned, TunedOp op);
  static void for_each(Workers& workers, Index n, BusyLoop loop);
};

}  // namespace cohort::detail
