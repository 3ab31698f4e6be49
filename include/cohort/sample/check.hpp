// Checks a request without a sampler, as a server does before it queues one.
#pragma once

#include <string>

#include "cohort/sample/prompt_scores.hpp"
#include "cohort/sample/sampler.hpp"

namespace cohort {

/// Throws an InputError unless a model of this config can serve the request.
template <class T>
void check_request(const ModelConfig& config, const Request<T>& request) {
  const SamplingOptions& options = request.options;
  check_prompt(config, "sample: prompt", view(request.prompt));
  detail::check_tokens(config, "sample: stop_tokens", view(options.stop_tokens));
  detail::check_range("sample: samples", request.samples, 1, 1 << 20);
  detail::check_at_least("sample: max_tokens", options.max_tokens, 1);
  check_temperature("sample", options.temperature);
  require(options.top_k >= 0, "sample: top_k is ", options.top_k, "; give 0 to keep every token");
  require(options.top_p > 0 && options.top_p <= 1, "sample: top_p is ", options.top_p,
          "; it must be above 0 and at most 1");
  detail::check_range("sample: min_p", options.min_p, 0, 1);
  detail::check_range("sample: repetition_penalty", options.repetition_penalty, 0.01, 100);
  detail::check_range("sample: presence_penalty", options.presence_penalty, -100, 100);
  detail::check_range("sample: frequency_penalty", options.frequency_penalty, -100, 100);
  detail::check_range("sample: top_logprobs", options.top_logprobs, 0, config.vocabulary);
  if (request.prompt_scoring) {
    detail::check_prompt_scoring(config, request);
  }
  for (const std::string& stop : options.stop_strings) {
    require(!stop.empty(), "sample: a stop string is empty");
  }
  if (request.adapter != nullptr) {
    layout_of(*request.adapter).check_fits(config);
  }
}

}  // namespace cohort
