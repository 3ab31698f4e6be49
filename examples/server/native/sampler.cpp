// The routes of a model's sampler.
#include <set>

#include "api/drawing.hpp"
#include "native/learner.hpp"
#include "native/native.hpp"

namespace cohort::server::native {
namespace {

struct SamplerState {
  explicit SamplerState(const BaseModel& model) : encoder(model) {}

  std::mutex mutex;
  Template encoder;
  std::set<std::string> untrained;
  Policy opened;  // the last checkpoint, which so stays in memory
};

std::string sampler_key(const Call& call) {
  return concat(call.session->id, ":sampler:", call.model().names()[0]);
}

std::shared_ptr<SamplerState> sampler_of(const Call& call) {
  auto state = call.session->find<SamplerState>(sampler_key(call));
  if (!state) {
    call.session->keep(sampler_key(call), state = std::make_shared<SamplerState>(call.model()));
  }
  return state;
}

Policy choose_policy(const Call& call, SamplerState& state) {
  const auto open = [&](const std::string& path) {
    const Policy policy = call.service.adapters().contains(path)
                              ? call.service.policy(path)
                              : call.service.open(call.tenant(), parse_checkpoint_path(path));
    require(policy.model == &call.model(), quote(path), " is an adapter of ",
            policy.model->names()[0], ", not of ", call.model().names()[0]);
    return state.opened = policy;
  };
  if (const std::string path = call.body.value("adapter_uri", ""); !path.empty()) {
    return open(path);
  }
  const std::string name = call.body["adapter_name"];
  if (const std::shared_ptr<Learner> learner = find_learner(call, name)) {
    return learner->live();
  }
  if (!name.empty() && !state.untrained.contains(name)) {
    if (!call.service.adapters().contains(name)) {
      refuse_adapter(name);
    }
    return open(name);
  }
  return {&call.model()};
}

Request<> read_request(const Call& call, const Policy& policy) {
  const Json& params = call.body["sampling_params"];
  const Index outer = call.body["num_samples"];
  const Index inner = params["num_samples"];
  require(outer == 1 || inner == 1 || outer == inner, "num_samples is ", outer,
          ", but sampling_params.num_samples is ", inner);
  Request<> request{.samples = std::max(outer, inner), .options = read_sampling(params, policy)};
  request.options.max_tokens = params.value("max_tokens", request.options.max_tokens);
  if (const Index top = params.value("logprobs", Index{0}); top > 1) {
    request.options.top_logprobs = top;
  }
  if (params.contains("prompt_logprobs")) {
    request.prompt_scoring = PromptScoring{.top = params["prompt_logprobs"]};
  }
  return request;
}

OrderedJson pair_of(const ScoredToken& scored) {
  return OrderedJson::array({scored.token, scored.logprob});
}

/// The sampled token comes first at each position.
OrderedJson write_logprobs(const Completion& completion, Index top) {
  OrderedJson positions = OrderedJson::array();
  for (Index i = 0; i < std::ssize(completion.tokens); ++i) {
    positions[i].push_back(pair_of({completion.tokens[i], completion.logprobs[i]}));
    for (const ScoredToken& other : view(completion.top).slice(i * top, top)) {
      if (other.token != completion.tokens[i]) {
        positions[i].push_back(pair_of(other));
      }
    }
  }
  return positions;
}

/// A row to sample from.
struct Prompt {
  Row row;
  Encoded encoded;
  std::optional<OrderedJson> messages;  ///< before the reply's turn, if the row is a conversation
  ReplyReader reader;
};

Prompt read_prompt(Row row, const Template& encoder, const Policy& policy) {
  const std::string what = row.where();
  require(!row.fields.contains("attention_mask") ||
              std::ranges::count(row.fields["attention_mask"], Json(0)) == 0,
          what, " is padded, and a prompt must not be");
  Encoded encoded = encoder.fit_one(encoder.encode(row, true), what);
  OrderedJson messages = messages_before_reply(row);
  const bool is_chat = !messages.empty();
  ReplyOptions options{.continues = !is_chat};
  if (is_chat && messages.back().contains("prefix") && messages.back()["prefix"] == true) {
    options.prefix = messages_from_json(OrderedJson::array({messages.back()})).back();
    messages.erase(messages.size() - 1);
  }
  const std::optional<ChatRenderer>& chat = policy.text().renderer_in_use();
  ReplyReader reader(chat && is_chat ? chat->reply_syntax() : ReplySyntax(), policy.tokenizer(),
                     view(encoded.ids), std::move(options));
  return {std::move(row), std::move(encoded),
          is_chat ? std::optional(std::move(messages)) : std::nullopt, std::move(reader)};
}

OrderedJson write_sequence(const Completion& completion, Prompt prompt) {
  const TurnText turn = prompt.reader.text(view(completion.tokens));
  for (const Token token : completion.tokens) {
    prompt.encoded.append(token, true);
  }
  if (prompt.messages) {
    prompt.messages->push_back(messages_to_json({{"assistant", turn.text}})[0]);
    prompt.row.set("messages", std::move(*prompt.messages));
  }
  prompt.row.fields = prompt.encoded.into(std::move(prompt.row.fields));
  return {{"stop_reason", completion.stop_reason == StopReason::stop ? "stop" : "length"},
          {"tokens", completion.tokens},
          {"logprobs", nullptr},
          {"decoded", turn.written()},
          {"new_input_feature", fields_of(prompt.row)}};
}

void write_prompt_scores(OrderedJson& sample, const PromptScores& scores, Index top) {
  sample["prompt_logprobs"].push_back(nullptr);
  for (Index i = 0; i < std::ssize(scores.logprobs); ++i) {
    sample["prompt_logprobs"].push_back(scores.logprobs[i]);
    for (const ScoredToken& other : view(scores.top).slice(i * top, top)) {
      sample["topk_prompt_logprobs"][i + 1].push_back(pair_of(other));
    }
  }
}

HttpResponse sample_rows(const Call& call) {
  const std::shared_ptr<SamplerState> state = sampler_of(call);
  std::unique_lock lock(state->mutex);
  const Policy policy = choose_policy(call, *state);
  const Template encoder = state->encoder.for_policy(policy);
  lock.unlock();

  const Request<> request = read_request(call, policy);
  call.tenant().check_samples(request.samples);
  // Each sample's reply repeats its row.
  constexpr Index kMostRepeated = 256 * kMegabyte;
  require(std::ssize(call.request.body) * request.samples <= kMostRepeated,
          "the reply would be over ", kMostRepeated / kMegabyte, " MB; split the request");
  std::vector<Prompt> rows;
  std::vector<std::vector<Token>> prompts;
  for (Row& row : input_rows(call)) {
    rows.push_back(read_prompt(std::move(row), encoder, policy));
    prompts.push_back(rows.back().encoded.ids);
  }
  require(!prompts.empty(), "there are no inputs");

  const std::vector<Completion> completions =
      Drawing(call, policy, prompts, request, false).finish();
  OrderedJson samples;
  for (Index i = 0; i < std::ssize(completions); ++i) {
    const Index row = i / request.samples;
    OrderedJson& sample = samples[row];
    if (completions[i].sample == 0) {
      sample["prompt_token_ids"] = prompts[row];
      if (request.prompt_scoring) {
        write_prompt_scores(sample, completions[i].prompt, request.prompt_scoring->top);
      }
    }
    sample["sequences"].push_back(write_sequence(completions[i], rows[row]));
    if (call.body["sampling_params"].contains("logprobs")) {
      sample["sequences"].back()["logprobs"] =
          write_logprobs(completions[i], request.options.top_logprobs);
    }
  }
  return ordered_response({{"samples", std::move(samples)}});
}

}  // namespace

void add_sampler_routes(Api& api) {
  api.serve("create_sampler", [](Call& call) {
    sampler_of(call);
    return Json();
  });
  api.serve("remove_sampler", [](Call& call) {
    call.session->drop(sampler_key(call));
    return Json();
  });
  api.serve("set_sampler_template", [](Call& call) {
    const std::shared_ptr<SamplerState> state = sampler_of(call);
    const std::lock_guard lock(state->mutex);
    state->encoder = read_template(call);
    return Json();
  });
  api.serve("add_sampler_adapter", [](Call& call) -> Json {
    const std::shared_ptr<SamplerState> state = sampler_of(call);
    const std::lock_guard lock(state->mutex);
    require(std::ssize(state->untrained) < call.tenant().limits.adapters,
            "the sampler has its limit of ", state->untrained.size(), " adapters");
    state->untrained.insert(call.body["adapter_name"].get<std::string>());
    return {{"status", "ok"}, {"adapter_name", call.body["adapter_name"]}};
  });
  api.respond("sample", sample_rows);
}

}  // namespace cohort::server::native
