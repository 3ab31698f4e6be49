// The files of a training run.
#pragma once

#include <sys/file.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include "config.hpp"
#include "display.hpp"

namespace cohort::cli {

/// Holds the folder for this process alone while it lives.
class RunFolder {
 public:
  /// A folder that holds a run is only opened to resume it, and with the settings it had.
  RunFolder(std::filesystem::path folder, const Config& config, bool resume)
      : folder_(std::move(folder)), lock_(lock(folder_)) {
    if (std::filesystem::exists(checkpoint()) || std::filesystem::exists(adapter())) {
      detail::require(resume && std::filesystem::exists(checkpoint()), folder_.string(),
                      " already holds a run; ",
                      resume ? "it has no checkpoint, so " : "pass --resume, or ",
                      "choose another --out");
      check_same_settings(config);
    }
  }

  std::filesystem::path adapter() const { return folder_ / "adapter"; }
  std::filesystem::path checkpoint() const { return folder_ / "checkpoint.safetensors"; }

  /// Writes the config, and drops the metrics of steps that no checkpoint holds.
  void begin(const Config& config, Index finished_steps) const {
    detail::write_file_atomically(run_config_file(folder_), to_yaml(config));
    std::string kept;
    if (finished_steps > 0 && std::filesystem::exists(metrics())) {
      kept = detail::read_file(metrics());
      std::size_t end = 0;
      for (Index step = 0; step < finished_steps && kept.find('\n', end) != std::string::npos;
           ++step) {
        end = kept.find('\n', end) + 1;
      }
      kept.resize(end);
    }
    detail::write_file_atomically(metrics(), kept);
  }

  void add_metrics(const Record& record) const {
    detail::File(metrics(), O_WRONLY | O_APPEND | O_CREAT).write(json_line(record));
  }

 private:
  std::filesystem::path metrics() const { return folder_ / "metrics.jsonl"; }

  static detail::File lock(const std::filesystem::path& folder) {
    detail::make_folders(folder);
    detail::File file(folder);
    const bool taken = flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    detail::require(!taken, "another run is writing to ", folder.string());
    return file;
  }

  // The checkpoint fixes the adapter's form. Anything else may change, and is pointed out.
  void check_same_settings(const Config& config) const {
    Config earlier;
    read_yaml(earlier, run_config_file(folder_));
    const auto before = settings_of(earlier);
    const auto now = settings_of(config);
    for (std::size_t i = 0; i < now.size(); ++i) {
      const auto& [key, value] = now[i];
      if (value != before[i].second && key != "steps" && key != "threads") {
        detail::require(!key.starts_with("lora."), "cannot resume with ", key, " = ", value,
                        ": the run has ", before[i].second);
        say("note: {} was {}, and is now {}", key, before[i].second, value);
      }
    }
  }

  std::filesystem::path folder_;
  detail::File lock_;
};

}  // namespace cohort::cli
