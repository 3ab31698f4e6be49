// A call of `asample`, and its reply, in protobuf and in JSON.
#pragma once

#include "cohort/sample/sampler.hpp"
#include "tinker/pass_call.hpp"

namespace cohort::server {

/// What the reply is to hold.
struct SampleLayout {
  Index prompt_length = 0;
  Index first_shown = 1;  ///< the first position of the prompt whose log-probs are wanted
  bool prompt_logprobs = false;
  Index prompt_top = 0;
  Index sample_top = 0;
  Index draws = 0;
  std::optional<WireTensor> targets{};
};

struct SampleCall {
  Request<> request{};
  SampleLayout layout{};
  bool record = false;  ///< for stable_reinforce
};

SampleCall read_sample_call(const Json& body);

struct SampleOutput {
  SampleLayout layout{};
  std::vector<Completion> completions{};
};

HttpResponse sample_response(const SampleOutput&, bool protobuf);

}  // namespace cohort::server
