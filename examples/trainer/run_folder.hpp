// The files of a training run.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cohort/train/checkpoint_folder.hpp"
#include "cohort/train/report.hpp"
#include "cohort/train/tensorboard.hpp"
#include "config.hpp"
#include "display.hpp"

namespace cohort::cli {

/// Holds the folder for this process alone while it lives.
class RunFolder {
 public:
  /// A folder that holds a run is only opened to resume it.
  RunFolder(std::filesystem::path folder, const Config& config, bool resume);

  std::filesystem::path adapter() const { return folder_ / "adapter"; }
  std::filesystem::path report_file() const { return folder_ / "report.html"; }
  const CheckpointFolder& checkpoints() const { return checkpoints_; }

  /// Writes the config, and drops the records of steps after `checkpointed`, or without it all.
  void begin(const Config& config, std::optional<Index> checkpointed);

  void add_step(const Record& metrics);
  void add_test(const Record& metrics);
  void add_warning(const std::string& warning) { report_.warnings.push_back(warning); }
  void add_transcript(Transcript transcript);

  /// The result of the test after that many steps, if there was one.
  Record test_at(Index step) const;

  /// While the run goes on, the page is rewritten only every few seconds.
  void write_report(bool running);

 private:
  void compare_settings(const Config& config);
  void keep_records(const std::filesystem::path& file, Index last_step);
  void append(const std::filesystem::path& file, const Record& record);

  std::filesystem::path folder_;
  File lock_;
  CheckpointFolder checkpoints_;
  bool other_tests_ = false;  // than those of the run that is resumed
  Report report_;
  std::optional<TensorBoardWriter> board_;
  std::optional<Stopwatch> since_written_;
};

}  // namespace cohort::cli
