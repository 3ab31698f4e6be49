// Times the forward product of a GPU backend on a model's shapes. peers/torch_products.py gives
// cuBLAS the same products.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "gpu.hpp"

namespace cohort::bench {

struct ProductTime {
  Index inputs = 0;
  Index outputs = 0;
  Index in_a_pass = 0;  ///< how many the model has of this shape
  Index rows = 0;
  Index copies = 0;  ///< of the weights, which a graph takes in turn
  Index rounds = 0;  ///< launches of that graph in one timing
  double seconds = 0;
};

/// Q, K and V are one product, as are gate and up. The last is the head.
inline std::vector<ProductTime> products_of(const ModelConfig& config) {
  const auto& attention = std::get<AttentionSpec>(config.layers[0].mixer);
  const Index mlp = std::get<GatedMlpSpec>(config.layers[0].mlp).intermediate;
  const Index queries = attention.heads * attention.head_size;
  const Index keys = attention.key_heads * attention.head_size;
  const Index layers = std::ssize(config.layers);
  return {{config.hidden, queries + 2 * keys, layers},
          {queries, config.hidden, layers},
          {config.hidden, 2 * mlp, layers},
          {mlp, config.hidden, layers},
          {config.hidden, config.vocabulary, 1}};
}

/// The median of three timings, each of `rounds` calls, after one to warm up.
template <Backend B>
double seconds_of_a_call(B& backend, const std::function<void()>& call, Index rounds) {
  std::vector<double> times;
  for (int i = 0; i < 4; ++i) {
    const auto start = std::chrono::steady_clock::now();
    for (Index round = 0; round < rounds; ++round) {
      call();
    }
    backend.synchronize();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    times.push_back(taken.count() / static_cast<double>(rounds));
  }
  std::sort(times.begin() + 1, times.end());
  return times[2];
}

/// Inputs and outputs are fp32, so each time includes rounding the input to bf16. The copies of a
/// matrix together have `least_bytes`, which should be several times the GPU's cache.
template <Backend B>
std::vector<ProductTime> time_products(B& backend, const ModelConfig& config,
                                       const std::vector<Index>& row_counts, Index least_bytes) {
  const TensorSource source = repeating_tensors();
  const Index most_rows = std::ranges::max(row_counts);
  std::vector<ProductTime> times;
  for (ProductTime product : products_of(config)) {
    const auto values = std::get<0>(source("weights", {product.outputs, product.inputs}));
    product.copies = divide_up(least_bytes, std::ssize(values) * Index{sizeof(bf16)});
    std::vector<detail::Frozen> copies;
    while (std::ssize(copies) < product.copies) {
      copies.emplace_back(backend, values, product.inputs, ModelMode::bf16);
    }
    const Buffer<float> inputs =
        upload(backend, detail::widen<float>(source("x", {most_rows, product.inputs})));
    Buffer<float> outputs(backend, most_rows * product.outputs);
    for (const Index rows : row_counts) {
      const auto x = as_matrix(view(inputs), product.inputs).slice_rows(0, rows);
      const auto out = as_matrix(view(outputs), product.outputs).slice_rows(0, rows);
      const std::function<void()> graph = backend.record([&] {
        for (const detail::Frozen& weights : copies) {
          weights.multiply<B, float>(backend, x, out, 0, {});
        }
      });
      require(graph != nullptr, "the products were not recorded as a graph");
      product.rows = rows;
      product.rounds = divide_up(2048, std::max<Index>(rows, 128));
      product.seconds =
          seconds_of_a_call(backend, graph, product.rounds) / static_cast<double>(product.copies);
      times.push_back(product);
    }
  }
  return times;
}

}  // namespace cohort::bench
