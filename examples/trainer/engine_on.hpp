// The Engine for any backend.
#pragma once

#include <optional>
#include <utility>

#include "cohort/io/merge.hpp"
#include "cohort/io/model.hpp"
#include "cohort/train/checkpoint.hpp"
#include "cohort/train/data_parallel.hpp"
#include "cohort/train/score.hpp"
#include "engine.hpp"

namespace cohort::cli {

template <Backend B, class Space = Host>
class EngineOn final : public Engine {
 public:
  EngineOn(B backend, std::string description, const EngineOptions& options)
      : EngineOn(std::move(backend), std::move(description), options, options.grid) {}

  /// For a backend that has communicators of its own.
  EngineOn(B backend, std::string description, const EngineOptions& options,
           ranks::Grid<Space> grid)
      : backend_(std::move(backend)),
        description_(std::move(description)),
        folder_(options.folder),
        scoring_tokens_(options.scoring_tokens),
        grid_(std::move(grid)),
        model_(load_weights(backend_, grid_.tensor, folder_, options.config)),
        sampler_(backend_, model_, options.sampler) {}

  std::string description() const override { return description_; }
  const Adapter<>* adapter() const override { return adapter_.get(); }

  Index submit(Request<> request) override { return sampler_.submit(std::move(request)); }
  std::vector<Completion> step() override { return sampler_.step(); }
  bool idle() const override { return sampler_.idle(); }
  void cancel(Index ticket) override { sampler_.cancel(ticket); }

  std::vector<std::vector<float>> logprobs(std::span<const Experience> rows, Under under,
                                           double temperature) override {
    return response_logprobs(backend_, model_,
                             (under == Under::reference ? reference_ : adapter_).get(), rows,
                             {.temperature = temperature, .batch_tokens = scoring_tokens_});
  }

  UpdateStats update(const AdamWOptions& adamw, const AnyLoss& objective,
                     const std::vector<Experience>& rows, const UpdateOptions& options) override {
    optimizer_.options = adamw;
    UpdateOptions own = options;
    own.activations = sampler_.activations();
    return cohort::update(backend_, grid_.replicas, model_, *adapter_, optimizer_, objective, rows,
                          own);
  }

  void make_adapter(const LoraConfig& config) override {
    take(make_lora(backend_, model_, config));
  }

  void load_adapter(const std::filesystem::path& folder, const AdapterOptions& options) override {
    take(cohort::load_adapter(backend_, model_, folder, options));
  }

  void keep_as_reference() override { reference_ = std::move(adapter_); }

  AdapterSnapshot snapshot() override { return cohort::snapshot(backend_, *adapter_); }

  void save_adapter(const std::filesystem::path& folder) override {
    cohort::save_adapter(backend_, model_, *adapter_, folder);
  }

  void save_merged(const std::filesystem::path& folder, DType dtype,
                   const ModelTextOptions& text) override {
    cohort::save_merged(backend_, folder_, *adapter_, folder, dtype, text);
  }

  void save_checkpoint(const std::filesystem::path& file, const Json& state) override {
    cohort::save_checkpoint(backend_, file, *adapter_, optimizer_.state, state);
  }

  Json load_checkpoint(const std::filesystem::path& file, const AdapterOptions& options) override {
    Checkpoint<> loaded = cohort::load_checkpoint(backend_, model_, file, options);
    take(std::move(loaded.adapter));
    optimizer_.state = std::move(loaded.optimizer);
    return std::move(loaded.state);
  }

  ranks::AdapterState state() override {
    return ranks::state_of(backend_, *adapter_, optimizer_.state);
  }

  void restore(const ranks::AdapterState& state) override {
    auto [adapter, moments] = ranks::restored(backend_, model_, state);
    take(std::move(adapter));
    optimizer_.state = std::move(moments);
  }

 private:
  void take(Adapter<> adapter) { adapter_ = std::make_unique<Adapter<>>(std::move(adapter)); }

  B backend_;
  std::string description_;
  std::filesystem::path folder_;
  Index scoring_tokens_;
  ranks::Grid<Space> grid_;
  Model<> model_;
  BatchingSampler<B> sampler_;
  std::unique_ptr<Adapter<>> adapter_;
  std::unique_ptr<Adapter<>> reference_;
  AdamW<> optimizer_;
};

}  // namespace cohort::cli
