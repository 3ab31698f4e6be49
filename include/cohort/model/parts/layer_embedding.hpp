// Gemma's per-layer embeddings, as a part of a layer: a gated MLP whose up is a vector of the token
// alone. nn/layer_embedding.hpp computes it.
#pragma once

#include "cohort/model/inventory.hpp"
#include "cohort/ops/swiglu.hpp"

namespace cohort {

/// Every layer of a model has the same one, or none does, since they share their tensors.
struct LayerEmbeddingSpec {
  Index width = 0;
  ops::Activation activation = ops::Activation::gelu_tanh;
};

namespace detail {

inline void check_part(const LayerEmbeddingSpec& spec) {
  check_range("model config: the width of per-layer embeddings", spec.width, 1, 1 << 16);
}

inline Inventory inventory(const LayerEmbeddingSpec& spec, const Placement& at) {
  const Index width = spec.width;
  const Stretch own = own_columns(width, at.shard);
  const Stretch layers_own{at.layer * width, width};  // whole on every rank, for its norm
  return {
      .module = "",
      .sites = {{"per_layer_input_gate", width, at.hidden, false, Split::outputs, own, "inp_gate"},
                {"per_layer_projection", at.hidden, width, false, Split::inputs, own, "proj"},
                {.role = "per_layer_model_projection",
                 .outputs = at.layers * width,
                 .inputs = at.hidden,
                 .split = Split::outputs,
                 .own = layers_own,
                 .piece = layers_own,
                 .owner = Owner::model}},
      .table = Site{.role = "embed_tokens_per_layer",
                    .outputs = at.vocabulary,
                    .inputs = at.layers * width,
                    .split = Split::inputs,
                    .own = {layers_own.first + own.first, own.count},
                    .owner = Owner::model},
      .norms = {{"per_layer_projection_norm", width, Owner::model}},
      .saved = {{"gate", own.count}, {"projected", width}},
      .derived = {{"up", own.count}},
      .scratch = at.hidden + 2 * width};
}

}  // namespace detail
}  // namespace cohort
