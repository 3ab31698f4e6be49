// The adapters that the configuration names: what each says of its base, and which model that is.
#pragma once

#include "service/catalogue.hpp"

namespace cohort::server {

struct AdapterPlan {
  ServedAdapter given{};
  BaseRecord base{};
};

/// Refuses a name that is unfit or is given twice, and a path that holds no adapter.
std::vector<AdapterPlan> plan_adapters(const Config&);

/// The configuration's models. A hub's model that has no revision, and that the state has not
/// served, is at the commit on which its first adapter was trained.
std::vector<ServedModel> models_for(const std::vector<AdapterPlan>&, const Config&,
                                    Database& state);

/// The place of the adapter's model. Refuses an adapter that was trained on other weights, that
/// could be of several models, or that has a model's name.
std::size_t choose_base(const AdapterPlan&, const std::vector<ModelPlan>&);

}  // namespace cohort::server
