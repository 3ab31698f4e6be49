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

/// Where the rows of one step are kept, in the backend's memory. It is all data, so that the ops of
/// a step are the same whichever pages it fills, and whichever blocks have given theirs up.
template <class T>
struct KeptStep {
  View<const Record> records;  // counted from the first page that the step fills
  View<T* const> pages;        // as many from that one on, of each matrix of each layer in turn
};

template <class T>
class KeptRows {
 public:
  KeptRows(const Model<T>& model, Index budget, Index page_rows)
      : hidden_(model.config().hidden),
        budget_(budget),
        page_rows_(page_rows),
        jacobians_(hidden_, page_rows) {
    for (Index layer = 0; layer < std::ssize(model.config().layers); ++layer) {
      layers_.push_back(
          {{hidden_, page_rows}, {BlockPass<T>::saved_width(model, layer), page_rows}, matrices_});
      const Inventory& mixer = weights_of(model).layers[layer].mixer.inventory;
      for (const Values& state : mixer.state) {
        if (mixer.window > 0) {
          layers_[layer].state.try_emplace(state.name, state.width, page_rows);
        }
      }
      matrices_ += 2 + std::ssize(layers_[layer].state);
      if (mixer.state_from >= 0) {
        layers_[mixer.state_from].is_read = true;
      }
    }
  }

  Index bytes() const { return bytes(std::ssize(latest_), jacobian_rows_, first_whole_); }

  /// How many blocks have kept only their input.
  Index blocks_given_up() const { return first_whole_; }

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

  /// These slots' tokens are to be computed. Returns the record to fill for each, or −1.
  template <Backend B>
  std::vector<Record> renew(B& backend, const std::vector<Slot>& slots,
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
    return records;
  }

  /// `step` holds once the parcel is sent. The records are the newest ones, or −1.
  void add_to(Parcel& parcel, std::vector<Record> records, KeptStep<T>& step) {
    const Index first = std::max<Index>(std::ssize(latest_) - std::ssize(records), 0) / page_rows_;
    const Index count = divide_up(std::ssize(records), page_rows_) + 1;
    for (Record& record : records) {
      record -= record < 0 ? 0 : first * page_rows_;
    }
    std::vector<T*> addresses;
    for (Layer& layer : layers_) {
      layer.inputs.list_pages(first, count, addresses);
      layer.rest.list_pages(first, count, addresses);
      for (auto& [name, pages] : layer.state) {
        pages.list_pages(first, count, addresses);
      }
    }
    parcel.add(records, step.records);
    parcel.add(addresses, step.pages);
  }

  template <Backend B>
  void keep(B& backend, Index layer, BlockPass<T>& block, const KeptStep<T>& step) const {
    const Layer& kept = layers_[layer];
    const Index count = step.pages.size() / matrices_;
    Index matrix = kept.matrices_before;
    const auto next = [&](const PagedRows<T>& pages) {
      return pages.places(step.pages.slice(matrix++ * count, count), step.records);
    };
    std::vector<ops::PageWrite<T>> writes{{next(kept.inputs), block.input().view()}};
    ops::PagePlaces<T> rest = next(kept.rest);
    block.for_each_saved([&](const Matrix<T>& saved, Index width) {
      writes.push_back({rest, saved.view()});
      rest.first += width;
    });
    for (const auto& [name, pages] : kept.state) {
      writes.push_back({next(pages), block.mixer()[name].view()});
    }
    run(backend, ops::WritePages<T>{writes});
  }

  /// A layer's state for these records. `slots` are their rows in `cache`, if it has no window.
  template <Backend B>
  NamedMatrices<T> state(B& backend, Index layer, View<const Record> records,
                         const LayerCache<T>& cache, View<const Slot> slots) {
    auto& kept = layers_[layer].state;
    NamedMatrices<T> state;
    for (const auto& [name, cached] : cache) {
      state[name] = kept.empty() ? cached.read(backend, slots)
                                 : kept.at(name).read(backend, records, cached.columns());
    }
    return state;
  }

  /// A block's pass over these records, ready for backward.
  template <Backend B>
  BlockPass<T> restore(B& backend, const Model<T>& model, const TokenRows<T>& rows, Index layer,
                       View<const Record> records, const LayerCache<T>& cache,
                       View<const Slot> slots) {
    Layer& kept = layers_[layer];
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

  /// Keeps what was just drawn from those of the slots that have records. With the `head` that drew
  /// it, it keeps the Jacobians too, and overwrites the logits.
  template <Backend B>
  void keep_draws(B& backend, const std::vector<Slot>& slots,
                  const std::vector<Prediction<T>>& predictions, HeadPass<T>* head) {
    // For fewer rows, reading the head's weights again costs more than the trainer would save.
    constexpr Index kLeastJacobians = 4;
    std::vector<Index> rows(predictions.size(), -1);
    Index end = jacobian_rows_;
    for (Index i = 0; i < std::ssize(rows) && head != nullptr; ++i) {
      rows[i] = record_of(slots[i]) >= 0 && head->has_jacobian(i) ? end++ : -1;
    }
    if (end - jacobian_rows_ >= kLeastJacobians && make_room(backend, std::ssize(latest_), end)) {
      const Buffer<Index> uploaded = upload(backend, rows);
      jacobians_.write(backend, view(uploaded), head->drawn_jacobians(backend));
      jacobian_rows_ = end;
    } else {
      std::ranges::fill(rows, -1);
    }
    for (Index i = 0; i < std::ssize(rows); ++i) {
      if (record_of(slots[i]) >= 0) {
        Index& latest = latest_[record_of(slots[i])];
        drawn_.push_back({predictions[i], rows[i], std::exchange(latest, std::ssize(drawn_))});
      }
    }
  }

  /// What was drawn of a head's rows, whose sources have these records.
  template <Backend B>
  KnownPredictions<T> recall(B& backend, const HeadPlan<T>& plan, const std::vector<Token>& targets,
                             const std::vector<Record>& records, bool with_jacobians) {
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
    PagedRows<T> rest;  // empty before `first_whole_`
    Index matrices_before;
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
  Index page_rows_;
  Index matrices_ = 0;  // of all layers
  std::vector<Layer> layers_;
  Index first_whole_ = 0;
  std::vector<Record> records_;  // by slot
  std::vector<Index> latest_;    // by record: its last draw, or −1
  std::vector<Drawn> drawn_;
  PagedRows<T> jacobians_;
  Index jacobian_rows_ = 0;
};

}  // namespace cohort::detail
