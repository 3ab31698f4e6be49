// From named tensors in host memory to one rank's weights.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/model/weights.hpp"

namespace cohort {

/// A tensor's values in host memory, row-major.
using HostTensor = std::variant<std::vector<bf16>, std::vector<f16>, std::vector<float>>;

/// Gives the tensor that transformers knows by this name, which must have this shape. Experts are
/// always [experts, outputs, inputs].
using TensorSource =
    std::function<HostTensor(const std::string& name, const std::vector<Index>& shape)>;

namespace detail {

template <class T>
std::vector<T> widen(const HostTensor& tensor) {
  return std::visit([](const auto& values) { return std::vector<T>(values.begin(), values.end()); },
                    tensor);
}

/// Gives a part of the tensor that has this name and this whole shape.
using PartSource = std::function<HostTensor(const std::string& name,
                                            const std::vector<Index>& shape, TensorPart part)>;

/// Cuts parts out of whole tensors, and holds the last for its next part. `source` must outlive the
/// result.
inline PartSource parts_of(const TensorSource& source) {
  return [&source, held = std::string(), tensor = HostTensor()](
             const std::string& name, const std::vector<Index>& shape, TensorPart part) mutable {
    if (std::exchange(held, name) != name) {
      tensor = HostTensor();
      tensor = source(name, shape);
    }
    const Index width = whole_tensor(shape).columns.count;
    const Index size = whole_tensor(shape).rows.count * width;
    const auto cut = [&]<class Values>(Values& values) -> HostTensor {
      require(std::ssize(values) == size, "tensor ", name, " has ", values.size(),
              " values, but the config needs ", size);
      if (part.rows.count * part.columns.count == size) {
        held.clear();
        return std::move(values);
      }
      Values kept;
      for (Index row = part.rows.first; row < part.rows.end(); ++row) {
        const auto start = values.begin() + row * width;
        kept.insert(kept.end(), start + part.columns.first, start + part.columns.end());
      }
      return kept;
    };
    return std::visit(cut, tensor);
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

inline ModelMode mode_of(const ModelConfig& config, const Site& site, bool by_token) {
  return site.exact ? ModelMode::fp32 : by_token ? mode_of_tables(config.mode) : config.mode;
}

/// Reads one rank's share of each kind of tensor.
template <class T, Backend B>
struct WeightReader {
  B& backend;
  const ModelConfig& config;
  const PartSource& source;
  Shard shard;

  /// Or one expert's.
  Frozen matrix(const std::string& name, const Site& site, bool by_token, Index expert = 0) const {
    const ModelMode mode = mode_of(config, site, by_token);
    TensorPart part = site.part();
    part.rows.first += expert * site.outputs;
    const auto pack = [&](const auto& values) {
      return Frozen(backend, values, part.columns.count, mode, site.mxfp4);
    };
    return std::visit(pack, source(name, weight_shape(site), part));
  }

  std::vector<T> values(const std::string& name, const std::vector<Index>& shape,
                        Stretch rows) const {
    return widen<T>(source(name, shape, {rows, whole_tensor(shape).columns}));
  }

  /// It is empty if it has no tensor, unless it is nobody's.
  FrozenNorm<T> norm(const NormSite& site) const {
    const bool is_stored = !site.tensor.empty();
    std::vector<T> weights = is_stored
                                 ? values(site.tensor, {site.width}, {0, site.width})
                                 : std::vector<T>(site.owner == Owner::nobody ? site.width : 0, 1);
    const double offset = is_stored && site.takes_offset ? config.norm_offset : 0;
    for (T& weight : weights) {
      weight = static_cast<T>((weight + offset) * site.factor);
    }
    return {upload(backend, weights),
            static_cast<T>(site.epsilon > 0 ? site.epsilon : config.norm_epsilon)};
  }

  FrozenNorm<T> norm(const std::string& tensor, double factor = 1) const {
    return norm({.name = "", .width = config.hidden, .factor = factor, .tensor = tensor});
  }

  Buffer<T> tensor(const TensorSite& site) const {
    const std::vector<T> rows = values(site.tensor, site.shape, site.rows);
    const Index width = whole_tensor(site.shape).columns.count;
    std::vector<T> columns(rows.size());
    for (Index i = 0; i < std::ssize(rows); ++i) {
      columns[i % width * site.rows.count + i / width] = rows[i];
    }
    return upload(backend, columns);
  }

  Projection<T> projection(const Site& site, const Frozen& embedding) const {
    if (site.experts > 0) {
      return experts(site);
    }
    const bool tied = site.is_head() && config.tied_head;
    const bool adds_bias = site.bias && (shard.rank == 0 || site.split != Split::inputs);  // once
    return {site, tied ? embedding : matrix(weight_name(site), site, site.is_head()),
            adds_bias ? upload(backend, values(bias_name(site), bias_shape(site), site.part().rows))
                      : Buffer<T>()};
  }

  Projection<T> experts(const Site& site) const {
    std::vector<Frozen> matrices;
    for (Index expert = site.own.first; expert < site.own.end(); ++expert) {
      matrices.push_back(matrix(weight_name(site), site, false, expert));
    }
    std::vector<T> biases(site.bias ? site.experts * site.outputs : 0);
    if (site.bias) {
      std::ranges::copy(values(bias_name(site), bias_shape(site), site.own),
                        biases.begin() + site.own.first * site.outputs);
    }
    return {site, {}, upload(backend, biases), {backend, std::move(matrices)}};
  }

  PartWeights<T> part(const Inventory& listed, ModelWeights<T>& model) const {
    PartWeights<T> read{listed, norm(listed.input_norm), norm(listed.output_norm)};
    for (const NormSite& own : listed.norms) {
      read.norms[own.name] = norm(own);
    }
    for (const TensorSite& own : listed.tensors) {
      read.tensors[own.name] = tensor(own);
    }
    for (const Site& site : listed.sites) {
      read.sites[site.role] = site.index;
    }
    if (listed.table) {
      read.table = matrix(weight_name(*listed.table), *listed.table, true);
    }
    read.first_carried = std::exchange(model.carried, model.carried + width_of(listed.carried));
    read.rotations = share_rotations(model, listed, false);
    read.query_rotations = share_rotations(model, listed, true);
    return read;
  }
};

template <class T, Backend B>
ModelWeights<T> read_weights(B& backend, const ModelConfig& config, const PartSource& source,
                             Shard shard = {}) {
  const WeightReader<T, B> read{backend, config, source, shard};
  const std::vector<Site> sites = sites_of(config, shard);
  // The head is linear, so the last norm can scale the logits at no cost.
  ModelWeights<T> weights{config, shard, read.matrix(embedding_name(config), sites.back(), true),
                          read.norm(final_norm_name(config), config.logit_scale)};
  for (const Site& site : sites) {
    weights.projections.push_back(read.projection(site, weights.embedding));
  }
  for (const LayerInventory& parts : inventories(config, shard)) {
    const Index index = std::ssize(weights.layers);
    LayerWeights<T> layer{read.part(parts.mixer, weights)};
    for (const Inventory& mlp : parts.mlps) {
      layer.mlps.push_back(read.part(mlp, weights));
    }
    if (const std::string& scalar = config.layers[index].scalar; !scalar.empty()) {
      layer.scalar = read.values(layer_path(config, index) + scalar, {1}, {0, 1})[0];
    }
    weights.layers.push_back(std::move(layer));
  }
  return weights;
}

}  // namespace detail
}  // namespace cohort
