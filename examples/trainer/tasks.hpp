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
#include "cohort/rollout/task.hpp"
#include "display.hpp"
#include "workspace.hpp"

namespace cohort::cli {

/// What a row becomes.
struct Item {
  std::optional<Task> task{};         // to be played and graded
  std::vector<Experience> example{};  // to be learned as it is: one row, or a pair
  std::string where{};
};

/// `reward`, or the weighted sum of `rewards`.
AnyReward reward_of(const Config& config);

class Tasks {
 public:
  explicit Tasks(const Config& config);
  Tasks(const Tasks&) = delete;

  Workspace& workspace() { return workspace_; }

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

  Config config_;
  AnyReward reward_;
  AnyReward turn_reward_;
  std::vector<Tool> tools_;
  Workspace workspace_;
  std::mutex
      encoder_mutex_;  // it loads its parts on demand, and episodes may run on another thread
};

/// Says how many episodes have no reward, and why the first has none. Returns that cause if no
/// episode has one.
std::optional<std::string> report_failures(const std::vector<Episode>& episodes);

Record record_of(const Evaluation& evaluation);

}  // namespace cohort::cli
