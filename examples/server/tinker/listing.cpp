// The routes of the SDK's REST client: sessions, training runs and checkpoints.
#include "tinker/tinker.hpp"

namespace cohort::server {
namespace {

Page read_page(const HttpRequest& request) {
  require(!request.query.contains("project_id"), "projects are not served");
  return {request.count("limit", 100), request.count("offset", 0)};
}

Json cursor_json(Page page, Index total) {
  return {{"offset", page.offset}, {"limit", page.limit}, {"total_count", total}};
}

Json checkpoint_json(const Saved& saved) {
  const std::string& kind = saved.id.kind;
  return {{"checkpoint_id", concat(kind, '/', saved.id.name)},
          {"checkpoint_type", kind == "weights" ? "training" : kind.substr(0, kind.find('_'))},
          {"time", format_time(saved.created)},
          {"tinker_path", tinker_path(saved.id)},
          {"base_model", saved.run.base_model},
          {"size_bytes", saved.bytes},
          {"public", saved.published},
          {"expires_at", saved.expires ? Json(format_time(*saved.expires)) : Json()},
          {"user_metadata", saved.metadata}};
}

Json checkpoints_json(const std::vector<Saved>& all) {
  Json list = Json::array();
  std::ranges::transform(all, std::back_inserter(list), checkpoint_json);
  return list;
}

Json run_json(Service& service, const Tenant& tenant, const Run& run) {
  const std::vector<Saved> saved = service.checkpoints.list(tenant, run.id);
  const auto last = [&](std::string_view kind) {
    const auto found =
        std::ranges::find_if(saved, [&](const Saved& one) { return one.id.kind == kind; });
    return found == saved.end() ? Json() : checkpoint_json(*found);
  };
  return {
      {"training_run_id", run.id},          {"base_model", run.base_model},
      {"model_owner", run.tenant},          {"is_lora", true},
      {"lora_rank", run.lora.rank},         {"last_request_time", format_time(run.used)},
      {"last_checkpoint", last("weights")}, {"last_sampler_checkpoint", last("sampler_weights")},
      {"user_metadata", run.metadata}};
}

Json list_runs(Service& service, const HttpRequest& request) {
  const Page page = read_page(request);
  Json runs = Json::array();
  for (const Run& run : service.runs.list(*request.tenant, page)) {
    runs.push_back(run_json(service, *request.tenant, run));
  }
  return {{"training_runs", runs},
          {"cursor", cursor_json(page, service.runs.count(*request.tenant))}};
}

Json get_run(Service& service, const HttpRequest& request) {
  return run_json(service, *request.tenant,
                  service.runs.find(*request.tenant, request.parts.at("run")));
}

Json list_run_checkpoints(Service& service, const HttpRequest& request) {
  const Run run = service.runs.find(*request.tenant, request.parts.at("run"));
  const Page page{request.count("limit", -1), request.count("offset", 0)};
  return {
      {"checkpoints", checkpoints_json(service.checkpoints.list(*request.tenant, run.id, page))}};
}

Json list_checkpoints(Service& service, const HttpRequest& request) {
  const Page page = read_page(request);
  return {{"checkpoints", checkpoints_json(service.checkpoints.list(*request.tenant, {}, page))},
          {"cursor", cursor_json(page, service.checkpoints.count(*request.tenant))}};
}

Json describe_weights(Service& service, const HttpRequest& request) {
  const CheckpointId id = parse_tinker_path(argument<std::string>(request.json(), "tinker_path"));
  const Run run = service.checkpoints.find(*request.tenant, id).run;
  Json info = {{"base_model", run.base_model}, {"is_lora", true}, {"lora_rank", run.lora.rank}};
  for (const auto& [flag, targets] : kLoraFlags) {
    info[flag] = std::ranges::count(run.lora.targets, targets[0]) > 0;
  }
  return info;
}

Json list_sessions(Service& service, const HttpRequest& request) {
  const Page page = read_page(request);
  return {{"sessions", service.sessions.list(*request.tenant, page.limit, page.offset)}};
}

Json get_session(Service& service, const HttpRequest& request) {
  const std::string& id = request.parts.at("session");
  Json session = service.sessions.details(*request.tenant, id);
  session["training_run_ids"] = service.runs.of_session(id);
  session["sampler_ids"] = Json::array();
  for (const Json& row : service.state.database().query(
           "SELECT id FROM samplers WHERE session = ? ORDER BY rowid", {id})) {
    session["sampler_ids"].push_back(row["id"]);
  }
  return session;
}

}  // namespace

void add_listing_routes(Service& service, Router& router) {
  const auto show = [&](const char* method, const char* path,
                        Json (*make)(Service&, const HttpRequest&)) {
    router.add({method, concat("/api/v1/", path), [&service, make](const HttpRequest& request) {
                  return json_response(make(service, request));
                }});
  };
  show("GET", "training_runs", list_runs);
  show("GET", "training_runs/{run}", get_run);
  show("GET", "training_runs/{run}/checkpoints", list_run_checkpoints);
  show("GET", "checkpoints", list_checkpoints);
  show("POST", "weights_info", describe_weights);
  show("GET", "sessions", list_sessions);
  show("GET", "sessions/{session}", get_session);

  using Request = const HttpRequest&;
  const auto change = [&](const char* method, const char* ending,
                          std::function<void(Request)> act) {
    router.add({method, concat(kCheckpointRoute, ending), [act](Request request) {
                  act(request);
                  return HttpResponse{204};
                }});
  };
  Checkpoints& all = service.checkpoints;
  change("DELETE", "",
         [&](Request request) { all.remove(*request.tenant, checkpoint_of(request)); });
  change("POST", "/publish",
         [&](Request request) { all.publish(*request.tenant, checkpoint_of(request), true); });
  change("DELETE", "/publish",
         [&](Request request) { all.publish(*request.tenant, checkpoint_of(request), false); });
  change("PUT", "/ttl", [&](Request request) {
    all.set_lifetime(*request.tenant, checkpoint_of(request), read_lifetime(request.json()));
  });
}

}  // namespace cohort::server
