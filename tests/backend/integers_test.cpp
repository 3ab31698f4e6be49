// The integer formats: their precision, their extremes, and their bits on each instruction set.
#include <cmath>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/serial.hpp"
#include "integer_bits.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {
namespace {

std::vector<Cpu> every_set() {
  using enum InstructionSet;
  std::vector<Cpu> found;
  for (const InstructionSet set : {portable, avx2, avx512, neon}) {
    if (is_supported(set)) {
      found.emplace_back(CpuOptions{3, set});
    }
  }
  return found;
}

/// Each is the sum of many uniform values.
std::vector<float> normal_values(Index count) {
  std::vector<float> values(count, -6);
  for (Index i = 0; i < 12 * count; ++i) {
    values[i / 12] += static_cast<float>(RandomStream().uniform(i));
  }
  return values;
}

template <class W>
std::vector<float> read_back(const std::vector<float>& weights, Index columns) {
  Serial serial;
  std::vector<std::shared_ptr<const void>> memory;
  detail::Packer<Serial> to{serial, memory};
  std::vector<float> found(weights.size());
  run(serial, ops::Widen<W>{WeightView<W>::encode(weights, columns, to), {}, view(found)});
  return found;
}

/// The error's root mean square, over that of the weights.
template <class W>
double error_of_format() {
  const std::vector<float> weights = normal_values(Index{32} * 600);
  const std::vector<float> found = read_back<W>(weights, 600);
  double sum = 0;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    sum += std::pow(found[i] - weights[i], 2);
  }
  return std::sqrt(sum / static_cast<double>(weights.size()));
}

}  // namespace

TEST_CASE("each format of weights has the precision of its bits") {
  CHECK(error_of_format<Integers<16>>() < 3e-4);
  CHECK(error_of_format<Integers<8>>() < 0.009);
  CHECK(error_of_format<Blocks<8>>() < 0.006);
  CHECK(error_of_format<Integers<4>>() < 0.086);  // that of llama.cpp's Q4_0 on such weights
  CHECK(error_of_format<Blocks<4>>() < 0.086);
}

TEMPLATE_TEST_CASE("every weight is within half a step, after any mixing", "", Integers<16>,
                   Integers<8>, Blocks<8>) {
  const Index columns = kIsInteger<TestType> ? 150 : 32;  // so many share a scale
  const double steps = std::is_same_v<TestType, Integers<16>> ? 4095 : 127;
  std::vector<float> weights = normal_values(8 * columns);
  std::vector<float> found = read_back<TestType>(weights, columns);
  for (Index first = 0; first < std::ssize(weights); first += columns) {
    for (Index i = first; std::is_same_v<TestType, Integers<8>> && i < first + 128; i += 64) {
      detail::mix_block(&weights[i]);
      detail::mix_block(&found[i]);
    }
    const double step = detail::largest_magnitude(&weights[first], columns) / steps;
    for (Index i = first; i < first + columns; ++i) {
      CHECK(std::abs(found[i] - weights[i]) <= 0.502 * step);
    }
  }
}

TEMPLATE_TEST_CASE("a format keeps zeros, and does not hide a NaN", "", Integers<16>, Integers<8>,
                   Integers<4>, Blocks<8>, Blocks<4>) {
  std::vector<float> weights(140);
  weights[71] = GENERATE(NAN, INFINITY);
  const std::vector<float> found = read_back<TestType>(weights, 70);
  CHECK(
      std::all_of(found.begin(), found.begin() + 70, [](float x) { return std::abs(x) < 1e-30; }));
  CHECK(!std::isfinite(found[71]));
}

TEST_CASE("integer products have the same bits on every instruction set") {
  Serial serial;
  const std::vector<detail::Observation> generic = integer_products(serial);
  for (Cpu& cpu : every_set()) {
    INFO(cpu.description());
    const std::vector<detail::Observation> found = integer_products(cpu);
    for (std::size_t i = 0; i < found.size(); ++i) {
      CHECK(relative_error(found[i].values, generic[i].values) < 1e-5);
    }
    if (cpu.instruction_set() != InstructionSet::portable) {  // which may not fuse its sums
      CHECK(integer_digest(cpu) == kIntegerDigest);
    }
  }
}

// Equal values make every integer as large as it can be, and so do single ones once they are mixed.
TEST_CASE("the largest integers do not overflow, and a NaN stays in its row") {
  const ModelMode mode = GENERATE(ModelMode::int16, ModelMode::int8, ModelMode::int4);
  std::vector<float> weights(Index{64} * 64);
  std::vector<float> x(Index{3} * 64);
  for (Index i = 0; i < 64 * 64; i += mode == ModelMode::int16 ? 1 : 64) {
    weights[i] = -1;
    x[i % 64] = 1;
    x[64 + i % 64] = -1;
  }
  x[2 * 64 + 5] = NAN;
  std::vector<float> ones(64, 1);
  for (Cpu& cpu : every_set()) {
    INFO(name_of(mode) << " on " << cpu.description());
    const detail::Frozen frozen(cpu, weights, 64, mode);
    std::vector<float> out(x.size());
    frozen.multiply<Cpu, float>(cpu, as_matrix(view(x), 64), as_matrix(view(out), 64), 0, {});
    const float sum = mode == ModelMode::int16 ? 64 : 1;
    CHECK(std::abs(out[7] + sum) < 0.01 * sum);
    CHECK(std::abs(out[64 + 7] - sum) < 0.01 * sum);
    CHECK(std::isnan(out[2 * 64 + 7]));
    frozen.multiply_backward<Cpu, float>(cpu, as_matrix(view(ones), 64),
                                         as_matrix(view(out), 64).slice_rows(0, 1), 0, false);
    CHECK(std::abs(out[0] + 64) < 0.64);
  }
}

TEST_CASE("with integer weights, Project has the bits of the ops that it stands for") {
  const auto observe = [](int threads, bool joined) {
    Cpu cpu({.threads = threads});
    detail::Rig<Cpu, float> rig(cpu);
    for (const Index rows : {1, 31, 420}) {
      rig.begin(rows, " rows");
      const auto dense = [&] { return as_matrix(rig.vector(rows * 130), 130); };
      const ops::LinearInput<float> inputs[] = {{dense(), rig.vector(130), 1e-2F},
                                                {.x = dense(), .up = dense()}};
      for (const ops::LinearInput<float>& input : inputs) {
        const ops::LoraBranch<float> branches[] = {
            {0, rig.matrix(130, 16), rig.matrix(16, 100), 2, rig.matrix(rows / 3, 16)},
            {rows / 2, rig.matrix(130, 5), rig.matrix(5, 100), 3, rig.matrix(rows - rows / 2, 5)}};
        const ops::LinearMap<float> maps[] = {
            {.weights = rig.weights<Integers<8>>(7, 130), .out = rig.matrix(rows, 7)},
            {rig.weights<Integers<8>>(100, 130),
             {},
             branches,
             rig.vector(100),
             rig.matrix(rows, 100),
             rig.matrix(rows, 100)}};
        const ops::Project<float> op{input, maps};
        joined ? rig.run(op) : run_generic(cpu, op);
        rig.record("first", maps[0].out);
        rig.record("second", maps[1].out);
        rig.record("inner", branches[1].inner);
      }
    }
    std::vector<std::vector<double>> values;
    for (const detail::Observation& seen : rig.observations) {
      values.push_back(seen.values);
    }
    return values;
  };
  CHECK((observe(1, true) == observe(1, false)));
  CHECK((observe(7, true) == observe(1, false)));
}

}  // namespace cohort::test
