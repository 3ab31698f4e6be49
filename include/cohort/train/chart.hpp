// Draws metrics against the step, as SVG.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/train/report/curves.hpp"
#include "cohort/train/report/markup.hpp"

namespace cohort {

struct Chart {
  struct Line {
    std::string key{};  ///< KEY_low and KEY_high, where records have them, are shaded around it.
    std::string label{};
  };

  std::string title = "Learning curve";
  std::vector<Line> lines = {{"reward_mean", "training reward"}, {"accuracy", "test accuracy"}};
  bool from_zero = true;
  bool percent = false;  ///< Shows 0.5 as 50%.
  int width = 720;
  int height = 340;
};

namespace detail {

inline constexpr std::string_view kChartStyle = R"(
:root{--card:#fff;--ink:#1c2330;--dim:#5d6878;--rule:#e2e6ec;
--c0:#2563d6;--c1:#d4600f;--c2:#148a5c;--c3:#8b4fc9;
--c4:#c92f5e;--c5:#0b8fa8;--c6:#8f7a00;--c7:#5d6878}
@media(prefers-color-scheme:dark){:root{--card:#1a1f28;--ink:#e4e8ef;--dim:#9aa5b5;--rule:#2e3542;
--c0:#6ea4ff;--c1:#ffa257;--c2:#4fd19c;--c3:#c49bf5;
--c4:#ff85a9;--c5:#55d3ea;--c6:#e0cc55;--c7:#9aa5b5}}
.chart text{font:11px system-ui,sans-serif;fill:var(--dim)}
.chart .title{font-size:14px;font-weight:600;fill:var(--ink)}
.chart .back{fill:var(--card);stroke:var(--rule)}
.chart .grid{stroke:var(--rule)}.chart .axis{stroke:var(--dim)}
.chart .line{fill:none;stroke:currentColor;stroke-width:1.7;stroke-linejoin:round}
.chart .band{fill:currentColor;opacity:.16}.chart .bar{stroke:currentColor;opacity:.5}
.chart circle,.chart tspan{fill:currentColor}.chart .plain{fill:var(--dim)}
.c0{color:var(--c0)}.c1{color:var(--c1)}.c2{color:var(--c2)}.c3{color:var(--c3)}
.c4{color:var(--c4)}.c5{color:var(--c5)}.c6{color:var(--c6)}.c7{color:var(--c7)}
)";

inline std::string metric_text(double value, bool percent, int digits) {
  return percent ? rounded(100 * value, digits) + '%' : rounded(value, digits);
}

class ChartDrawing {
 public:
  ChartDrawing(const Chart& chart, const Curves& curves)
      : chart_(chart), x_(ChartAxis::of_steps(curves.first_step(), curves.last_step())) {
    require(chart.width >= 200 && chart.height >= 150, "a chart of ", chart.width, " by ",
            chart.height, " is too small; it must be at least 200 by 150");
    double low = chart.from_zero ? 0 : HUGE_VAL;
    double high = -low;
    for (const Chart::Line& line : chart.lines) {
      for (const CurvePoint& point :
           thinned_.emplace_back(thin(curves.with_interval(line.key), kMostPoints))) {
        low = std::min(low, point.low);
        high = std::max(high, point.high);
      }
      if (const auto all = curves[line.key]; !all.empty()) {
        add_to_legend(line.label, metric_text(all.back().value, chart.percent, 4));
      }
    }
    y_ = empty() ? ChartAxis::of_values(0, 1) : ChartAxis::of_values(low, high);
  }

  bool empty() const { return std::ranges::all_of(thinned_, &Curve::empty); }

  /// `head` goes inside the element, before the drawing.
  std::string svg(std::string_view head = "") const {
    const std::string title = escape_markup(chart_.title);
    std::string out =
        concat(R"(<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img")",
               " aria-label=\"", title, "\" width=\"", chart_.width, "\" height=\"", chart_.height,
               "\" viewBox=\"0 0 ", chart_.width, ' ', chart_.height, "\">", head,
               R"(<rect class="back" x=".5" y=".5" rx="8" width=")", chart_.width - 1,
               "\" height=\"", chart_.height - 1, "\"/>\n", R"(<text class="title" x="14" y="25">)",
               title, "</text>\n", legend(), axes());
    for (std::size_t i = 0; i < thinned_.size(); ++i) {
      if (!thinned_[i].empty()) {
        out += concat("<g class=\"c", i % kColours, "\">", marks(thinned_[i]), "</g>\n");
      }
    }
    return out + "</svg>\n";
  }

 private:
  static constexpr std::size_t kMostPoints = 250;
  static constexpr std::size_t kMostDots = 25;
  static constexpr std::size_t kColours = 8;
  static constexpr double kLeft = 58;
  static constexpr double kRight = 24;
  static constexpr double kLegendRow = 15;
  static constexpr double kBottom = 40;

  static double tenths(double pixels) { return std::round(pixels * 10) / 10; }

  double x(double step) const {
    return tenths(kLeft + x_.share(step) * (chart_.width - kLeft - kRight));
  }

  double y(double value) const {
    const double top = 45 + kLegendRow * static_cast<double>(legend_.size());
    return tenths(top + (1 - y_.share(value)) * (chart_.height - top - kBottom));
  }

  static std::string label(double left, double top, const char* anchor, const std::string& text) {
    return concat("<text x=\"", tenths(left), "\" y=\"", tenths(top), "\" text-anchor=\"", anchor,
                  "\">", text, "</text>");
  }

  /// The latest line's colour, label and last value. A full row of the legend starts another.
  void add_to_legend(const std::string& name, const std::string& value) {
    const std::size_t letters = name.size() + value.size() + 6;
    if (row_letters_ > 0 && 6 * (row_letters_ + letters) > static_cast<std::size_t>(chart_.width)) {
      legend_.emplace_back();
      row_letters_ = 0;
    }
    legend_.back() +=
        concat("<tspan class=\"c", (thinned_.size() - 1) % kColours, "\" dx=\"",
               row_letters_ == 0 ? 0 : 10, "\">\u25CF</tspan> ", escape_markup(name), ": ", value);
    row_letters_ += letters;
  }

  std::string legend() const {
    std::string text;
    double top = 43;
    for (const std::string& row : legend_) {
      text += label(14, top, "start", row.empty() ? "no data" : row) + '\n';
      top += kLegendRow;
    }
    return text;
  }

  std::string axes() const {
    const double floor = y(y_.low);
    std::string out;
    std::string grid;
    std::string axis = concat('M', x(x_.low), ' ', floor, 'H', x(x_.high));
    for (const double tick : y_.ticks()) {
      grid += concat('M', x(x_.low), ' ', y(tick), 'H', x(x_.high));
      out += label(kLeft - 7, y(tick) + 4, "end", metric_text(tick, chart_.percent, 6));
    }
    for (const double tick : x_.ticks()) {
      axis += concat('M', x(tick), ' ', floor, "v4");
      out += label(x(tick), floor + 17, "middle", rounded(tick, 16));
    }
    out += label(x((x_.low + x_.high) / 2), floor + 32, "middle", "step");
    return concat(out, "\n<path class=\"grid\" d=\"", grid, "\"/><path class=\"axis\" d=\"", axis,
                  "\"/>\n");
  }

  std::string marks(const Curve& curve) const {
    std::string line;
    std::string upper;
    std::string lower;
    std::string dots;
    for (const CurvePoint& point : curve) {
      const double at = x(point.step);
      line += concat(at, ',', y(point.value), ' ');
      upper += concat(at, ',', y(point.high), ' ');
      lower.insert(0, concat(at, ',', y(point.low), ' '));
      if (curve.size() <= kMostDots) {
        dots += concat("<path class=\"bar\" d=\"M", at, ' ', y(point.low), 'V', y(point.high),
                       "\"/><circle r=\"2.6\" cx=\"", at, "\" cy=\"", y(point.value), "\"/>");
      }
    }
    const bool banded =
        std::ranges::any_of(curve, [](const CurvePoint& point) { return point.low < point.high; });
    return concat(banded ? concat("<polygon class=\"band\" points=\"", upper, lower, "\"/>") : "",
                  "<polyline class=\"line\" points=\"", line, "\"/>", dots);
  }

  const Chart& chart_;
  ChartAxis x_;
  ChartAxis y_;
  std::vector<Curve> thinned_;
  std::vector<std::string> legend_{""};  // its rows
  std::size_t row_letters_ = 0;
};

}  // namespace detail

/// An SVG file that stands alone, in light and dark. Beyond 250 points, a line shows the means of
/// runs of steps, inside a band of their extremes.
inline std::string chart_svg(const std::vector<Json>& metrics, const Chart& chart = {}) {
  return detail::ChartDrawing(chart, detail::Curves(metrics))
      .svg(concat("<style>", detail::kChartStyle, "</style>"));
}

}  // namespace cohort
