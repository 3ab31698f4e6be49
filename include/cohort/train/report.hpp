// A picture of a run: one HTML file with its curves, warnings, replies and settings.
#pragma once

#include <algorithm>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/train/report/figures.hpp"
#include "cohort/train/report/groups.hpp"
#include "cohort/train/report/page.hpp"

namespace cohort {

struct Report {
  std::string title = "Training run";
  std::string settings{};       ///< shown as it is, such as the run's YAML
  std::vector<Json> metrics{};  ///< records as in metrics.hpp
  std::vector<std::string> warnings{};
  std::vector<Transcript> transcripts{};  ///< oldest first
  bool running = false;                   ///< The page then reloads itself.
  std::vector<Json> groups{};             ///< records as in rollout_log.hpp, oldest first
};

/// A page that loads nothing and runs no script. Its size has a bound, however long the run.
inline std::string report_html(const Report& report) {
  constexpr std::size_t kMostWarnings = 20;
  constexpr std::size_t kLongestWarning = 2000;
  constexpr std::size_t kLongestSettings = 20'000;
  const detail::Curves curves(report.metrics);
  std::string html;
  const std::size_t shown = std::min(report.warnings.size(), kMostWarnings);
  for (const std::string& warning : std::span(report.warnings).first(shown)) {
    html += concat("<p class=\"card warning\">", detail::escape_markup(warning, kLongestWarning),
                   "</p>\n");
  }
  if (shown < report.warnings.size()) {
    html += concat("<p>", report.warnings.size() - shown, " more warnings are left out.</p>\n");
  }
  html += detail::headline_html(curves) + detail::charts_html("", detail::main_charts(), curves) +
          detail::charts_html("<h2>Rewards by name</h2>\n", detail::part_charts(curves), curves) +
          detail::groups_html(report.groups) + detail::transcripts_html(report.transcripts) +
          detail::charts_html("<h2>Other metrics</h2>\n", detail::other_charts(curves), curves);
  if (!report.settings.empty()) {
    html += concat("<h2>Settings</h2>\n<div class=\"card text\">",
                   detail::escape_markup(report.settings, kLongestSettings), "</div>\n");
  }
  return detail::page_html(report.title, html, report.running);
}

/// Replaces the file atomically, so a browser never finds half a page.
inline void write_report(const std::filesystem::path& path, const Report& report) {
  write_file_atomically(path, report_html(report));
}

}  // namespace cohort
