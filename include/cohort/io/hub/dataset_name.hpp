// Tells the name of a hub's dataset from a local one, and takes it apart.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/data/files.hpp"
#include "cohort/io/hub/client.hpp"

namespace cohort::detail {

inline constexpr std::string_view kHubPrefix = "hf://datasets/";

/// OWNER/NAME[:CONFIGURATION][:SPLIT][@REVISION], or hf://datasets/OWNER/NAME[@REVISION]/PATTERN.
struct DatasetName {
  std::string text{};  // all of it but a commit at its end
  std::string id{};
  std::string revision{};
  std::vector<std::string> words{};
  std::string pattern{};
};

/// A name without the commit at its end, if it has one.
inline std::string without_commit(const std::string& name) {
  const std::size_t at = name.rfind('@');
  return at != name.npos && is_commit(name.substr(at + 1)) ? name.substr(0, at) : name;
}

/// Nothing for a local name, whether or not its files exist.
inline std::optional<DatasetName> parse_dataset_name(const std::string& name) {
  const bool prefixed = name.starts_with(kHubPrefix);
  DatasetName result{.text = without_commit(name)};
  const std::string commit = name.substr(result.text.size());
  std::string rest = result.text.substr(prefixed ? kHubPrefix.size() : 0);
  const auto take_until = [&](std::size_t end) {
    std::string taken = rest.substr(0, end);
    rest.erase(0, end);
    return taken;
  };

  result.id = take_until(rest.find_first_of("/:@", rest.find('/') + 1));
  const bool is_id = is_hub_id(result.id) && result.id.find('/') != name.npos;
  if (prefixed) {
    require(is_id, name, " does not start with ", kHubPrefix, "OWNER/NAME");
  } else if (!is_id || rest.starts_with('/') || is_there(name) || !format_of(result.id).empty() ||
             (commit.empty() && is_there(result.id.substr(0, result.id.find('/'))))) {
    return std::nullopt;
  }

  while (!rest.empty() && !rest.starts_with('/')) {
    const char mark = take_until(1)[0];
    if (mark == ':') {
      result.words.push_back(take_until(rest.find_first_of(":@")));
      require(!has_wildcard(result.words.back()), name,
              ": a split cannot be sliced; set max_rows or test_fraction");
      continue;
    }
    // Before a pattern, a revision has slashes only as refs/convert/parquet and refs/pr/1 do.
    const std::size_t from = rest.starts_with("refs/") ? rest.find('/', 5) + 1 : 0;
    result.revision = percent_decoded(take_until(rest.find_first_of(prefixed ? ":/" : ":", from)));
    check_revision(result.revision);
  }
  std::erase(result.words, "");
  result.pattern = rest.substr(rest.empty() ? 0 : 1);
  result.revision = commit.empty() ? result.revision : commit.substr(1);
  return result;
}

}  // namespace cohort::detail
