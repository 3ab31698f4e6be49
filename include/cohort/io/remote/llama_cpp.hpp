// llama.cpp's /completion. It reads adapters only as a model starts, so to take a new one the
// server must be a router, which can restart the model.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "cohort/io/gguf/adapter.hpp"
#include "cohort/io/remote/protocol.hpp"

namespace cohort::detail {

/// Gives each token its log-prob from `listed`, which leaves some tokens out. Where equal ids leave
/// in doubt which one is meant, the token gets none.
inline std::vector<std::optional<double>> align_logprobs(const std::vector<Token>& tokens,
                                                         const std::vector<ScoredToken>& listed,
                                                         std::string_view what) {
  std::vector<Index> earliest;
  for (Index t = 0; t < std::ssize(tokens) && earliest.size() < listed.size(); ++t) {
    if (tokens[t] == listed[earliest.size()].token) {
      earliest.push_back(t);
    }
  }
  require(earliest.size() == listed.size(), what, " gave log-probs of tokens that it did not draw");
  std::vector<std::optional<double>> logprobs(tokens.size());
  for (Index t = std::ssize(tokens) - 1, i = std::ssize(listed) - 1; i >= 0; --t) {
    if (tokens[t] == listed[i].token) {
      logprobs[t] = earliest[i] == t ? std::optional(listed[i].logprob) : std::nullopt;
      --i;
    }
  }
  return logprobs;
}

class LlamaCppProtocol final : public RemoteProtocol {
 public:
  using RemoteProtocol::RemoteProtocol;

  // Only a model that runs can tell the size of its slots.
  RemoteRoom connect() override {
    const Json entry = served_model();
    base_ = field<std::string>(entry, "id", name());
    const auto status = field<Json>(entry, "status", name(), Json::object());  // a router's
    const auto state = field<std::string>(status, "value", name(), "loaded");
    const auto arguments = field<std::vector<std::string>>(status, "args", name(), {});
    const auto flag = std::ranges::find(arguments, "--lora");
    servers_file_ = arguments.end() - flag >= 2 ? flag[1] : "";
    // The model cannot start without the file, even to serve the base, nor with one that a run on
    // another base has left.
    if (!options().folder.empty() && reads_our_file() &&
        (state == "unloaded" || !std::filesystem::exists(file()))) {
      const LoraConfig blank{.rank = 1};
      save_gguf_adapter(model(), {blank, std::vector<float>(LoraLayout(model(), blank).size)},
                        file());
    }
    if (state == "unloaded" || state == "loading") {
      load_again();
    }
    const Json props = parse_json(send({"/props?model=" + percent_encoded(base_)}), name());
    slots_ = field<int>(props, "total_slots", name());
    return {
        field<Index>(field<Json>(props, "default_generation_settings", name()), "n_ctx", name())};
  }

  // The slots divide the context between them, in multiples of 256 tokens.
  std::string flags_for(Index tokens) const override {
    return concat("--parallel ", slots_, " --ctx-size ", slots_ * round_up(tokens, 256));
  }

  // Its log-probs come either before both the temperature and the filters, or after both.
  void check(const SamplingOptions& options) const override {
    require(!is_tempered(options) || !is_filtered(options), "sample: at temperature ",
            options.temperature,
            ", top_k, top_p and min_p would change llama.cpp's log-probs; leave them off");
  }

  // It has no stop tokens, and under ignore_eos never draws an end token, so the sampler applies
  // those rules. Its own parser of the text would fail the request on broken UTF-8. It may abort
  // when it takes back cached tokens of a recurrent layer.
  RemoteCall call_for(const RemoteAsk& ask) const override {
    const SamplingOptions& options = ask.options;
    constexpr const char* kNoParser = R"({"parsers":[{"type":"epsilon"}],"rules":{},"root":0})";
    return {"/completion",
            {{"model", base_},
             {"prompt", ask.tokens},
             {"lora", Json::array({{{"id", 0}, {"scale", ask.adapted ? 1.0 : 0.0}}})},
             {"cache_prompt", reuses_prompts_},
             {"n_predict", options.max_tokens},
             {"samplers", {"temperature", "top_k", "top_p", "min_p"}},
             {"temperature", options.temperature},
             {"top_k", std::min(options.top_k, model().vocabulary)},
             {"top_p", options.top_p},
             {"min_p", options.min_p},
             {"seed", options.seed},
             {"stop", options.stop_strings},
             {"chat_parser", kNoParser},
             {"n_probs", 1},
             {"post_sampling_probs", is_tempered(options)},
             {"return_tokens", true},
             {"response_fields", {"tokens", "completion_probabilities", "timings"}}},
            options.max_tokens};
  }

