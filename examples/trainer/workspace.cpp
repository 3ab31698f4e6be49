#include "workspace.hpp"

#include "cohort/data/json_lines.hpp"
#include "cohort/io/hub.hpp"
#include "cohort/io/model_config.hpp"
#include "display.hpp"

namespace cohort::cli {
namespace {

auto engine_maker(const std::string& backend) {
  if (backend == "cpu") {
    return make_cpu_engine;
  }
  if (backend == "serial") {
    return make_serial_engine;
  }
  detail::require(backend == "eigen", "unknown backend '", backend,
                  "'; choose one of: cpu, serial, eigen");
  return make_eigen_engine;
}

std::filesystem::path fetch(const Config& config) {
  detail::require(!config.model.empty(), "no model was given; pass --model a hub id or a folder");
  engine_maker(config.backend);
  ProgressBar bar;
  return fetch_model(
      config.model, {.progress = [&](const std::string& file, Index done, Index total) {
        bar.show(fmt::format("downloading {} ({} MB)", file, total >> 20), done, total);
      }});
}

std::string place_of(const std::string& path, const Row& row) {
  return fmt::format("{}, line {}", path, row.line);
}

}  // namespace

Workspace::Workspace(const Config& config)
    : config_(config),
      folder_(fetch(config)),
      model_(read_model_config(folder_)),
      encoder_(folder_, {config.renderer, {.enable_thinking = config.thinking}}) {
  model_.name = config.model;
}

std::vector<Problem> Workspace::problems(const std::string& path) {
  std::vector<Problem> problems;
  for (Row& row : read_json_lines(path)) {
    std::vector<Token> prompt = encoder_.prompt(row.fields, place_of(path, row));
    check_prompt(model_, place_of(path, row), view(prompt));
    problems.push_back({std::move(prompt), std::move(row.fields)});
  }
  return problems;
}

std::vector<std::vector<Token>> Workspace::transcripts(const std::string& path) {
  std::vector<std::vector<Token>> transcripts;
  for (const Row& row : read_json_lines(path)) {
    transcripts.push_back(encoder_.transcript(row.fields, place_of(path, row)));
    check_sequence(model_, place_of(path, row), view(transcripts.back()));
  }
  return transcripts;
}

bool Workspace::has_tokenizer() const {
  return std::filesystem::exists(folder_ / "tokenizer.json");
}

std::unique_ptr<Engine> Workspace::load_engine() {
  EngineOptions options{model_, folder_, config_.threads, {}};
  if (!config_.sampling.stop_strings.empty()) {
    options.sampler.token_bytes = [tokenizer = tokenizer()](Token token) {
      return tokenizer.bytes(token);
    };
  }
  std::unique_ptr<Engine> engine = engine_maker(config_.backend)(options);
  if (!config_.adapter.empty()) {
    engine->load_adapter(config_.adapter);
  }
  return engine;
}

}  // namespace cohort::cli
