#include "cohort/backend/conformance.hpp"

#include <cmath>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/eigen.hpp"
#include "cohort/backend/strict.hpp"
#include "gpu/serial_kit.hpp"
#include "support/catch.hpp"

// The kernels with AVX-512's register width and tile sizes, in plain C++, for machines without it.
#pragma GCC diagnostic ignored "-Wpsabi"
namespace cohort::detail::wide {

using Register = float __attribute__((vector_size(64)));
using Ints = std::int32_t __attribute__((vector_size(64)));
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = 24;

// Called through pointers, which keeps the compiler from expanding them in every tile.
inline void fuse_lanes(const float* a, const float* b, float* c) {
  for (int i = 0; i < 16; ++i) {
    c[i] = std::fma(a[i], b[i], c[i]);
  }
}
inline auto* volatile fuse = fuse_lanes;

inline Register fused_register(Register a, Register b, Register c) {
  fuse(reinterpret_cast<float*>(&a), reinterpret_cast<float*>(&b), reinterpret_cast<float*>(&c));
  return c;
}

#define COHORT_KERNEL_INLINE inline
#define COHORT_UNROLL
#include "cohort/backend/cpu/sets/plain.inc"

#include "cohort/backend/cpu/kernels/all.inc"

}  // namespace cohort::detail::wide

namespace cohort::test {

static_assert(overrides<Cpu, ops::Matmul<float, bf16>> && overrides<Cpu, ops::Matmul<float, f16>>);
static_assert(overrides<Cpu, ops::MatmulBackward<float, bf16>> && overrides<Cpu, ops::Gemm<float>>);
static_assert(overrides<Cpu, ops::Attention<float>> &&
              overrides<Cpu, ops::AttentionBackward<float>>);
static_assert(overrides<Cpu, ops::RmsNorm<float>> && overrides<Cpu, ops::RmsNormBackward<float>>);
static_assert(overrides<Cpu, ops::Swiglu<float>> && overrides<Cpu, ops::SwigluBackward<float>>);
static_assert(overrides<Cpu, ops::SoftmaxTiles<float>> &&
              overrides<Cpu, ops::SoftmaxBackward<float>>);
static_assert(overrides<Cpu, ops::Matmul<float, Integers<8>>> &&
              overrides<Cpu, ops::MatmulBackward<float, Integers<8>>>);
static_assert(overrides<EigenBackend, ops::Matmul<double, bf16>>);
static_assert(!overrides<Cpu, ops::Gemm<double>> && !overrides<Strict, ops::Gemm<float>>);

struct WideCpu : Cpu {
  detail::Workers workers{2};

  template <class Op>
  auto run(const Op& op) -> decltype(Cpu::run(op)) {
    detail::is_tuned(op) ? detail::CpuCode<>::run({workers, detail::wide::kKernels}, &op)
                         : run_generic(*this, op);
    return {};
  }
};

/// Serial, with a fault that can be switched on.
struct Faulty : Serial {
  enum class Fault {
    none,
    skips_last,
    copies_half,
    ignores_accumulate,
    throws
  } fault = Fault::none;

  void copy(void* to, const void* from, std::size_t bytes, Direction direction) {
    Serial::copy(to, from, bytes, direction);
    if (fault == Fault::copies_half) {
      std::memset(static_cast<char*>(to) + bytes / 2, 0, bytes - bytes / 2);
    }
  }

  template <class F>
  void for_each(Index n, F f) {
    Serial::for_each(fault == Fault::skips_last && n > 100 ? n - 1 : n, f);
  }

  void run(ops::Gemm<float> op) {
    require(fault != Fault::throws, "out of luck");
    op.accumulate = op.accumulate && fault != Fault::ignores_accumulate;
    run_generic(*this, op);
  }
};

template <class T = float, class B>
void check_conforms(B& backend) {
  const ConformanceReport report = check_conformance<T>(backend);
  INFO(report.summary());
  CHECK(report.passed());
  CHECK(report.checks > 250);
}

TEST_CASE("every instruction set agrees with the generic ops, on any number of threads") {
  const auto set = GENERATE(InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512,
                            InstructionSet::neon);
  INFO(name_of(set));
  if (!is_supported(set)) {
    CHECK_THAT(error_of([&] { Cpu({.instruction_set = set}); }), contains("cannot run"));
    WARN("skipped " << name_of(set) << ": this processor cannot run it");
    return;
  }
  Cpu one({.threads = 1, .instruction_set = set});
  check_conforms(one);
  const auto alone = detail::observe_ops<float>(one);
  for (const int threads : {2, 5}) {
    Cpu many({.threads = threads, .instruction_set = set});
    CHECK((detail::observe_ops<float>(many) == alone));
  }
}

TEST_CASE("register width and tile size change no bit") {
  WideCpu wide;
  check_conforms(wide);
  const auto observe = [](auto& backend, bool with_rounded) {
    auto seen = detail::observe_ops<float>(backend);
    std::erase_if(seen, [&](const detail::Observation& one) {
      return !with_rounded && one.setting.ends_with("rounded to bf16");
    });
    return seen;
  };
  for (const auto set : {InstructionSet::avx2, InstructionSet::avx512, InstructionSet::neon}) {
    if (is_supported(set)) {
      INFO(name_of(set));
      Cpu cpu({.instruction_set = set});
      const bool alike = !cpu.has_bf16_dot();  // that instruction has its own order
      CHECK((observe(cpu, alike) == observe(wide, alike)));
    }
  }
}

TEST_CASE("Eigen and the strict backend conform") {
  EigenBackend eigen;
  check_conforms<float>(eigen);
  check_conforms<double>(eigen);
  Strict strict;
  check_conforms(strict);
}

TEST_CASE("the kit says what failed, and how") {
  const auto summary = [](Faulty::Fault fault) {
    Faulty backend;
    backend.fault = fault;
    const ConformanceReport report = check_conformance(backend);
    CHECK(report.passed() == (fault == Faulty::Fault::none));
    return report.summary();
  };
  CHECK_THAT(summary(Faulty::Fault::none), contains("checks passed"));
  CHECK_THAT(summary(Faulty::Fault::skips_last),
             contains("for_each: with n = 1000, index 999 was visited 0 times"));
  CHECK_THAT(summary(Faulty::Fault::copies_half), contains("copy: 2 values changed"));
  CHECK_THAT(summary(Faulty::Fault::ignores_accumulate),
             contains("Gemm: with ") && contains("accumulated: value 0 of out is"));
  CHECK_THAT(summary(Faulty::Fault::throws), contains("Gemm threw: out of luck"));
}

TEST_CASE("ops name the argument whose shape is wrong") {
  Cpu cpu;
  std::vector<float> values(12);
  const MatrixView<float> matrix = as_matrix(view(values), 4);
  CHECK(error_of([&] {
          run(cpu, ops::Gemm<float>{matrix, matrix, matrix});
        }) == "Gemm: b is 3 x 4, but 4 x 4 is needed");
  const WeightView<float> row_major{values.data(), 3, 4};
  CHECK_THAT(error_of([&] {
               run(cpu, ops::Matmul<float, float>{matrix, row_major, matrix.slice_columns(0, 3)});
             }),
             contains("packed for another backend"));
}

}  // namespace cohort::test
