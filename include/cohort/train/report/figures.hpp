// Which charts a report has, and its headline figures.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/duration.hpp"
#include "cohort/train/chart.hpp"

namespace cohort::detail {

inline std::vector<Chart> main_charts() {
  return {{.title = "Reward",
           .lines = {{"reward_mean", "mean"}, {"test_reward_mean", "test"}},
           .from_zero = false},
          {.title = "Accuracy", .lines = {{"accuracy", "test"}}, .percent = true},
          {.title = "Spread of the rewards", .lines = {{"reward_std", "standard deviation"}}},
          {.title = "Reply length", .lines = {{"response_length_mean", "mean tokens"}}},
          {.title = "Entropy", .lines = {{"entropy", "per token"}}},
          {.title = "KL to the reference", .lines = {{"kl", "per token"}}},
          {.title = "Gradient norm", .lines = {{"gradient_norm", "last"}}},
          {.title = "Loss",
           .lines = {{"loss", "training"}, {"test_nll", "test NLL"}},
           .from_zero = false},
          {.title = "Seconds by phase",
           .lines = {{"step_seconds", "step"},
                     {"sample_seconds", "sample"},
                     {"update_seconds", "update"},
                     {"eval_seconds", "eval"}}}};
}

inline constexpr std::size_t kMostCharts = 30;

/// One for each named reward or part, up to a limit.
inline std::vector<Chart> part_charts(const Curves& curves) {
  constexpr std::string_view kStart = "rewards/";
  constexpr std::string_view kEnd = "/mean";
  std::vector<Chart> charts;
  for (const auto& [key, curve] : curves.by_key()) {
    const std::string stem = key.substr(0, key.rfind('/'));
    if (stem.starts_with(kStart) && key.ends_with(kEnd) && charts.size() < kMostCharts) {
      charts.push_back({.title = stem.substr(kStart.size()),
                        .lines = {{key, "mean"}, {"test_" + key, "test"}, {stem + "/std", "std"}}});
    }
  }
  std::sort(charts.begin(), charts.end(),
            [](const Chart& a, const Chart& b) { return a.title < b.title; });
  return charts;
}

/// One for each metric that those charts lack, up to a limit.
inline std::vector<Chart> other_charts(const Curves& curves) {
  std::set<std::string> drawn;
  const auto note = [&](const Chart& chart) {
    for (const Chart::Line& line : chart.lines) {
      drawn.insert({line.key, line.key + "_low", line.key + "_high"});
    }
  };
  std::ranges::for_each(main_charts(), note);
  std::ranges::for_each(part_charts(curves), note);
  std::vector<Chart> charts;
  for (const auto& [key, curve] : curves.by_key()) {
    if (!drawn.contains(key) && !key.starts_with("test_rewards/") && charts.size() < kMostCharts) {
      note(charts.emplace_back(Chart{.title = key, .lines = {{key, "last"}}}));
    }
  }
  return charts;
}

/// Those of the charts that have data, under `heading`.
inline std::string charts_html(std::string_view heading, std::vector<Chart> charts,
                               const Curves& curves) {
  std::string html;
  for (Chart& chart : charts) {
    chart.width = 400;
    chart.height = 240;
    const ChartDrawing drawing(chart, curves);
    html += drawing.empty() ? "" : drawing.svg();
  }
  return html.empty() ? "" : concat(heading, "<div class=\"charts\">\n", html, "</div>\n");
}

/// By name: the step, the first and the last of the main metrics, and the time. One that the run
/// lacks is empty.
inline std::vector<std::pair<std::string, std::string>> headline(const Curves& curves) {
  const auto change = [&](const std::string& key, bool percent) -> std::string {
    const auto curve = curves[key];
    const auto text = [&](const CurvePoint& point) { return metric_text(point.value, percent, 3); };
    return curve.empty()       ? ""
           : curve.size() == 1 ? text(curve.back())
                               : text(curve.front()) + " \u2192 " + text(curve.back());
  };
  double seconds = 0;
  for (const CurvePoint& point : curves["step_seconds"]) {
    seconds += point.value;
  }
  return {{"Step", rounded(curves.last_step(), 16)},
          {"Test accuracy", change("accuracy", true)},
          {"Test reward", change("test_reward_mean", false)},
          {"Test NLL", change("test_nll", false)},
          {"Reward", change("reward_mean", false)},
          {"Time in steps", seconds > 0 ? duration_text(seconds) : ""}};
}

inline std::string headline_html(const Curves& curves) {
  std::string html;
  for (const auto& [name, value] : headline(curves)) {
    html += value.empty() ? "" : concat("<div><dt>", name, "</dt><dd>", value, "</dd></div>");
  }
  return concat("<dl>", html, "</dl>\n");
}

}  // namespace cohort::detail
