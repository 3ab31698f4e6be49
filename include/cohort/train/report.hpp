// A picture of a run: one HTML file with its curves, warnings, transcripts and settings.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/rollout/episode.hpp"
#include "cohort/train/chart.hpp"
#include "cohort/train/report/markup.hpp"

namespace cohort {

struct Transcript {
  Index step = 0;
  std::string title{};
  std::optional<double> reward{};
  std::vector<TranscriptPiece> pieces{};
};

struct Report {
  std::string title = "Training run";
  std::string settings{};       ///< shown as it is, such as the run's YAML
  std::vector<Json> metrics{};  ///< records as in metrics.hpp
  std::vector<std::string> warnings{};
  std::vector<Transcript> transcripts{};  ///< oldest first
  bool running = false;                   ///< The page then reloads itself.
};

namespace detail {

inline constexpr std::string_view kReportStyle = R"(
:root{color-scheme:light dark;--page:#f4f6f9;--mark:#cdeedd;--alert:#fff3d6}
@media(prefers-color-scheme:dark){:root{--page:#10141a;--mark:#1c4a38;--alert:#3b3015}}
body{max-width:1240px;margin:0 auto;padding:24px 20px;background:var(--page);color:var(--ink);
font:14px/1.5 system-ui,sans-serif;overflow-wrap:anywhere}
h1{font-size:24px;margin:0}h2{font-size:17px;margin:28px 0 10px}
p{margin:4px 0 12px}.dim,dt{color:var(--dim)}
dl,.charts{display:grid;gap:12px;margin:12px 0}
dl{grid-template-columns:repeat(auto-fit,minmax(190px,1fr))}
.charts{grid-template-columns:repeat(auto-fill,minmax(min(340px,100%),1fr))}
.chart{width:100%;height:auto}dd{margin:0;font-size:21px;font-weight:600}
dl div,.card{background:var(--card);border:1px solid var(--rule);border-radius:8px;padding:9px 14px}
.card{margin:8px 0}.warning{background:var(--alert);border-left:4px solid var(--c1)}
summary{cursor:pointer}summary .dim{margin-right:10px}summary b{float:right;margin-left:10px}
.text{font:13px/1.6 ui-monospace,monospace;white-space:pre-wrap;overflow:hidden;margin:4px 0}
mark{background:var(--mark);color:inherit;border-bottom:1.5px solid var(--c2)}
)";

inline std::vector<Chart> main_charts() {
  return {{.title = "Reward", .lines = {{"reward_mean", "mean"}}, .from_zero = false},
          {.title = "Accuracy", .lines = {{"accuracy", "test"}}, .percent = true},
          {.title = "Reply length", .lines = {{"response_length_mean", "mean tokens"}}},
          {.title = "Entropy", .lines = {{"entropy", "per token"}}},
          {.title = "KL to the reference", .lines = {{"kl", "per token"}}},
          {.title = "Gradient norm", .lines = {{"gradient_norm", "last"}}},
          {.title = "Loss", .lines = {{"loss", "last"}}, .from_zero = false},
          {.title = "Seconds by phase",
           .lines = {{"step_seconds", "step"},
                     {"sample_seconds", "sample"},
                     {"update_seconds", "update"},
                     {"eval_seconds", "eval"}}}};
}

/// One for each metric that the main charts lack, up to a limit.
inline std::vector<Chart> other_charts(const Curves& curves) {
  constexpr std::size_t kMostCharts = 30;
  std::set<std::string> drawn;
  const auto note = [&](const Chart& chart) {
    for (const Chart::Line& line : chart.lines) {
      drawn.insert({line.key, line.key + "_low", line.key + "_high"});
    }
  };
  std::ranges::for_each(main_charts(), note);
  std::vector<Chart> charts;
  for (const auto& [key, curve] : curves.by_key()) {
    if (!drawn.contains(key) && charts.size() < kMostCharts) {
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

/// The step, the time, and the first and the last of the main metrics.
inline std::string headline_html(const Curves& curves) {
  const auto tile = [](std::string_view name, const std::string& value) {
    return concat("<div><dt>", name, "</dt><dd>", value, "</dd></div>");
  };
  const auto change = [&](std::string_view name, const std::string& key, bool percent) {
    const auto curve = curves[key];
    const auto text = [&](const CurvePoint& point) { return metric_text(point.value, percent, 3); };
    if (curve.size() < 2) {
      return curve.empty() ? "" : tile(name, text(curve.back()));
    }
    return tile(concat(name, ", first and last"),
                text(curve.front()) + " \u2192 " + text(curve.back()));
  };
  std::string html = tile("Step", rounded(curves.last_step(), 16)) +
                     change("Accuracy", "accuracy", true) + change("Reward", "reward_mean", false);
  double seconds = 0;
  for (const CurvePoint& point : curves["step_seconds"]) {
    seconds += point.value;
  }
  if (seconds > 0) {
    html += tile("Time in steps", seconds < 120    ? rounded(seconds, 3) + " s"
                                  : seconds < 7200 ? rounded(seconds / 60, 3) + " min"
                                                   : rounded(seconds / 3600, 4) + " h");
  }
  return concat("<dl>", html, "</dl>\n");
}

inline std::string transcript_html(const Transcript& transcript, bool open) {
  constexpr std::size_t kLongestRun = 6000;
  constexpr std::size_t kLongestHtml = 40'000;
  std::string html;
  auto piece = transcript.pieces.begin();
  while (piece != transcript.pieces.end() && html.size() < kLongestHtml) {
    // Neighbours are joined first, since one character may lie in two tokens.
    const bool trained = piece->trained;
    std::string run;
    for (; piece != transcript.pieces.end() && piece->trained == trained; ++piece) {
      run += piece->text;
    }
    const std::string text = escape_markup(run, kLongestRun);
    html += trained ? concat("<mark>", text, "</mark>") : text;
  }
  html += piece != transcript.pieces.end() ? " \u27E8the rest is left out\u27E9" : "";
  return concat("<details class=\"card\"", open ? " open" : "", "><summary><b>reward ",
                transcript.reward ? rounded(*transcript.reward, 4) : "missing",
                "</b><span class=\"dim\">step ", transcript.step, "</span> <bdi>",
                escape_markup(transcript.title), "</bdi></summary><div class=\"text\">", html,
                "</div></details>\n");
}

/// The newest first. Of many, the oldest few stay too, to show how far the run has come.
inline std::string transcripts_html(const std::vector<Transcript>& transcripts) {
  constexpr Index kOpen = 4;
  constexpr Index kNewest = 32;
  constexpr Index kOldest = 8;
  const Index count = std::ssize(transcripts);
  std::string html =
      "<h2>Transcripts</h2>\n<p class=\"dim\"><mark>Marked</mark> tokens are trained on.</p>\n";
  for (Index at = count - 1; at >= 0; --at) {
    if (at >= kOldest && at < count - kNewest) {
      html += concat("<p class=\"dim\">", at + 1 - kOldest, " more are left out.</p>\n");
      at = kOldest - 1;
    }
    html += transcript_html(transcripts[at], at >= count - kOpen);
  }
  return count > 0 ? html : "";
}

}  // namespace detail

/// A page that loads nothing and runs no script. Its size has a bound, however long the run.
inline std::string report_html(const Report& report) {
  constexpr std::size_t kMostWarnings = 20;
  constexpr std::size_t kLongestWarning = 2000;
  constexpr std::size_t kLongestSettings = 20'000;
  const detail::Curves curves(report.metrics);
  const std::string title = detail::escape_markup(report.title);
  std::string html = concat(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)",
      report.running ? "<meta http-equiv=\"refresh\" content=\"15\">\n" : "", "<title>", title,
      "</title>\n<style>", detail::kChartStyle, detail::kReportStyle, "</style></head>\n<body><h1>",
      title, "</h1>\n",
      report.running ? "<p class=\"dim\">Running. This page reloads every 15 seconds.</p>\n" : "");
  const std::size_t shown = std::min(report.warnings.size(), kMostWarnings);
  for (const std::string& warning : std::span(report.warnings).first(shown)) {
    html += concat("<p class=\"card warning\">", detail::escape_markup(warning, kLongestWarning),
                   "</p>\n");
  }
  if (shown < report.warnings.size()) {
    html += concat("<p>", report.warnings.size() - shown, " more warnings are left out.</p>\n");
  }
  html += detail::headline_html(curves) + detail::charts_html("", detail::main_charts(), curves) +
          detail::transcripts_html(report.transcripts) +
          detail::charts_html("<h2>Other metrics</h2>\n", detail::other_charts(curves), curves);
  if (!report.settings.empty()) {
    html += concat("<h2>Settings</h2>\n<div class=\"card text\">",
                   detail::escape_markup(report.settings, kLongestSettings), "</div>\n");
  }
  return html + "</body></html>\n";
}

/// Replaces the file atomically, so a browser never finds half a page.
inline void write_report(const std::filesystem::path& path, const Report& report) {
  write_file_atomically(path, report_html(report));
}

}  // namespace cohort
