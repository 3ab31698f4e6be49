// Requests, completions, and the Sampler concept that turns the one into the other.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/ragged.hpp"
#include "cohort/lora/adapter.hpp"

namespace cohort {

/// Filters and penalties choose which tokens are drawn, and change no log-prob: that is always
/// log softmax(logits / temperature) over the whole vocabulary, as the trainer computes it.
struct SamplingOptions {
  Index max_tokens = 256;
  double temperature = 1;  ///< 0 is greedy, and reports the log-probs of temperature 1
  Index top_k = 0;         ///< 0 keeps every token
  double top_p = 1;
  double min_p = 0;
  bool ignore_eos = false;  ///< go on past the model's own end tokens
  std::vector<Token> stop_tokens{};
  std::vector<std::string> stop_strings{};

  /// Draws are keyed by the seed, the request's id and prompt, the sample and the position.
  std::uint64_t seed = 0;

  Index top_logprobs = 0;  ///< how many of the likeliest tokens to report at each step

  /// False for replies that will not be trained on, so that a sampler keeps no activations of them.
  bool for_training = true;

  /// Divides the positive logits of the tokens of the prompt and the reply, and multiplies the
  /// negative ones (Keskar et al., 2019). Penalties come before the temperature and the filters.
  double repetition_penalty = 1;
  double presence_penalty = 0;   ///< is then taken from the logit of each token of the reply
  double frequency_penalty = 0;  ///< likewise, once for each time that the reply has it

  bool has_penalties() const {
    return repetition_penalty != 1 || presence_penalty != 0 || frequency_penalty != 0;
  }

  void fields(auto& visit) {
    visit("max_tokens", max_tokens);
    visit("temperature", temperature);
    visit("top_k", top_k);
    visit("top_p", top_p);
    visit("min_p", min_p);
    visit("ignore_eos", ignore_eos);
    visit("stop_tokens", stop_tokens);
    visit("stop_strings", stop_strings);
    visit("seed", seed);
    visit("top_logprobs", top_logprobs);
    visit("for_training", for_training);
    visit("repetition_penalty", repetition_penalty);
    visit("presence_penalty", presence_penalty);
    visit("frequency_penalty", frequency_penalty);
  }
};

/// Asks what the model predicts at the prompt's positions from `from` on. The log-probs are those
/// of temperature 1, and have the bits of `forward`'s.
struct PromptScoring {
  Index from = 1;
  Index top = 0;            ///< how many of the likeliest tokens to report
  Index draws = 0;          ///< how many tokens to draw, unfiltered, at the request's temperature
  Ragged<Token> targets{};  ///< other tokens to score: no rows, or one for each position
};

struct ScoredToken {
  Token token = 0;
  double logprob = 0;

  bool operator==(const ScoredToken&) const = default;
};

/// Each list runs position after position.
struct PromptScores {
  std::vector<double> logprobs{};  ///< of the prompt's own tokens
  std::vector<ScoredToken> top{};
  std::vector<ScoredToken> drawn{};
  std::vector<double> targets{};
};

template <class T = float>
struct Request {
  std::vector<Token> prompt{};
  Index samples = 1;
  SamplingOptions options{};
  const Adapter<T>* adapter = nullptr;            ///< null for the base model
  std::uint64_t id = 0;                           ///< gives equal prompts different draws
  std::optional<PromptScoring> prompt_scoring{};  ///< answered in the first sample

  /// Whose it is. When the cache is short, clients share it evenly. It changes no result.
  std::uint64_t client = 0;
};

enum class StopReason {
  stop,     ///< an end token, a stop token or a stop string
  length,   ///< `max_tokens`
  context,  ///< the model's context is full
};

inline std::string_view name_of(StopReason reason) {
  constexpr std::string_view kNames[] = {"stop", "length", "context"};
  return kNames[static_cast<int>(reason)];
}

struct Completion {
  Index ticket = 0;  ///< what `submit` returned for the request
  Index sample = 0;
  std::vector<Token> tokens{};  ///< with the token that stopped it
  std::vector<double> logprobs{};
  StopReason stop_reason = StopReason::length;
  Index policy_version = 0;        ///< the adapter's version at the first token
  std::vector<ScoredToken> top{};  ///< [tokens, top_logprobs], the likeliest first
  PromptScores prompt{};
  Index cached_tokens = 0;              ///< how much of the prompt was already computed
  std::optional<double> temperature{};  ///< the request's
};

/// The limits of the built-in sampler. None changes a result.
struct SamplerOptions {
  Index max_sequences = 64;    ///< drawn at once
  Index cache_tokens = 16384;  ///< grows up to this; then the youngest sequences pause
  Index prefill_tokens = 512;  ///< prompt tokens that one step computes or scores

  /// A token's text, needed for stop strings: `Tokenizer::bytes`, for one.
  std::function<std::string_view(Token)> token_bytes{};

  /// Memory for `BatchingSampler::activations`. As it fills, more blocks keep only their input.
  /// Nothing is kept at 0, under tensor parallelism, or unless `may_reuse_activations`.
  Index kept_bytes = 0;

  /// A layer with a sliding window has room for two windows each of so many sequences, or for more
  /// sequences that are shorter. Recurrent layers have room for two states each of so many, and no
  /// more run at once. 0 stands for `max_sequences`.
  Index window_sequences = 0;

  /// Recurrent layers leave a state at each multiple of so many tokens, to resume from.
  Index state_interval = 1024;

  /// Above 0, it keeps long prompts from holding up other requests. A step in which sequences
  /// decode then has only so many prompt tokens, or one for each of those sequences if that is
  /// more, and short prompts overtake long ones.
  Index mixed_prefill_tokens = 0;

  /// Allocates the whole KV cache at the first step. One that grows leaves gaps in the backend's
  /// memory, which a budget cannot foresee.
  bool preallocate_cache = false;
};

/// One request failed and was cancelled. The sampler goes on with the others.
class RequestError : public Error {
 public:
  RequestError(Index ticket, const std::string& message) : Error(message), ticket_(ticket) {}
  Index ticket() const { return ticket_; }

 private:
  Index ticket_;
};

/// `submit` queues a request, and returns a ticket higher than any before. `step` does some work,
/// and returns the completions that ended. `idle` says that nothing is left to do.
template <class S>
concept Sampler = requires(S& sampler, Request<typename S::scalar> request, Index ticket) {
  { sampler.submit(request) } -> std::same_as<Index>;
  { sampler.step() } -> std::same_as<std::vector<Completion>>;
  { sampler.idle() } -> std::same_as<bool>;
  sampler.cancel(ticket);
};

/// Runs the requests to their ends on an idle sampler. The completions are in order of request,
/// then of sample, with the request's index as their ticket. After an error the sampler is idle.
template <Sampler S>
std::vector<Completion> sample(S& sampler,
                               const std::vector<Request<typename S::scalar>>& requests) {
  require(sampler.idle(), "sample: the sampler has other requests under way");
  std::vector<Index> tickets;
  std::vector<Completion> completions;
  try {
    for (const auto& request : requests) {
      tickets.push_back(sampler.submit(request));
    }
    while (!sampler.idle()) {
      std::ranges::move(sampler.step(), std::back_inserter(completions));
    }
  } catch (...) {
    for (const Index ticket : tickets) {
      sampler.cancel(ticket);
    }
    throw;
  }
  for (Completion& completion : completions) {
    completion.ticket = std::ranges::lower_bound(tickets, completion.ticket) - tickets.begin();
  }
  std::ranges::sort(completions, {}, [](const Completion& completion) {
    return std::pair(completion.ticket, completion.sample);
  });
  return completions;
}

}  // namespace cohort
