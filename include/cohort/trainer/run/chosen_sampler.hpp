// Where the commands that only sample get their replies.
#pragma once

#include <memory>

#include "cohort/trainer/run/workspace.hpp"

namespace cohort::detail {

/// The engine's own sampler, or the external one, for which only an adapter needs the weights.
class ChosenSampler {
 public:
  explicit ChosenSampler(Workspace& workspace)
      : policy_(workspace.policy()),
        external_(workspace.reach_external()),
        engine_(external_ && policy_ == kNoAdapter ? nullptr : workspace.load_engine()) {
    if (external_ && engine_) {
      external_->load(engine_->snapshot(policy_));
    }
  }

  Sampling get() const {
    return {engine_.get(), engine_ ? engine_->adapter(policy_) : nullptr, external_.get()};
  }

 private:
  AdapterId policy_;
  std::unique_ptr<RemoteSampler> external_;
  std::unique_ptr<Engine> engine_;
};

}  // namespace cohort::detail
