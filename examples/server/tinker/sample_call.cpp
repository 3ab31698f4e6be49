#include "tinker/sample_call.hpp"

#include "wire.pb.h"

namespace cohort::server {
namespace {

/// Refuses null, which is how the SDK sends NaN. Absent, it is 1.
double read_ratio(const Json& params, const char* key) {
  require(!params.contains(key) || !params[key].is_null(), key,
          " is null or NaN; it must be a finite number");
  return field<double>(params, key, "sampling_params", 1);
}

SamplingOptions read_options(const Json& params) {
  const char* what = "sampling_params";
  SamplingOptions options{
      .max_tokens = field<Index>(params, "max_tokens", what, std::numeric_limits<Token>::max()),
      .temperature = read_ratio(params, "temperature"),
      .top_k = field<Index>(params, "top_k", what, -1),
      .top_p = read_ratio(params, "top_p")};
  options.top_k = options.top_k == -1 ? 0 : options.top_k;
  const Json* seed = find_field(params, "seed", what);
  require(seed == nullptr || seed->is_number_integer(), "seed must be an integer");
  options.seed = seed == nullptr ? random_seed() : seed->get<std::uint64_t>();
  const Json* stop = find_field(params, "stop", what);
  if (stop != nullptr && stop->is_string()) {
    options.stop_strings = {stop->get<std::string>()};
  } else if (stop != nullptr && stop->is_array() && !stop->empty() && stop->front().is_string()) {
    options.stop_strings = field<std::vector<std::string>>(params, "stop", what);
  } else if (stop != nullptr) {
    options.stop_tokens = field<std::vector<Token>>(params, "stop", what);
    options.ignore_eos = options.stop_tokens.empty();
  }
  return options;
}

Index read_count(const Json& body, const char* key) {
  const auto count = field<Index>(body, key, "the request", 0);
  require(count >= 0, key, " is ", count, "; it must not be negative");
  return count;
}

/// The cells that ask for something, by row.
Ragged<Token> wanted_targets(const WireTensor& tensor, Index rows) {
  require(tensor.shape.size() == 2 && tensor.shape[0] == rows, tensor.what, " has the shape [",
          join_names(tensor.shape), "], but the prompt needs [", rows, ", K]");
  const std::vector<Token> ids = tensor.tokens(-1);
  const auto start = [&](Index row) {
    return ids.begin() + (tensor.sparse() ? tensor.row_offsets[row] : row * tensor.columns());
  };
  Ragged<Token> targets;
  for (Index row = 0; row < rows; ++row) {
    std::vector<Token> wanted(start(row), start(row + 1));
    std::erase(wanted, -1);
    targets.push_back(wanted);
  }
  return targets;
}

/// One value for each cell of the prompt's positions, with `empty` before the first that is shown.
template <class T>
std::vector<T> over_prompt(const SampleLayout& layout, const std::vector<T>& scored, Index columns,
                           T empty) {
  std::vector<T> cells(layout.first_shown * columns, empty);
  cells.insert(cells.end(), scored.end() - (layout.prompt_length - layout.first_shown) * columns,
               scored.end());
  return cells;
}

std::vector<double> prompt_logprobs(const SampleOutput& output) {
  return over_prompt<double>(output.layout, output.completions[0].prompt.logprobs, 1, NAN);
}

std::vector<ScoredToken> prompt_top(const SampleOutput& output) {
  return over_prompt(output.layout, output.completions[0].prompt.top, output.layout.prompt_top,
                     {0, -99999});
}

std::vector<double> target_logprobs(const SampleOutput& output) {
  std::vector<double> cells = output.layout.targets->values;
  auto next = output.completions[0].prompt.targets.begin();
  for (double& cell : cells) {
    cell = cell < 0 ? 0 : *next++;
  }
  return cells;
}

void write_top(wire::SampleReply::Top& to, const std::vector<ScoredToken>& top, Index columns) {
  to.set_tokens(pack<Token>(top, &ScoredToken::token));
  to.set_logprobs(pack<float>(top, &ScoredToken::logprob));
  to.set_columns(static_cast<std::uint32_t>(columns));
  to.set_rows(static_cast<std::uint32_t>(std::ssize(top) / columns));
}

void write_matrix(wire::Tensor& to, wire::Type type, std::string bytes, Index rows, Index columns) {
  to.set_type(type);
  to.set_dense(std::move(bytes));
  to.add_shape(rows);
  to.add_shape(columns);
}

std::string sample_message(const SampleOutput& output) {
  const SampleLayout& layout = output.layout;
  const Index rows = layout.prompt_length - 1;
  wire::SampleReply reply;
  for (const Completion& completion : output.completions) {
    wire::SampleReply::Sequence& sequence = *reply.add_sequences();
    sequence.set_cut_short(completion.stop_reason == StopReason::stop ? 0 : 1);
    sequence.set_tokens(pack<Token>(completion.tokens));
    sequence.set_logprobs(pack<float>(completion.logprobs));
    if (layout.sample_top > 0) {
      write_top(*sequence.mutable_top(), completion.top, layout.sample_top);
    }
  }
  reply.set_cached_tokens(static_cast<std::int32_t>(output.completions[0].cached_tokens));
  if (layout.prompt_logprobs) {
    reply.set_prompt_logprobs(pack<float>(prompt_logprobs(output)));
  }
  if (layout.prompt_top > 0) {
    write_top(*reply.mutable_prompt_top(), prompt_top(output), layout.prompt_top);
  }
  if (layout.targets) {
    wire::Tensor& tensor = *reply.mutable_target_logprobs();
    const std::string bytes = pack<float>(target_logprobs(output));
    write_matrix(tensor, wire::TYPE_F32, bytes, rows, layout.targets->columns());
    if (layout.targets->sparse()) {
      tensor.mutable_sparse()->set_values(bytes);
      tensor.mutable_sparse()->set_row_offsets(pack<Index>(layout.targets->row_offsets));
      tensor.mutable_sparse()->set_columns(pack<Index>(layout.targets->value_columns));
    }
  }
  if (layout.draws > 0) {
    const std::vector<ScoredToken>& drawn = output.completions[0].prompt.drawn;
    write_matrix(*reply.mutable_drawn()->mutable_tokens(), wire::TYPE_I64,
                 pack<Index>(drawn, &ScoredToken::token), rows, layout.draws);
    write_matrix(*reply.mutable_drawn()->mutable_logprobs(), wire::TYPE_F32,
                 pack<float>(drawn, &ScoredToken::logprob), rows, layout.draws);
  }
  return reply.SerializeAsString();
}

Json sample_json(const SampleOutput& output) {
  const SampleLayout& layout = output.layout;
  require(layout.sample_top == 0 && layout.draws == 0 && !layout.targets,
          "topk_sample_logprobs, prompt_alt_tokens_k and target_prompt_logprobs have no JSON form; "
          "accept ",
          kProtobuf);
  Json reply = {{"type", "sample"}};
  for (const Completion& completion : output.completions) {
    reply["sequences"].push_back(
        {{"stop_reason", completion.stop_reason == StopReason::stop ? "stop" : "length"},
         {"tokens", completion.tokens},
         {"logprobs", completion.logprobs}});
  }
  if (layout.prompt_logprobs) {
    reply["prompt_logprobs"] = prompt_logprobs(output);  // NaN is written as null
  }
  if (layout.prompt_top > 0) {
    const std::vector<ScoredToken> top = prompt_top(output);
    std::vector<Json> rows(layout.prompt_length);
    for (Index i = layout.first_shown * layout.prompt_top; i < std::ssize(top); ++i) {
      rows[i / layout.prompt_top].push_back({top[i].token, top[i].logprob});
    }
    reply["topk_prompt_logprobs"] = rows;
  }
  return reply;
}

}  // namespace

SampleCall read_sample_call(const Json& body) {
  const char* what = "the request";
  SampleCall call{{.prompt = read_chunks(field<Json>(body, "prompt", what), "the prompt"),
                   .samples = field<Index>(body, "num_samples", what, 1),
                   .options = read_options(field<Json>(body, "sampling_params", what))},
                  {.prompt_logprobs = field<bool>(body, "prompt_logprobs", what, false),
                   .prompt_top = read_count(body, "topk_prompt_logprobs"),
                   .sample_top = read_count(body, "topk_sample_logprobs"),
                   .draws = read_count(body, "prompt_alt_tokens_k")},
                  field<bool>(body, "record_stability_info", what, false)};
  SampleLayout& layout = call.layout;
  const Index length = layout.prompt_length = std::ssize(call.request.prompt);
  require(length > 0, "the prompt has no tokens");
  call.request.options.top_logprobs = layout.sample_top;
  if (find_field(body, "prompt_logprobs_last_n", what) != nullptr) {
    const Index last = read_count(body, "prompt_logprobs_last_n");
    require(last >= 1 && last < length, "prompt_logprobs_last_n is ", last, "; it must be 1 to ",
            length - 1);
    layout.first_shown = length - last;
  }
  if (const Json* targets = find_field(body, "target_prompt_logprobs", what)) {
    layout.targets = WireTensor::read(*targets, "target_prompt_logprobs");
  }
  const bool everywhere = layout.targets || layout.draws > 0;
  if (everywhere || layout.prompt_logprobs || layout.prompt_top > 0) {
    call.request.prompt_scoring = {
        everywhere ? 1 : layout.first_shown, layout.prompt_top, layout.draws,
        layout.targets ? wanted_targets(*layout.targets, length - 1) : Ragged<Token>()};
  }
  return call;
}

HttpResponse sample_response(const SampleOutput& output, bool protobuf) {
  return protobuf ? HttpResponse{200, kProtobuf, sample_message(output)}
                  : json_response(sample_json(output));
}

}  // namespace cohort::server
