// Guards what is read: from being overwritten, and from changing under a run.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include "cohort/data/files.hpp"
#include "cohort/io/digest.hpp"
#include "cohort/trainer/run/settings.hpp"

namespace cohort::detail {

inline std::vector<std::filesystem::path> input_files(const Settings& settings,
                                                      const std::filesystem::path& model_folder) {
  std::vector<std::filesystem::path> files(settings.data.names.begin(), settings.data.names.end());
  files.insert(files.end(), settings.test_data.names.begin(), settings.test_data.names.end());
  for (const DataFiles& found : *settings.found_data) {
    files.insert(files.end(), found.paths.begin(), found.paths.end());
  }
  if (settings.names_template_file()) {
    files.emplace_back(settings.renderer);
  }

  std::vector<std::string> commands = settings.rewards;
  commands.insert(commands.end(), settings.tools.begin(), settings.tools.end());
  commands.insert(commands.end(), {settings.reward, settings.turn_reward});
  for (const std::string& command : commands) {
    files.emplace_back(python_file_of(command));
    files.emplace_back(reward_file_of(command));
    if (const std::size_t start = std::min(command.find("exec:"), command.find("mcp:"));
        start != std::string::npos) {
      std::istringstream words(command.substr(command.find(':', start) + 1));
      for (std::string word; words >> std::quoted(word);) {
        files.emplace_back(word);
      }
    }
  }

  for (const std::string& folder :
       {model_folder.string(), settings.adapter, settings.teacher_adapter,
        settings.names_reference_folder() ? settings.reference : ""}) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
      const std::filesystem::path kind = entry.path().extension();
      if (kind == ".json" || kind == ".safetensors" || kind == ".jinja") {
        files.push_back(entry.path());
      }
    }
  }
  return files;
}

/// Refuses an `output` that is, under any name, one of the data files, a reward's Python file, a
/// file that an `exec:` command names, or a file of an adapter or of the model in `model_folder`.
/// So it does one that a folder or a pattern of data would take in the next time.
inline void refuse_overwriting(const Settings& settings, const std::filesystem::path& model_folder,
                               const std::filesystem::path& output) {
  for (const std::filesystem::path& input : input_files(settings, model_folder)) {
    std::error_code ignored;
    require(!std::filesystem::equivalent(input, output, ignored), "writing ", output.string(),
            " would overwrite the input ", input.string(), "; name another place for either");
  }
  for (const DataFiles& found : *settings.found_data) {
    require(!found.would_take(output), "writing ", output.string(), " would add to the data in ",
            found.name, "; name another place for either");
  }
}

/// The hash of an adapter's weights. It is empty for no folder.
inline std::string adapter_checksum(const std::filesystem::path& folder) {
  return folder.empty() ? "" : file_checksum(folder / "adapter_model.safetensors");
}

/// Hashes of what a run learns from and is tested on. One is empty where the run has no such input.
struct RunInputs {
  std::string data;
  std::string test_data;
  std::string reference;
  std::string teacher;
  std::string chat_template;  ///< of the file that `renderer` names

  Json state() const {
    return {{"data", data},
            {"test_data", test_data},
            {"reference", reference},
            {"teacher", teacher},
            {"template", chat_template}};
  }
};

struct InputChanges {
  bool data = false;
  bool tests = false;
};

/// Compares a checkpoint's inputs with the present ones. One that differs is refused, unless a
/// setting that names it is among `changed_keys`, or the settings allow it.
inline InputChanges compare_inputs(const Json& saved, const RunInputs& now,
                                   const Settings& settings,
                                   const std::vector<std::string>& changed_keys) {
  const Json present = now.state();
  const auto differs = [&](const char* input) {
    return saved.contains(input) && saved.at(input) != present.at(input);
  };
  const auto was_set = [&](std::string_view start) {
    return std::ranges::any_of(changed_keys,
                               [&](const std::string& key) { return key.starts_with(start); });
  };
  const bool read_otherwise = was_set("read.") || was_set("streaming");
  for (const auto& [key, files] :
       {std::pair{"data", &settings.data}, {"test_data", &settings.test_data}}) {
    const bool piped = std::ranges::count(files->names, kStandardInput) > 0;
    require(!differs(key) || was_set(key) || read_otherwise || settings.allow_new_data, key,
            ": the rows of ", piped ? input_name(kStandardInput) : join_names(files->names),
            " are not those that the run was saved with, or not in that order; ",
            piped ? "pipe the same rows in" : "put the file back", ", or pass ",
            settings.option("allow_new_data"), " if the change is meant");
    if (piped && settings.dataset.streaming) {
      settings.warn(key,
                    ": streamed rows from standard input cannot be compared with those that the "
                    "run was saved with");
    }
  }
  require(!differs("reference") || was_set("reference"),
          "the reference is not the adapter that the run was saved with; put it back, or set "
          "reference to another");
  require(!differs("teacher") || was_set("teacher") || settings.allow_other_base, "the teacher ",
          settings.teacher,
          " has other weights than the run was saved with; put them back, or pass ",
          settings.option("allow_other_base"), " if the change is meant");
  require(
      !differs("template") || was_set("renderer"), "the chat template ", settings.renderer,
      " is not the one that the run was saved with; put it back, or give the new one another name");
  const InputChanges changes{
      differs("data"), differs("test_data") || (differs("data") && settings.test_fraction > 0)};
  if (changes.data) {
    settings.say("note: the data has changed, and is read from its start");
  }
  return changes;
}

}  // namespace cohort::detail