  // It lists no token that ends in the middle of a UTF-8 character, nor those of a stop string.
  RemoteDraw read(const Json& reply, const RemoteAsk& ask) const override {
    const std::string what = name();
    const auto tokens = field<std::vector<Token>>(reply, "tokens", what);
    const auto listed = scored(reply, "completion_probabilities", is_tempered(ask.options));
    const auto timings = field<Json>(reply, "timings", what, Json::object());
    return {tokens, align_logprobs(tokens, listed, what),
            field<Index>(timings, "cache_n", what, 0)};
  }

  // Forces a whole character, and looks for the token among the alternatives to it, which the bias
  // does not touch. A temperature takes the whole vocabulary.
  double missing_logprob(const RemoteAsk& ask, Token token) override {
    constexpr Index kFew = 64;
    const bool tempered = is_tempered(ask.options);
    RemoteCall call = call_for({ask.tokens, {.max_tokens = 1, .temperature = 0}, ask.adapted});
    call.body["logit_bias"] = Json::array({Json::array({"a", 1e4})});
    for (const Index count : {tempered ? model().vocabulary : kFew, model().vocabulary}) {
      call.body["n_probs"] = call.listed_tokens = count;
      const auto steps = field<std::vector<Json>>(parse_json(send(call), name()),
                                                  "completion_probabilities", name());
      const auto top = scored(steps.empty() ? Json() : steps[0], "top_logprobs", false);
      const auto found = std::ranges::find(top, token, &ScoredToken::token);
      if (found != top.end()) {
        return tempered ? temper(found->logprob, top, ask.options.temperature) : found->logprob;
      }
    }
    return RemoteProtocol::missing_logprob(ask, token);
  }

  void load(const AdapterSnapshot& adapter) override {
    require(reads_our_file(), name(), " cannot take new adapters; start it as a router, with ",
            "--models-dir DIR --lora ", file().string());
    save_gguf_adapter(model(), adapter, file());
    send({"/models/unload", {{"model", base_}}}, {"is not running"});
    if (!await("unloaded", "")) {
      fail<Error>(name(), " did not stop ", base_, " within ", options().timeout_seconds, " s");
    }
    load_again();
  }

  bool has_forgotten(const HttpResponse& reply) const override {
    return reply.says("model is not loaded");
  }

  void load_again() override {
    send({"/models/load", {{"model", base_}}}, {"is already running"});
    // The router may go on calling a model that has failed "loading".
    if (!await("loaded", "loading")) {
      fail<Error>(name(), " could not start ", base_, servers_file_.empty() ? "" : " with ",
                  servers_file_, " within ", options().timeout_seconds,
                  " s; see its log, and check its base model");
    }
  }

 private:
  std::filesystem::path file() const { return folder() / "adapter.gguf"; }

  bool reads_our_file() const {
    return servers_file_.starts_with('/') && std::filesystem::weakly_canonical(servers_file_) ==
                                                 std::filesystem::weakly_canonical(file());
  }

  std::vector<ScoredToken> scored(const Json& object, const char* key, bool as_chances) const {
    const std::string what = name();
    std::vector<ScoredToken> list;
    for (const Json& entry : field<std::vector<Json>>(object, key, what, {})) {
      const auto value = field<double>(entry, as_chances ? "prob" : "logprob", what);
      list.push_back({field<Token>(entry, "id", what), as_chances ? std::log(value) : value});
    }
    return list;
  }

  static double temper(double logprob, const std::vector<ScoredToken>& all, double temperature) {
    const double highest = all.front().logprob;
    double sum = 0;
    for (const ScoredToken& one : all) {
      sum += std::exp((one.logprob - highest) / temperature);
    }
    return (logprob - highest) / temperature - std::log(sum);
  }

  // Whether the model reaches `goal` in time, by way of no state but `way` if that is given.
  bool await(std::string_view goal, std::string_view way) {
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::duration<double>(options().timeout_seconds);
    while (true) {
      const auto status = field<Json>(served_model(), "status", name());
      const auto state = field<std::string>(status, "value", name());
      if (state == goal || (!way.empty() && state != way) || Clock::now() > end) {
        return state == goal;
      }
      sleep_unless_cancelled(std::chrono::milliseconds(25));
    }
  }

  bool reuses_prompts_ = !is_recurrent(model());
  Index slots_ = 1;
  std::string base_;
  std::string servers_file_;  // what the router passes to --lora
};

}  // namespace cohort::detail
