// One sample of one request while it is being drawn: its random numbers and its stopping rules.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/cache/cache_index.hpp"
#include "cohort/nn/penalties.hpp"
#include "cohort/sample/check.hpp"

namespace cohort::detail {

template <class T>
class Generation {
 public:
  std::shared_ptr<const Request<T>> request;
  Completion completion;
  std::vector<Token> tokens;  // prompt and reply
  CachePath path;
  PromptScores scores;  // so far; the completion gets them when they are whole
  bool finished = false;

  Generation(std::shared_ptr<const Request<T>> given, Index ticket, Index sample)
      : request(std::move(given)),
        completion{.ticket = ticket, .sample = sample, .temperature = request->options.temperature},
        tokens(request->prompt),
        path{.prompt = std::ssize(tokens)},
        stream_(RandomStream(request->options.seed).fork(request->id).fork(sample)) {
    for (const Token token : tokens) {
      stream_ = stream_.fork(token);
      if (request->options.repetition_penalty != 1) {
        repeats_.try_emplace(token);
      }
    }
  }

  Index drawn() const { return std::ssize(completion.tokens); }

  /// Orders sequences from the oldest to the youngest.
  std::pair<Index, Index> arrival() const { return {completion.ticket, completion.sample}; }

  Index uncomputed() const { return std::ssize(tokens) - path.size(); }

  /// How many of the prompt's last positions must be scored before the first draw.
  Index unscored() const {
    const bool scores_prompt = request->prompt_scoring && completion.sample == 0 && drawn() == 0;
    return scores_prompt
               ? std::ssize(tokens) - request->prompt_scoring->from - std::ssize(scores.logprobs)
               : 0;
  }

  RandomStream prompt_stream() const { return stream_.fork(~std::uint64_t{0}); }

  ops::Draw next_draw() const {
    const SamplingOptions& options = request->options;
    return {stream_.uniform(completion.tokens.size()), options.temperature == 0, options.top_k,
            options.top_p, options.min_p};
  }

  void list_penalties(std::vector<Penalty<T>>& penalties) const {
    const SamplingOptions& options = request->options;
    for (const auto& [token, count] : repeats_) {
      const double shift = multiply_add(static_cast<double>(count), options.frequency_penalty,
                                        count > 0 ? options.presence_penalty : 0);
      penalties.push_back(
          {token, static_cast<T>(options.repetition_penalty), static_cast<T>(shift)});
    }
  }

  void append(const ModelConfig& config, Token token, double logprob,
              const std::function<std::string_view(Token)>& token_bytes) {
    const SamplingOptions& options = request->options;
    if (completion.tokens.empty()) {
      completion.policy_version = request->adapter != nullptr ? request->adapter->version() : 0;
      completion.prompt = std::move(scores);
    }
    tokens.push_back(token);
    completion.tokens.push_back(token);
    completion.logprobs.push_back(logprob);
    if (options.has_penalties()) {
      ++repeats_[token];
    }

    const auto lists = [token](const std::vector<Token>& list) {
      return std::find(list.begin(), list.end(), token) != list.end();
    };
    finished = true;
    if ((!options.ignore_eos && lists(config.end_tokens)) || lists(options.stop_tokens) ||
        (!options.stop_strings.empty() && completes_stop_string(token_bytes(token)))) {
      completion.stop_reason = StopReason::stop;
    } else if (std::ssize(completion.tokens) == options.max_tokens) {
      completion.stop_reason = StopReason::length;
    } else if (std::ssize(tokens) == config.context) {
      completion.stop_reason = StopReason::context;
    } else {
      finished = false;
    }
  }

 private:
  bool completes_stop_string(std::string_view bytes) {
    const std::size_t before = text_.size();
    text_ += bytes;
    return std::ranges::any_of(request->options.stop_strings, [&](const std::string& stop) {
      return text_.find(stop, before - std::min(before, stop.size() - 1)) != std::string::npos;
    });
  }

  RandomStream stream_;
  std::string text_;
  std::map<Token, Index> repeats_;  // of each token that is penalised: how often the reply has it
};

}  // namespace cohort::detail
