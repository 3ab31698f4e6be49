// SGLang's native /generate.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cohort/io/remote/peft_protocol.hpp"

namespace cohort::detail {

class SglangProtocol final : public PeftProtocol {
 public:
  SglangProtocol(ModelConfig model, RemoteOptions options)
      : PeftProtocol(std::move(model), std::move(options), "") {}

  void connect() override { served_model(); }

  // Its log-probs come after the temperature and before the filters, as ours do.
  void check(const SamplingOptions& /*options*/) const override {}

  RemoteCall call_for(const RemoteAsk& ask) const override {
    const SamplingOptions& options = ask.options;
    Json body{{"input_ids", ask.tokens},
              {"return_logprob", true},
              {"sampling_params",
               {{"max_new_tokens", options.max_tokens},
                {"temperature", options.temperature},
                {"top_k", options.top_k > 0 ? options.top_k : -1},
                {"top_p", options.top_p},
                {"min_p", options.min_p},
                {"repetition_penalty", 1.0},
                {"ignore_eos", options.ignore_eos},
                {"stop_token_ids", options.stop_tokens},
                {"stop", options.stop_strings},
                {"sampling_seed", options.seed}}}};
    if (ask.adapted) {
      body["lora_path"] = adapter_name();
    }
    return {"/generate", std::move(body)};
  }

  RemoteDraw read(const Json& reply, const RemoteAsk& /*ask*/) const override {
    const std::string what = name();
    const auto meta = field<Json>(reply, "meta_info", what);
    if (field<std::string>(field<Json>(meta, "finish_reason", what), "type", what) == "abort") {
      return {.aborted = true};
    }
    RemoteDraw draw{.cached_tokens = field<Index>(meta, "cached_tokens", what, 0)};
    for (const auto& entry :
         field<std::vector<std::vector<Json>>>(meta, "output_token_logprobs", what)) {
      const auto entry_name = [&] { return what + ": a value in output_token_logprobs"; };
      require(entry.size() >= 2, entry_name(), " is not [log-prob, id, text]");
      draw.logprobs.emplace_back(convert_json<double>(entry[0], entry_name));
      draw.tokens.push_back(convert_json<Token>(entry[1], entry_name));
    }
    return draw;
  }

  bool has_forgotten(const HttpResponse& reply) const override {
    return reply.says("has never been loaded");
  }
};

}  // namespace cohort::detail
