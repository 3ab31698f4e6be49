// The tokens that one pass through the decoder computes, and what each of them attends to.
#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "cohort/core/parcel.hpp"
#include "cohort/nn/linear.hpp"
#include "cohort/ops/attention.hpp"
#include "cohort/ops/state_walk.hpp"

namespace cohort::detail {

/// What stands for `own_slots` and the spans' `first_slot` in layers whose window has its own rows
/// in the cache. In their paths, −1 may stand before a row's window.
struct WindowPlan {
  std::vector<Index> own_slots;
  std::vector<ops::AttentionSpan> spans;
};

/// The lists of an ops::StateWalk. They are empty in a model without recurrent layers.
template <class T>
struct WalkPlan {
  std::vector<ops::StateSpan<T>> spans;
  std::vector<Index> lanes;  // their offsets

  void add_lane(const std::vector<ops::StateSpan<T>>& lane) {
    lanes.resize(std::max<std::size_t>(lanes.size(), 1));
    spans.insert(spans.end(), lane.begin(), lane.end());
    lanes.push_back(std::ssize(spans));
  }
};

/// Built on the host, by the sampler for a step and by the trainer for a tree.
template <class T>
struct RowPlan {
  std::vector<Token> tokens;
  std::vector<Index> positions;
  std::vector<Index> own_slots;
  std::vector<Index> row_spans;
  std::vector<ops::AttentionSpan> spans;
  std::vector<Index> slots;             // every span's paths
  std::map<Index, WindowPlan> windows;  // none in a tree
  std::vector<AdapterRows<T>> adapters;
  WalkPlan<T> walk;
  WalkPlan<T> walk_back;  // none in the sampler

  /// In a padded step with recurrent layers, the real row that each row stands for. A state must
  /// not take a token twice, so the copies are on no walk, and take that row's results.
  std::vector<Index> originals;

  Index rows() const { return std::ssize(tokens); }

  /// The slot of the token before a row's, which must not be at position 0. In a tree it is a row.
  Index slot_before(Index row) const {
    return slots[spans[row_spans[row]].first_slot + positions[row] - 1];
  }

  /// Adds the last tokens of a sequence, whose positions from 0 on have the slots of `path`.
  void add_span(const Adapter<T>* adapter, View<const Token> last, View<const Index> path,
                Index subtree_end = 0) {
    const Index first_position = path.size() - last.size();
    add_adapter_rows(adapters, adapter, rows(), last.size());
    spans.push_back({rows(), last.size(), first_position, std::ssize(slots), subtree_end});
    slots.insert(slots.end(), path.begin(), path.end());
    for (Index i = 0; i < last.size(); ++i) {
      tokens.push_back(last[i]);
      positions.push_back(first_position + i);
      own_slots.push_back(path[first_position + i]);
      row_spans.push_back(std::ssize(spans) - 1);
    }
  }

  /// Gives the last span's `path` in the layers with this window. Every span needs one, or none.
  void add_window(Index window, View<const Index> path) {
    WindowPlan& own = windows[window];
    own.own_slots.insert(own.own_slots.end(), path.end() - spans.back().rows, path.end());
    own.spans.emplace_back(spans.back()).first_slot = std::ssize(slots);
    slots.insert(slots.end(), path.begin(), path.end());
  }

  /// Adds a copy of the last span, which has one row. Where a row's bits do not depend on the
  /// batch, it only stores again what that row stores.
  void repeat_last_row() {
    const Index row = rows();
    const auto repeat_slots = [row](auto& plan) {
      plan.own_slots.push_back(plan.own_slots.back());
      plan.spans.push_back(plan.spans.back());
      plan.spans.back().first_row = row;
    };
    row_spans.push_back(std::ssize(spans));
    repeat_slots(*this);
    for (auto& [window, own] : windows) {
      repeat_slots(own);
    }
    tokens.push_back(tokens.back());
    positions.push_back(positions.back());
    repeat_adapter_row(adapters, row);
    if (!originals.empty()) {
      originals.push_back(originals.back());
      walk.add_lane({{.first_row = row}});
    }
  }
};

/// Where the rows' state goes, and which they see, in the layers with one window.
struct SlotViews {
  View<const Index> own_slots;
  View<const ops::AttentionSpan> spans;
};

/// A plan in the backend's memory.
template <class T>
struct TokenRows {
  View<const Token> tokens;
  View<const Index> row_spans;
  View<const Index> slots;
  std::map<Index, SlotViews> windows;  // at 0, for the layers that have no rows of their own
  std::vector<AdapterRows<T>> adapters;
  std::vector<View<const T>> rotations;  // from each of the model's tables
  RaggedView<const ops::StateSpan<T>> walk;
  RaggedView<const ops::StateSpan<T>> walk_back;
  View<const Index> originals;
  Buffer<std::byte> memory;

  TokenRows() = default;

  template <Backend B>
  TokenRows(B& backend, const Model<T>& model, const RowPlan<T>& plan) {
    Parcel parcel;
    add_to(parcel, model, plan);
    memory = parcel.send(backend);
  }

  /// The views hold once the parcel is sent. The slots come last, so that the other lists keep
  /// their places as the sequences grow.
  void add_to(Parcel& parcel, const Model<T>& model, const RowPlan<T>& plan) {
    const auto add_slots = [&](const auto& from, SlotViews& to) {
      parcel.add(from.own_slots, to.own_slots);
      parcel.add(from.spans, to.spans);
    };
    adapters = plan.adapters;
    parcel.add(plan.tokens, tokens);
    parcel.add(plan.row_spans, row_spans);
    add_slots(plan, windows[0]);
    for (const auto& [window, own] : plan.windows) {
      add_slots(own, windows[window]);
    }
    const std::vector<RotationTable<T>>& tables = weights_of(model).rotations;
    rotations.resize(tables.size());
    for (std::size_t i = 0; i < tables.size(); ++i) {
      parcel.add(tables[i].at(plan.positions), rotations[i]);
    }
    parcel.add(plan.walk.spans, walk.values);
    parcel.add(plan.walk.lanes, walk.offsets);
    parcel.add(plan.walk_back.spans, walk_back.values);
    parcel.add(plan.walk_back.lanes, walk_back.offsets);
    parcel.add(plan.originals, originals);
    parcel.add(plan.slots, slots);
  }

  Index size() const { return tokens.size(); }

  /// For a layer with this window, or with none at 0.
  const SlotViews& slots_in(Index window) const {
    return windows.at(windows.contains(window) ? window : 0);
  }
};

}  // namespace cohort::detail
