// Which `run` a call reaches: a backend's own, its base's, or the generic form.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/eigen.hpp"
#include "gpu/serial_kit.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

/// Overrides as 0.1.0 had them: each is right for the fields of that version, and reads no other.
struct Older : Cpu {
  std::map<std::string, int> calls;

  template <class W>
  void run(const ops::Matmul<float, W>& op) {
    ++calls[op.name];
    const WeightView<W> weights{op.weights.data, op.weights.rows, op.weights.columns,
                                op.weights.packing};
    Cpu::run(ops::Matmul<float, W>{op.x, weights, op.out});
  }

  void run(const ops::Attention<float>& op) {
    ++calls[op.name];
    const auto& in = op.in;
    Cpu::run(ops::Attention<float>{
        {in.queries, in.keys, in.values, in.head_size, in.spans, in.row_spans, in.slots},
        op.out,
        op.log_sums});
  }

  void run(const ops::Rope<float>& op) {
    ++calls[op.name];
    run_generic(*this, ops::Rope<float>{op.x, op.rotations, op.inverse});
  }

  void run(const ops::Swiglu<float>& op) {
    ++calls[op.name];
    Cpu::run(ops::Swiglu<float>{op.gate, op.up, op.out});
  }
};

/// Says that it handles a window, and ignores it.
struct Boastful : Cpu {
  Handles<kAttentionWindow> run(ops::Attention<float> op) {
    op.in.window = 0;
    Cpu::run(op);
    return {};
  }
};

template <class Base>
struct OneRun : Base {
  void run(const ops::Fill<int>& op) { std::ranges::fill(op.out, -op.value); }
};

struct Repacked : OneRun<Cpu> {
  template <class W>
  static constexpr Packing packing{.panel = 4};
};

static_assert(overrides<Older, ops::Matmul<float, f16>> &&
              !overrides<Older, ops::Matmul<float, Blocks<8>>>);
static_assert(overrides<OneRun<EigenBackend>, ops::Gemm<double>> &&
              !overrides<OneRun<Serial>, ops::Gemm<float>>);

// Cpu's products could not read these weights.
static_assert(!overrides<Repacked, ops::Matmul<float, bf16>> &&
              !overrides<Repacked, ops::MatmulBackward<float, bf16>> &&
              overrides<Repacked, ops::Gemm<float>>);

}  // namespace

TEST_CASE("an override is passed over for the features that it does not declare") {
  Older older;
  const ConformanceReport report = check_conformance(older);
  INFO(report.summary());
  CHECK(report.passed());
  CHECK(older.calls.size() == 4);

  // One override of the plain product serves every format and arithmetic, with adapters or without.
  older.calls.clear();
  detail::Rig<Older, float> rig(older);
  detail::product_cases(rig, 6, rig.weights<Blocks<8>>(20, 40), ops::Arithmetic::bf16);
  CHECK(older.calls["Matmul"] == 2);
}

TEST_CASE("an override gets the features that it declares") {
  const auto observe = [](auto backend, const ops::AttentionInput<float>& options) {
    detail::Rig<decltype(backend), float> rig(backend);
    detail::attention_cases(rig, 1, 1, 4, 1, options);
    return rig.observations[0].values;
  };
  CHECK((observe(Boastful(), {.window = 2}) != observe(Cpu(), {.window = 2})));
  CHECK((observe(Boastful(), {.window = 2, .softcap = 1}) ==
         observe(Serial(), {.window = 2, .softcap = 1})));
}

TEST_CASE("a derived backend that declares one run keeps all of its base's") {
  const auto observe = [](auto backend) {
    detail::Rig<decltype(backend), float> rig(backend);
    detail::product_cases(rig, 5, rig.template weights<bf16>(20, 300), ops::Arithmetic::full);
    detail::attention_cases(rig, 1, 1, 4);
    return rig.observations;
  };
  const auto tuned = observe(Cpu());
  CHECK((observe(OneRun<Cpu>()) == tuned));
  CHECK((observe(Serial()) != tuned));  // so the bits tell the kernels from the generic forms

  OneRun<Cpu> derived;
  std::vector<int> values(2);
  run(derived, ops::Fill<int>{view(values), 3});
  CHECK(values == std::vector{-3, -3});
}

}  // namespace cohort::test
