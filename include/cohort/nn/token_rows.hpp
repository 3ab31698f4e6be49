// The tokens that one pass through the decoder computes, and what each of them attends to.
#pragma once

#include <map>
#include <vector>

#include "cohort/nn/linear.hpp"
#include "cohort/ops/attention.hpp"

namespace cohort::detail {

/// What stands for `own_slots` and `slots` in layers whose window has its own rows in the cache.
template <class List>
struct WindowSlots {
  List own_slots;
  List slots;  // −1 may stand before a row's window
};

/// Built on the host, by the sampler for a step and by the trainer for a tree.
template <class T>
struct RowPlan {
  std::vector<Token> tokens;
  std::vector<Index> positions;
  std::vector<Index> own_slots;
  std::vector<Index> row_spans;
  std::vector<ops::AttentionSpan> spans;
  std::vector<Index> slots;
  std::map<Index, WindowSlots<std::vector<Index>>> windows;  // none in a tree
  std::vector<AdapterRows<T>> adapters;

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
    auto& [own, all] = windows[window];
    own.insert(own.end(), path.end() - spans.back().rows, path.end());
    all.insert(all.end(), path.begin(), path.end());
  }
};

/// A plan in the backend's memory.
template <class T>
struct TokenRows {
  Buffer<Token> tokens;
  Buffer<Index> own_slots;
  Buffer<Index> row_spans;
  Buffer<ops::AttentionSpan> spans;
  Buffer<Index> slots;
  std::map<Index, WindowSlots<Buffer<Index>>> windows;
  std::vector<AdapterRows<T>> adapters;
  std::vector<Buffer<T>> rotations;  // from each of the model's tables

  template <Backend B>
  TokenRows(B& backend, const Model<T>& model, const RowPlan<T>& plan)
      : tokens(upload(backend, plan.tokens)),
        own_slots(upload(backend, plan.own_slots)),
        row_spans(upload(backend, plan.row_spans)),
        spans(upload(backend, plan.spans)),
        slots(upload(backend, plan.slots)),
        adapters(plan.adapters) {
    for (const auto& [window, lists] : plan.windows) {
      windows[window] = {upload(backend, lists.own_slots), upload(backend, lists.slots)};
    }
    for (const RotationTable<T>& table : weights_of(model).rotations) {
      rotations.push_back(upload(backend, table.at(plan.positions)));
    }
  }

  Index size() const { return tokens.size(); }

  /// The slots of a layer with this window, or with none at 0.
  WindowSlots<View<const Index>> slots_in(Index window) const {
    const auto found = windows.find(window);
    if (found == windows.end()) {
      return {view(own_slots), view(slots)};
    }
    return {view(found->second.own_slots), view(found->second.slots)};
  }
};

}  // namespace cohort::detail
