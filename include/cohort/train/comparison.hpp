// Several runs in one page: their figures, their curves on shared axes, and where their settings
// differ.
#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "cohort/train/report.hpp"

namespace cohort {

inline constexpr Index kMostComparedRuns = 8;

namespace detail {

/// Rows by name, with a cell for each run, in the order in which the names came.
class RunTable {
 public:
  explicit RunTable(const std::vector<Report>& runs) : runs_(runs) {}

  void set(const std::string& name, std::size_t run, std::string value) {
    if (!cells_.contains(name)) {
      names_.push_back(name);
    }
    cells_.try_emplace(name, runs_.size()).first->second[run] = std::move(value);
  }

  /// The rows that have a value, and with `differing` only those that have several.
  std::string html(bool differing) const {
    std::string html = "<div class=\"card\"><table>\n<tr><td></td>";
    for (std::size_t run = 0; run < runs_.size(); ++run) {
      html += concat("<th class=\"c", run, "\">", escape_markup(runs_[run].title), "</th>");
    }
    html += "</tr>\n";
    for (const std::string& name : names_) {
      const std::vector<std::string>& cells = cells_.at(name);
      if (std::ranges::count(cells, differing ? cells[0] : "") < std::ssize(cells)) {
        html += concat("<tr><th>", escape_markup(name), "</th>");
        for (const std::string& cell : cells) {
          html += concat("<td>", escape_markup(cell, 400), "</td>");
        }
        html += "</tr>\n";
      }
    }
    return html + "</table></div>\n";
  }

 private:
  const std::vector<Report>& runs_;
  std::vector<std::string> names_;
  std::map<std::string, std::vector<std::string>> cells_;
};

/// Settings are lines of `key: value`, which may be indented under a line `section:`.
inline RunTable settings_table(const std::vector<Report>& runs) {
  RunTable table(runs);
  for (std::size_t run = 0; run < runs.size(); ++run) {
    std::istringstream lines(runs[run].settings);
    std::string section;
    for (std::string line; std::getline(lines, line);) {
      const std::size_t colon = line.find(':');
      const std::string key(trim_blanks(line.substr(0, colon)));
      if (colon + 1 == line.size()) {
        section = key + '.';
      } else if (colon != std::string::npos) {
        table.set(line.starts_with(' ') ? section + key : key, run, line.substr(colon + 1));
      }
    }
  }
  return table;
}

/// For each line of `charts`, a chart with that line of every run, whose keys are "RUN:KEY".
inline std::vector<Chart> across_runs(const std::vector<Chart>& charts,
                                      const std::vector<Report>& runs) {
  std::vector<Chart> across;
  for (const Chart& chart : charts) {
    for (const Chart::Line& line : chart.lines) {
      Chart& one = across.emplace_back(chart);
      one.title += chart.lines.size() > 1 ? ", " + line.label : "";
      one.lines.clear();
      for (const Report& run : runs) {
        one.lines.push_back({concat(one.lines.size(), ':', line.key), run.title.substr(0, 40)});
      }
    }
  }
  return across;
}

}  // namespace detail

/// Each run goes by its `title`, and has one colour throughout.
inline std::string comparison_html(const std::vector<Report>& runs) {
  detail::check_range("the number of runs to compare", std::ssize(runs), 1, kMostComparedRuns);
  detail::RunTable figures(runs);
  std::vector<Json> all;
  std::vector<Json> by_run;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    for (const auto& [name, value] : detail::headline(detail::Curves(runs[run].metrics))) {
      figures.set(name, run, value);
    }
    for (const Json& record : runs[run].metrics) {
      all.push_back(record);
      Json& own = by_run.emplace_back(Json{{"step", record.at("step")}});
      detail::for_each_metric(record, [&](const std::string& key, double value) {
        own[concat(run, ':', key)] = value;
      });
    }
  }
  const detail::Curves curves(by_run);
  const auto charts = [&](std::string_view heading, const std::vector<Chart>& wanted) {
    return detail::charts_html(heading, detail::across_runs(wanted, runs), curves);
  };
  return detail::page_html(
      "Runs compared",
      figures.html(false) + "<h2>Settings that differ</h2>\n" +
          detail::settings_table(runs).html(true) + charts("", detail::main_charts()) +
          charts("<h2>Rewards by name</h2>\n", detail::part_charts(detail::Curves(all))),
      false);
}

}  // namespace cohort
