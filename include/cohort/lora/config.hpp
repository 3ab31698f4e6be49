// What a LoRA adapter is made of: its rank, its scale and the layers it adapts.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/model/listing.hpp"

namespace cohort {

struct LoraConfig {
  Index rank = 16;
  double alpha = 32;
  bool rslora = false;  ///< scale by alpha / √rank (Kalajdzievski, 2023), not by alpha / rank

  /// Module names, or their endings after a dot, as in PEFT: "q_proj" is in every layer,
  /// "layers.0.mlp.up_proj" is one, and "lm_head" is the head. The default is every linear layer of
  /// attention and of the gated MLP. Its names also stand for modules that a family calls otherwise
  /// or has joined, such as Phi's "qkv_proj". Attention's four names together also stand for
  /// recurrent layers, and the MLP's three for experts. "all-linear" is every linear layer but the
  /// head.
  std::vector<std::string> targets = linear_names(ModelConfig{.layers = {LayerSpec{}}});
  std::uint64_t seed = 0;  ///< of A's starting values

  /// Other ranks and alphas for the modules with these endings. The first that fits counts.
  std::vector<std::pair<std::string, Index>> rank_pattern{};
  std::vector<std::pair<std::string, double>> alpha_pattern{};

  void fields(auto& visit) {
    visit("rank", rank);
    visit("alpha", alpha);
    visit("rslora", rslora);
    visit("targets", targets);
    visit("seed", seed);
    visit("rank_pattern", rank_pattern);
    visit("alpha_pattern", alpha_pattern);
  }

  double scale() const { return scale(rank, alpha); }

  double scale(Index own_rank, double own_alpha) const {
    const auto divisor = static_cast<double>(own_rank);
    return own_alpha / (rslora ? std::sqrt(divisor) : divisor);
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

inline std::vector<std::string> names_of(Job job) {
  return job == Job::attention ? linear_names(AttentionSpec{}) : linear_names(GatedMlpSpec{});
}

/// "down_proj" alone is the MLP's, as in PEFT, and not the experts'.
inline bool names_site(std::string_view target, const Site& site) {
  return target == site.role || ((site.experts == 0 || target.size() >= site.name.size()) &&
                                 names_module(target, module_name(site)));
}

/// Where one site's A [inputs, rank] and B [rank, outputs] stand among an adapter's parameters.
/// Both are the transposes of PEFT's, so that the forward products read them in place. Experts have
/// a pair each, one after the other.
struct LoraPlace {
  Site site;
  Index offset = -1;  // negative where the site is not adapted
  Index rank = 0;
  double alpha = 0;
  double scale = 0;

  Index pair_size() const { return rank * (site.inputs + site.outputs); }

  /// Whether it is adapted, and the first piece of its module, whose matrices the others share.
  bool opens_pair() const { return offset >= 0 && site.opens_module(); }
};

template <class T>
struct LoraPair {
  MatrixView<T> a;
  MatrixView<T> b;
};

template <class Value>
Value pattern_value(const std::vector<std::pair<std::string, Value>>& pattern,
                    std::string_view module, Value otherwise) {
  const auto found = std::ranges::find_if(
      pattern, [&](const auto& entry) { return names_module(entry.first, module); });
  return found == pattern.end() ? otherwise : found->second;
}

struct LoraLayout {
  std::vector<LoraPlace> places;  // by Site::index
  Index size = 0;

  LoraLayout(const ModelConfig& model, LoraConfig lora) {
    require(!lora.targets.empty(), "LoRA: there are no targets");
    if (std::erase(lora.targets, "all-linear") > 0) {
      std::ranges::move(linear_names(model), std::back_inserter(lora.targets));
    }
    std::map<Job, std::vector<std::string>> jobs;  // those whose names are all targets
    for (const Job job : {Job::attention, Job::mlp}) {
      const auto is_target = [&](auto& name) { return std::ranges::count(lora.targets, name) > 0; };
      if (std::vector<std::string> names = names_of(job); std::ranges::all_of(names, is_target)) {
        jobs[job] = std::move(names);
      }
    }
    for (const Site& site : sites_of(model)) {
      const bool named =
          jobs.contains(site.job) ||
          std::ranges::any_of(lora.targets, [&](auto& target) { return names_site(target, site); });
      places.push_back(site.opens_module() ? opening(lora, site, named) : piece(site, named));
    }
    const auto check_name = [&](std::string_view what, const std::string& name, bool is_target) {
      const bool known = std::ranges::any_of(places, [&](const LoraPlace& place) {
        const auto job = jobs.find(place.site.job);
        return is_target ? names_site(name, place.site) ||
                               (job != jobs.end() && std::ranges::count(job->second, name) > 0)
                         : names_module(name, module_name(place.site));
      });
      if (!known) {
        fail("LoRA: ", what, " \"", name, "\" is no linear layer of this model; choose from ",
             join_names(linear_names(model)), " and lm_head", is_target ? ", or all-linear" : "");
      }
    };
    for (const std::string& target : lora.targets) {
      check_name("target", target, true);
    }
    for (const auto& [name, rank] : lora.rank_pattern) {
      check_name("rank_pattern's", name, false);
    }
    for (const auto& [name, alpha] : lora.alpha_pattern) {
      check_name("alpha_pattern's", name, false);
    }
  }

  bool adapts(const Site& site) const { return places[site.index].offset >= 0; }
  bool adapts_head() const { return places.back().offset >= 0; }

  /// The matrices of an adapted site's whole module, or of one expert, within the parameters or
  /// within their gradient.
  template <class T>
  LoraPair<T> pair(View<T> values, const Site& site, Index expert = 0) const {
    const Index offset = places[site.index].offset + expert * places[site.index].pair_size();
    const Index rank = places[site.index].rank;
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
                                          place.site.outputs == site.outputs &&
                                          place.site.experts == site.experts;
                                 });
    require(fits, "the adapter was made for a model of another shape");
  }

 private:
  LoraPlace opening(const LoraConfig& lora, const Site& site, bool adapted) {
    if (!adapted) {
      return {site};
    }
    const Index rank = pattern_value(lora.rank_pattern, module_name(site), lora.rank);
    const double alpha = pattern_value(lora.alpha_pattern, module_name(site), lora.alpha);
    check_range("LoRA: rank", rank, 1, 4096);
    check_positive("LoRA: alpha", alpha);
    LoraPlace place{site, size, rank, alpha, lora.scale(rank, alpha)};
    size += site.matrices() * place.pair_size();
    return place;
  }

  LoraPlace piece(const Site& site, bool adapted) const {
    LoraPlace place = *std::find_if(places.rbegin(), places.rend(), [&](const LoraPlace& before) {
      return before.site.name == site.name;
    });
    require(adapted == (place.offset >= 0), "LoRA: this model has ", place.site.role, " and ",
            site.role, " in one matrix, so both or neither are targets; its name is ", site.name);
    place.site = site;
    return place;
  }
};

}  // namespace detail

/// How many parameters such an adapter has on such a model.
inline Index parameter_count(const ModelConfig& model, const LoraConfig& lora) {
  return detail::LoraLayout(model, lora).size;
}

}  // namespace cohort
