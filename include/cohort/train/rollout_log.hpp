// Whole groups of replies with their rewards and advantages, as records and in a file of bounded
// size.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/rollout/episode.hpp"
#include "cohort/text/json.hpp"

namespace cohort {
namespace detail {

/// Null if there is none.
template <class T>
OrderedJson json_or_null(const std::optional<T>& value) {
  return value ? OrderedJson(*value) : OrderedJson();
}

inline OrderedJson transcript_record(const Episode& episode, std::size_t first = 0) {
  OrderedJson pieces = OrderedJson::array();
  for (std::size_t i = first; i < episode.transcript.size(); ++i) {
    pieces.push_back(
        {{"text", episode.transcript[i].text}, {"sampled", episode.transcript[i].trained}});
  }
  return pieces;
}

inline OrderedJson reply_record(const Episode& episode) {
  OrderedJson reply{
      {"response", episode.response},     {"reward", json_or_null(episode.reward)},
      {"parts", episode.parts},           {"advantage", json_or_null(episode.advantage)},
      {"tokens", episode.sampled_tokens}, {"stop_reason", name_of(episode.stop)}};
  if (!episode.failure.empty()) {
    reply["failure"] = episode.failure;
  }
  if (episode.turns > 1) {
    reply["transcript"] = transcript_record(episode, 1);
  }
  return reply;
}

}  // namespace detail

/// A record for each group, in their order. docs/reports.md lists its keys.
inline std::vector<OrderedJson> group_records(Index step, const std::vector<Episode>& episodes) {
  std::vector<OrderedJson> groups;
  std::map<std::pair<Label, Label>, std::size_t> places;
  for (const Episode& episode : episodes) {
    const auto [place, added] =
        places.try_emplace({episode.id.batch, episode.id.task}, groups.size());
    if (added) {
      groups.push_back({{"step", step},
                        {"source", episode.source},
                        {"prompt", episode.transcript.empty() ? "" : episode.transcript[0].text}});
    }
    groups[place->second]["replies"].push_back(detail::reply_record(episode));
  }
  return groups;
}

/// Appends records to a file, which ends with at most `most_bytes` after `steps` steps. Each step
/// has an equal share, and passes on what it leaves, so that the file spans the whole run.
struct RolloutLog {
  std::filesystem::path file{};
  Index most_bytes = 0;
  Index steps = 1;

  /// `step` counts from 1. A group is written whole or not at all.
  void add(Index step, const std::vector<OrderedJson>& groups) const {
    if (most_bytes == 0 || groups.empty()) {
      return;
    }
    const File out(file, O_WRONLY | O_APPEND | O_CREAT);
    const double share = static_cast<double>(step) / static_cast<double>(std::max(step, steps));
    const Index room = static_cast<Index>(share * static_cast<double>(most_bytes)) - out.size();
    std::string lines;
    for (const OrderedJson& group : groups) {
      const std::string line = json_line(group);
      if (std::ssize(lines) + std::ssize(line) > room) {
        break;  // a search for one that fits would favour short replies
      }
      lines += line;
    }
    out.write(lines);
  }
};

}  // namespace cohort
