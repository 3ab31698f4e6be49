// Which row holds which slot's state, in layers that have one for only some slots: those with one
// window, or the recurrent ones.
#pragma once

#include <algorithm>
#include <list>
#include <vector>

#include "cohort/cache/slot_trie.hpp"

namespace cohort::detail {

/// A row that no sequence holds is free at once, unless a sequence may resume just after it. Then
/// it stays findable until its room is needed.
class SlotRows {
 public:
  /// Beyond `budget` rows, unused ones are recycled before new ones are made.
  explicit SlotRows(Index budget) : budget_(budget) {}

  Index rows() const { return std::ssize(rows_); }
  Index budget() const { return budget_; }

  bool has(Slot slot) const { return slot < std::ssize(by_slot_) && by_slot_[slot] >= 0; }

  /// The slot's row. If it had none, the caller must fill the new one.
  Index hold(Slot slot) {
    if (!has(slot)) {
      const Index row = take();
      assign(row, slot);
      return row;
    }
    Row& row = rows_[by_slot_[slot]];
    if (row.users++ == 0) {
      unused_.erase(row.place);
    }
    return by_slot_[slot];
  }

  /// A row of no slot, which only the caller holds.
  Index take() {
    if (free_.empty() && rows() >= budget_ && !unused_.empty()) {
      forget(rows_[unused_.front()].slot);
    }
    if (free_.empty()) {
      free_.push_back(rows());
      rows_.emplace_back();
    }
    const Index row = free_.back();
    free_.pop_back();
    rows_[row] = {.users = 1};
    return row;
  }

  bool is_assigned(Index row) const { return rows_[row].slot >= 0; }

  /// Makes such a row the slot's, unless that has one. From then on it must not change.
  void assign(Index row, Slot slot) {
    if (!has(slot) && !is_assigned(row)) {
      by_slot_.resize(std::max(std::ssize(by_slot_), slot + 1), -1);
      by_slot_[slot] = row;
      rows_[row].slot = slot;
    }
  }

  /// It is enough that one of a row's users calls it `resumable`.
  void release(Index index, bool resumable) {
    Row& row = rows_[index];
    row.resumable = row.resumable || resumable;
    if (--row.users == 0 && row.slot < 0) {
      free_.push_back(index);
    } else if (row.users == 0) {
      row.place = unused_.insert(unused_.end(), index);
      if (!row.resumable) {
        forget(row.slot);
      }
    }
  }

  /// Frees the row of a slot that no sequence holds, if it has one.
  void forget(Slot slot) {
    if (has(slot)) {
      unused_.erase(rows_[by_slot_[slot]].place);
      free_.push_back(by_slot_[slot]);
      by_slot_[slot] = -1;
    }
  }

 private:
  using Queue = std::list<Index>;

  struct Row {
    Slot slot = -1;
    Index users = 0;
    bool resumable = false;
    Queue::iterator place{};  // in `unused_`, while it has no users
  };

  Index budget_;
  std::vector<Row> rows_;
  std::vector<Index> by_slot_;  // −1 for none
  Queue unused_;
  std::vector<Index> free_;
};

}  // namespace cohort::detail
