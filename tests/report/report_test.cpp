#include "cohort/train/report.hpp"

#include <random>

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

/// The numbers of the first `points` attribute after `mark`: x, y, x, y and so on.
std::vector<double> points_after(const std::string& svg, const std::string& mark) {
  const std::size_t begin = svg.find("points=\"", svg.find(mark)) + 8;
  std::vector<double> numbers;
  for (const char* at = svg.c_str() + begin; *at != '"';) {
    char* end = nullptr;
    numbers.push_back(std::strtod(at, &end));
    at = end + 1;
  }
  return numbers;
}

TEST_CASE("a chart puts each point at its step and value, and skips the gaps") {
  const std::vector<Json> metrics = {
      {{"step", 4}, {"a", 1}},       {{"step", 0}, {"a", 0}},
      {{"step", 2}, {"a", nullptr}}, {{"step", 3}, {"a", std::nan("")}},
      {{"step", 1}, {"a", 0.5}},     {{"step", 1}, {"a_low", 0.25}, {"a_high", 0.75}}};
  const std::string svg = chart_svg(metrics, {.lines = {{"a", "A"}}, .width = 482, .height = 200});
  CHECK(points_after(svg, "<polyline") == std::vector<double>{58, 160, 158, 110, 458, 60});
  CHECK(points_after(svg, "<polygon") ==
        std::vector<double>{58, 160, 158, 85, 458, 60, 458, 60, 158, 135, 58, 160});
  CHECK_THAT(svg, contains("A: 1<") && contains(">0.6<") && contains(">4<"));
  CHECK_THAT(chart_svg({}), contains("no data"));
  CHECK_THAT(error_of([] { chart_svg({{{"loss", 1}}}); }), contains("'step' is missing"));
  CHECK_THAT(error_of([] { chart_svg({}, {.width = 0}); }), contains("too small"));
}

TEST_CASE("any values stay inside the chart") {
  const double values[] = {0, 1, -1, 1 + 1e-15, 0.1 + 0.2, 1e-320, -1e-299, 1.7e308, -1.7e308, 7e9};
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Json> metrics;
    do {
      metrics.push_back({{"step", random() % 3}, {"a", values[random() % std::size(values)]}});
    } while (random() % 2 == 0);
    const std::string svg = chart_svg(
        metrics, {.lines = {{"a", ""}}, .from_zero = trial % 2 == 0, .width = 300, .height = 300});
    INFO(Json(metrics).dump());
    CHECK(svg.size() < 6000);
    for (const double pixels : points_after(svg, "<polyline")) {
      CHECK((pixels >= 58 && pixels <= 276));
    }
  }
}

TEST_CASE("a report shows what it has, and reloads only while the run goes on") {
  const Scratch scratch;
  Report report{.title = "Sums",
                .settings = "steps: 3",
                .metrics = {{{"step", 0}, {"accuracy", 0.25}},
                            {{"step", 3}, {"accuracy", 0.5}, {"my_metric", 2}, {"kl", nullptr}}},
                .warnings = {"Take care."},
                .transcripts = {{.step = 3, .pieces = {{"2<3? "}, {"\xC3", true}, {"\xA9", true}}}},
                .running = true};
  write_report(scratch / "run/report.html", report);
  CHECK_THAT(read_file(scratch / "run/report.html"),
             contains("<h1>Sums") && contains("25% \u2192 50%") && contains(">my_metric<") &&
                 contains("Take care.") && contains("2&#60;3? <mark>\u00E9</mark>") &&
                 contains("reward missing") && contains("steps: 3") && contains("\"refresh\"") &&
                 !contains("KL to the base"));
  report.running = false;
  CHECK_THAT(report_html(report), !contains("\"refresh\""));
  CHECK_THAT(report_html({}), contains("</html>") && !contains("<svg"));
}

TEST_CASE("any bytes become plain text") {
  CHECK(detail::escape_markup("<a b=\"'&>\n\t") == "&#60;a b=&#34;&#39;&#38;&#62;\n\t");
  CHECK(detail::escape_markup(std::string("\0\x1B\xFF\xE2\x80\xAE", 6)) ==
        "\u27E8U+0000\u27E9\u27E8U+001B\u27E9\uFFFD\u27E8U+202E\u27E9");
  CHECK(detail::escape_markup("\u00E9\u00E9\u00E9\u00E9\u00E9", 6) ==
        "\u00E9 \u27E86 bytes left out\u27E9 \u00E9");
}

TEST_CASE("a report's size has a bound, and a single spike still shows") {
  Report report;
  for (int step = 0; step < 100'000; ++step) {
    Json& record = report.metrics.emplace_back();
    record["step"] = step;
    record["gradient_norm"] = step == 54'321 ? 900 : 1;
    record[concat("extra", step % 100)] = step;
  }
  for (Index step = 0; step < 100; ++step) {
    report.transcripts.push_back({.step = step, .pieces = {{std::string(50'000, 'x'), true}}});
    report.warnings.emplace_back(50'000, 'x');
  }
  for (int i = 0; i < 100'000; ++i) {
    report.transcripts.back().pieces.push_back({"<", i % 2 == 0});
  }
  const std::string html = report_html(report);
  CHECK(html.size() < 700'000);
  CHECK_THAT(html, contains(">800<") && contains("step 99<") && contains("step 0<") &&
                       contains("60 more are left out") && contains("80 more warnings"));
}

}  // namespace cohort::test
