#include "native/learner.hpp"

#include <fmt/core.h>

#include "cohort/optim/schedule.hpp"

namespace cohort::server::native {
namespace {

constexpr Index kProgressVersion = 1;

std::function<double(Index)> read_schedule(const Json& settings) {
  if (settings["scheduler_cls"] == "LinearLR") {
    const double start = settings["start_factor"];
    const double end = settings["end_factor"];
    const double steps = settings["total_iters"];
    return [=](Index done) {
      return std::lerp(start, end, std::min(static_cast<double>(done) / steps, 1.0));
    };
  }
  const bool cosine = settings["scheduler_cls"] == "CosineWarmupScheduler";
  const Schedule schedule{cosine ? Schedule::Shape::cosine : Schedule::Shape::linear,
                          settings["num_training_steps"], settings["num_warmup_steps"]};
  require(schedule.steps > schedule.warmup, "num_training_steps must be above num_warmup_steps");
  // Twinkle's warm-up starts at 0, a step before the library's.
  return [schedule](Index done) {
    return done >= schedule.warmup ? schedule(done) : done == 0 ? 0 : schedule(done - 1);
  };
}

}  // namespace

Learner::Learner(std::shared_ptr<Trainee> trainee, Index accumulation)
    : trainee_(std::move(trainee)),
      template_(trainee_->model()),
      objective_({{"loss_cls", "CrossEntropyLoss"}, {"reduction", "sum"}}),
      accumulation_(accumulation) {}

Json Learner::set_template(const Call& call) {
  template_ = read_template(call);
  return {};
}

Json Learner::set_loss(const Call& call) {
  objective_ = Objective(call.body);
  return {};
}

Json Learner::set_optimizer(const Call& call) {
  optimizer_ = AdamW<>({.learning_rate = call.body["lr"],
                        .beta1 = call.body["betas"][0],
                        .beta2 = call.body["betas"][1],
                        .epsilon = call.body["eps"],
                        .weight_decay = call.body.value("weight_decay", 0.0),
                        .max_gradient_norm = 0})
                   .options;
  return {};
}

Json Learner::set_lr_scheduler(const Call& call) {
  schedule_ = read_schedule(call.body);
  return {};
}

Json Learner::score(const Call& call, bool training) {
  TrainingBatch batch(input_rows(call), template_, call.body["temperature"]);
  PassResult result = run({.data = batch.data(), .base = call.body.value("disable_lora", false)});
  const Json outputs{{"logps", batch.by_row(result)}};
  scored_ = Scored{std::move(batch), std::move(result), training};
  return {{"result", outputs}};
}

Json Learner::calculate_loss(const Call& call) {
  require(scored_.has_value(), "nothing was scored with these weights; call forward first");
  std::vector<RowLoss> losses = objective_.of(scored_->batch, call.body);
  double sum = 0;
  for (Index datum = 0; datum < std::ssize(scored_->result.logprobs); ++datum) {
    const std::vector<float>& logprobs = scored_->result.logprobs[datum];
    std::vector<float> slopes(logprobs.size());
    sum += losses[datum](view(logprobs), view(slopes));
  }
  scored_->losses = std::move(losses);
  scored_->count = objective_.count(scored_->batch);
  MeanLoss& mean = scored_->training ? training_loss_ : evaluation_loss_;
  mean = {mean.sum + sum, mean.count + scored_->count};
  return {{"result", sum}};
}

// No activations are kept between calls, so the forward pass runs again, to the same bits.
Json Learner::backward(const Call& call) {
  require(scored_ && scored_->training && !scored_->losses.empty(),
          "there is no loss of these weights; call forward and calculate_loss first");
  run({scored_->batch.data(), scored_->losses, true});
  count_backward(call, scored_->count);
  return {};
}

Json Learner::forward_backward(const Call& call) {
  const TrainingBatch batch(input_rows(call), template_, call.body["temperature"]);
  const PassResult result = run({batch.data(), objective_.of(batch, call.body), true});
  const Index count = objective_.count(batch);
  count_backward(call, count);
  training_loss_ = {training_loss_.sum + result.loss, training_loss_.count + count};
  return {{"result", {{"logps", batch.by_row(result)}, {"loss", result.loss}}}};
}

PassResult Learner::run(PassJob job) {
  return await<PassResult>([&](auto callback) { trainee_->pass(std::move(job), callback); });
}

void Learner::count_backward(const Call& call, Index count) {
  accumulation_ = call.body.value("gradient_accumulation_steps", accumulation_);
  divisor_ += count;
  ++backwards_;
  scored_.reset();
}

bool Learner::update_is_due(const Call& call) {
  accumulation_ = call.body.value("gradient_accumulation_steps", accumulation_);
  return backwards_ % accumulation_ == 0 && (accumulation_ == 1 || backwards_ > 0);
}

Json Learner::clip_grad_norm(const Call& call) {
  const double most = call.body["max_grad_norm"];
  require(most > 0, "max_grad_norm must be above 0");
  if (!update_is_due(call)) {
    return {{"result", "None"}};
  }
  const auto clip = [most, divisor = static_cast<double>(std::max<Index>(divisor_, 1))](
                        Engine& engine, AdapterId id) {
    const double length = engine.gradient_norm(id) / divisor;
    engine.scale_gradient(id, std::min(most / (length + 1e-6), 1.0) / divisor);
    return length;
  };
  const auto length =
      await<double>([&](auto callback) { trainee_->apply<double>(clip, callback); });
  divisor_ = 0;
  gradient_norm_ = length;
  return {{"result", concat(length)}};
}

AdamWOptions Learner::next_step() const {
  if (!optimizer_) {
    fail("there is no optimiser; call set_optimizer first");
  }
  AdamWOptions options = *optimizer_;
  options.learning_rate *= schedule_ ? schedule_(schedule_steps_) : 1;
  return options;
}

Json Learner::step(const Call& call) {
  const AdamWOptions options = next_step();
  if (update_is_due(call)) {
    const auto done =
        await<OptimizerStep>([&](auto callback) { trainee_->optimize(options, callback); });
    divisor_ = 0;
    scored_.reset();
    require(std::isfinite(done.gradient_norm),
            "the gradient is not finite; it was dropped, and the adapter is as it was");
  }
  return {};
}

Json Learner::zero_grad(const Call& call) {
  const auto clear = [](Engine& engine, AdapterId id) {
    engine.clear_gradient(id);
    return true;
  };
  if (update_is_due(call)) {
    await<bool>([&](auto callback) { trainee_->apply<bool>(clear, callback); });
    divisor_ = 0;
  }
  return {};
}

Json Learner::lr_step(const Call& call) {
  schedule_steps_ += update_is_due(call) && schedule_ ? 1 : 0;
  return {};
}

Json Learner::clip_grad_and_step(const Call& call) {
  next_step();  // refuses before anything has changed
  clip_grad_norm(call);
  step(call);
  return lr_step(call);
}

Json Learner::calculate_metric(const Call& call) {
  const bool training = call.body["is_training"];
  const MeanLoss mean = std::exchange(training ? training_loss_ : evaluation_loss_, {});
  Json result{{"iters", backwards_ / accumulation_}};
  if (mean.count > 0) {
    result["loss"] = fmt::format("{:.4f}", mean.sum / static_cast<double>(mean.count));
  }
  if (training && gradient_norm_) {
    result["grad_norm"] = fmt::format("{:.6f}", *gradient_norm_);
  }
  if (training && optimizer_) {
    result["learning rate"] = fmt::format("{:.6e}", next_step().learning_rate);
  }
  return {{"result", result}};
}

Json Learner::get_train_configs(const Call&) {
  const Run& record = trainee_->run();
  return {{"result",
           concat("Run: ", record.id, "\nModel: ", record.base_model, "\nLoRA: rank ",
                  record.lora.rank, ", alpha ", record.lora.alpha, ", on ",
                  join_names(record.lora.targets), "\nLoss: ", objective_.name(),
                  "\nLearning rate: ", optimizer_ ? concat(optimizer_->learning_rate) : "none",
                  schedule_ ? ", on a schedule" : "",
                  "\nGradient accumulation steps: ", accumulation_)}};
}

Json Learner::save(const Call& call) {
  const bool for_sampler = call.body["is_sampler"];
  const SaveOptions options{
      .kind = for_sampler ? "sampler_weights" : "weights",
      .name = call.body.value("name", concat("checkpoint-step-", backwards_)),
      .optimizer = call.body["save_optimizer"],
      .overwrite = true,
      .state = {{"version", kProgressVersion},
                {"cur_step", backwards_},
                {"schedule_steps", schedule_steps_},
                {"gradient_accumulation_steps", accumulation_},
                {"consumed_train_samples", call.body["consumed_train_samples"]}},
      .text_files = trainee_->model().tuned_files()};
  const auto saved = await<Saved>([&](auto callback) { trainee_->save(options, callback); });
  if (for_sampler) {
    for (const Saved& old : call.service.checkpoints.list(call.tenant(), saved.id.run)) {
      if (old.id.kind == saved.id.kind && old.id.name != saved.id.name) {
        call.service.checkpoints.remove(call.tenant(), old.id);
      }
    }
  }
  return {{"twinkle_path", twinkle_path(saved.id)}};
}

Borrowed Learner::borrow(const Call& call) const {
  const std::string name = call.body["name"];
  return call.service.checkpoints.borrow(call.tenant(),
                                         name.find("://") == std::string::npos
                                             ? CheckpointId{trainee_->run().id, "weights", name}
                                             : parse_checkpoint_path(name));
}

void Learner::replace(const Borrowed& from, bool optimizer) {
  await<Saved>([&](auto callback) { trainee_->load(from.saved.id, optimizer, callback); });
  divisor_ = 0;
  scored_.reset();
}

Json Learner::load(const Call& call) {
  replace(borrow(call), call.body["load_optimizer"]);
  return {};
}

Json Learner::resume(const Call& call) {
  const Borrowed from = borrow(call);
  Json progress = from.saved.state;
  require(progress.contains("version"), "the checkpoint ", from.saved.id.text(),
          " has no progress to resume; call load");
  require(progress["version"] <= kProgressVersion, "the progress of the checkpoint ",
          from.saved.id.text(), " was saved by a newer cohort; upgrade the server, or call load");
  const bool whole = !call.body["resume_only_model"];
  replace(from, whole);
  backwards_ = progress["cur_step"];
  accumulation_ = progress["gradient_accumulation_steps"];
  schedule_steps_ = whole ? progress["schedule_steps"].get<Index>() : schedule_steps_;
  progress.erase("version");
  progress.erase("schedule_steps");
  return {{"result", progress}};
}

}  // namespace cohort::server::native
