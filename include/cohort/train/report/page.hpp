// What every report has around its content.
#pragma once

#include <string>
#include <string_view>

#include "cohort/train/chart.hpp"

namespace cohort::detail {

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
.replies{display:grid;gap:10px;grid-template-columns:repeat(auto-fill,minmax(min(260px,100%),1fr))}
.reply{border:1px solid var(--rule);border-top:4px solid var(--rule);border-radius:6px;padding:6px 10px}
.reply p{margin:0}.reply .dim{font-size:12px}
.up{border-top-color:var(--c2)}.down{border-top-color:var(--c1)}
.reply .text,.prompt{max-height:22em;overflow-y:auto}.prompt{margin:8px 0 12px}
table{border-collapse:collapse;width:100%}tr+tr{border-top:1px solid var(--rule)}
th,td{text-align:left;vertical-align:top;padding:4px 16px 4px 0}
mark{background:var(--mark);color:inherit;border-bottom:1.5px solid var(--c2)}
)";

/// It loads nothing and runs no script. While `running`, it reloads itself.
inline std::string page_html(std::string_view name, const std::string& body, bool running) {
  const std::string title = escape_markup(name);
  return concat(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
)",
      running ? "<meta http-equiv=\"refresh\" content=\"15\">\n" : "", "<title>", title,
      "</title>\n<style>", kChartStyle, kReportStyle, "</style></head>\n<body><h1>", title,
      "</h1>\n",
      running ? "<p class=\"dim\">Running. This page reloads every 15 seconds.</p>\n" : "", body,
      "</body></html>\n");
}

}  // namespace cohort::detail
