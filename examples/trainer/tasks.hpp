// The user's task: its reward, its tools, and its rows as problems and examples.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cohort/data/rl_dataset.hpp"
#include "cohort/rollout/evaluate.hpp"
#include "cohort/rollout/services/exec_watch.hpp"
#include "cohort/rollout/task.hpp"
#include "display.hpp"
#include "preview.hpp"
#include "workspace.hpp"

namespace cohort::cli {

/// What a row becomes.
struct Item {
  std::optional<Task> task{};         // to be played and graded
  std::vector<Experience> example{};  // to be learned as it is: one row, or a pair
  std::string where{};
};

/// `reward`, or the weighted sum of `rewards`.
AnyReward reward_of(const Config& config, const std::shared_ptr<ExecWatch>& watch);

/// Ends the programs of `exec:` rewards and tools. One that has answered out of turn is bad input.
void finish_programs(const ExecWatch& watch);

class Tasks {
 public:
  explicit Tasks(const Config& config);
  Tasks(const Tasks&) = delete;

  Workspace& workspace() { return workspace_; }
  Preview& preview() { return preview_; }
  const ExecWatch& programs() const { return *programs_; }

  /// Writes the chat template, and any tokenizer that is not the model's, beside an adapter.
  void save_text(const std::filesystem::path& folder);

  /// Makes what the config's mode needs of a row. This object must outlive it.
  Converter<Item> converter();

  /// `progress` is called often, and may throw to cancel.
  using Progress = std::function<void(Index done, Index total)>;

  /// `group_size` episodes of each item.
  std::vector<Episode> play(Sampling& sampler, const std::vector<Item>& items, Index batch,
                            const Progress& progress);

  /// Evaluates the items that have a task.
  Evaluation evaluate(Sampling& sampler, const std::vector<Item>& items,
                      const EvaluationOptions& options, const Progress& progress);

 private:
  std::variant<Item, Skip> convert(const Row& row, bool test);
  EpisodeOptions episode_options(const Progress& progress);
  void check_programs(const Progress& progress) const;

  Config config_;
  std::shared_ptr<ExecWatch> programs_ = std::make_shared<ExecWatch>();
  AnyReward reward_;
  AnyReward turn_reward_;
  std::vector<Tool> tools_;
  Workspace workspace_;
  Preview preview_;
  std::mutex encoder_mutex_;  // it loads parts on demand, and episodes may run on another thread
};

/// Says how many episodes have no reward, and why the first has none. Returns that cause if no
/// episode has one.
std::optional<std::string> report_failures(const std::vector<Episode>& episodes);

/// It has an accuracy only if every outcome is from 0 to 1, and is `binary` if each is 0 or 1.
Record record_of(const Evaluation& evaluation);

}  // namespace cohort::cli
