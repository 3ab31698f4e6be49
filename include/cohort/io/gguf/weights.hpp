// A model's weights under llama.cpp's names, and in its order.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/io/gguf/architectures.hpp"
#include "cohort/io/gguf/file.hpp"
#include "cohort/io/gguf/matrices.hpp"

namespace cohort::detail {

class GgufWeights {
 public:
  /// Adds the tensors, which read `source` only as they are written, and hold one of its tensors at
  /// a time. Matrices are in `dtype`, and vectors, routers and convolutions in f32.
  static void list(const ModelConfig& model, TensorSource source, DType dtype, GgufPlan& plan) {
    GgufWeights weights(model, std::move(source), dtype, plan);
    const GgufArchitecture& kind = gguf_architecture(model);
    weights.add_whole("token_embd.weight", embedding_name(model));
    const std::vector<LayerInventory> layers = inventories(model);
    for (Index layer = 0; layer < std::ssize(layers); ++layer) {
      const std::vector<const Inventory*> parts = layers[layer].parts();
      const std::string_view around[][2] = {{"attn_norm", "post_attention_norm"},
                                            {kind.mlp_norm, "post_ffw_norm"},
                                            {"", "post_norm"}};
      for (std::size_t i = 0; i < parts.size(); ++i) {
        weights.add_norm(gguf_name(layer, around[i][0]) + ".weight", parts[i]->input_norm);
        weights.add_part(layer, *parts[i]);
        weights.add_norm(gguf_name(layer, around[i][1]) + ".weight", parts[i]->output_norm);
      }
      if (const std::string& scalar = model.layers[layer].scalar; !scalar.empty()) {
        weights.add_whole(gguf_name(layer, "layer_output_scale.weight"),
                          layer_path(model, layer) + scalar);
      }
    }
    weights.add_norm(concat(kind.final_norm, ".weight"), final_norm_name(model));
    if (!model.tied_head || kind.head == GgufArchitecture::Head::own) {
      weights.add_whole("output.weight", model.tied_head ? embedding_name(model) : kHeadName);
    }
  }

 private:
  /// The source's tensor that was last read.
  struct Held {
    TensorSource source;
    std::string name{};
    HostTensor values{};
  };

  /// Some rows and columns of one of the source's matrices, or of each one of a stack.
  struct Part {
    std::string tensor{};
    std::vector<Index> rows{0};
    std::vector<Index> columns{};
    Index experts = 0;
    bool exact = true;
    std::function<float(float)> change{};
  };

  GgufWeights(const ModelConfig& model, TensorSource source, DType dtype, GgufPlan& plan)
      : model_(model),
        shapes_(tensors_of(model)),
        held_(std::make_shared<Held>(Held{std::move(source)})),
        dtype_(dtype),
        plan_(plan) {}

  /// Of the norms and the other tensors that parts list.
  static std::string_view name_for(std::string_view own) {
    static const std::map<std::string_view, std::string_view> kNames = {
        {"q_norm", "attn_q_norm.weight"},
        {"k_norm", "attn_k_norm.weight"},
        {"norm", "ssm_norm.weight"},
        {"A_log", "ssm_a"},
        {"dt_bias", "ssm_dt.bias"},
        {"conv1d.weight", "ssm_conv1d.weight"},
        {"conv.weight", "shortconv.conv.weight"},
        {"router", "ffn_gate_inp.scale"},
        {"router.per_expert_scale", "ffn_down_exps.scale"},
        {"pre_feedforward_layernorm", "ffn_norm.weight"},
        {"pre_feedforward_layernorm_2", "pre_ffw_norm_2.weight"},
        {"post_feedforward_layernorm_1", "post_ffw_norm_1.weight"},
        {"post_feedforward_layernorm_2", "post_ffw_norm_2.weight"},
        {"per_layer_projection_norm", "per_layer_proj_norm.weight"},
        {"per_layer_model_projection", "per_layer_model_proj.weight"},
        {"embed_tokens_per_layer", "per_layer_token_embd.weight"}};
    require(kNames.contains(own), "GGUF: llama.cpp has no tensor for ", own,
            "; merge into a folder");
    return kNames.at(own);
  }

