// Which adapters are in memory. Frozen ones move to the disk when unused, and back when needed.
#pragma once

#include <list>

#include "cohort/engine/engine.hpp"
#include "cohort/text/model_text.hpp"
#include "service/state.hpp"
#include "service/tenants.hpp"

namespace cohort::server {

/// An adapter of one base model. Only the model's own thread uses what is not const.
struct Weights {
  const Tenant& tenant;
  const LoraConfig lora;
  const bool trains;

  AdapterId id = kNoAdapter;  ///< none while it is not in memory
  Index bytes = 0;            ///< of its parameters
  Scratch files{};            ///< a frozen adapter's copy on the disk
  bool spilled = false;       ///< the pool wrote that copy
  Index users = 0;

  std::optional<ModelText> text{};       ///< a checkpoint's, set before anyone shares it
  std::optional<Tokenizer> tokenizer{};  ///< that of a shared adapter's text
};

class AdapterPool {
 public:
  AdapterPool(Engine& engine, const ModelConfig& model, const State& state, Index budget)
      : engine_(engine), model_(model), state_(state), budget_(budget) {}

  /// Gives a new adapter its room and its id, and has `make(id)` make it in the engine.
  void add(Weights&, const std::function<void(AdapterId)>& make);
  void remove(Weights&);

  /// Whether `acquire` would stay within the budget.
  bool has_room(const Weights&) const;

  /// Keeps an adapter in memory until `release`.
  AdapterId acquire(Weights&);
  void release(Weights& weights) { --weights.users; }

  /// What the adapters in training leave of the budget.
  Index lendable() const;

  /// Sets the part of the budget that passes use. If it grows, idle snapshots make room.
  void lend(Index total);

  Index bytes() const;
  Index count() const;

 private:
  Index bytes_of(const Weights&) const;
  void check_limits(const Weights&) const;
  void make_room(const Weights& newcomer);
  Index spill_limit(const Tenant&) const;
  bool evict(Weights&);

  Engine& engine_;
  const ModelConfig& model_;
  const State& state_;
  const Index budget_;
  Index lent_ = 0;
  std::list<Weights*> by_use_;  // the last used is last
  AdapterId last_id_ = kNoAdapter;
};

}  // namespace cohort::server
