#include "tinker/pass_call.hpp"

#include "wire.pb.h"

namespace cohort::server {
namespace {

constexpr const char* kTextOnly = "; images and audio are not served, only encoded_text";
constexpr const char* kOutputType = "ArrayRecord";

WireDatum read_datum(const wire::Datum& message, const std::string& what) {
  WireDatum datum;
  require(message.head_inputs().empty(), what, ": head_loss_fn_inputs are not served");
  for (const wire::Chunk& chunk : message.chunks()) {
    require(chunk.has_text(), what, " has a chunk that is not text", kTextOnly);
    const std::vector<Token> tokens = unpack<Token>(chunk.text().tokens(), what);
    datum.tokens.insert(datum.tokens.end(), tokens.begin(), tokens.end());
  }
  for (const auto& [name, tensor] : message.inputs()) {
    datum.inputs[name] = WireTensor::read(tensor, concat(what, ": ", quote(name)));
  }
  for (const wire::Span& span : message.target_spans()) {
    const wire::Span::Range& range = span.has_sampled() ? span.sampled() : span.prompt();
    datum.target_spans.push_back(
        {span.has_sampled(), range.sequence(), range.offset(), range.length()});
  }
  return datum;
}

PassInput read_input(const wire::PassRequest& message) {
  require(message.head_losses().empty(), "head_losses are not served");
  PassInput input{.loss = message.loss(), .forward_only = message.forward_only()};
  for (const auto& [name, number] : message.numbers()) {
    input.settings[name] = number;
  }
  for (const auto& [name, setting] : message.settings()) {
    input.settings[name] = setting.kind_case() == wire::PassRequest::Setting::kText
                               ? Json(setting.text())
                               : Json(setting.number());
  }
  for (const wire::Datum& datum : message.data()) {
    input.data.push_back(read_datum(datum, concat("datum ", input.data.size())));
  }
  return input;
}

const Json& member(const Json& object, const char* key, const std::string& what,
                   Json::value_t type) {
  const Json* value = find_field(object, key, what);
  require(value != nullptr && value->type() == type, what, ": '", key,
          "' must be there, as a JSON ", Json(type).type_name());
  return *value;
}

PassInput read_input(const Json& body, bool forward_only) {
  constexpr auto kObject = Json::value_t::object;
  const char* key = forward_only ? "forward_input" : "forward_backward_input";
  const Json& given = member(body, key, "the request", kObject);
  PassInput input{field<std::string>(given, "loss_fn", key),
                  field<Json>(given, "loss_fn_config", key, Json::object()), forward_only};
  require(input.settings.is_object(), "loss_fn_config must be an object");
  for (const Json& row : member(given, "data", key, Json::value_t::array)) {
    const std::string what = concat("datum ", input.data.size());
    WireDatum& datum = input.data.emplace_back();
    datum.tokens = read_chunks(member(row, "model_input", what, kObject), what);
    for (const auto& item : member(row, "loss_fn_inputs", what, kObject).items()) {
      datum.inputs[item.key()] =
          WireTensor::read(item.value(), concat(what, ": ", quote(item.key())));
    }
  }
  return input;
}

Json pass_json(const PassOutput& output) {
  Json rows = Json::array();
  for (std::size_t i = 0; i < output.logprobs.size(); ++i) {
    const Index cells = std::ssize(output.logprobs[i]);
    const std::optional<Index> columns = output.columns[i];
    const Json shape = columns ? Json::array({cells / *columns, *columns}) : Json::array({cells});
    rows.push_back(
        {{"logprobs", {{"data", output.logprobs[i]}, {"dtype", "float32"}, {"shape", shape}}}});
  }
  return {{"loss_fn_output_type", kOutputType},
          {"loss_fn_outputs", rows},
          {"metrics", {{"loss:sum", output.loss}}}};
}

std::string pass_message(const PassOutput& output) {
  wire::PassReply reply;
  reply.set_output_type(kOutputType);
  (*reply.mutable_metrics())["loss:sum"] = output.loss;
  for (std::size_t i = 0; i < output.logprobs.size();) {
    const std::optional<Index> columns = output.columns[i];
    wire::PassReply::Record& record = *reply.add_records();
    wire::PassReply::Rows& rows = (*record.mutable_fields())["logprobs"];
    std::vector<Index> offsets{0};
    for (; i < output.logprobs.size() && output.columns[i] == columns; ++i) {
      offsets.push_back(std::ssize(*rows.mutable_values() += pack<float>(output.logprobs[i])));
    }
    rows.set_offsets(pack<Index>(offsets));
    rows.set_type(wire::TYPE_F32);
    if (columns) {
      rows.add_trailing_shape(*columns);
    }
    record.set_datums(std::ssize(offsets) - 1);
  }
  return reply.SerializeAsString();
}

}  // namespace

PassCall read_pass_call(const HttpRequest& request, bool forward_only) {
  if (!request.header("content-type").starts_with(kProtobuf)) {
    const auto body = std::make_shared<const Json>(request.json());
    return {field<std::string>(*body, "model_id", "the request"),
            field<Index>(*body, "seq_id", "the request"),
            [body, forward_only] { return read_input(*body, forward_only); }};
  }
  const auto message = std::make_shared<wire::PassRequest>();
  require(message->ParseFromString(request.body) && !message->model().empty(),
          "the request is not a valid protobuf ForwardBackwardRequest");
  message->set_forward_only(message->forward_only() || forward_only);
  return {message->model(), message->sequence_number(), [message] { return read_input(*message); }};
}

std::vector<Token> read_chunks(const Json& input, const std::string& what) {
  std::vector<Token> all;
  for (const Json& chunk : member(input, "chunks", what, Json::value_t::array)) {
    const bool untyped_text = find_field(chunk, "tokens", what) != nullptr;
    const auto type = field<std::string>(chunk, "type", what, untyped_text ? "encoded_text" : "");
    require(type == "encoded_text", what, " has a chunk of type ", quote(type), kTextOnly);
    const auto tokens = field<std::vector<Token>>(chunk, "tokens", what);
    all.insert(all.end(), tokens.begin(), tokens.end());
  }
  return all;
}

HttpResponse pass_response(const PassOutput& output, bool protobuf) {
  return protobuf ? HttpResponse{200, kProtobuf, pass_message(output)}
                  : json_response(pass_json(output));
}

}  // namespace cohort::server
