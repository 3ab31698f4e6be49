// Finds the local files that a name stands for: a file, a folder, a pattern or standard input.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <string>
#include <system_error>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/data/files/choose.hpp"
#include "cohort/data/files/input.hpp"

namespace cohort {
namespace detail {

inline constexpr Index kMostDataFiles = 200'000;
inline constexpr Index kLongestReadme = 16 * kMegabyte;

/// The sorted files under a folder, but none in a folder for which `enter(name)` is false. A broken
/// link is among them, so that reading it fails.
inline FileNames list_files(const std::filesystem::path& folder,
                            const std::function<bool(const std::string&)>& enter) {
  namespace fs = std::filesystem;
  FileNames files;
  Index seen = 0;
  for (std::vector<fs::path> waiting{""}; !waiting.empty();) {
    const fs::path inner = waiting.back();
    waiting.pop_back();
    std::error_code error;
    for (fs::directory_iterator next(folder / inner, error);
         !error && next != fs::directory_iterator(); next.increment(error)) {
      require(++seen <= kMostDataFiles, folder.string(), " holds more than ", kMostDataFiles,
              " files; name a folder within it");
      const fs::path name = inner / next->path().filename();
      if (!is_directory(status_of(next->path()))) {
        files.push_back(name.string());
      } else if (enter(name.string())) {
        const fs::path within =
            fs::canonical(folder / inner).lexically_relative(fs::canonical(next->path()));
        require(*within.begin() == "..", next->path().string(),
                " is a link that leads back to a folder above it; remove it");
        waiting.push_back(name);
      }
    }
    if (error) {
      fail_on_path("list", folder / inner, error.value());
    }
  }
  std::ranges::sort(files);
  return files;
}

inline FileNames list_files(const std::filesystem::path& folder) {
  return list_files(folder, [](const std::string& name) { return matches_glob("**", name); });
}

inline std::filesystem::path whole_path(const std::filesystem::path& path) {
  return absolute(path / "_").lexically_normal().parent_path();  // with no slash at its end
}

/// Takes the words off the end of FOLDER:WORD:WORD. Any other name gives an empty request.
inline DataRequest request_of_folder(const std::string& name, DataUse use) {
  for (std::size_t end = name.size(); end > 0 && end != name.npos; end = name.rfind(':', end - 1)) {
    if (is_directory(status_of(name.substr(0, end)))) {
      return {name.substr(0, end), split_at(name.substr(end), ":"), use};
    }
  }
  return {};
}

using CardReader = std::function<Card(const std::filesystem::path& folder)>;

inline DataFiles files_of_folder(const DataRequest& request, const CardReader& read_card) {
  DataFiles found =
      SplitChooser(list_files(request.name), read_card(request.name), request, false).choose();
  for (std::filesystem::path& path : found.paths) {
    path = request.name / path;
  }
  found.folder = whole_path(request.name);
  found.name = found.folder.string();
  for (const std::string& word : request.words) {
    found.name += ":" + word;
  }
  return found;
}

inline DataFiles files_of_pattern(const std::filesystem::path& name, DataUse use) {
  // The name of a folder that exists is taken as it is, though it may have brackets.
  std::filesystem::path folder;
  std::filesystem::path rest;
  for (const std::filesystem::path& part : name) {
    (rest.empty() && is_directory(status_of(folder / part)) ? folder : rest) /= part;
  }
  const std::string pattern = rest.string();
  const auto may_lead_to_a_match = [&](const std::string& inner) {
    std::filesystem::path start;
    return std::any_of(rest.begin(), rest.end(), [&](const std::filesystem::path& part) {
      start /= part;
      return (start != rest || part == "**") && matches_glob(start.string(), inner);
    });
  };
  DataFiles found =
      choose_by_pattern(list_files(folder.empty() ? "." : folder, may_lead_to_a_match), pattern,
                        {name.string(), {}, use});
  for (std::filesystem::path& path : found.paths) {
    path = folder / path;
  }
  found.folder = whole_path(folder);
  found.pattern = pattern;
  found.name = (found.folder / rest).string();
  return found;
}

inline DataFiles find_local_files(const std::string& name, DataUse use,
                                  const CardReader& read_card) {
  const std::filesystem::file_status status = status_of(name);
  if (name == kStandardInput || (exists(status) && !is_directory(status))) {
    return {.name = name == kStandardInput ? name : whole_path(name).string(), .paths = {name}};
  }
  if (const DataRequest request = request_of_folder(name, use); !request.name.empty()) {
    return files_of_folder(request, read_card);
  }
  if (has_wildcard(name)) {
    return files_of_pattern(name, use);
  }
  return {.name = name, .paths = {name}};  // opening it says what is wrong
}

}  // namespace detail

/// The files that a name stands for, in the order of their names.
///
/// - A file or a pipe stands for itself, and "-" for standard input.
/// - A pattern has `*`, `?`, `[0-9]` or `**`. It may not match files of different splits.
/// - A folder gives one split if its files' names show any, and else all its data files.
///   "FOLDER:SPLIT" names the split, and otherwise `use` decides.
///
/// A missing shard is an error. `fetch_dataset` also takes a hub's dataset, and a folder with a
/// card.
inline DataFiles find_files(const std::string& name, DataUse use = DataUse::train) {
  return detail::find_local_files(name, use, [](const std::filesystem::path& folder) {
    const std::filesystem::path card = folder / "README.md";
    require(!detail::is_there(card) ||
                read_file(card, detail::kLongestReadme).find("\nconfigs:") == std::string::npos,
            card.string(),
            " says which files belong together; find them with fetch_dataset, which reads it");
    return detail::Card();
  });
}

}  // namespace cohort
