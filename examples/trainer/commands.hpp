// The commands. Each throws a cohort::Error that names what went wrong.
#pragma once

#include <filesystem>
#include <string>

#include "config.hpp"

namespace cohort::cli {

void score(const Config& config);
void sample(const Config& config, Index samples);
void grade(const Config& config);
void evaluate(const Config& config, const std::filesystem::path& rows_file);
void export_gguf(const Config& config, const std::filesystem::path& out);
void merge(const Config& config, const std::filesystem::path& out, const std::string& dtype);
void train(const Config& config, const std::filesystem::path& out, bool resume);

}  // namespace cohort::cli
