// The routes of a model's adapters.
#include "native/learner.hpp"
#include "native/native.hpp"

namespace cohort::server::native {
namespace {

std::string adapter_key(const Call& call, const std::string& name) {
  return concat(call.session->id, ":adapter:", call.model().names()[0], '\n', name);
}

std::shared_ptr<Learner> learner_of(const Call& call) {
  std::shared_ptr<Learner> learner = find_learner(call, call.body["adapter_name"]);
  if (!learner) {
    refuse_adapter(call.body["adapter_name"]);
  }
  return learner;
}

Json add_adapter(const Call& call) {
  const std::string name = call.body["adapter_name"];
  require(!find_learner(call, name), "the adapter ", quote(name), " exists already");
  const Json& config = call.body["config"];
  const std::string served = call.model().revision().empty() ? "main" : call.model().revision();
  const std::string revision = config.value("revision", served);
  require(revision == served || revision == call.model().config().commit, "config.revision is ",
          quote(revision), ", but the model is served at ", served,
          "; leave it out, or set revision in the server's configuration");
  LoraConfig lora{.rank = config["r"],
                  .alpha = config["lora_alpha"],
                  .rslora = config["use_rslora"],
                  .seed = call.body["seed"]};
  if (config["target_modules"].is_array()) {
    lora.targets = config["target_modules"];
    require(lora.targets.size() <= 4096, "there may be at most 4096 target_modules");
  } else {
    lora.targets = linear_names(call.model().config());
  }
  const NewTrainee wanted{concat(call.session->id, ':', random_id().substr(0, 12)),
                          call.model().names()[0],
                          lora,
                          {{"adapter_name", name}}};
  const auto trainee = await<std::shared_ptr<Trainee>>(
      [&](auto callback) { call.service.create_trainee(call.session, wanted, callback); });
  call.session->keep(adapter_key(call, name),
                     std::make_shared<Learner>(trainee, call.body["gradient_accumulation_steps"]));
  return {{"status", "ok"}, {"adapter_name", name}};
}

}  // namespace

std::shared_ptr<Learner> find_learner(const Call& call, const std::string& name) {
  return call.session->find<Learner>(adapter_key(call, name));
}

void refuse_adapter(const std::string& name) {
  refuse(Cause::not_found, "this session has no adapter ", quote(name),
         " on this model; it was never added, or was removed");
}

void add_model_routes(Api& api) {
  api.serve("find_model", [](Call& call) {
    call.model();
    return Json();
  });
  api.serve("add_adapter", add_adapter);
  api.serve("remove_adapter", [](Call& call) {
    learner_of(call);
    call.session->drop(adapter_key(call, call.body["adapter_name"]));
    return Json();
  });
  // The description admits only what every adapter has already.
  for (const char* name : {"set_processor", "add_metric"}) {
    api.serve(name, [](Call& call) {
      learner_of(call);
      return Json();
    });
  }

  using Method = std::pair<const char*, Json (Learner::*)(const Call&)>;
  for (const Method& method : {Method{"set_template", &Learner::set_template},
                               {"set_loss", &Learner::set_loss},
                               {"set_optimizer", &Learner::set_optimizer},
                               {"set_lr_scheduler", &Learner::set_lr_scheduler},
                               {"forward", &Learner::forward},
                               {"forward_only", &Learner::forward_only},
                               {"calculate_loss", &Learner::calculate_loss},
                               {"backward", &Learner::backward},
                               {"forward_backward", &Learner::forward_backward},
                               {"clip_grad_norm", &Learner::clip_grad_norm},
                               {"step", &Learner::step},
                               {"zero_grad", &Learner::zero_grad},
                               {"lr_step", &Learner::lr_step},
                               {"clip_grad_and_step", &Learner::clip_grad_and_step},
                               {"calculate_metric", &Learner::calculate_metric},
                               {"get_train_configs", &Learner::get_train_configs},
                               {"save", &Learner::save},
                               {"load", &Learner::load},
                               {"resume", &Learner::resume}}) {
    api.serve(method.first, [act = method.second](Call& call) {
      const std::shared_ptr<Learner> learner = learner_of(call);
      const std::lock_guard lock(learner->mutex);
      return std::invoke(act, *learner, call);
    });
  }
}

}  // namespace cohort::server::native
