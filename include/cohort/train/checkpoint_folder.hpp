// A folder of checkpoints by step, which keeps the latest few.
#pragma once

#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "cohort/core/file.hpp"

namespace cohort {

class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Where `save_checkpoint` should write that step.
  std::filesystem::path file(Index step) const {
    const std::string digits = concat(step);
    const std::string zeros(digits.size() < 6 ? 6 - digits.size() : 0, '0');
    return folder_ / concat(kPrefix, zeros, digits, ".safetensors");
  }

  /// The file of the highest step. A checkpoint has its name only once it is whole.
  std::optional<std::filesystem::path> latest() const {
    const auto all = files();
    return all.empty() ? std::nullopt : std::optional(all.rbegin()->second);
  }

  /// Removes all but the latest `keep`; 0 keeps all. Call it after a save has succeeded.
  void prune(Index keep) const {
    for (auto all = files(); keep > 0 && std::ssize(all) > keep; all.erase(all.begin())) {
      if (::unlink(all.begin()->second.c_str()) != 0) {
        detail::fail_on_path("remove", all.begin()->second);
      }
    }
  }

 private:
  static constexpr std::string_view kPrefix = "step-";

  std::map<Index, std::filesystem::path> files() const {
    std::map<Index, std::filesystem::path> found;
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
      const std::string name = entry.path().filename().string();
      Index step = 0;
      if (name.starts_with(kPrefix)) {
        std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), step);
      }
      if (entry.path() == file(step)) {
        found[step] = entry.path();
      }
    }
    if (error && error != std::errc::no_such_file_or_directory) {
      detail::fail_on_path("list", folder_, error.value());
    }
    return found;
  }

  std::filesystem::path folder_;
};

}  // namespace cohort
