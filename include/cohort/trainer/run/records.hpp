// What a run writes about itself: its settings, its metrics, TensorBoard's scalars and the report.
#pragma once

#include <map>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cohort/train/report.hpp"
#include "cohort/train/tensorboard.hpp"
#include "cohort/trainer/run/run_folder.hpp"

namespace cohort::detail {

class RunRecords {
 public:
  /// Drops the records of steps after `checkpointed`, which is −1 in a new run. With `other_tests`,
  /// earlier tests are set aside.
  RunRecords(const RunFiles& files, const Settings& settings, Index checkpointed, bool other_tests)
      : files_(files) {
    report_.title = concat(settings.model, " in ", files.folder.string());
    report_.settings = to_yaml(settings);
    write_file_atomically(files.config, report_.settings);
    keep_records(files.steps, checkpointed);
    if (other_tests && std::filesystem::exists(files.tests)) {
      File(files.earlier_tests, O_WRONLY | O_APPEND | O_CREAT).write(read_file(files.tests));
    }
    keep_records(files.tests, other_tests ? -1 : checkpointed);
    board_.emplace(files.folder / "tensorboard", checkpointed + 1);
  }

  void add_step(const OrderedJson& metrics) { append(files_.steps, metrics); }
  void add_test(const OrderedJson& metrics) { append(files_.tests, metrics); }
  void add_warning(const std::string& warning) { report_.warnings.push_back(warning); }

  /// Thins the list when it is full, so that it spans the whole run.
  void add_transcript(Index step, std::string title, const Episode& episode) {
    constexpr std::size_t kMost = 32;
    constexpr std::size_t kFirstKept = 4;
    std::vector<Transcript>& all = report_.transcripts;
    if (all.size() == kMost) {
      for (std::size_t i = kFirstKept; i < all.size(); ++i) {
        all.erase(all.begin() + static_cast<Index>(i));
      }
    }
    all.push_back({step, std::move(title), episode.reward, episode.transcript});
  }

  /// The result of the test after that many steps, or null.
  OrderedJson test_at(Index step) const {
    const auto found = tests_.find(step);
    return found == tests_.end() ? OrderedJson() : found->second;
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
  // A last line without its newline was cut short.
  void keep_records(const std::filesystem::path& file, Index last_step) {
    std::string kept;
    std::istringstream lines(last_step >= 0 && std::filesystem::exists(file) ? read_file(file)
                                                                             : "");
    for (std::string line; std::getline(lines, line) && !lines.eof();) {
      const Json record = parse_json(line, file.string());
      if (field<Index>(record, "step", file.string()) <= last_step) {
        kept += line + "\n";
        remember(record);
      }
    }
    write_file_atomically(file, kept);
  }

  // The charts call nothing an accuracy but a share of right answers.
  void remember(const OrderedJson& record) {
    Json& shown = report_.metrics.emplace_back(record);
    if (record.contains("eval_seconds")) {
      tests_[record.at("step").get<Index>()] = record;
      const std::string hidden =
          record.value("test_binary", true) ? "test_reward_mean" : "accuracy";
      for (const std::string& key : {hidden, hidden + "_low", hidden + "_high"}) {
        shown.erase(key);
      }
      shown.erase("test_binary");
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
  std::map<Index, OrderedJson> tests_;  // by step
  Report report_;
  std::optional<TensorBoardWriter> board_;
  std::optional<Stopwatch> since_written_;
};

}  // namespace cohort::detail
