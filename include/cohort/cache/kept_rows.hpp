// What backward needs of the tokens that a sampler has computed, within a budget of bytes.
//
// Each kept token has a record, which is its row in every block's pages. Keys and values are here
// only for layers with a window, since the KV cache has all the others. As the budget fills, blocks
// from the first on give up all but their input and any state that later blocks read; when none is
// left to do so, later tokens get no record.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/cache/paged_rows.hpp"
#include "cohort/cache/slot_trie.hpp"
#include "cohort/nn/block.hpp"
#include "cohort/nn/head.hpp"

namespace cohort::detail {

/// A kept token's row in the pages, or −1.
using Record = Index;

/// What becomes of a slot's record when its token is computed.
enum class Keeping : std::uint8_t {
  nothing,
  record,
  as_before,  // the slot had this token already
};

template <class T>
class KeptRows {
 public:
  KeptRows(const Model<T>& model, Index budget)
      : hidden_(model.config().hidden), budget_(budget), jacobians_(hidden_) {
    for (Index layer = 0; layer < std::ssize(model.config().layers); ++layer) {
      layers_.push_back(
          {PagedRows<T>(hidden_), PagedRows<T>(BlockPass<T>::saved_width(model, layer))});
      const Inventory& mixer = weights_of(model).layers[layer].mixer.inventory;
      for (const Values& state : mixer.state) {
        if (mixer.window > 0) {
          layers_[layer].state.emplace(state.name, state.width);
        }
      }
      if (mixer.state_from >= 0) {
        layers_[mixer.state_from].is_read = true;
      }
    }
  }

  Index bytes() const { return bytes(std::ssize(latest_), jacobian_rows_, first_whole_); }

  Record record_of(Slot slot) const { return slot < std::ssize(records_) ? records_[slot] : -1; }

  void clear() {
    for (Layer& layer : layers_) {
      layer.inputs.clear();
      layer.rest.clear();
      layer.clear_state();
    }
    jacobians_.clear();
    records_.clear();
    latest_.clear();
    drawn_.clear();
    first_whole_ = 0;
    jacobian_rows_ = 0;
  }

  /// Gives up blocks, or else everything, to take at most so much.
  void shrink(Index most) {
    if (!fit(std::ssize(latest_), jacobian_rows_, most)) {
      clear();
    }
  }

  /// These slots' tokens are to be computed. Returns the records to fill, or nothing if none is
  /// new.
  template <Backend B>
  Buffer<Record> renew(B& backend, const std::vector<Slot>& slots,
                       const std::vector<Keeping>& wanted) {
    const Index count = std::ranges::count(wanted, Keeping::record);
    const bool fits = count > 0 && make_room(backend, std::ssize(latest_) + count, jacobian_rows_);
    std::vector<Record> records;
    for (std::size_t i = 0; i < slots.size(); ++i) {
      records_.resize(std::max(std::ssize(records_), slots[i] + 1), -1);
      records.push_back(fits && wanted[i] == Keeping::record ? std::ssize(latest_) : -1);
      if (wanted[i] != Keeping::as_before) {
        records_[slots[i]] = records.back();
      }
      if (records.back() >= 0) {
        latest_.push_back(-1);
      }
    }
    return fits ? upload(backend, records) : Buffer<Record>();
  }

  template <Backend B>
  void keep(B& backend, Index layer, BlockPass<T>& block, View<const Record> records) {
    layers_[layer].inputs.write(backend, records, block.input());
    if (has_state(layer, first_whole_)) {
      for (auto& [name, pages] : layers_[layer].state) {
        pages.write(backend, records, block.mixer()[name]);
      }
    }
    if (layer >= first_whole_) {
      Index first = 0;
      block.for_each_saved([&](const Matrix<T>& saved, Index width) {
        layers_[layer].rest.write(backend, records, saved, std::exchange(first, first + width));
      });
    }
  }

  /// A layer's state for these records. `slots` are their rows in `cache`, if it has no window.
  template <Backend B>
  NamedMatrices<T> state(B& backend, Index layer, View<const Record> records,
                         const NamedMatrices<T>& cache, const Buffer<Slot>& slots) const {
    const auto& kept = layers_[layer].state;
    NamedMatrices<T> state;
    for (const auto& [name, cached] : cache) {
      state[name] = kept.empty() ? gather(backend, cached.view(), slots)
                                 : kept.at(name).read(backend, records, cached.columns());
    }
    return state;
  }

  /// A block's pass over these records, ready for backward.
  template <Backend B>
  BlockPass<T> restore(B& backend, const Model<T>& model, const TokenRows<T>& rows, Index layer,
                       View<const Record> records, const NamedMatrices<T>& cache,
                       const Buffer<Slot>& slots) const {
    const Layer& kept = layers_[layer];
    BlockPass<T> block(model, rows, layer, kept.inputs.read(backend, records, hidden_));
    if (layer >= first_whole_) {
      Index first = 0;
      block.for_each_saved([&](Matrix<T>& saved, Index width) {
        saved = kept.rest.read(backend, records, width, std::exchange(first, first + width));
      });
      block.restore(backend, state(backend, layer, records, cache, slots));
    }
    return block;
  }

