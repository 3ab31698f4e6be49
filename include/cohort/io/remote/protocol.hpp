// What a RemoteSampler needs of each kind of server.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "cohort/io/adapter_snapshot.hpp"
#include "cohort/io/remote/http.hpp"
#include "cohort/sample/sampler.hpp"
#include "cohort/sys/retry.hpp"
#include "cohort/sys/secrets.hpp"

namespace cohort::detail {

/// One sample, or the rest of one. The options' stop tokens include the model's end tokens.
struct RemoteAsk {
  std::vector<Token> tokens{};
  SamplingOptions options{};
  bool adapted = false;
};

struct RemoteDraw {
  std::vector<Token> tokens{};
  std::vector<std::optional<double>> logprobs{};
  Index cached_tokens = 0;
  bool aborted = false;  // by the server, so it is worth asking again
};

inline bool is_tempered(const SamplingOptions& options) {
  return options.temperature != 0 && options.temperature != 1;
}

inline bool is_filtered(const SamplingOptions& options) {
  return options.top_k > 0 || options.top_p < 1 || options.min_p > 0;
}

class RemoteProtocol {
 public:
  RemoteProtocol(ModelConfig model, RemoteOptions options)
      : model_(std::move(model)), options_(std::move(options)), http_(options_) {}
  virtual ~RemoteProtocol() = default;

  const ModelConfig& model() const { return model_; }
  const RemoteOptions& options() const { return options_; }
  std::string name() const {
    return concat("the ", options_.kind, " server at ", hidden_url(options_.url));
  }

  /// Finds out what the server serves.
  virtual void connect() = 0;

  /// Refuses options under which the server's log-probs would not be those of SamplingOptions.
  virtual void check(const SamplingOptions& options) const = 0;

  virtual RemoteCall call_for(const RemoteAsk& ask) const = 0;
  virtual RemoteDraw read(const Json& reply, const RemoteAsk& ask) const = 0;

  /// The log-prob of a token after `ask.tokens`, where `read` found none.
  virtual double missing_logprob(const RemoteAsk& /*ask*/, Token token) {
    fail<Error>(name(), " gave no log-prob for token ", token);
  }

  /// Puts this adapter in the place of the last.
  virtual void load(const AdapterSnapshot& adapter) = 0;

  /// Whether the server has forgotten the adapter, as it does by restarting; and the remedy.
  virtual bool has_forgotten(const RemoteReply& reply) const = 0;
  virtual void load_again() = 0;

  /// How long to wait after that many failed attempts.
  std::chrono::microseconds pause_after(Index attempts) const {
    const double seconds = backoff_seconds(options_.retry_seconds, attempts);
    return std::chrono::microseconds(static_cast<Index>(1e6 * seconds));
  }

  std::string failure(const std::string& path, const RemoteReply& reply, Index attempts) const {
    const RemoteReply shown{reply.status, http_.secrets().hidden_in(reply.body)};
    return concat(name(), " failed on ", path,
                  attempts > 1 ? concat(", ", attempts, " times") : std::string(), ": ",
                  shown.failure());
  }

 protected:
  RemoteReply try_once(const RemoteCall& call, double timeout_seconds) {
    http_.start(0, call, timeout_seconds);
    while (true) {
      if (auto ended = http_.next(std::chrono::seconds(1))) {
        return std::move(ended->second);
      }
    }
  }

  /// Waits for the answer, with retries. A refusal that has the `harmless` words is no error.
  std::string send(const RemoteCall& call, std::initializer_list<const char*> harmless = {}) {
    for (Index attempts = 1;; ++attempts) {
      const RemoteReply reply = try_once(call, options_.timeout_seconds);
      if (reply.ok() ||
          std::ranges::any_of(harmless, [&](const char* words) { return reply.says(words); })) {
        return reply.body;
      }
      if (!reply.may_pass() || attempts > options_.retries) {
        fail<Error>(failure(call.path, reply, attempts));
      }
      std::this_thread::sleep_for(pause_after(attempts));
    }
  }

  /// The base model's entry in the server's list.
  Json served_model() {
    std::vector<Json> found;
    std::string names;
    const Json list = parse_json(send({"/v1/models"}), name());
    for (const Json& entry : field<std::vector<Json>>(list, "data", name())) {
      const auto id = field<std::string>(entry, "id", name());
      if (find_field(entry, "parent", name()) == nullptr) {
        names += concat(names.empty() ? "" : ", ", id);
        if (options_.model.empty() || id == options_.model) {
          found.push_back(entry);
        }
      }
    }
    require(found.size() == 1, name(), " serves [", names,
            "]; set the engine's model to one of them");
    return found.front();
  }

  std::filesystem::path folder() const {
    require(!options_.folder.empty(),
            "engine: set folder to a place for adapters that the server can read");
    return std::filesystem::absolute(options_.folder);
  }

 private:
  ModelConfig model_;
  RemoteOptions options_;
  RemoteHttp http_;
};

}  // namespace cohort::detail
