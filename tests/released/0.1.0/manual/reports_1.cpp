#include <cohort/train/report.hpp>
#include <cohort/train/signal_watch.hpp>
#include <cohort/train/tensorboard.hpp>

void show_one_step() {
  cohort::Report report{.title = "Sums", .running = true};
  cohort::TensorBoardWriter events("run/tensorboard");
  cohort::SignalWatch watch;

  const cohort::Json record = {{"step", 1}, {"reward_mean", 0.25}};
  events.add(record);
  report.metrics.push_back(record);
  report.warnings = watch.observe({.count = 8, .reward_mean = 0.25, .groups = 2});
  report.transcripts.push_back({.step = 1, .reward = 1, .pieces = {{"2 + 2?"}, {" 4", true}}});
  cohort::write_report("run/report.html", report);
}
