// The generic forms of the ops' options, against formulas written here and finite differences.
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include "cohort/backend/serial.hpp"
#include "cohort/core/random.hpp"
#include "cohort/ops/attention.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/swiglu.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

std::vector<double> drawn(Index count, std::uint64_t seed) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = 4 * RandomStream(seed).uniform(i) - 2;
  }
  return values;
}

void check_near(const std::vector<double>& found, const std::vector<double>& wanted, double bound) {
  REQUIRE(found.size() == wanted.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    INFO("value " << i << " is " << found[i] << ", and should be " << wanted[i]);
    REQUIRE(std::abs(found[i] - wanted[i]) <= bound);
  }
}

/// The gradient of d_out · f() with respect to `input`, by central differences.
std::vector<double> differences(std::vector<double>& input, const std::vector<double>& d_out,
                                const std::function<std::vector<double>()>& f) {
  std::vector<double> gradient;
  for (double& value : input) {
    const double kept = value;
    value = kept + 1e-5;
    const std::vector<double> above = f();
    value = kept - 1e-5;
    const std::vector<double> below = f();
    value = kept;
    gradient.push_back(0);
    for (std::size_t i = 0; i < d_out.size(); ++i) {
      gradient.back() += d_out[i] * (above[i] - below[i]) / 2e-5;
    }
  }
  return gradient;
}

}  // namespace

TEST_CASE("the generic exponential is within 2 ulp, and has limits at both ends") {
  double largest = 0;
  for (Index i = 0; i < 200'000; ++i) {
    const auto x = static_cast<float>(-87 + 175 * RandomStream().uniform(i));
    largest = std::max(largest, std::abs(detail::exponential(x) / std::exp(double{x}) - 1));
  }
  CHECK(largest < 0x1p-23);
  CHECK(detail::exponential(0.0F) == 1);
  for (const float far : {89.0F, 1e9F, INFINITY}) {
    CHECK(detail::exponential(-far) == 0);
    CHECK(detail::exponential(far) == INFINITY);
  }
  CHECK(std::isnan(detail::exponential(NAN)));
}

TEST_CASE("attention follows its scale, window and softcap, forward and backward") {
  const Index window = GENERATE(0, 1, 3);
  const double scale = GENERATE(0.0, 1.3);
  const double cap = GENERATE(0.0, 1.5);
  CAPTURE(window, scale, cap);
  // Rows 0 to 2 are a trunk, with the branches 3 to 5 and 6 to 7. Two heads of 2 share a key head.
  const std::vector<ops::AttentionSpan> spans{{0, 3, 0, 0, 8}, {3, 3, 3, 0, 6}, {6, 2, 3, 6, 8}};
  const std::vector<Index> row_spans{0, 0, 0, 1, 1, 1, 2, 2};
  const std::vector<Index> slots{0, 1, 2, 3, 4, 5, 0, 1, 2, 6, 7};
  const std::vector<Index> parents{-1, 0, 1, 2, 3, 4, 2, 6};
  std::vector<double> q = drawn(32, 1);
  std::vector<double> k = drawn(16, 2);
  std::vector<double> v = drawn(16, 3);
  const auto formula = [&] {
    std::vector<double> out(32);
    for (Index at = 0; at < 32; ++at) {
      const Index head = at / 2 * 2;
      double total = 0;
      Index seen = 0;
      for (Index key = at / 4; key >= 0 && (window == 0 || seen++ < window); key = parents[key]) {
        const double score = (q[head] * k[2 * key] + q[head + 1] * k[2 * key + 1]) *
                             (scale > 0 ? scale : std::sqrt(0.5));
        const double weight = std::exp(cap > 0 ? cap * std::tanh(score / cap) : score);
        total += weight;
        out[at] += weight * v[2 * key + at % 2];
      }
      out[at] /= total;
    }
    return out;
  };

  const auto rows = [](auto& values) { return as_matrix(view(values), std::ssize(values) / 8); };
  const ops::AttentionInput<double> in{rows(q),         rows(k),     rows(v), 2,     view(spans),
                                       view(row_spans), view(slots), window,  scale, cap};
  std::vector<double> out(32), log_sums(16), deltas(16), d_q(32), d_k(16), d_v(16);
  const std::vector<double> d_out = drawn(32, 4);
  Serial serial;
  run(serial, ops::Attention<double>{in, rows(out), rows(log_sums)});
  run(serial, ops::AttentionBackward<double>{in, rows(out), rows(log_sums), rows(d_out),
                                             rows(deltas), rows(d_q), rows(d_k), rows(d_v)});
  check_near(out, formula(), 1e-12);
  check_near(d_q, differences(q, d_out, formula), 1e-7);
  check_near(d_k, differences(k, d_out, formula), 1e-7);
  check_near(d_v, differences(v, d_out, formula), 1e-7);
}

TEST_CASE("the gated MLP's GELU is the tanh form, forward and backward") {
  std::vector<double> gate = drawn(20, 1);
  std::vector<double> up = drawn(20, 2);
  const auto formula = [&] {
    std::vector<double> out;
    for (const double x : gate) {
      const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
      out.push_back(0.5 * x * (1 + std::tanh(inner)) * up[out.size()]);
    }
    return out;
  };
  const std::vector<double> d_out = drawn(20, 3);
  std::vector<double> out(20), d_gate = gate, d_up = up;
  Serial serial;
  run(serial, ops::Swiglu<double>{view(gate), view(up), view(out), ops::Activation::gelu_tanh});
  run(serial, ops::SwigluBackward<double>{view(d_out), view(d_gate), view(d_up),
                                          ops::Activation::gelu_tanh});
  check_near(out, formula(), 1e-14);
  check_near(d_gate, differences(gate, d_out, formula), 1e-8);
  check_near(d_up, differences(up, d_out, formula), 1e-8);
}

TEST_CASE("a softcap bounds logits, forward and backward") {
  std::vector<double> x{0, std::log(3.0), -std::log(2.0), 1000};
  Serial serial;
  const auto capped = [&] {
    std::vector<double> out = x;
    run(serial, ops::Softcap<double>{as_matrix(view(out), 2), 2, as_matrix(view(out), 2)});
    return out;
  };
  const std::vector<double> out = capped();
  check_near(out, {0, 1, -2.0 / 3, 2}, 1e-14);  // tanh(log(a) / 2) = (a − 1) / (a + 1)
  const std::vector<double> d_out = drawn(4, 1);
  std::vector<double> d_x = d_out;
  run(serial, ops::SoftcapBackward<double>{as_matrix(view(out), 2), 2, as_matrix(view(d_x), 2)});
  check_near(d_x, differences(x, d_out, capped), 1e-8);
}

TEST_CASE("partial RoPE turns the start of each head, and its inverse is its gradient") {
  std::vector<double> x{1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
  const std::vector<double> rotations{0, 0.6, 1, 0.8};
  Serial serial;
  const auto turned = [&](std::vector<double> values, bool inverse, Index head_size = 5) {
    run(serial, ops::Rope<double>{as_matrix(view(values), 10), as_matrix(view(rotations), 4),
                                  inverse, head_size});
    return values;
  };
  check_near(turned(x, false), {-3, -2, 1, 4, 5, -8, -3, 6, 11, 10}, 1e-14);
  const std::vector<double> d_out = drawn(10, 1);
  check_near(turned(d_out, true), differences(x, d_out, [&] { return turned(x, false); }), 1e-8);
  CHECK_THAT(error_of([&] { turned(x, false, 2); }), contains("at most the head size"));
}

}  // namespace cohort::test
