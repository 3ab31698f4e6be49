// The files of a training run: who may write them, and whether the run in them can be resumed.
#pragma once

#include <sys/file.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cohort/optim/schedule.hpp"
#include "cohort/text/model_text.hpp"
#include "cohort/train/checkpoint_folder.hpp"
#include "cohort/trainer/run/inputs.hpp"
#include "cohort/trainer/run/yaml.hpp"

namespace cohort::detail {

struct RunFiles {
  std::filesystem::path folder;
  std::filesystem::path config = run_config_file(folder);
  std::filesystem::path steps = folder / "metrics.jsonl";
  std::filesystem::path tests = folder / "tests.jsonl";
  std::filesystem::path earlier_tests = folder / "earlier_tests.jsonl";
  std::filesystem::path rollouts = folder / "rollouts.jsonl";
  std::filesystem::path report = folder / "report.html";
  std::filesystem::path adapter = folder / "adapter";
  CheckpointFolder checkpoints{folder / "checkpoints"};

  /// The run's own copy of the adapter that it started from.
  std::filesystem::path start = folder / "checkpoints" / "start";
};

/// A new folder, which goes with its last owner.
inline std::shared_ptr<const std::filesystem::path> temporary_folder() {
  std::string name = (std::filesystem::temp_directory_path() / "cohort-XXXXXX").string();
  if (mkdtemp(name.data()) == nullptr) {
    fail_on_path("create", name);
  }
  return {new std::filesystem::path(name), [](const std::filesystem::path* folder) {
            std::error_code ignored;
            std::filesystem::remove_all(*folder, ignored);
            delete folder;
          }};
}

/// Copies an adapter with its template and tokenizer. An empty `from` has no files. With `exactly`,
/// the files that `from` lacks are removed.
inline void copy_adapter_files(const std::filesystem::path& from, const std::filesystem::path& to,
                               bool exactly) {
  if (std::error_code ignored; std::filesystem::equivalent(from, to, ignored)) {
    return;
  }
  std::vector<std::string> names(std::begin(kTokenizerFiles), std::end(kTokenizerFiles));
  names.insert(names.end(), {kTemplateFile, kToolTemplateFile, "adapter_config.json",
                             "adapter_model.safetensors"});
  for (const std::string& name : names) {
    if (!from.empty() && std::filesystem::exists(from / name)) {
      write_file_atomically(to / name, read_file(from / name));
    } else if (exactly || (name == kToolTemplateFile && is_there(from / kTemplateFile))) {
      std::filesystem::remove(to / name);
    }
  }
  if (std::error_code not_empty; from.empty()) {
    std::filesystem::remove(to, not_empty);
  }
}

/// Holds the folder for this run alone while it lives. One that holds a run is only opened to
/// resume it.
class RunFolder : public RunFiles {
 public:
  explicit RunFolder(const Settings& settings) : RunFiles{settings.out}, lock_(lock(folder)) {
    const std::string choose_another = concat("choose another ", settings.option("out"));
    const bool ours =
        std::filesystem::exists(config) && read_file(config).starts_with(kResolvedHeading);
    for (const std::filesystem::path& file : {config, steps, tests, rollouts, report}) {
      require(ours || !std::filesystem::exists(file), "a run would overwrite ", file.string(), "; ",
              choose_another);
    }
    const bool saved = checkpoints.latest().has_value();
    if (saved || std::filesystem::exists(adapter)) {
      require(
          settings.resume && saved, folder.string(), " already holds a run; ",
          saved ? concat("pass ", settings.option("resume"), ", or ") : "it has no checkpoint, so ",
          choose_another);
      RunConfig earlier;
      read_yaml(earlier, config);
      compare_settings(earlier, settings);
      compare_starts(earlier, settings);
      compare_schedules(earlier, settings);
    }
    Settings read_later = settings;
    read_later.adapter.clear();  // it is copied
    for (const std::filesystem::path& file : {config, steps, tests, earlier_tests, rollouts, report,
                                              adapter / "adapter_model.safetensors"}) {
      refuse_overwriting(read_later, {}, file);
    }
    for (const std::filesystem::path& part : {folder, adapter, start.parent_path()}) {
      remove_drafts(part);
    }
  }

