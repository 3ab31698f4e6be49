// Models with random weights, for tests and benchmarks.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "cohort/core/random.hpp"
#include "cohort/model/model.hpp"

namespace cohort {

/// bf16 weights that keep activations near unit size. They depend only on the config and the seed.
inline TensorSource random_tensors(std::uint64_t seed = 0) {
  return [seed](const std::string& name, const std::vector<Index>& shape) {
    RandomStream stream(seed);
    for (const char letter : name) {
      stream = stream.fork(static_cast<unsigned char>(letter));
    }
    const auto [rows, columns] = detail::whole_tensor(shape);
    const bool multiplies = shape.size() == 1 && (name.find("norm") != std::string::npos ||
                                                  name.find("scal") != std::string::npos);
    const double centre = multiplies ? 1 : 0;
    const double reach = shape.size() > 1 ? std::sqrt(3 / static_cast<double>(columns.count)) : 0.3;
    std::vector<bf16> values(static_cast<std::size_t>(rows.count * columns.count));
    for (std::size_t i = 0; i < values.size(); ++i) {
      values[i] = bf16::nearest(static_cast<float>(centre + reach * (2 * stream.uniform(i) - 1)));
    }
    return HostTensor(std::move(values));
  };
}

/// A model of `random_tensors`.
template <class T = float, Backend B>
Model<T> random_model(B& backend, const ModelConfig& config, std::uint64_t seed = 0) {
  return {backend, config, random_tensors(seed)};
}

}  // namespace cohort
