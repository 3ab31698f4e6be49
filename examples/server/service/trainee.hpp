// An adapter in training, and what can be done with it.
#pragma once

#include "service/base_model.hpp"
#include "service/checkpoints.hpp"

namespace cohort::server {

inline constexpr const char* kOptimizerFile = "optimizer.safetensors";

/// What to sample from.
struct Policy {
  BaseModel* model = nullptr;
  std::shared_ptr<Weights> weights{};  ///< null for the base model

  /// The template that the weights were trained with, as far as the server knows.
  const ModelText& text() const {
    if (weights && weights->text) {
      return *weights->text;
    }
    return weights && weights->trains ? model->tuned_text() : model->text();
  }

  /// It lives as long as the service.
  const Tokenizer& tokenizer() const {
    return weights && weights->tokenizer ? *weights->tokenizer : model->tokenizer();
  }
};

/// Calls apply in the order they are made. Each throws at once for bad input, and otherwise
/// reports through its callback. A call that fails changes nothing.
class Trainee {
 public:
  Trainee(std::shared_ptr<Session>, Run, BaseModel&, Runs&, Checkpoints&);

  const Run& run() const { return run_; }
  BaseModel& model() const { return *live_.model; }
  const std::shared_ptr<Session>& session() const { return session_; }

  /// The weights as they are at each token.
  const Policy& live() const { return live_; }

  /// The first call: makes the adapter, new or from a checkpoint, and records the run.
  void start(std::optional<Borrowed> from, bool optimizer, Callback<Run>);

  void pass(PassJob, Callback<PassResult>);
  void optimize(const AdamWOptions&, Callback<OptimizerStep>);
  void snapshot(Callback<Policy>);
  void save(SaveOptions, Callback<Saved>);

  /// Replaces the weights and the optimiser's state, which without `optimizer` starts afresh.
  void load(const CheckpointId&, bool optimizer, Callback<Saved>);

  /// Any other work with the engine, in its turn.
  template <class T>
  void apply(std::function<T(Engine&, AdapterId)> work, Callback<T> callback) {
    queue({.task = [work, callback,
                    live = live_] { callback.done(work(live.model->engine(), live.weights->id)); },
           .callback = {.done = {}, .failed = callback.failed}});
  }

 private:
  void queue(TrainingJob);

  const std::shared_ptr<Session> session_;
  const Run run_;
  const Policy live_;
  Runs& runs_;
  Checkpoints& checkpoints_;
  std::atomic<double> touched_ = steady_time();
};

}  // namespace cohort::server
