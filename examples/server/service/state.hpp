// The folder that outlives the process.
//
// state.sqlite has the tables of state.cpp, and the format as its `user_version`. Each checkpoint
// is a PEFT folder under checkpoints/. scratch/ is emptied at every start.
//
// Format 2 adds the table `bases`, and the base's commit and fingerprint to `runs`. Its checkpoints
// have checksums, and may have a tokenizer and chat templates. It may have the table `today`,
// with the day that `date: today` stands for. Format 1 is upgraded when it is opened.
#pragma once

#include <filesystem>

#include "cohort/core/file.hpp"
#include "service/database.hpp"

namespace cohort::server {

/// A folder that is removed with its object.
class ScratchFolder {
 public:
  explicit ScratchFolder(std::filesystem::path path) : path_(std::move(path)) {
    make_folders(path_);
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

using Scratch = std::shared_ptr<const ScratchFolder>;

/// Gives the files under one folder a second name under another. They are never changed, so that is
/// as good as a copy.
void link_files(const std::filesystem::path& from, const std::filesystem::path& to);

/// The paths of the files under a folder, relative to it, in order.
std::vector<std::string> list_files(const std::filesystem::path& folder);

class State {
 public:
  /// Makes the folder or opens it. Only one process may have it open.
  explicit State(const std::filesystem::path& folder);

  Database& database() { return database_; }
  std::filesystem::path checkpoints() const { return folder_ / "checkpoints"; }
  Scratch make_scratch() const;

 private:
  std::filesystem::path folder_;
  File lock_;
  Database database_;
};

}  // namespace cohort::server
