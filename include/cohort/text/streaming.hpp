// How much of a reply can be shown while it is still being written.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/chat/tool_text.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

/// Where `mark` first stands in `text`, or where a start of it ends the text.
inline std::size_t find_opening(std::string_view text, std::string_view mark) {
  std::size_t at = text.find(mark);
  if (at == std::string_view::npos) {
    at = text.size() - std::min(text.size(), mark.size());
    while (!mark.starts_with(text.substr(at))) {
      ++at;
    }
  }
  return at;
}

}  // namespace detail

struct StreamingOptions {
  std::vector<std::string> stop_strings{};
  bool tool_calls = false;  ///< whether the reply may hold any
};

/// The length of the start of a decoded reply that no later token can change. The rest may yet
/// become a stop string, a tool call, or a whole character.
inline std::size_t settled_length(std::string_view text, const StreamingOptions& options = {}) {
  constexpr std::string_view kBroken = "\xEF\xBF\xBD";
  while (text.ends_with(kBroken)) {
    text.remove_suffix(kBroken.size());
  }
  std::size_t length = text.size();
  for (const std::string& stop : options.stop_strings) {
    length = std::min(length, detail::find_opening(text, stop));
  }
  if (options.tool_calls) {
    const std::string_view start = detail::trim_left(text, detail::is_space);
    const bool may_be_json = start.empty() || start.starts_with('{');
    length = std::min({may_be_json ? 0 : length, detail::find_opening(text, detail::kCallOpen),
                       detail::find_opening(text, concat('\n', detail::kCallOpen))});
  }
  return length;
}

}  // namespace cohort
