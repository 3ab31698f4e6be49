// A temporary folder that removes itself.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "cohort/core/file.hpp"

namespace cohort::test {

class Scratch {
 public:
  Scratch() {
    std::string name = (std::filesystem::temp_directory_path() / "cohort-test-XXXXXX").string();
    if (::mkdtemp(name.data()) == nullptr) {
      detail::fail_on_path("make the folder", name);
    }
    path_ = name;
  }

  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

  /// Writes a file in the folder, and returns its path.
  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const {
    make_folders((path_ / name).parent_path());
    File(path_ / name, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace cohort::test
