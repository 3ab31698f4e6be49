#include "service/served_adapters.hpp"

#include <set>

#include "cohort/io/peft.hpp"
#include "service/common.hpp"

namespace cohort::server {

std::vector<AdapterPlan> plan_adapters(const Config& config) {
  std::vector<AdapterPlan> plans;
  std::set<std::string> names;
  for (const ServedAdapter& given : config.adapters) {
    const std::string& name = given.name;
    const std::string in_utf8 =
        Json::parse(Json(name).dump(-1, ' ', false, Json::error_handler_t::replace));
    require(!name.empty() && name.size() <= 200 && name.find("://") == std::string::npos &&
                printable(in_utf8) == name,
            "the adapter name ", quote(in_utf8),
            " is not allowed: use 1 to 200 bytes of printable text, without ://");
    require(names.insert(name).second, "the name ", quote(name), " is served twice");
    const std::filesystem::path folder = given.path;
    std::error_code ignored;
    require(std::filesystem::exists(folder / "adapter_config.json", ignored), "the adapter ",
            quote(name), ": there is no ", (folder / "adapter_config.json").string(),
            "; give a PEFT folder, such as a run's adapter/");
    plans.push_back({given, read_adapter_base(folder)});
  }
  return plans;
}

std::vector<ServedModel> models_for(const std::vector<AdapterPlan>& adapters, const Config& config,
                                    Database& state) {
  std::vector<ServedModel> models = config.models;
  for (ServedModel& model : models) {
    const auto is_own = [&](const AdapterPlan& adapter) {
      const std::string& wanted = adapter.given.model;
      return adapter.base.name == model.model && !adapter.base.commit.empty() &&
             (wanted.empty()
                  ? std::ranges::count(models, adapter.base.commit, &ServedModel::revision) == 0
                  : wanted == (model.name.empty() ? model.model : model.name) ||
                        std::ranges::count(model.aliases, wanted) > 0);
    };
    const auto first = std::ranges::find_if(adapters, is_own);
    if (first != adapters.end() && model.revision.empty() && is_unpinned(model, state)) {
      model.revision = first->base.commit;
    }
  }
  return models;
}

std::size_t choose_base(const AdapterPlan& adapter, const std::vector<ModelPlan>& models) {
  const ServedAdapter& given = adapter.given;
  const BaseRecord& base = adapter.base;
  const std::string what = concat("the adapter ", quote(given.name), " in ", given.path);
  std::vector<std::string> offered;
  std::vector<std::size_t> fitting;
  for (std::size_t i = 0; i < models.size(); ++i) {
    const ModelConfig& config = models[i].config;
    const auto is_called = [&](const std::string& name) {
      return name == config.name || std::ranges::count(models[i].names, name) > 0;
    };
    require(!is_called(given.name), what, " has the name of a model; choose another");
    if (given.model.empty() || std::ranges::count(models[i].names, given.model) > 0) {
      offered.push_back(models[i].names[0] + (config.commit.empty() ? "" : " at " + config.commit));
      const bool is_chosen = models.size() == 1 || !given.model.empty();
      if (base.fingerprint.empty() ? is_chosen || is_called(base.name)
                                   : base.fingerprint == config.fingerprint) {
        fitting.push_back(i);
      }
    }
  }
  require(!offered.empty(), what, " is for the model ", quote(given.model),
          ", which is not served");
  if (fitting.empty() && !base.fingerprint.empty()) {
    fail<OtherBaseError>(what, " was trained on other weights than those of ", join_names(offered),
                         "; serve the model ", base.name,
                         base.commit.empty() ? " as it was then" : " with revision ", base.commit);
  }
  require(fitting.size() == 1, what, " does not tell which of ", join_names(offered),
          " is its base; list it under adapters in the configuration, with its model");
  return fitting[0];
}

}  // namespace cohort::server
