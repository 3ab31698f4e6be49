// OpenAI's `models`, `completions` and `chat/completions`.
#pragma once

#include "api/api.hpp"

namespace cohort::server {

class OpenAi {
 public:
  explicit OpenAi(Api&);

  /// Lets go of the adapters that have not been asked for lately.
  void sweep();

 private:
  Policy find_policy(const Call&);
  HttpResponse complete(const Call&);
  HttpResponse chat(const Call&);

  std::mutex mutex_;
  std::map<std::shared_ptr<Weights>, double> used_;  // so that a request need not read the disk
};

}  // namespace cohort::server
