// The Engine for any backend.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "cohort/io/model.hpp"
#include "cohort/train/checkpoint.hpp"
#include "cohort/train/data_parallel.hpp"
#include "cohort/tree/forward.hpp"
#include "engine/engine.hpp"

namespace cohort::server {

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
        activation_bytes_(options.activation_bytes),
        grid_(std::move(grid)),
        model_(load_weights(backend_, grid_.tensor, options.folder, options.config)),
        sampler_(backend_, model_, options.sampler) {}

  std::string description() const override { return description_; }

  void make_adapter(AdapterId id, const LoraConfig& config) override {
    slots_.insert_or_assign(id, Slot(make_lora(backend_, model_, config)));
  }

  void copy_adapter(AdapterId from, AdapterId to) override {
    const Adapter<>& source = adapter(from);
    slots_.insert_or_assign(to, Slot(Adapter<>(backend_, source)));
  }

  void drop_adapter(AdapterId id) override { slots_.erase(id); }

  void save_adapter(AdapterId id, const std::filesystem::path& folder, With with) override {
    const Slot& slot = slots_.at(id);
    require(std::isfinite(norm(backend_, slot.adapter.parameters())),
            "the adapter has diverged: its weights are not finite");
    cohort::save_adapter(backend_, model_, slot.adapter, folder);
    if (with == With::optimizer) {
      save_checkpoint(backend_, folder / kOptimizerFile, slot.adapter, slot.optimizer.state,
                      {{"model_mode", name_of(model_.config().mode)}});
    }
  }

  void load_adapter(AdapterId id, const std::filesystem::path& folder, With with) override {
    if (with == With::weights) {
      slots_.insert_or_assign(id, Slot(cohort::load_adapter(backend_, model_, folder)));
      return;
    }
    Checkpoint<> loaded = load_checkpoint(backend_, model_, folder / kOptimizerFile);
    const std::string mode =
        loaded.state.is_object() ? loaded.state.value("model_mode", "fp32") : "fp32";
    require(mode == name_of(model_.config().mode), "the checkpoint was trained in model_mode ",
            mode, ", but the model is served in ", name_of(model_.config().mode),
            "; load its weights alone, or serve the model in ", mode);
    Slot slot(std::move(loaded.adapter));
    slot.optimizer.state = std::move(loaded.optimizer);
    slots_.insert_or_assign(id, std::move(slot));
  }

  std::vector<float> forward(const std::vector<Line>& lines, bool for_backward) override {
    std::vector<Sequence<>> sequences;
    for (const auto& [id, datum] : lines) {
      sequences.push_back({.tokens = view(datum->tokens),
                           .prompt_length = datum->prompt_length,
                           .adapter = id == kNoAdapter ? nullptr : &adapter(id),
                           .temperature = datum->temperature,
                           .targets = as_matrix(view(datum->targets), datum->columns)});
    }
    pass_.reset();
    Pass<> pass = cohort::forward(backend_, model_, sequences, {for_backward, activation_bytes_});
    std::vector<float> logprobs = download(backend_, pass.logprobs());
    if (for_backward) {
      pass_ = std::move(pass);
    }
    return logprobs;
  }

  void backward(const std::vector<float>& slopes) override {
    Pass<> pass = std::exchange(pass_, std::nullopt).value();
    const Buffer<float> uploaded = upload(backend_, slopes);
    cohort::backward(backend_, pass, view(uploaded));
  }

  void begin_gradient(AdapterId id) override {
    Slot& slot = slots_.at(id);
    slot.earlier = Buffer<float>(backend_, slot.adapter.gradient().size());
    copy(backend_, view(slot.earlier), slot.adapter.gradient(), Direction::within_backend);
  }

  void end_gradient(AdapterId id, bool keep) override {
    Slot& slot = slots_.at(id);
    const Buffer<float> earlier = std::exchange(slot.earlier, {});
    if (!keep && earlier.empty()) {
      slot.adapter.clear_gradient();
    } else if (!keep) {
      copy(backend_, slot.adapter.edit_gradient(backend_), view(earlier),
           Direction::within_backend);
    }
  }

  double gradient_norm(AdapterId id) override { return norm(backend_, adapter(id).gradient()); }

  void scale_gradient(AdapterId id, double factor) override {
    if (!adapter(id).gradient().empty()) {
      const View<float> values = adapter(id).edit_gradient(backend_);
      cohort::run(backend_, ops::Scale<float>{values, static_cast<float>(factor)});
    }
  }

  void clear_gradient(AdapterId id) override { adapter(id).clear_gradient(); }

  OptimizerStep optimize(AdapterId id, const AdamWOptions& options) override {
    Slot& slot = slots_.at(id);
    slot.optimizer.options = options;
    return slot.optimizer.step(backend_, slot.adapter);
  }

  ranks::AdapterState state(AdapterId id) override {
    return ranks::state_of(backend_, adapter(id), slots_.at(id).optimizer.state);
  }

  void restore(AdapterId id, const ranks::AdapterState& state) override {
    auto [made, moments] = ranks::restored(backend_, model_, state);
    slots_.insert_or_assign(id, Slot(std::move(made))).first->second.optimizer.state =
        std::move(moments);
  }

  void sum_gradient(AdapterId id) override { sum_gradients(backend_, grid_.replicas, adapter(id)); }

  Index submit(Request<> request, AdapterId id) override {
    request.adapter = id == kNoAdapter ? nullptr : &adapter(id);
    return sampler_.submit(std::move(request));
  }

  std::vector<Completion> step() override { return sampler_.step(); }
  void cancel(Index ticket) override { sampler_.cancel(ticket); }
  std::vector<const Completion*> under_way() const override { return sampler_.under_way(); }

 private:
  struct Slot {
    explicit Slot(Adapter<> given) : adapter(std::move(given)) {}

    Adapter<> adapter;
    AdamW<> optimizer;
    Buffer<float> earlier;  // the gradient at `begin_gradient`
  };

  static constexpr const char* kOptimizerFile = "optimizer.safetensors";

  Adapter<>& adapter(AdapterId id) { return slots_.at(id).adapter; }

  B backend_;
  std::string description_;
  Index activation_bytes_;
  ranks::Grid<Space> grid_;
  Model<> model_;
  std::map<AdapterId, Slot> slots_;
  BatchingSampler<B> sampler_;
  std::optional<Pass<>> pass_;
};

}  // namespace cohort::server
