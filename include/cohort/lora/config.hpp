// What a LoRA adapter is made of: its rank, its scale and the layers it adapts.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/model/config.hpp"

namespace cohort {

struct LoraConfig {
  Index rank = 16;
  double alpha = 32;
  bool rslora = false;  ///< scale by alpha / √rank (Kalajdzievski, 2023), not by alpha / rank

  /// Module names, or their endings after a dot, as in PEFT: "q_proj" is in every layer,
  /// "layers.0.mlp.up_proj" is one, and "lm_head" is the head. The default is every linear layer of
  /// attention and of the gated MLP.
  std::vector<std::string> targets = detail::site_names({LayerSpec{}});
  std::uint64_t seed = 0;  ///< of A's starting values

  void fields(auto& visit) {
    visit("rank", rank);
    visit("alpha", alpha);
    visit("rslora", rslora);
    visit("targets", targets);
    visit("seed", seed);
  }

  double scale() const {
    return alpha / (rslora ? std::sqrt(static_cast<double>(rank)) : static_cast<double>(rank));
  }
};

/// For loading an adapter or a checkpoint.
struct AdapterOptions {
  bool allow_other_base = false;  ///< load it whatever weights it was trained on
};

/// An adapter or a checkpoint records other weights than the model has.
class OtherBaseError : public InputError {
 public:
  using InputError::InputError;
};

namespace detail {

inline bool names_module(std::string_view target, std::string_view module) {
  return module == target ||
         (module.ends_with(target) && module[module.size() - target.size() - 1] == '.');
}

/// Where one site's A [inputs, rank] and B [rank, outputs] stand among an adapter's parameters.
/// Both are the transposes of PEFT's, so that the forward products read them in place.
struct LoraPlace {
  Site site;
  Index offset;  // negative where the site is not adapted
};

template <class T>
struct LoraPair {
  MatrixView<T> a;
  MatrixView<T> b;
};

struct LoraLayout {
  std::vector<LoraPlace> places;  // by Site::index
  Index rank = 0;
  Index size = 0;

  LoraLayout(const ModelConfig& model, const LoraConfig& lora) : rank(lora.rank) {
    check_range("LoRA: rank", rank, 1, 4096);
    check_positive("LoRA: alpha", lora.alpha);
    require(!lora.targets.empty(), "LoRA: there are no targets");
    std::vector<bool> used(lora.targets.size());
    for (const Site& site : sites_of(model)) {
      const std::string module = module_name(site);
      bool adapted = false;
      for (std::size_t i = 0; i < used.size(); ++i) {
        if (names_module(lora.targets[i], module)) {
          adapted = true;
          used[i] = true;
        }
      }
      places.push_back({site, adapted ? size : -1});
      size += adapted ? rank * (site.inputs + site.outputs) : 0;
    }
    const std::vector<std::string> names = site_names(model.layers);
    for (std::size_t i = 0; i < used.size(); ++i) {
      require(used[i], "LoRA: target \"", lora.targets[i],
              "\" is no linear layer of this model; choose from ", join_names(names),
              " and lm_head");
    }
  }

  bool adapts(const Site& site) const { return places[site.index].offset >= 0; }
  bool adapts_head() const { return places.back().offset >= 0; }

  /// An adapted site's matrices, within the parameters or within their gradient.
  template <class T>
  LoraPair<T> pair(View<T> values, const Site& site) const {
    const Index offset = places[site.index].offset;
    const Index a_size = site.inputs * rank;
    return {as_matrix(values.slice(offset, a_size), rank),
            as_matrix(values.slice(offset + a_size, rank * site.outputs), site.outputs)};
  }

  void check_fits(const ModelConfig& model) const {
    const std::vector<Site> sites = sites_of(model);
    const bool fits = std::equal(places.begin(), places.end(), sites.begin(), sites.end(),
                                 [](const LoraPlace& place, const Site& site) {
                                   return place.site.name == site.name &&
                                          place.site.inputs == site.inputs &&
                                          place.site.outputs == site.outputs;
                                 });
    require(fits, "the adapter was made for a model of another shape");
  }
};

}  // namespace detail

/// How many parameters such an adapter has on such a model.
inline Index parameter_count(const ModelConfig& model, const LoraConfig& lora) {
  return detail::LoraLayout(model, lora).size;
}

}  // namespace cohort
