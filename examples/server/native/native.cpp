// Sessions, training runs and checkpoints.
#include "native/native.hpp"

namespace cohort::server::native {
namespace {

std::shared_ptr<Session> session_in_body(const Call& call) {
  return call.service.sessions.find(call.tenant(), call.body["session_id"]);
}

Json describe_run(const Run& run) {
  return {{"training_run_id", run.id},  {"base_model", run.base_model},
          {"model_owner", run.tenant},  {"is_lora", true},
          {"lora_rank", run.lora.rank}, {"last_request_time", format_time(run.used)}};
}

Json list_runs(const Call& call) {
  const Page page{call.body["limit"], call.body["offset"]};
  Json runs = Json::array();
  for (const Run& run : call.service.runs.list(call.tenant(), page)) {
    runs.push_back(describe_run(run));
  }
  const Index total = call.service.runs.count(call.tenant());
  return {{"training_runs", runs},
          {"cursor", {{"limit", page.limit}, {"offset", page.offset}, {"total_count", total}}}};
}

Json list_checkpoints(const Call& call) {
  const Run run = call.service.runs.find(call.tenant(), call.request.parts.at("run_id"));
  Json list = Json::array();
  for (const Saved& saved : call.service.checkpoints.list(call.tenant(), run.id)) {
    list.push_back({{"checkpoint_id", concat(saved.id.kind, '/', saved.id.name)},
                    {"checkpoint_type", saved.id.kind == "weights" ? "training" : "sampler"},
                    {"time", format_time(saved.created)},
                    {"size_bytes", saved.bytes},
                    {"public", saved.published},
                    {"twinkle_path", twinkle_path(saved.id)},
                    {"base_model", run.base_model},
                    {"is_lora", true},
                    {"lora_rank", run.lora.rank}});
  }
  std::reverse(list.begin(), list.end());
  return {{"checkpoints", list}};
}

CheckpointId checkpoint_in_path(const Call& call) {
  const auto& parts = call.request.parts;
  return parse_checkpoint_path(
      concat("twinkle://", parts.at("run_id"), '/', parts.at("checkpoint_id")));
}

}  // namespace

void add_routes(Api& api) {
  api.serve("create_session", [](Call& call) -> Json {
    Json details{{"user_metadata", call.body.value("metadata", Json::object())}};
    for (Json& value : details["user_metadata"]) {  // Tinker's listing takes only strings
      value = value.is_string() ? value : Json(value.dump());
    }
    return {{"session_id", call.service.sessions.create(call.tenant(), details)->id},
            {"timeout_seconds", call.service.config.timeouts.session}};
  });
  api.serve("session_heartbeat", [](Call& call) {
    session_in_body(call)->heartbeat();
    return Json();
  });
  api.serve("finish_session", [](Call& call) {
    call.service.sessions.end(session_in_body(call)->id, "was finished");
    return Json();
  });
  api.serve("capabilities", [](Call& call) {
    Json reply;
    for (const auto& model : call.service.models()) {
      for (const std::string& name : model->names()) {
        reply["supported_models"].push_back(Json{{"model_name", name}});
      }
    }
    return reply;
  });
  api.serve("list_runs", list_runs);
  api.serve("get_run", [](Call& call) {
    return describe_run(call.service.runs.find(call.tenant(), call.request.parts.at("run_id")));
  });
  api.serve("list_checkpoints", list_checkpoints);
  api.serve("delete_checkpoint", [](Call& call) -> Json {
    const CheckpointId id = checkpoint_in_path(call);
    call.service.checkpoints.remove(call.tenant(), id);
    return {{"success", true}, {"message", twinkle_path(id) + " is deleted"}};
  });
  api.serve("checkpoint_path", [](Call& call) -> Json {
    const Saved saved = call.service.checkpoints.find(call.tenant(), checkpoint_in_path(call));
    return {{"path", twinkle_path(saved.id)}, {"twinkle_path", twinkle_path(saved.id)}};
  });
  api.serve("weights_info", [](Call& call) {
    const CheckpointId id = parse_checkpoint_path(call.body["twinkle_path"]);
    return describe_run(call.service.checkpoints.find(call.tenant(), id).run);
  });
  add_model_routes(api);
  add_sampler_routes(api);
  add_object_routes(api);
}

}  // namespace cohort::server::native
