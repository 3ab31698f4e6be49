// Lets test_report.py call the library.
//
//     peer-report page RUN.json FOLDER           writes report.html and curve.svg
//     peer-report events RUN.json FOLDER STEP    appends the metrics, as a writer from STEP on
//
// A string of the run is a list of its bytes, so that it need not be UTF-8.
#include "cohort/train/report.hpp"

#include <string>
#include <vector>

#include "cohort/train/tensorboard.hpp"

namespace {

std::string text_of(const cohort::Json& value) {
  const auto bytes = value.get<std::vector<unsigned char>>();
  return {bytes.begin(), bytes.end()};
}

cohort::Report report_of(const cohort::Json& run) {
  cohort::Report report{.title = text_of(run["title"]),
                        .settings = text_of(run["settings"]),
                        .metrics = run["metrics"].get<std::vector<cohort::Json>>(),
                        .running = run.value("running", false)};
  for (const cohort::Json& warning : run["warnings"]) {
    report.warnings.push_back(text_of(warning));
  }
  for (const cohort::Json& one : run["transcripts"]) {
    cohort::Transcript transcript{one["step"].get<cohort::Index>(), text_of(one["title"]),
                                  one["reward"].get<double>()};
    for (const cohort::Json& piece : one["pieces"]) {
      transcript.pieces.push_back({text_of(piece[0]), piece[1].get<bool>()});
    }
    report.transcripts.push_back(transcript);
  }
  return report;
}

}  // namespace

int main(int count, char** values) {
  const std::vector<std::string> arguments(values + 1, values + count);
  const cohort::Json run = cohort::read_json(arguments.at(1));
  const std::filesystem::path folder = arguments.at(2);
  if (arguments[0] == "events") {
    const cohort::TensorBoardWriter writer(folder, std::stoll(arguments.at(3)));
    for (const cohort::Json& record : run["metrics"]) {
      writer.add(record);
    }
    return 0;
  }
  const cohort::Report report = report_of(run);
  cohort::write_report(folder / "report.html", report);
  cohort::write_file_atomically(folder / "curve.svg",
                                cohort::chart_svg(report.metrics, {.title = report.title}));
  return 0;
}
