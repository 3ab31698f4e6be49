// A digest of what the integer products make of seeded inputs. It needs no framework, so that
// every instruction set can be held to the same number.
#pragma once

#include <cstdint>

#include "cohort/backend/conformance/rig.hpp"
#include "cohort/ops/matmul.hpp"

namespace cohort::test {

/// From AVX2. Any change to the formats' arithmetic changes it.
inline constexpr std::uint64_t kIntegerDigest = 0xA16B3E1500808CA9;

template <class W, class B>
void integer_products(detail::Rig<B, float>& rig) {
  for (const Index rows : {1, 2, 3, 4, 5, 6, 17}) {
    rig.begin(rows, " rows");
    // The long axis is summed in several parts.
    const WeightView<W> weights =
        rig.template weights<W>(rows % 2 == 0 ? 1600 : 115, rows % 2 == 0 ? 130 : 1590);
    const MatrixView<float> x = rig.matrix(rows, weights.columns);
    const MatrixView<float> out = rig.matrix(rows, weights.rows);
    rig.run(ops::Matmul<float, W>{x, weights, out});
    rig.record("out", out);
    rig.run(ops::MatmulBackward<float, W>{rig.matrix(rows, out.columns), weights, x, rows > 3});
    rig.record("d_x", x);
  }
}

template <class B>
std::vector<detail::Observation> integer_products(B& backend) {
  detail::Rig<B, float> rig(backend);
  integer_products<Integers<16>>(rig);
  integer_products<Integers<8>>(rig);
  integer_products<Integers<4>>(rig);
  return std::move(rig.observations);
}

template <class B>
std::uint64_t integer_digest(B& backend) {
  std::uint64_t digest = 0;
  for (const detail::Observation& seen : integer_products(backend)) {
    for (const double value : seen.values) {
      digest = digest * 1'000'003 + detail::bit_cast<std::uint32_t>(static_cast<float>(value));
    }
  }
  return digest;
}

}  // namespace cohort::test
