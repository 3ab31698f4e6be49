// An adapter, with the loss, optimiser, schedule and counters that Twinkle keeps beside it.
#pragma once

#include "native/losses.hpp"

namespace cohort::server::native {

/// Each method is an operation of api.yaml. The caller holds `mutex`.
class Learner {
 public:
  Learner(std::shared_ptr<Trainee>, Index accumulation);

  Json set_template(const Call&);
  Json set_loss(const Call&);
  Json set_optimizer(const Call&);
  Json set_lr_scheduler(const Call&);

  Json forward(const Call& call) { return score(call, true); }
  Json forward_only(const Call& call) { return score(call, false); }
  Json calculate_loss(const Call&);
  Json backward(const Call&);
  Json forward_backward(const Call&);

  Json clip_grad_norm(const Call&);
  Json step(const Call&);
  Json zero_grad(const Call&);
  Json lr_step(const Call&);
  Json clip_grad_and_step(const Call&);

  Json calculate_metric(const Call&);
  Json get_train_configs(const Call&);

  Json save(const Call&);
  Json load(const Call&);
  Json resume(const Call&);

  const Policy& live() const { return trainee_->live(); }

  std::mutex mutex;

 private:
  /// The last `forward` or `forward_only`.
  struct Scored {
    TrainingBatch batch;
    PassResult result;
    bool training;
    std::vector<RowLoss> losses{};
    Index count = 0;
  };

  struct MeanLoss {
    double sum = 0;
    Index count = 0;
  };

  Json score(const Call&, bool training);
  PassResult run(PassJob);
  void count_backward(const Call&, Index count);
  bool update_is_due(const Call&);
  AdamWOptions next_step() const;
  Borrowed borrow(const Call&) const;
  void replace(const Borrowed&, bool optimizer);

  const std::shared_ptr<Trainee> trainee_;
  Template template_;
  Objective objective_;
  std::optional<AdamWOptions> optimizer_;
  std::function<double(Index)> schedule_;
  Index accumulation_;

  std::optional<Scored> scored_;
  Index backwards_ = 0;
  Index schedule_steps_ = 0;
  Index divisor_ = 0;  // of the gradient so far
  std::optional<double> gradient_norm_;
  MeanLoss training_loss_;
  MeanLoss evaluation_loss_;
};

/// The session's adapter of that name on the path's model, or null.
std::shared_ptr<Learner> find_learner(const Call&, const std::string& name);

[[noreturn]] void refuse_adapter(const std::string& name);

}  // namespace cohort::server::native
