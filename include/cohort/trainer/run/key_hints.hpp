// What a user may have meant by a key that we do not have.
#pragma once

#include <algorithm>
#include <numeric>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/trainer/run/key_meanings.hpp"
#include "cohort/trainer/run/peer_keys.hpp"

namespace cohort::detail {

inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == to[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

/// Whether `end` is all of `name`, or its parts after some dot.
inline bool ends_in_parts(std::string_view name, std::string_view end) {
  return concat('.', name).ends_with(concat('.', end));
}

/// Our answer to the first of the peers' names that fits. It is empty if none does.
inline std::string_view peer_answer(const auto& fits) {
  for (const auto& [names, answer] : kPeerKeys) {
    std::istringstream words{std::string(names)};
    for (std::string word; words >> word;) {
      if (fits(word)) {
        return answer;
      }
    }
  }
  return {};
}

/// A peer's name comes first, then a name without its section, and then a slip of the fingers.
inline std::string hint_for_key(std::string name) {
  std::ranges::replace(name, '-', '_');
  name.erase(0, name.find_first_not_of('+'));  // Hydra's mark of a new key
  const auto our_key = [](const auto& fits) {
    const auto* found =
        std::ranges::find_if(kKeyMeanings, [&](auto& key) { return fits(key.first); });
    return found == std::end(kKeyMeanings) ? std::string_view() : found->first;
  };
  const auto holds = [&](std::string_view known) { return ends_in_parts(name, known); };
  const auto is_part = [&](std::string_view known) { return ends_in_parts(known, name); };
  const auto is_same = [&](std::string_view known) { return known == name; };
  const auto holds_section = [&](std::string_view known) {
    return holds(known) && known.find('.') != std::string_view::npos;
  };
  for (const std::string_view answer :
       {our_key(is_same), peer_answer(holds_section), peer_answer(holds), our_key(holds),
        our_key(is_part), peer_answer(is_part)}) {
    if (!answer.empty()) {
      return concat("here that is ", answer);
    }
  }
  const auto distance = [&](const auto& key) { return edit_distance(key.first, name); };
  const auto& nearest = *std::ranges::min_element(kKeyMeanings, {}, distance);
  return 3 * distance(nearest) <= name.size() ? concat("the nearest is '", nearest.first, "'")
                                              : "cohort train --help lists the keys";
}

}  // namespace cohort::detail
