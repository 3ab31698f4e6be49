// The ways of recurrent state through a prefix tree, forward and backward.
//
// A span starts from the state at its parent's end. Backward goes the same way in reverse, and adds
// the children's gradients there. A span's largest child comes last and takes over its room, so a
// tree holds log₂ of its spans' number of states at the most.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <vector>

#include "cohort/nn/token_rows.hpp"

namespace cohort::detail {

/// Trees that branch take turns in so many lanes, which bounds their states.
inline constexpr Index kBranchingLanes = 8;

/// The most values that one op carries.
inline Index widest_carried(const std::vector<LayerInventory>& layers) {
  Index widest = 0;
  for (const LayerInventory& layer : layers) {
    for (const Values& values : layer.mixer.carried) {
      widest = std::max({widest, values.width, Index{1}});
    }
  }
  return widest;
}

/// The most states that a tree of so many rows needs.
inline Index most_branch_states(Index rows) {
  const auto each = static_cast<std::size_t>(divide_up(rows, kBranchingLanes));
  return kBranchingLanes * static_cast<Index>(std::bit_width(each));
}

class StateWalks {
 public:
  /// The spans are a tree's, in depth-first order.
  explicit StateWalks(const std::vector<ops::AttentionSpan>& spans) : spans_(&spans) {
    std::vector<Lane> branching;
    Index trees = 0;
    for (Index root = 0; root < std::ssize(spans); root = after(root)) {
      if (after(root) == root + 1) {
        add_tree(root, lanes_.emplace_back());
      } else {
        branching.resize(std::min(++trees, kBranchingLanes));
        add_tree(root, branching[(trees - 1) % kBranchingLanes]);
      }
    }
    lanes_.insert(lanes_.begin(), branching.begin(), branching.end());  // the longest first
  }

  Index states() const {
    Index states = 0;
    for (const Lane& lane : lanes_) {
      states += lane.states;
    }
    return states;
  }

  /// `room` has a row for each of the states.
  template <class T>
  void write(MatrixView<T> room, RowPlan<T>& plan) const {
    Index first = 0;
    for (const Lane& lane : lanes_) {
      const auto state = [&](Index i) { return i < 0 ? nullptr : room.row(first + i); };
      std::vector<ops::StateSpan<T>> forward;
      std::vector<ops::StateSpan<T>> back;
      for (const auto& [span, from, to, is_last] : lane.visits) {
        const ops::AttentionSpan& own = (*spans_)[span];
        forward.push_back({own.first_row, own.rows, state(from), state(to)});
        back.push_back({own.first_row, own.rows, state(to), state(from), is_last ? 0 : 1});
      }
      std::ranges::reverse(back);
      plan.walk.add_lane(forward);
      plan.walk_back.add_lane(back);
      first += lane.states;
    }
  }

 private:
  struct Visit {
    Index span;
    Index from;  // among its lane's states, or −1
    Index to;
    bool is_last;  // of its parent's children
  };

  struct Lane {
    std::vector<Visit> visits;
    Index states = 0;
  };

  // The first span that does not descend from this one.
  Index after(Index span) const {
    return std::ranges::lower_bound(*spans_, (*spans_)[span].subtree_end, {},
                                    &ops::AttentionSpan::first_row) -
           spans_->begin();
  }

  void add_tree(Index root, Lane& lane) const {
    for (std::vector<Visit> waiting{{root, -1, 0, true}}; !waiting.empty();) {
      Visit visit = waiting.back();
      waiting.pop_back();
      std::vector<Index> children;
      for (Index child = visit.span + 1; child < after(visit.span); child = after(child)) {
        children.push_back(child);
      }
      std::ranges::stable_sort(children, {}, [&](Index child) { return child - after(child); });
      for (const Index child : children) {
        const bool is_last = child == children[0];
        waiting.push_back({child, visit.to, visit.to + (is_last ? 0 : 1), is_last});
      }
      visit.to = children.empty() ? -1 : visit.to;
      lane.states = std::max(lane.states, visit.to + 1);
      lane.visits.push_back(visit);
    }
  }

  const std::vector<ops::AttentionSpan>* spans_;
  std::vector<Lane> lanes_;
};

/// Fills in a tree's walks if the model has recurrent layers, and gives the memory of their states.
template <Backend B, class T>
Matrix<T> plan_walks(B& backend, const ModelWeights<T>& model, RowPlan<T>& tree) {
  const Index width = widest_carried(inventories(model.config, model.shard));
  if (width == 0) {
    return {};
  }
  const StateWalks walks(tree.spans);
  Matrix<T> room(backend, walks.states(), round_up(width, 16));
  walks.write(room.view(), tree);
  return room;
}

}  // namespace cohort::detail
