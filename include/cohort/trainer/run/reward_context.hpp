// What rewards that score in batches are told of a row.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "cohort/data/columns/input.hpp"
#include "cohort/rollout/reward_batch.hpp"
#include "cohort/trainer/run/settings.hpp"

namespace cohort::detail {

/// The prompt is a list of messages only if the file has one. `shown` is the conversation that the
/// model is given, if any, which also has a system message, a passage or choices.
inline RewardContext reward_context(const Settings& settings, const Row& row,
                                    const std::vector<Message>& shown = {}) {
  RewardContext context{.original = row.original, .steps = settings.steps};
  const Columns& names = settings.dataset.columns;
  const Row original{row.original, row.line, row.file, row.unit};
  Cells cells(original, names.ignore);
  const Input given = find_input(cells, {names.prompt, names.messages, names.text, names.tokens});
  if (const std::vector<Message>& messages = shown.empty() ? given.messages : shown;
      !messages.empty()) {
    const bool plain = given.kind == "prompt" || given.kind == "text";
    context.prompt = plain ? Json(messages.back().content) : Json(messages_to_json(messages));
  }
  return context;
}

/// The columns of all rows. A row is given null for those that it lacks, as in a table, so that the
/// columns of a batch do not depend on which rows it has.
class AllColumns {
 public:
  void add(const Row& row) {
    for (const auto& column : row.original.items()) {
      names_.insert(column.key());
    }
  }

  void fill(RewardContext& context) const {
    for (const std::string& name : names_) {
      context.original.emplace(name, nullptr);
    }
  }

 private:
  std::set<std::string> names_;
};

}  // namespace cohort::detail
