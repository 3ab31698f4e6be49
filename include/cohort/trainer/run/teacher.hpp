// The model that on-policy distillation learns from.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "cohort/io/model_folder.hpp"
#include "cohort/trainer/run/inputs.hpp"
#include "cohort/trainer/run/workspace.hpp"

namespace cohort::detail {

struct Teacher {
  std::unique_ptr<Engine> engine{};  ///< null in a run without one
  AdapterId adapter = kNoAdapter;
  std::string revision{};
  std::string checksum{};  ///< of its weights and its adapter's
};

inline Workspace teacher_workspace(const Settings& run) {
  Settings settings = run;
  static_cast<PolicyOptions&>(settings) = {.model = run.teacher,
                                           .revision = run.teacher_revision,
                                           .model_mode = run.model_mode,
                                           .adapter = run.teacher_adapter,
                                           .allow_other_base = run.allow_other_base};
  static_cast<TrainOptions&>(settings) = {.log = run.log, .progress = run.progress};
  return Workspace(settings);
}

/// What the run's teacher takes, if it has one: its weights, its adapter and a pass.
inline Index teacher_bytes(const Settings& run) {
  if (run.teacher.empty()) {
    return 0;
  }
  const Workspace teacher = teacher_workspace(run);
  const ModelConfig& model = teacher.model();
  const Index adapter =
      run.teacher_adapter.empty()
          ? 0
          : parameter_count(model, read_adapter_config(model, run.teacher_adapter));
  return weight_bytes(model, stored_weight_bytes(teacher.folder()), run.tensor_parallel,
                      run.on_gpu()) +
         adapter * Index{sizeof(float)} +
         pass_bytes(model, {.sequence_tokens = 1,
                            .sequences = 0,
                            .micro_batch_tokens = EngineOptions().scoring_tokens,
                            .tensor_parallel = run.tensor_parallel,
                            .gpu = run.on_gpu()});
}

/// Loads the teacher that the run names, if any. It refuses one with other token ids.
inline Teacher load_teacher(const Settings& run, Workspace& student) {
  if (run.teacher.empty()) {
    return {};
  }
  Workspace teacher = teacher_workspace(run);
  const Tokenizer& ours = student.encoder().tokenizer();
  const Tokenizer& theirs = teacher.encoder().tokenizer();
  if (const std::optional<Token> token = ours.first_difference(theirs)) {
    fail("the teacher ", run.teacher, " has other token ids than the model: id ", *token, " is '",
         theirs.decode({&*token, 1}, {.continues = true}), "', and not '",
         ours.decode({&*token, 1}, {.continues = true}),
         "'; choose a teacher with the same tokenizer");
  }
  std::unique_ptr<Engine> engine = teacher.load_engine();
  return {std::move(engine), teacher.policy(), teacher.revision(),
          teacher.model().fingerprint + adapter_checksum(run.teacher_adapter)};
}

}  // namespace cohort::detail
