// A frozen base model in a backend's memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/model/config.hpp"
#include "cohort/model/frozen.hpp"
#include "cohort/model/rotation.hpp"

namespace cohort {

/// A tensor's values in host memory, row-major.
using HostTensor = std::variant<std::vector<bf16>, std::vector<f16>, std::vector<float>>;

/// Gives the tensor that transformers knows by this name, which must have this shape.
using TensorSource =
    std::function<HostTensor(const std::string& name, const std::vector<Index>& shape)>;

namespace detail {

inline const std::string kEmbeddingName = "model.embed_tokens.weight";

template <class T>
struct Projection {
  Frozen weight;
  Buffer<T> bias;
};

template <class T>
struct BlockNorms {
  Buffer<T> attention;
  Buffer<T> mlp;
  Buffer<T> query;  // empty without QK norm
  Buffer<T> key;
};

template <class T>
struct ModelWeights {
  ModelConfig config;
  std::vector<float> frequencies;
  Frozen embedding;
  std::vector<Projection<T>> projections;  // by Site::index()
  std::vector<BlockNorms<T>> norms;
  Buffer<T> final_norm;
};

template <class T>
std::vector<T> widen(const HostTensor& tensor) {
  return std::visit([](const auto& values) { return std::vector<T>(values.begin(), values.end()); },
                    tensor);
}

inline std::string norm_name(Index layer, const char* norm) {
  return concat("model.layers.", layer, '.', norm, ".weight");
}

/// The name and shape of each tensor of the model, as transformers saves it.
inline std::map<std::string, std::vector<Index>> tensors_of(const ModelConfig& config) {
  std::map<std::string, std::vector<Index>> tensors{
      {kEmbeddingName, {config.vocabulary, config.hidden}}, {"model.norm.weight", {config.hidden}}};
  for (const Site site : sites_of(config)) {
    const LinearShape shape = shape_of(config, site.linear);
    if (site.linear != Linear::head || !config.tied_head) {
      tensors[module_name(site) + ".weight"] = {shape.outputs, shape.inputs};
    }
    if (shape.bias) {
      tensors[module_name(site) + ".bias"] = {shape.outputs};
    }
  }
  for (Index layer = 0; layer < config.layers; ++layer) {
    tensors[norm_name(layer, "input_layernorm")] = {config.hidden};
    tensors[norm_name(layer, "post_attention_layernorm")] = {config.hidden};
    if (config.qk_norm) {
      tensors[norm_name(layer, "self_attn.q_norm")] = {config.head_size};
      tensors[norm_name(layer, "self_attn.k_norm")] = {config.head_size};
    }
  }
  return tensors;
}

template <class T, Backend B>
ModelWeights<T> read_weights(B& backend, const ModelConfig& config, const TensorSource& source) {
  const auto shapes = tensors_of(config);
  const auto read = [&](const std::string& name) {
    const std::vector<Index>& shape = shapes.at(name);
    HostTensor tensor = source(name, shape);
    const Index size = std::visit([](const auto& values) { return std::ssize(values); }, tensor);
    const Index wanted = shape.size() == 1 ? shape[0] : shape[0] * shape[1];
    require(size == wanted, "tensor ", name, " has ", size, " values, but the config needs ",
            wanted);
    return tensor;
  };
  const auto matrix = [&](const std::string& name) {
    return std::visit(
        [&](const auto& values) { return Frozen(backend, values, shapes.at(name)[1]); },
        read(name));
  };
  const auto vector = [&](const std::string& name) {
    return shapes.contains(name) ? upload(backend, widen<T>(read(name))) : Buffer<T>();
  };

  ModelWeights<T> weights{.config = config,
                          .frequencies = rope_frequencies(config),
                          .embedding = matrix(kEmbeddingName),
                          .projections = {},
                          .norms = {},
                          .final_norm = vector("model.norm.weight")};
  for (const Site site : sites_of(config)) {
    const std::string name = module_name(site);
    const bool tied = site.linear == Linear::head && config.tied_head;
    weights.projections.push_back(
        {tied ? weights.embedding : matrix(name + ".weight"), vector(name + ".bias")});
  }
  for (Index layer = 0; layer < config.layers; ++layer) {
    weights.norms.push_back({vector(norm_name(layer, "input_layernorm")),
                             vector(norm_name(layer, "post_attention_layernorm")),
                             vector(norm_name(layer, "self_attn.q_norm")),
                             vector(norm_name(layer, "self_attn.k_norm"))});
  }
  return weights;
}

}  // namespace detail

/// A decoder that computes in `T`, float or double. It never changes, and copies share it. Use it
/// with the backend that made it.
template <class T = float>
class Model {
 public:
  template <Backend B>
  Model(B& backend, const ModelConfig& config, const TensorSource& source) {
    detail::check_config(config);
    weights_ = std::make_shared<const detail::ModelWeights<T>>(
        detail::read_weights<T>(backend, config, source));
  }

  const ModelConfig& config() const { return weights_->config; }

  /// For the library's own use.
  friend const detail::ModelWeights<T>& weights_of(const Model& model) { return *model.weights_; }

 private:
  std::shared_ptr<const detail::ModelWeights<T>> weights_;
};

}  // namespace cohort