  /// A tensor that several layers or pieces list is added once.
  void add(const std::string& name, const Part& part) {
    if (std::ranges::count(plan_.tensors, name, &GgufTensor::name) > 0) {
      return;
    }
    const std::vector<Index> shape = shapes_.at(part.tensor);
    const auto read = [held = held_, part, shape](Index row, std::vector<float>& out) {
      if (held->name != part.tensor) {
        held->values = HostTensor();
        held->values = held->source(part.tensor, shape);
        held->name = part.tensor;
      }
      const Index before = part.experts > 0 ? row / std::ssize(part.rows) * shape[1] : 0;
      const Index first = (before + part.rows[row % part.rows.size()]) * shape.back();
      const auto gather = [&](const auto& values) {
        std::ranges::transform(part.columns, out.begin(),
                               [&](Index column) -> float { return values[first + column]; });
      };
      std::visit(gather, held->values);
      if (part.change) {
        std::ranges::transform(out, out.begin(), part.change);
      }
    };
    const bool is_vector = part.rows.size() == 1 && part.experts == 0;
    plan_.tensors.push_back({name,
                             is_vector ? std::vector<Index>{std::ssize(part.columns)}
                                       : stack_shape(part.experts, part.rows, part.columns),
                             read, part.exact ? DType::f32 : dtype_});
  }

  /// It drops a convolution's middle axis of one.
  Part whole(const std::string& tensor) const {
    const std::vector<Index>& shape = shapes_.at(tensor);
    return {.tensor = tensor,
            .rows = regrouped(shape.size() > 1 ? shape[0] : 1),
            .columns = regrouped(shape.back()),
            .exact = shape.size() != 2};
  }

  void add_whole(const std::string& name, const std::string& tensor) { add(name, whole(tensor)); }

  void add_norm(const std::string& name, const std::string& tensor, bool takes_offset = true) {
    if (!tensor.empty()) {
      Part part = whole(tensor);
      const auto offset = static_cast<float>(takes_offset ? model_.norm_offset : 0);
      part.change = [offset](float weight) { return weight + offset; };
      add(name, part);
    }
  }

  void add_site(const Site& site) {
    if (site.owner == Owner::model) {
      add_whole(std::string(name_for(site.role)), weight_name(site));
      return;
    }
    for (const auto& [own, outputs, inputs] : gguf_matrices(model_, site)) {
      const std::string name = gguf_name(site.layer, own);
      add(name + ".weight", {weight_name(site), outputs, inputs, site.experts, site.exact});
      if (site.bias) {
        add(name + ".bias", {.tensor = bias_name(site), .columns = outputs});
      }
    }
  }

  void add_part(Index layer, const Inventory& listed) {
    for (const Site& site : listed.sites) {
      add_site(site);
    }
    if (listed.table) {
      add_site(*listed.table);
    }
    for (const NormSite& norm : listed.norms) {
      if (norm.owner != Owner::nobody) {
        add_norm(gguf_name(norm.owner == Owner::model ? -1 : layer, name_for(norm.name)),
                 norm.tensor, norm.takes_offset);
      }
    }
    for (const TensorSite& other : listed.tensors) {
      Part part = whole(other.tensor);
      if (const auto* net = std::get_if<DeltaNetSpec>(&model_.layers[layer].mixer)) {
        const bool convolves = other.shape.size() > 1;
        (convolves ? part.rows : part.columns) = delta_order(*net, other.shape[0], convolves);
      }
      if (other.stored == "A_log") {
        part.change = [](float logarithm) { return -std::exp(logarithm); };
      }
      add(gguf_name(layer, name_for(other.stored)), part);
    }
  }

  const ModelConfig& model_;
  const std::map<std::string, std::vector<Index>> shapes_;
  const std::shared_ptr<Held> held_;
  const DType dtype_;
  GgufPlan& plan_;
};

}  // namespace cohort::detail
