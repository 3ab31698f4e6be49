// A frozen base model in a backend's memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/model/config.hpp"
#include "cohort/model/frozen.hpp"
#include "cohort/model/rotation.hpp"
#include "cohort/model/shard.hpp"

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
  ModelConfig config;  // of the whole model
  Shard shard;
  RotationTable<T> rotations;
  Frozen embedding;
  std::vector<Projection<T>> projections;  // by Site::index()
  std::vector<BlockNorms<T>> norms;
  Buffer<T> final_norm;

  /// Adds up values in the backend's memory over the ranks that share the model, in place.
  std::function<void(View<T>)> sum_shards = [](View<T>) {};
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

/// Gives a part of the tensor that has this name and this whole shape.
using PartSource = std::function<HostTensor(const std::string& name,
                                            const std::vector<Index>& shape, TensorPart part)>;

/// Cuts parts out of whole tensors. `source` must outlive the result.
inline PartSource parts_of(const TensorSource& source) {
  return [&source](const std::string& name, const std::vector<Index>& shape, TensorPart part) {
    HostTensor tensor = source(name, shape);
    const Index width = shape.size() == 1 ? 1 : shape[1];
    const auto cut = [&](auto& values) {
      require(std::ssize(values) == shape[0] * width, "tensor ", name, " has ", values.size(),
              " values, but the config needs ", shape[0] * width);
      if (part.rows.count * part.columns.count < std::ssize(values)) {
        std::decay_t<decltype(values)> kept;
        for (Index row = part.rows.first; row < part.rows.end(); ++row) {
          const auto start = values.begin() + row * width;
          kept.insert(kept.end(), start + part.columns.first, start + part.columns.end());
        }
        values = std::move(kept);
      }
    };
    std::visit(cut, tensor);
    return tensor;
  };
}

template <class T, Backend B>
ModelWeights<T> read_weights(B& backend, const ModelConfig& config, const PartSource& source,
                             const Shard& shard) {
  const auto shapes = tensors_of(config);
  const auto matrix = [&](const std::string& name, Linear linear) {
    const TensorPart part = shard.part(config, linear);
    return std::visit(
        [&](const auto& values) {
          return Frozen(backend, values, part.columns.count, config.mode);
        },
        source(name, shapes.at(name), part));
  };
  const auto vector = [&](const std::string& name, std::optional<Stretch> rows = {}) {
    if (!shapes.contains(name)) {
      return Buffer<T>();
    }
    const std::vector<Index>& shape = shapes.at(name);
    const TensorPart part{rows.value_or(Stretch{0, shape[0]}), {0, 1}};
    return upload(backend, widen<T>(source(name, shape, part)));
  };

  ModelWeights<T> weights{.config = config,
                          .shard = shard,
                          .rotations = RotationTable<T>(config),
                          .embedding = matrix(kEmbeddingName, Linear::head),
                          .projections = {},
                          .norms = {},
                          .final_norm = vector("model.norm.weight")};
  for (const Site site : sites_of(config)) {
    const std::string name = module_name(site);
    const bool tied = site.linear == Linear::head && config.tied_head;
    const bool adds_bias = shard.rank == 0 || !splits_inputs(site.linear);  // once in a sum
    weights.projections.push_back(
        {tied ? weights.embedding : matrix(name + ".weight", site.linear),
         adds_bias ? vector(name + ".bias", shard.part(config, site.linear).rows) : Buffer<T>()});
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
        detail::read_weights<T>(backend, config, detail::parts_of(source), detail::Shard(config)));
  }

  /// For the library's own use.
  explicit Model(detail::ModelWeights<T> weights)
      : weights_(std::make_shared<const detail::ModelWeights<T>>(std::move(weights))) {}

  const ModelConfig& config() const { return weights_->config; }

  /// For the library's own use.
  friend const detail::ModelWeights<T>& weights_of(const Model& model) { return *model.weights_; }

 private:
  std::shared_ptr<const detail::ModelWeights<T>> weights_;
};

}  // namespace cohort
