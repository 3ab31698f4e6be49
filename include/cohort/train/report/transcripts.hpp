// Episodes as text in a report.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "cohort/rollout/episode.hpp"
#include "cohort/train/report/markup.hpp"

namespace cohort {

struct Transcript {
  Index step = 0;
  std::string title{};
  std::optional<double> reward{};
  std::vector<TranscriptPiece> pieces{};
};

namespace detail {

/// The trained pieces are marked. It ends soon after `longest` bytes.
inline std::string pieces_html(const std::vector<TranscriptPiece>& pieces, std::size_t longest) {
  const std::size_t longest_run = std::min<std::size_t>(longest, 6000);
  std::string html;
  auto piece = pieces.begin();
  while (piece != pieces.end() && html.size() < longest) {
    // Neighbours are joined first, since one character may lie in two tokens.
    const bool trained = piece->trained;
    std::string run;
    for (; piece != pieces.end() && piece->trained == trained; ++piece) {
      run += piece->text;
    }
    const std::string text = escape_markup(run, longest_run);
    html += trained ? concat("<mark>", text, "</mark>") : text;
  }
  return html + (piece != pieces.end() ? " \u27E8the rest is left out\u27E9" : "");
}

inline std::string transcript_html(const Transcript& transcript, bool open) {
  const std::string html = pieces_html(transcript.pieces, 40'000);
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
}  // namespace cohort
