// What a run writes about itself: its settings, its metrics and rollouts, TensorBoard's scalars and
// the report.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/train/rollout_log.hpp"
#include "cohort/train/tensorboard.hpp"
#include "cohort/trainer/run/run_report.hpp"

namespace cohort::detail {

class RunRecords {
 public:
  /// Drops the records of steps after `checkpointed`, which is −1 in a new run. With `other_tests`,
  /// earlier tests are set aside.
  RunRecords(const RunFiles& files, const Settings& settings, Index checkpointed, bool other_tests)
      : files_(files), rollouts_{files.rollouts, settings.rollouts_mb * kMegabyte, settings.steps} {
    report_.title = concat(settings.model, " in ", files.folder.string());
    report_.settings = to_yaml(settings);
    write_file_atomically(files.config, report_.settings);
    const auto metrics = [&](const Json& record) { remember(record); };
    keep_records(files.steps, checkpointed, metrics);
    if (other_tests && std::filesystem::exists(files.tests)) {
      File(files.earlier_tests, O_WRONLY | O_APPEND | O_CREAT).write(read_file(files.tests));
    }
    keep_records(files.tests, other_tests ? -1 : checkpointed, metrics);
    if (std::filesystem::exists(files.rollouts)) {
      keep_records(files.rollouts, checkpointed,
                   [&](const Json& group) { show_group(report_, group); });
    }
    board_.emplace(files.folder / "tensorboard", checkpointed + 1);
  }

  const Report& report() const { return report_; }

  void add_step(const OrderedJson& metrics) { append(files_.steps, metrics); }
  void add_test(const OrderedJson& metrics) { append(files_.tests, metrics); }
  void add_warning(const std::string& warning) { report_.warnings.push_back(warning); }

  void add_groups(Index step, const std::vector<Episode>& episodes) {
    const std::vector<OrderedJson> groups = group_records(step, episodes);
    rollouts_.add(step, groups);
    for (const OrderedJson& group : groups) {
      show_group(report_, group);
    }
  }

  void add_transcript(Index step, std::string title, const Episode& episode) {
    thin_out(report_.transcripts, 32, 4);
    report_.transcripts.push_back({step, std::move(title), episode.reward, episode.transcript});
  }

  /// The result of the test after that many steps, or null.
  OrderedJson test_at(Index step) const {
    const auto found = tests_.find(step);
    return found == tests_.end() ? OrderedJson() : found->second;
  }

  /// For the steps after `step`, and for so many more tests if the run has any.
  double seconds_left(Index step, Index tests) const {
    const double pace = std::accumulate(latest_seconds_.begin(), latest_seconds_.end(), 0.0) /
                        static_cast<double>(latest_seconds_.size());
    const double test = tests_.empty() ? 0 : tests_.rbegin()->second.value("eval_seconds", 0.0);
    return pace * static_cast<double>(rollouts_.steps - step) + test * static_cast<double>(tests);
  }

  /// While the run goes on, the page is rewritten only every few seconds.
  void write_report(bool running) {
    constexpr double kSeconds = 10;
    if (!running || !since_written_ || since_written_->seconds() >= kSeconds) {
      report_.running = running;
      cohort::write_report(files_.report, report_);
      since_written_.emplace();
    }
  }

 private:
  static void keep_records(const std::filesystem::path& file, Index last_step,
                           const std::function<void(const Json&)>& take) {
    std::string kept;
    if (last_step >= 0) {
      for_each_record(file, [&](const Json& record, std::string_view line) {
        if (step_of(record) <= last_step) {
          kept += line;
          take(record);
        }
      });
    }
    write_file_atomically(file, kept);
  }

  void remember(const OrderedJson& record) {
    constexpr std::size_t kLatest = 10;
    show_metrics(report_, record);
    if (record.contains("eval_seconds")) {
      tests_[record.at("step").get<Index>()] = record;
      return;
    }
    latest_seconds_.push_back(field<double>(report_.metrics.back(), "step_seconds", "a step", 0));
    if (latest_seconds_.size() > kLatest) {
      latest_seconds_.pop_front();
    }
  }

  void append(const std::filesystem::path& file, const OrderedJson& record) {
    File(file, O_WRONLY | O_APPEND | O_CREAT).write(json_line(record));
    remember(record);
    if (board_) {
      board_->add(report_.metrics.back());
    }
  }

  const RunFiles& files_;
  RolloutLog rollouts_;
  std::map<Index, OrderedJson> tests_;  // by step
  std::deque<double> latest_seconds_;   // of the steps
  Report report_;
  std::optional<TensorBoardWriter> board_;
  std::optional<Stopwatch> since_written_;
};

}  // namespace cohort::detail