  /// The keys that differ from those of the run that is resumed.
  const std::vector<std::string>& changed_keys() const { return changed_keys_; }

  /// Whether one of them makes earlier tests no longer comparable.
  bool changes_tests() const {
    return std::ranges::any_of(changed_keys_, [](const std::string& key) {
      const auto starts = {"reward",     "eval_samples", "eval_temperature",  "max_tokens",
                           "max_turns",  "context",      "max_prompt_tokens", "truncated_reward",
                           "model_mode", "renderer",     "thinking",          "end_of_turn",
                           "system",     "tools",        "preprocessor",      "columns.",
                           "stop_",      "date"};
      return key.find("test") != std::string::npos || key.ends_with("_penalty") ||
             std::ranges::any_of(starts, [&](const char* one) { return key.starts_with(one); });
    });
  }

 private:
  static File lock(const std::filesystem::path& folder) {
    make_folders(folder);
    File file(folder);
    const bool taken = flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    require(!taken, "another run is writing to ", folder.string());
    return file;
  }

  // The checkpoint fixes the adapter's form, and the run its split. Anything else may change, and
  // is pointed out.
  void compare_settings(RunConfig earlier, const Settings& settings) {
    if (!earlier.adapter.empty()) {  // whose own settings apply
      earlier.lora = settings.lora;
    } else if (std::ranges::is_permutation(earlier.lora.targets, settings.lora.targets)) {
      earlier.lora.targets = settings.lora.targets;
    }
    const auto before = settings_of(earlier);
    const auto now = settings_of(settings);
    for (std::size_t i = 0; i < now.size(); ++i) {
      const auto& [key, value] = now[i];
      const bool newly_pinned = key.ends_with("revision") && before[i].second == "\"\"";
      if (value != before[i].second && key != "steps" && key != "threads" && !newly_pinned) {
        require(!key.starts_with("lora.") && key != "split", "cannot resume with ", key, " = ",
                value, ": the run has ", before[i].second);
        settings.say("note: ", key, " was ", before[i].second, ", and is now ", value);
        changed_keys_.push_back(key);
      }
    }
  }

  static void compare_schedules(const RunConfig& earlier, const Settings& settings) {
    const Schedule before = schedule_by_name(settings.schedule, earlier.steps);
    const Schedule now = schedule_by_name(settings.schedule, settings.steps);
    if (before.warmup != now.warmup ||
        (now.shape != Schedule::Shape::constant && before.steps != now.steps)) {
      settings.say("note: the schedule spanned ", earlier.steps, " steps, and now spans ",
                   settings.steps, ", so the learning rate jumps");
    }
  }

  // The adapter that the run started from may just have moved.
  void compare_starts(const RunConfig& earlier, const Settings& settings) const {
    require(settings.reference != "start" || earlier.reference == "start" ||
                earlier.adapter.empty() || std::filesystem::exists(start),
            "the run has no copy of the adapter that it started from; set reference to its folder");
    std::error_code ignored;
    if (settings.adapter != earlier.adapter && std::filesystem::exists(settings.adapter, ignored) &&
        !std::filesystem::equivalent(settings.adapter, adapter, ignored)) {
      require(std::filesystem::exists(start)
                  ? adapter_checksum(start) == adapter_checksum(settings.adapter)
                  : !earlier.adapter.empty(),
              "cannot resume with the adapter ", settings.adapter,
              ", which the run did not start from; choose another ", settings.option("out"));
    }
  }

  File lock_;
  std::vector<std::string> changed_keys_;
};

}  // namespace cohort::detail
