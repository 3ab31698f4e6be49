// Samples for several prompts, followed from a connection's thread while they are drawn.
#pragma once

#include <condition_variable>

#include "api/api.hpp"

namespace cohort::server {

/// Reads `temperature`, `top_p`, `top_k`, `min_p`, the penalties, `seed` and `stop`. A reply may
/// fill the context, and ends at an end of turn of the policy's template.
SamplingOptions read_sampling(const Json& fields, const Policy&);

/// Reads `enable_thinking` and `chat_template_kwargs`. The date is the server's.
RenderOptions read_rendering(const OrderedJson& fields, const BaseModel&);

/// Destroying it cancels what is left.
class Drawing {
 public:
  /// `request` is for each prompt. Its `max_tokens` may be 0, to score the prompt alone. With
  /// `follow`, samples are seen before they end.
  Drawing(const Call&, const Policy&, const std::vector<std::vector<Token>>& prompts,
          Request<> request, bool follow);
  ~Drawing() { shared_->cancelled = true; }
  Drawing(const Drawing&) = delete;

  struct Sample {
    Completion completion{};
    bool finished = false;
  };

  /// Waits for news, and returns the samples that have any, by index: prompt after prompt. It
  /// returns none once all have finished, and throws if one failed or the client has hung up.
  std::map<Index, Sample> next();

  /// Waits for all.
  std::vector<Completion> finish();

 private:
  struct Shared {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<Index, Sample> news;
    std::exception_ptr error;
    std::atomic<bool> cancelled = false;

    void report(Index index, Sample);
  };

  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  const std::function<bool()> abandoned_;
  Index left_;
};

}  // namespace cohort::server
