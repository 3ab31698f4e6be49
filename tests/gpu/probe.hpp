// Raw results of the tensor cores, as a fixture against which the emulation is tested.
//
// A line is one case, in hexadecimal words: the left factor and the right one, 128 words each of
// bf16 pairs, and the sums, 256 floats, all row by row; then the new sums, likewise; and then,
// unless the case is from a model and not a GPU, what each lane got from its loads of the two
// factors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "cohort/backend/cuda/patch.hpp"
#include "cohort/core/buffer.hpp"
#include "cohort/core/random.hpp"

namespace cohort::test {

inline constexpr Index kProbeInputs = 512;
inline constexpr Index kProbeSums = 256;
inline constexpr Index kProbeOutputs = kProbeSums + 256;

struct ProbeKernel {
  using Words = detail::gpu::Words;
  static constexpr int kThreads = detail::gpu::kLanes;

  struct Shared {
    detail::gpu::Tile<16, 16> factors[2];
  };

  const std::uint32_t* inputs;
  std::uint32_t* outputs;
  Index cases;

  Index blocks() const { return cases; }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    const std::uint32_t* in = inputs + thread.block() * kProbeInputs;
    std::uint32_t* out = outputs + thread.block() * kProbeOutputs;
    const int lane = thread.id();
    for (int i = 0; i < 2; ++i) {
      thread.copy_async(&shared.factors[i].words[lane / 2][lane % 2],
                        reinterpret_cast<const Words*>(in) + 32 * i + lane, true);
    }
    thread.commit();
    thread.wait(detail::gpu::Pending<0>());
    thread.sync();
    const Words left = shared.factors[0].left(thread, 0, 0);
    const Words right = shared.factors[1].right(thread, 0, 0);
    detail::gpu::Patch sums = detail::gpu::left_patch(thread, [&](int row, int column) {
      return detail::bit_cast<float>(in[256 + 16 * row + column]);
    });
    thread.multiply(sums, left, right);
    for (int i = 0; i < 8; ++i) {
      out[16 * detail::gpu::patch_row(thread, i) + detail::gpu::patch_column(thread, i)] =
          detail::bit_cast<std::uint32_t>(sums.at[i]);
      out[kProbeSums + 8 * lane + i] = i < 4 ? left.at[i] : right.at[i - 4];
    }
  }
};

/// kProbeOutputs words for each kProbeInputs.
template <class B>
std::vector<std::uint32_t> probe(B& backend, const std::vector<std::uint32_t>& inputs) {
  const Index cases = std::ssize(inputs) / kProbeInputs;
  const Buffer<std::uint32_t> uploaded = upload(backend, inputs);
  Buffer<std::uint32_t> outputs(backend, cases * kProbeOutputs);
  queue_of(backend).launch(ProbeKernel{uploaded.data(), outputs.data(), cases});
  return download(backend, outputs);
}

/// Cases with exponents close together, far apart, near the limits of float, and with zeros,
/// infinities and NaNs among the values.
inline std::vector<std::uint32_t> probe_inputs(Index cases) {
  struct Kind {
    int middle;  // of the factors' exponents
    int spread;
    int rare;  // one value in so many is not an ordinary one
  };
  constexpr Kind kKinds[] = {{0, 1, 1000}, {0, 4, 3},     {0, 14, 1000}, {3, 40, 2},
                             {-66, 6, 4},  {62, 3, 1000}, {0, 130, 2},   {0, 4, 20}};
  std::vector<std::uint32_t> words;
  for (Index number = 0; number < cases; ++number) {
    const Kind kind = kKinds[number % 8];
    std::uint64_t drawn = 0;
    const auto below = [&](Index end) {
      return static_cast<std::uint32_t>(RandomStream(number).below(end, drawn++));
    };
    const auto value = [&](int middle) {
      const int exponent = middle + static_cast<int>(below(2 * kind.spread + 1)) - kind.spread;
      const std::uint32_t sign = below(2) << 31;
      const std::uint32_t field = std::clamp(exponent + 127, 0, 254);
      if (below(kind.rare) > 0) {
        return sign | field << 23 | below(1 << 23);
      }
      const std::uint32_t odd = number % 8 == 7 ? below(4) : 0;
      return sign | (odd == 1 ? 0x7F800000U : odd == 2 ? 0x7FC00000U : 0);
    };
    for (Index i = 0; i < 256; ++i) {
      const std::uint32_t first = value(kind.middle) >> 16;
      words.push_back((value(kind.middle) & 0xFFFF0000U) | first);
    }
    for (Index i = 0; i < 256; ++i) {
      words.push_back(value(2 * kind.middle));
    }
  }
  return words;
}

/// The text of a fixture.
template <class B>
std::string record_tensor_cores(B& backend, Index cases = 16) {
  const std::vector<std::uint32_t> inputs = probe_inputs(cases);
  const std::vector<std::uint32_t> outputs = probe(backend, inputs);
  std::ostringstream text;
  for (Index i = 0; i < cases; ++i) {
    for (Index word = 0; word < kProbeInputs + kProbeOutputs; ++word) {
      text << std::hex << (word == 0 ? "" : " ")
           << (word < kProbeInputs ? inputs[i * kProbeInputs + word]
                                   : outputs[i * kProbeOutputs + word - kProbeInputs]);
    }
    text << '\n';
  }
  return text.str();
}

}  // namespace cohort::test
