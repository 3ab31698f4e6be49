// Scoring, sampling, grading and evaluating the rows of files, read just as a Trainer reads them.
// Include cohort.hpp.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cohort/trainer/options.hpp"

namespace cohort {

/// Gets each result in the rows' order. docs/trainer.md lists the keys, by the program's commands.
using ResultSink = std::function<void(const OrderedJson&)>;

void score_rows(const RunConfig& config, const ResultSink& sink);
void grade_rows(const RunConfig& config, const ResultSink& sink);

/// Each of `typed` is a user's message. They take the place of the config's data.
void sample_rows(const RunConfig& config, Index samples, const ResultSink& sink,
                 const std::vector<std::string>& typed = {});

/// Runs `operators`, which may name estimators too, over files of experiences. `sink` gets each row
/// that comes out as a line of JSON, and the result has the stages' counts.
Metrics process_rows(const RunConfig& config, const std::function<void(const std::string&)>& sink);

/// The accuracy and the mean reward. Each episode is written to `episodes_file`, if one is named.
OrderedJson evaluate_rows(const RunConfig& config, const std::filesystem::path& episodes_file = {});

/// Writes the report of the run in one folder, or a page that compares up to 8, from their files.
void report_runs(const std::vector<std::filesystem::path>& folders,
                 const std::filesystem::path& file);

/// Writes the model with its adapter folded in, as a folder that transformers loads. If `out` ends
/// in .gguf, it is one file for llama.cpp and Ollama.
void export_merged(const RunConfig& config, const std::filesystem::path& out, DType dtype);

/// Writes the adapter for llama.cpp.
void export_gguf(const RunConfig& config, const std::filesystem::path& file);

}  // namespace cohort
