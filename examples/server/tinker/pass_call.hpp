// A call of `forward` or `forward_backward`, and its reply, in protobuf and in JSON.
#pragma once

#include "http/message.hpp"
#include "tinker/tensor.hpp"

namespace cohort::server {

/// Where a run of a datum's positions came from.
struct WireSpan {
  bool sampled = false;
  std::string sequence{};
  Index offset = 0;
  Index length = 0;
};

struct WireDatum {
  std::vector<Token> tokens{};
  std::map<std::string, WireTensor> inputs{};
  std::vector<WireSpan> target_spans{};
};

struct PassInput {
  std::string loss{};
  Json settings = Json::object();
  bool forward_only = false;
  std::vector<WireDatum> data{};
};

/// The rest is read apart from the call's place in the order, so that a call with bad data still
/// takes its turn.
struct PassCall {
  std::string model;
  Index seq_id;
  std::function<PassInput()> read_input;
};

PassCall read_pass_call(const HttpRequest&, bool forward_only);

/// The tokens of a ModelInput in JSON. Images and audio are refused.
std::vector<Token> read_chunks(const Json& input, const std::string& what);

struct PassOutput {
  std::vector<std::vector<float>> logprobs{};
  std::vector<std::optional<Index>> columns{};  ///< by datum, if its targets were a matrix
  double loss = 0;
};

HttpResponse pass_response(const PassOutput&, bool protobuf);

inline constexpr const char* kProtobuf = "application/x-protobuf";

}  // namespace cohort::server
