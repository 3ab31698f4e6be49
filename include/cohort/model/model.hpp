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

#include "cohort/model/frozen.hpp"
#include "cohort/model/listing.hpp"
#include "cohort/model/norm.hpp"

namespace cohort {

/// A tensor's values in host memory, row-major.
using HostTensor = std::variant<std::vector<bf16>, std::vector<f16>, std::vector<float>>;

/// Gives the tensor that transformers knows by this name, which must have this shape.
using TensorSource =
    std::function<HostTensor(const std::string& name, const std::vector<Index>& shape)>;

namespace detail {

template <class T>
struct Projection {
  Site site;
  Frozen weight;
  Buffer<T> bias;
};

template <class T>
struct PartWeights {
  Inventory inventory;
  FrozenNorm<T> input_norm;  // this and the next may be empty
  FrozenNorm<T> output_norm;
  Frozen table{};
  std::map<std::string_view, FrozenNorm<T>> norms{};
  std::map<std::string_view, Index> sites{};  // their places among the model's projections
  Index rotations = 0;                        // the place of its table among the model's
  Index query_rotations = 0;
};

template <class T>
struct LayerWeights {
  PartWeights<T> mixer;
  std::vector<PartWeights<T>> mlps{};
  T scalar = 1;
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

/// The place of the part's angles among the model's tables, which gain them if they are new.
template <class T>
Index share_rotations(ModelWeights<T>& model, const Inventory& part, bool of_queries) {
  std::vector<RotationTable<T>>& tables = model.rotations;
  const Rotation rotation = rotation_of(part.rope, part.rotated, model.config.context, of_queries);
  const Index place =
      std::ranges::find(tables, rotation, &RotationTable<T>::rotation) - tables.begin();
  if (place == std::ssize(tables) && part.rotated > 0) {
    tables.emplace_back(rotation);
  }
  return place;
}

template <class T, Backend B>
ModelWeights<T> read_weights(B& backend, const ModelConfig& config, const PartSource& source,
                             Shard shard = {}) {
  const auto matrix = [&](const std::string& name, const Site& site, bool by_token) {
    const ModelMode mode = by_token ? mode_of_tables(config.mode) : config.mode;
    return std::visit(
        [&](const auto& values) {
          return Frozen(backend, values, site.part().columns.count, mode);
        },
        source(name, {site.outputs, site.inputs}, site.part()));
  };
  const auto vector = [&](const std::string& name, Index size, Stretch own) {
    return widen<T>(source(name, {size}, {own, {0, 1}}));
  };
  const auto epsilon = static_cast<T>(config.norm_epsilon);
  const auto norm = [&](const std::string& name, Index size, double factor = 1) {
    std::vector<T> values = name.empty() ? std::vector<T>() : vector(name, size, {0, size});
    for (T& value : values) {
      value = static_cast<T>((value + config.norm_offset) * factor);
    }
    return FrozenNorm<T>{upload(backend, values), epsilon};
  };

  // The head is linear, so the last norm can scale the logits at no cost.
  const std::vector<Site> sites = sites_of(config, shard);
  ModelWeights<T> weights{config, shard, matrix(embedding_name(config), sites.back(), true),
                          norm(final_norm_name(config), config.hidden, config.logit_scale)};
  for (const Site& site : sites) {
    const std::string name = module_name(site);
    const bool tied = site.is_head() && config.tied_head;
    const bool adds_bias = site.bias && (shard.rank == 0 || site.split != Split::inputs);  // once
    weights.projections.push_back(
        {site, tied ? weights.embedding : matrix(name + ".weight", site, site.is_head()),
         adds_bias ? upload(backend, vector(name + ".bias", site.outputs, site.part().rows))
                   : Buffer<T>()});
  }
  const auto read_part = [&](const Inventory& listed) {
    PartWeights<T> part{listed, norm(listed.input_norm, config.hidden),
                        norm(listed.output_norm, config.hidden)};
    for (const NormSite& own : listed.norms) {
      part.norms[own.name] =
          own.owner == Owner::nobody
              ? FrozenNorm<T>{upload(backend, std::vector<T>(own.width, 1)), epsilon}
              : norm(own.tensor, own.width);
    }
    for (const Site& site : listed.sites) {
      part.sites[site.role] = site.index;
    }
    if (listed.table) {
      part.table = matrix(module_name(*listed.table) + ".weight", *listed.table, true);
    }
    part.rotations = share_rotations(weights, listed, false);
    part.query_rotations = share_rotations(weights, listed, true);
    return part;
  };
  for (const LayerInventory& parts : inventories(config, shard)) {
    const Index index = std::ssize(weights.layers);
    LayerWeights<T> layer{read_part(parts.mixer)};
    for (const Inventory& mlp : parts.mlps) {
      layer.mlps.push_back(read_part(mlp));
    }
    if (const std::string& scalar = config.layers[index].scalar; !scalar.empty()) {
      layer.scalar = vector(layer_path(config, index) + scalar, 1, {0, 1})[0];
    }
    weights.layers.push_back(std::move(layer));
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