  /// Keeps what the head has just drawn from those of the plan's slots that have records. It
  /// overwrites the head's logits.
  template <Backend B>
  void keep_draws(B& backend, const HeadPlan<T>& plan, HeadPass<T>& head) {
    // For fewer rows, reading the head's weights again costs more than the trainer would save.
    constexpr Index kLeastJacobians = 4;
    const auto has_record = [&](Slot slot) { return record_of(slot) >= 0; };
    if (std::ranges::none_of(plan.sources, has_record)) {
      return;
    }
    const std::vector<Prediction<T>> predictions = head.predictions(backend);
    std::vector<Index> rows(plan.sources.size(), -1);
    Index end = jacobian_rows_;
    for (Index i = 0; i < plan.rows(); ++i) {
      rows[i] = has_record(plan.sources[i]) && head.has_jacobian(i) ? end++ : -1;
    }
    if (end - jacobian_rows_ >= kLeastJacobians && make_room(backend, std::ssize(latest_), end)) {
      const Buffer<Index> uploaded = upload(backend, rows);
      jacobians_.write(backend, view(uploaded), head.drawn_jacobians(backend));
      jacobian_rows_ = end;
    } else {
      std::ranges::fill(rows, -1);
    }
    for (Index i = 0; i < plan.rows(); ++i) {
      if (has_record(plan.sources[i])) {
        Index& latest = latest_[record_of(plan.sources[i])];
        drawn_.push_back({predictions[i], rows[i], std::exchange(latest, std::ssize(drawn_))});
      }
    }
  }

  /// What was drawn of a head's rows, whose sources have these records.
  template <Backend B>
  KnownPredictions<T> recall(B& backend, const HeadPlan<T>& plan, const std::vector<Token>& targets,
                             const std::vector<Record>& records, bool with_jacobians) const {
    KnownPredictions<T> known{std::vector<std::optional<Prediction<T>>>(targets.size()), {}};
    std::vector<Index> rows(targets.size(), -1);
    for (Index i = 0; i < plan.rows(); ++i) {
      for (Index next = latest_[records[plan.sources[i]]]; next >= 0 && !known.rows[i];) {
        const Drawn& drawn = drawn_[next];
        if (drawn.prediction.target == targets[i] &&
            drawn.prediction.inverse_temperature == plan.inverse_temperatures[i] &&
            (drawn.jacobian >= 0 || !with_jacobians)) {
          known.rows[i] = drawn.prediction;
          rows[i] = drawn.jacobian;
        }
        next = drawn.earlier;
      }
    }
    if (with_jacobians) {
      const Buffer<Index> uploaded = upload(backend, rows);
      known.jacobians = jacobians_.read(backend, view(uploaded), hidden_);
    }
    return known;
  }

 private:
  struct Layer {
    PagedRows<T> inputs;
    PagedRows<T> rest;                                 // empty before `first_whole_`
    std::map<std::string_view, PagedRows<T>> state{};  // if it has a window
    bool is_read = false;  // later layers read its state, before backward could make that again

    void clear_state() {
      for (auto& [name, pages] : state) {
        pages.clear();
      }
    }
  };

  struct Drawn {
    Prediction<T> prediction;
    Index jacobian;  // its row, or −1
    Index earlier;   // the draw before it from the same record, or −1
  };

  bool has_state(Index layer, Index first_whole) const {
    return layer >= first_whole || layers_[layer].is_read;
  }

  Index bytes(Index records, Index jacobians, Index first_whole) const {
    Index total = jacobians_.bytes(jacobians);
    for (Index layer = 0; layer < std::ssize(layers_); ++layer) {
      total += layers_[layer].inputs.bytes(records);
      total += layer >= first_whole ? layers_[layer].rest.bytes(records) : 0;
      for (const auto& [name, pages] : layers_[layer].state) {
        total += has_state(layer, first_whole) ? pages.bytes(records) : 0;
      }
    }
    return total;
  }

  bool fit(Index records, Index jacobians, Index most) {
    if (bytes(records, jacobians, std::ssize(layers_)) > most) {
      return false;
    }
    while (bytes(records, jacobians, first_whole_) > most) {
      Layer& layer = layers_[first_whole_++];
      layer.rest.clear();
      if (!layer.is_read) {
        layer.clear_state();
      }
    }
    return true;
  }

  template <Backend B>
  bool make_room(B& backend, Index records, Index jacobians) {
    if (!fit(records, jacobians, budget_)) {
      return false;
    }
    for (Index layer = 0; layer < std::ssize(layers_); ++layer) {
      layers_[layer].inputs.reserve(backend, records);
      layers_[layer].rest.reserve(backend, layer >= first_whole_ ? records : 0);
      for (auto& [name, pages] : layers_[layer].state) {
        pages.reserve(backend, has_state(layer, first_whole_) ? records : 0);
      }
    }
    jacobians_.reserve(backend, jacobians);
    return true;
  }

  Index hidden_;
  Index budget_;
  std::vector<Layer> layers_;
  Index first_whole_ = 0;
  std::vector<Record> records_;  // by slot
  std::vector<Index> latest_;    // by record: its last draw, or −1
  std::vector<Drawn> drawn_;
  PagedRows<T> jacobians_;
  Index jacobian_rows_ = 0;
};

}  // namespace cohort::detail
