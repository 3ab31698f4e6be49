// A frozen base model in a backend's memory.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/model/config.hpp"
#include "cohort/model/frozen.hpp"
#include "cohort/model/norm.hpp"

namespace cohort {

/// A tensor's values in host memory, row-major.
using HostTensor = std::variant<std::vector<bf16>, std::vector<f16>, std::vector<float>>;

/// Gives the tensor that transformers knows by this name, which must have this shape.
using TensorSource =
    std::function<HostTensor(const std::string& name, const std::vector<Index>& shape)>;

namespace detail {

inline const std::string kEmbeddingName = "model.embed_tokens.weight";
inline const std::string kFinalNormName = "model.norm.weight";

template <class T>
struct Projection {
  Site site;
  Frozen weight;
  Buffer<T> bias;
};

template <class T>
struct PartWeights {
  Inventory inventory;
  FrozenNorm<T> input_norm;
  std::map<std::string_view, FrozenNorm<T>> norms{};
  std::map<std::string_view, Index> sites{};  // their places among the model's projections
  Index rotations = 0;                        // the place of its table among the model's
};

template <class T>
struct LayerWeights {
  PartWeights<T> mixer;
  PartWeights<T> mlp;
};

template <class T>
struct ModelWeights {
  ModelConfig config;  // of the whole model
  Shard shard;
  Frozen embedding;
  FrozenNorm<T> final_norm;
  std::vector<Projection<T>> projections{};  // by Site::index, so the head is the last
  std::vector<LayerWeights<T>> layers{};
  std::vector<RotationTable<T>> rotations{};  // parts with the same angles share one

  /// Adds up values in the backend's memory over the ranks that share the model, in place.
  std::function<void(View<T>)> sum_shards = [](View<T>) {};
};

template <class T>
std::vector<T> widen(const HostTensor& tensor) {
  return std::visit([](const auto& values) { return std::vector<T>(values.begin(), values.end()); },
                    tensor);
}

inline std::string norm_name(Index layer, std::string_view norm) {
  return name_in_layer(layer, norm, "weight");
}

inline std::string norm_name(Index layer, const Inventory& part, std::string_view norm) {
  return name_in_layer(layer, part.module, norm) + ".weight";
}

/// The name and shape of each tensor of the model, as transformers saves it.
inline std::map<std::string, std::vector<Index>> tensors_of(const ModelConfig& config) {
  std::map<std::string, std::vector<Index>> tensors{
      {kEmbeddingName, {config.vocabulary, config.hidden}}, {kFinalNormName, {config.hidden}}};
  for (const Site& site : sites_of(config)) {
    if (!site.is_head() || !config.tied_head) {
      tensors[module_name(site) + ".weight"] = {site.outputs, site.inputs};
    }
    if (site.bias) {
      tensors[module_name(site) + ".bias"] = {site.outputs};
    }
  }
  const std::vector<LayerInventory> layers = inventories(config);
  for (Index layer = 0; layer < std::ssize(layers); ++layer) {
    tensors[norm_name(layer, config.layers[layer].mixer_norm)] = {config.hidden};
    tensors[norm_name(layer, config.layers[layer].mlp_norm)] = {config.hidden};
    for (const Inventory* part : {&layers[layer].mixer, &layers[layer].mlp}) {
      for (const Values& norm : part->norms) {
        tensors[norm_name(layer, *part, norm.name)] = {norm.width};
      }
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

/// The place of the part's angles among the tables, which gain them if they are new.
template <class T>
Index share_rotations(std::vector<RotationTable<T>>& tables, const Inventory& part) {
  const std::vector<float> frequencies = rope_frequencies(part.rope, part.rotated);
  const Index place =
      std::ranges::find(tables, frequencies, &RotationTable<T>::frequencies) - tables.begin();
  if (place == std::ssize(tables) && part.rotated > 0) {
    tables.emplace_back(frequencies);
  }
  return place;
}

template <class T, Backend B>
ModelWeights<T> read_weights(B& backend, const ModelConfig& config, const PartSource& source,
                             Shard shard = {}) {
  const auto matrix = [&](const std::string& name, const Site& site) {
    return std::visit(
        [&](const auto& values) {
          return Frozen(backend, values, site.part().columns.count, config.mode);
        },
        source(name, {site.outputs, site.inputs}, site.part()));
  };
  const auto vector = [&](const std::string& name, Index size, Stretch own) {
    return upload(backend, widen<T>(source(name, {size}, {own, {0, 1}})));
  };
  const auto norm = [&](const std::string& name, Index size) {
    return FrozenNorm<T>{vector(name, size, {0, size}), static_cast<T>(config.norm_epsilon)};
  };

  const std::vector<Site> sites = sites_of(config, shard);
  ModelWeights<T> weights{config, shard, matrix(kEmbeddingName, sites.back()),
                          norm(kFinalNormName, config.hidden)};
  for (const Site& site : sites) {
    const std::string name = module_name(site);
    const bool tied = site.is_head() && config.tied_head;
    const bool adds_bias = site.bias && (shard.rank == 0 || site.split != Split::inputs);  // once
    weights.projections.push_back(
        {site, tied ? weights.embedding : matrix(name + ".weight", site),
         adds_bias ? vector(name + ".bias", site.outputs, site.part().rows) : Buffer<T>()});
  }
  for (const LayerInventory& parts : inventories(config, shard)) {
    const Index layer = std::ssize(weights.layers);
    const auto read_part = [&](const Inventory& listed, const std::string& input_norm) {
      PartWeights<T> part{listed, norm(norm_name(layer, input_norm), config.hidden)};
      for (const Values& own : listed.norms) {
        part.norms[own.name] = norm(norm_name(layer, listed, own.name), own.width);
      }
      for (const Site& site : listed.sites) {
        part.sites[site.name] = site.index;
      }
      part.rotations = share_rotations(weights.rotations, listed);
      return part;
    };
    weights.layers.push_back({read_part(parts.mixer, config.layers[layer].mixer_norm),
                              read_part(parts.mlp, config.layers[layer].mlp_norm)});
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
        detail::read_weights<T>(backend, config, detail::parts_of(source)));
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
