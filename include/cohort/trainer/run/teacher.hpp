// The model that on-policy distillation learns from.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "cohort/trainer/run/inputs.hpp"
#include "cohort/trainer/run/workspace.hpp"

namespace cohort::detail {

struct Teacher {
  std::unique_ptr<Engine> engine{};  ///< null in a run without one
  AdapterId adapter = kNoAdapter;
  std::string revision{};
  std::string checksum{};  ///< of its weights and its adapter's
};

/// Loads the teacher that the run names, if any. It refuses one with other token ids.
inline Teacher load_teacher(const Settings& run, Workspace& student) {
  if (run.teacher.empty()) {
    return {};
  }
  Settings settings = run;
  static_cast<PolicyOptions&>(settings) = {.model = run.teacher,
                                           .revision = run.teacher_revision,
                                           .model_mode = run.model_mode,
                                           .adapter = run.teacher_adapter,
                                           .allow_other_base = run.allow_other_base};
  static_cast<TrainOptions&>(settings) = {.log = run.log, .progress = run.progress};
  Workspace teacher(settings);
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
