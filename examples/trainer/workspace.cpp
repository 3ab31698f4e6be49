#include "workspace.hpp"

#include "cohort/io/hub.hpp"
#include "cohort/io/model_config.hpp"
#include "display.hpp"
#include "parquet.hpp"
#include "ranks/job.hpp"

namespace cohort::cli {

EngineMaker engine_maker(const std::string& backend) {
  if (backend == "cpu") {
    return make_cpu_engine;
  }
  if (backend == "serial") {
    return make_serial_engine;
  }
  if (backend == "cuda") {
#if defined(COHORT_WITH_CUDA)
    require_cuda();
    return make_cuda_engine;
#else
    throw InputError(
        "this program was built without CUDA; install the CUDA toolkit and build again");
#endif
  }
  require(backend == "eigen", "unknown backend '", backend,
          "'; choose one of: cpu, serial, eigen, cuda");
  return make_eigen_engine;
}

namespace {

std::filesystem::path fetch(const Config& config) {
  require(!config.model.empty(), "no model was given; pass --model a hub id or a folder");
  engine_maker(config.backend);
  ranks::check_grid(config.tensor_parallel);
  ProgressBar bar;
  return fetch_model(
      config.model, {.progress = [&](const std::string& file, Index done, Index total) {
        bar.show(fmt::format("downloading {} ({} MB)", file, total >> 20), done, total);
      }});
}

}  // namespace

Dataset<Row> open_rows(const Config& config, const std::string& path) {
  require(!path.empty(), "no data was given; pass --data a file of rows");
  DatasetOptions options = config.dataset;
  options.read.table.delimiter = config.delimiter[0];
  options.read.table.decimal = config.decimal[0];
  options.read.parquet = parquet_opener();
  const Json prefix = config.system.empty()
                          ? Json()
                          : Json::array({{{"role", "system"}, {"content", config.system}}});
  return load_dataset(path, options).map([prefix](Row row) {
    return with_prefix(std::move(row), prefix);
  });
}

Workspace::Workspace(const Config& config, std::vector<ToolSpec> tools)
    : config_(config),
      folder_(fetch(config)),
      model_(read_model_config(folder_)),
      encoder_(folder_,
               {config.renderer, {.enable_thinking = config.thinking, .tools = std::move(tools)}}) {
  model_.name = config.model;
  model_.mode = mode_by_name(config.model_mode);
  require(config.context <= model_.context, "context is ", config.context, ", but the model's is ",
          model_.context);
  model_.context = config.context > 0 ? config.context : model_.context;
}

bool Workspace::has_tokenizer() const {
  return std::filesystem::exists(folder_ / "tokenizer.json");
}

std::unique_ptr<Engine> Workspace::load_engine(const MemoryPlan& limits) {
  EngineOptions options{model_, folder_, config_.threads, limits.sampler, config_.tensor_parallel};
  options.sampler.token_bytes = token_bytes();
  if (config_.memory_mb > 0) {
    options.budgeted = true;
    options.scoring_tokens = limits.update.micro_batch_tokens;
  }
  return make_engine(config_.backend, options);
}

std::unique_ptr<Engine> Workspace::load_engine() {
  require(config_.memory_mb == 0, "memory_mb is a budget for train alone; unset it");
  std::unique_ptr<Engine> engine = load_engine(MemoryPlan());
  if (!config_.adapter.empty()) {
    engine->load_adapter(config_.adapter);
  }
  return engine;
}

std::unique_ptr<External> Workspace::reach_external() {
  if (config_.engine.kind.empty()) {
    return nullptr;
  }
  RemoteOptions options = config_.engine;
  if (const char* key = std::getenv("COHORT_ENGINE_API_KEY")) {
    options.api_key = key;
  }
  options.folder = config_.engine_folder;
  options.allow_stale = config_.run_ahead > 0;
  options.token_bytes = token_bytes();
  return std::make_unique<External>(model_, options, config_.sampling);
}

// Only stop strings need it, and a model may have no tokenizer.
std::function<std::string_view(Token)> Workspace::token_bytes() {
  if (config_.sampling.stop_strings.empty()) {
    return nullptr;
  }
  return [tokenizer = encoder_.tokenizer()](Token token) { return tokenizer.bytes(token); };
}

}  // namespace cohort::cli
