// The inventories of a whole model, under transformers' names.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cohort/model/config.hpp"

namespace cohort {
namespace detail {

inline constexpr std::string_view kMultimodalRoot = "model.language_model.";

/// What transformers' names start with, but for the head's.
inline std::string root_of(const ModelConfig& config) {
  return std::string(config.multimodal ? kMultimodalRoot : "model.");
}

inline std::string layer_path(const ModelConfig& config, Index layer) {
  return concat(root_of(config), "layers.", layer, '.');
}

struct LayerInventory {
  Inventory mixer;
  std::vector<Inventory> mlps;  // the MLP, and then any extra part

  std::vector<const Inventory*> parts() const {
    std::vector<const Inventory*> all{&mixer};
    for (const Inventory& mlp : mlps) {
      all.push_back(&mlp);
    }
    return all;
  }
};

/// Gives a part's tensors their whole names, and numbers its sites from `index` on.
inline void name_tensors(const ModelConfig& config, Index layer, Inventory& part, Index& index) {
  const std::string own =
      concat(layer_path(config, layer), part.module, part.module.empty() ? "" : ".");
  const auto place = [&](Site& site) {
    site.name = site.name.empty() ? site.role : site.name;
    site.parent = site.owner == Owner::part ? own : root_of(config);
    site.layer = layer;
  };
  for (Site& site : part.sites) {
    place(site);
    site.index = index++;
  }
  if (part.table) {
    place(*part.table);
  }
  for (NormSite& norm : part.norms) {
    if (norm.owner != Owner::nobody) {
      norm.tensor = concat(norm.owner == Owner::part ? own : root_of(config),
                           norm.stored.empty() ? concat(norm.name, ".weight") : norm.stored);
    }
  }
  for (TensorSite& tensor : part.tensors) {
    tensor.tensor = concat(own, tensor.stored);
  }
}

/// What each layer lists on this rank.
inline std::vector<LayerInventory> inventories(const ModelConfig& config, Shard shard = {}) {
  std::vector<LayerInventory> layers;
  Index index = 0;
  for (const LayerSpec& layer : config.layers) {
    const Placement at{config.hidden, config.vocabulary, std::ssize(layers),
                       std::ssize(config.layers), shard};
    const auto tensor = [&](std::string_view norm) {
      return norm.empty() ? "" : concat(layer_path(config, at.layer), norm, ".weight");
    };
    const auto list = [&](const auto& spec, std::string_view before, std::string_view after) {
      Inventory part = std::visit([&](const auto& own) { return inventory(own, at); }, spec);
      name_tensors(config, at.layer, part, index);
      part.input_norm = tensor(before);
      part.output_norm = tensor(after);
      part.output_scale = layer.residual_scale;
      if (!after.empty()) {
        part.saved.push_back({"output", config.hidden});
      }
      return part;
    };
    layers.push_back({list(layer.mixer, layer.mixer_norm, layer.mixer_output_norm), {}});
    layers.back().mlps.push_back(list(layer.mlp, layer.mlp_norm, layer.mlp_output_norm));
    if (layer.extra) {
      layers.back().mlps.push_back(list(*layer.extra, "", layer.extra_output_norm));
    }
  }
  return layers;
}

/// Every site, in order of `index`. The last is the head.
inline std::vector<Site> sites_of(const ModelConfig& config, Shard shard = {}) {
  std::vector<Site> sites;
  for (const LayerInventory& layer : inventories(config, shard)) {
    for (const Inventory* part : layer.parts()) {
      sites.insert(sites.end(), part->sites.begin(), part->sites.end());
    }
  }
  sites.push_back({.role = "lm_head",
                   .outputs = config.vocabulary,
                   .inputs = config.hidden,
                   .gguf = "output",
                   .name = "lm_head",
                   .index = std::ssize(sites)});
  return sites;
}

inline bool is_recurrent(const ModelConfig& config) {
  return std::ranges::any_of(inventories(config), [](const LayerInventory& layer) {
    return !layer.mixer.carried.empty();
  });
}

/// How many values the recurrent layers carry through a sequence, on this rank.
inline Index carried_width(const ModelConfig& config, Shard shard = {}) {
  Index width = 0;
  for (const LayerInventory& layer : inventories(config, shard)) {
    width += width_of(layer.mixer.carried);
  }
  return width;
}

inline std::string embedding_name(const ModelConfig& config) {
  return root_of(config) + "embed_tokens.weight";
}

inline std::string final_norm_name(const ModelConfig& config) {
  return concat(root_of(config), config.final_norm, ".weight");
}

/// The name and shape of each tensor of the model, as transformers holds it. But experts are always
/// [experts, outputs, inputs].
inline std::map<std::string, std::vector<Index>> tensors_of(const ModelConfig& config) {
  std::map<std::string, std::vector<Index>> tensors{
      {embedding_name(config), {config.vocabulary, config.hidden}},
      {final_norm_name(config), {config.hidden}}};
  const auto add_site = [&](const Site& site) {
    if (!site.is_head() || !config.tied_head) {
      tensors[weight_name(site)] = weight_shape(site);
    }
    if (site.bias) {
      tensors[bias_name(site)] = bias_shape(site);
    }
  };
  const auto add_norm = [&](const std::string& name, Index width) {
    if (!name.empty()) {
      tensors[name] = {width};
    }
  };
  std::ranges::for_each(sites_of(config), add_site);
  const std::vector<LayerInventory> layers = inventories(config);
  for (Index layer = 0; layer < std::ssize(layers); ++layer) {
    for (const Inventory* part : layers[layer].parts()) {
      add_norm(part->input_norm, config.hidden);
      add_norm(part->output_norm, config.hidden);
      for (const NormSite& norm : part->norms) {
        add_norm(norm.tensor, norm.width);
      }
      for (const TensorSite& other : part->tensors) {
        tensors[other.tensor] = other.shape;
      }
      if (part->table) {
        add_site(*part->table);
      }
    }
    if (!config.layers[layer].scalar.empty()) {
      tensors[layer_path(config, layer) + config.layers[layer].scalar] = {1};
    }
  }
  return tensors;
}

/// Whether a checkpoint may hold this tensor, though text never passes through it: it is for images
/// or sound, or for the keys and values of a layer that reads another's, or the config skips it.
inline bool is_idle(const ModelConfig& config, const std::string& name) {
  if (std::ranges::any_of(config.skipped, [&](auto& start) { return name.starts_with(start); })) {
    return true;
  }
  for (Index layer = 0; layer < std::ssize(config.layers); ++layer) {
    const auto* attention = std::get_if<AttentionSpec>(&config.layers[layer].mixer);
    if (attention != nullptr && attention->keys_from >= 0) {
      const std::string path = layer_path(config, layer) + "self_attn.";
      if (name.starts_with(path + "k_") || name.starts_with(path + "v_")) {
        return true;
      }
    }
  }
  constexpr std::string_view kOtherSenses[] = {"vision", "audio", "multi_modal_projector"};
  return config.multimodal && std::ranges::any_of(kOtherSenses, [&](std::string_view word) {
           return name.find(word) != std::string::npos;
         });
}

}  // namespace detail

/// The names of a part's linear layers, for `LoraConfig::targets`.
template <class Spec>
std::vector<std::string> linear_names(const Spec& part) {
  std::vector<std::string> names;
  for (const detail::Site& site : detail::inventory(part, {}).sites) {
    names.emplace_back(site.role);
  }
  return names;
}

/// The same for a whole model but its head and any router that is no module: PEFT's "all-linear".
inline std::vector<std::string> linear_names(const ModelConfig& model) {
  std::vector<std::string> names;
  for (const detail::Site& site : detail::sites_of(model)) {
    const bool listed = !site.is_head() && (!site.parameter || site.experts > 0);
    if (listed && std::ranges::count(names, site.name) == 0) {
      names.emplace_back(site.name);
    }
  }
  return names;
}

}  // namespace cohort
