#include "run_folder.hpp"

#include <sys/file.h>

#include <algorithm>
#include <sstream>

namespace cohort::cli {
namespace {

constexpr const char* kSteps = "metrics.jsonl";
constexpr const char* kTests = "tests.jsonl";

File lock(const std::filesystem::path& folder) {
  make_folders(folder);
  File file(folder);
  const bool taken = flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  require(!taken, "another run is writing to ", folder.string());
  return file;
}

}  // namespace

RunFolder::RunFolder(std::filesystem::path folder, const Config& config, bool resume)
    : folder_(std::move(folder)), lock_(lock(folder_)), checkpoints_(folder_ / "checkpoints") {
  const std::filesystem::path own = run_config_file(folder_);
  const bool ours = std::filesystem::exists(own) && read_file(own).starts_with(kResolvedHeading);
  for (const std::filesystem::path& file :
       {own, folder_ / kSteps, folder_ / kTests, report_file()}) {
    require(ours || !std::filesystem::exists(file), "a run would overwrite ", file.string(),
            "; choose another --out");
  }
  const bool saved = checkpoints_.latest().has_value();
  if (saved || std::filesystem::exists(adapter())) {
    require(resume && saved, folder_.string(), " already holds a run; ",
            saved ? "pass --resume, or " : "it has no checkpoint, so ", "choose another --out");
    compare_settings(config);
  }
}

// The checkpoint fixes the adapter's form. Anything else may change, and is pointed out.
void RunFolder::compare_settings(const Config& config) {
  Config earlier;
  read_yaml(earlier, run_config_file(folder_));
  const auto before = settings_of(earlier);
  const auto now = settings_of(config);
  for (std::size_t i = 0; i < now.size(); ++i) {
    const auto& [key, value] = now[i];
    if (value != before[i].second && key != "steps" && key != "threads") {
      require(!key.starts_with("lora."), "cannot resume with ", key, " = ", value, ": the run has ",
              before[i].second);
      say("note: {} was {}, and is now {}", key, before[i].second, value);
      other_tests_ |= key.find("test") != std::string::npos || key.starts_with("reward") ||
                      key == "eval_samples" || key == "eval_temperature" || key == "max_tokens" ||
                      key == "model_mode";
    }
  }
}

void RunFolder::begin(const Config& config, std::optional<Index> checkpointed) {
  for (const std::filesystem::path& folder :
       {folder_, adapter(), checkpoints_.file(0).parent_path()}) {
    remove_drafts(folder);
  }
  report_.title = config.model + " in " + folder_.string();
  report_.settings = to_yaml(config);
  write_file_atomically(run_config_file(folder_), report_.settings);
  keep_records(folder_ / kSteps, checkpointed.value_or(-1));
  if (other_tests_ && std::filesystem::exists(folder_ / kTests)) {
    File(folder_ / "earlier_tests.jsonl", O_WRONLY | O_APPEND | O_CREAT)
        .write(read_file(folder_ / kTests));
  }
  keep_records(folder_ / kTests, other_tests_ ? -1 : checkpointed.value_or(-1));
  board_.emplace(folder_ / "tensorboard", checkpointed.value_or(-1) + 1);
}

// A last line without its newline was cut short.
void RunFolder::keep_records(const std::filesystem::path& file, Index last_step) {
  std::string kept;
  std::istringstream lines(last_step >= 0 && std::filesystem::exists(file) ? read_file(file) : "");
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    Json record = parse_json(line, file.string());
    if (field<Index>(record, "step", file.string()) <= last_step) {
      kept += line + "\n";
      report_.metrics.push_back(std::move(record));
    }
  }
  write_file_atomically(file, kept);
}

void RunFolder::append(const std::filesystem::path& file, const Record& record) {
  File(file, O_WRONLY | O_APPEND | O_CREAT).write(json_line(record));
  report_.metrics.emplace_back(record);
  if (board_) {
    board_->add(report_.metrics.back());
  }
}

void RunFolder::add_step(const Record& metrics) {
  append(folder_ / kSteps, metrics);
}

void RunFolder::add_test(const Record& metrics) {
  append(folder_ / kTests, metrics);
}

Record RunFolder::test_at(Index step) const {
  const auto found = std::ranges::find_if(report_.metrics, [&](const Json& record) {
    return record.at("step") == step && record.contains("eval_seconds");
  });
  return found == report_.metrics.end() ? Record() : Record(*found);
}

// Thins the list when it is full, so that it spans the whole run.
void RunFolder::add_transcript(Transcript transcript) {
  constexpr std::size_t kMost = 32;
  constexpr std::size_t kFirstKept = 4;
  std::vector<Transcript>& all = report_.transcripts;
  if (all.size() == kMost) {
    for (std::size_t i = kFirstKept; i < all.size(); ++i) {
      all.erase(all.begin() + static_cast<Index>(i));
    }
  }
  all.push_back(std::move(transcript));
}

void RunFolder::write_report(bool running) {
  constexpr double kSeconds = 10;
  if (!running || !since_written_ || since_written_->seconds() >= kSeconds) {
    report_.running = running;
    cohort::write_report(report_file(), report_);
    since_written_.emplace();
  }
}

}  // namespace cohort::cli
