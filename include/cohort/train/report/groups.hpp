// The replies of a group, side by side in a report.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "cohort/train/report/metrics.hpp"
#include "cohort/train/report/transcripts.hpp"

namespace cohort::detail {

inline constexpr std::string_view kGroupRecord = "a record of a group";

/// Each reply's reward and place, the highest first. One without a reward has −∞.
inline std::vector<std::pair<double, std::size_t>> ranked_replies(const Json& group) {
  std::vector<std::pair<double, std::size_t>> ranks;
  for (const Json& reply : field<std::vector<Json>>(group, "replies", kGroupRecord)) {
    ranks.emplace_back(field<double>(reply, "reward", kGroupRecord, -HUGE_VAL), ranks.size());
  }
  require(!ranks.empty(), kGroupRecord, " has no replies");
  std::sort(ranks.begin(), ranks.end(), [](const auto& a, const auto& b) {
    return std::pair(b.first, a.second) < std::pair(a.first, b.second);
  });
  return ranks;
}

/// Its lowest and its highest reward, of those that it has.
inline std::pair<double, double> reward_range(const Json& group) {
  auto ranks = ranked_replies(group);
  std::erase_if(ranks, [](const auto& rank) { return rank.first == -HUGE_VAL; });
  return ranks.empty() ? std::pair(0.0, 0.0) : std::pair(ranks.back().first, ranks.front().first);
}

inline std::string reply_html(const Json& reply) {
  constexpr std::size_t kLongest = 4000;
  const auto number = [&](const char* key, const char* otherwise) {
    const Json* value = find_field(reply, key, kGroupRecord);
    return value == nullptr ? otherwise : rounded(field<double>(reply, key, kGroupRecord), 3);
  };
  std::string notes;
  const Json parts = field<Json>(reply, "parts", kGroupRecord, {});
  for (const auto& part : parts.items()) {
    notes +=
        concat(part.key(), ' ', rounded(field<double>(parts, part.key(), kGroupRecord), 3), ", ");
  }
  notes += concat(field<Index>(reply, "tokens", kGroupRecord, 0), " tokens");
  const auto stop = field<std::string>(reply, "stop_reason", kGroupRecord, "completed");
  const auto failure = field<std::string>(reply, "failure", kGroupRecord, "");
  notes += !failure.empty() ? "; " + failure : stop == "completed" ? "" : ", cut short";

  std::vector<TranscriptPiece> pieces;
  for (const Json& piece : field<std::vector<Json>>(reply, "transcript", kGroupRecord, {})) {
    pieces.push_back({field<std::string>(piece, "text", kGroupRecord),
                      field<bool>(piece, "sampled", kGroupRecord)});
  }
  if (pieces.empty()) {
    pieces.push_back({field<std::string>(reply, "response", kGroupRecord)});
  }
  const auto advantage = field<double>(reply, "advantage", kGroupRecord, 0);
  const char* const kind = advantage > 0 ? " up" : advantage < 0 ? " down" : "";
  return concat("<div class=\"reply", kind, "\"><p><b>reward ", number("reward", "missing"),
                "</b>, advantage ", advantage > 0 ? "+" : "", number("advantage", "none"),
                "</p><p class=\"dim\">", escape_markup(notes, 400), "</p><div class=\"text\">",
                pieces_html(pieces, kLongest), "</div></div>\n");
}

/// The best replies first. Of many, those in the middle are left out.
inline std::string group_html(const Json& group, bool open) {
  constexpr std::size_t kEach = 8;
  const auto ranks = ranked_replies(group);
  std::string replies;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    if (i < kEach || i + kEach >= ranks.size()) {
      replies += reply_html(group.at("replies")[ranks[i].second]);
    } else if (i == kEach) {
      replies += concat("<p class=\"dim\">", ranks.size() - 2 * kEach, " more are left out.</p>\n");
    }
  }
  const auto [low, high] = reward_range(group);
  return concat("<details class=\"card\"", open ? " open" : "", "><summary><b>reward ",
                rounded(low, 3), low < high ? " to " + rounded(high, 3) : "",
                "</b><span class=\"dim\">step ", step_of(group), "</span> <bdi>",
                escape_markup(field<std::string>(group, "source", kGroupRecord, "")),
                "</bdi></summary><div class=\"text prompt\">",
                escape_markup(field<std::string>(group, "prompt", kGroupRecord), 4000),
                "</div><div class=\"replies\">\n", replies, "</div></details>\n");
}

/// The newest first. Of many, it shows some from the oldest to the newest.
inline std::string groups_html(const std::vector<Json>& groups) {
  const Index count = std::ssize(groups);
  const Index shown = std::min<Index>(count, 12);
  std::string html =
      "<h2>Groups</h2>\n<p class=\"dim\">Replies to one prompt. Training makes those with a "
      "positive advantage likelier.</p>\n";
  for (Index i = shown - 1; i >= 0; --i) {
    html += group_html(groups[i * (count - 1) / std::max<Index>(shown - 1, 1)],
                       i == shown - 1 || i == 0);
  }
  return count > 0 ? html : "";
}

}  // namespace cohort::detail
