// Gathers tokenised items into packs that fill a token budget.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "cohort/data/dataset.hpp"

namespace cohort {

struct PackOptions {
  Index max_tokens = 2048;
  Index window = 128;  ///< how many items of a stream are packed at a time
};

namespace detail {

/// Best-fit decreasing: the longest item first, each into the fullest pack that has room for it.
/// Returns the indices in each pack. `first` is the number of earlier items, for errors.
inline std::vector<std::vector<Index>> plan_packs(const std::vector<Index>& lengths,
                                                  Index max_tokens, Index first) {
  std::vector<Index> order(lengths.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index item) { return std::pair(-lengths[item], item); });
  std::vector<std::vector<Index>> packs;
  std::multimap<Index, std::size_t> by_room;
  for (const Index item : order) {
    require(lengths[item] >= 0 && lengths[item] <= max_tokens, "item ", first + item, " has ",
            lengths[item], " tokens, and a pack holds ", max_tokens,
            "; raise max_tokens or filter the item out");
    auto best = by_room.lower_bound(lengths[item]);
    if (best == by_room.end()) {
      best = by_room.emplace(max_tokens, packs.size());
      packs.emplace_back();
    }
    const auto [room, pack] = *best;
    by_room.erase(best);
    by_room.emplace(room - lengths[item], pack);
    packs[pack].push_back(item);
  }
  return packs;
}

}  // namespace detail

/// A pack is a list of whole items with at most `max_tokens` in all, by `length(item)`. Batches are
/// ragged, so nothing is cut or joined. Every item is in one pack. An indexed dataset is measured
/// now and packed as a whole; a stream is packed a window at a time, and stays a stream.
template <class T, class Length>
Dataset<std::vector<T>> pack(const Dataset<T>& items, Length length, PackOptions options = {}) {
  using Pack = std::vector<T>;
  detail::check_at_least("max_tokens", options.max_tokens, 1);
  detail::check_at_least("window", options.window, 1);
  const auto measure = [length](const T& item) { return static_cast<Index>(length(item)); };
  if (items.size()) {
    const std::vector<Index> lengths = items.map(measure).to_vector();
    return Dataset<std::vector<Index>>(detail::plan_packs(lengths, options.max_tokens, 0))
        .map([items](const std::vector<Index>& indices) {
          return Dataset<Index>(indices).map([&](Index i) { return items.at(i); }).to_vector();
        });
  }
  return Dataset<Pack>::stream([items, measure, options]() -> Cursor<Pack> {
    return [next = items.open(), measure, options, ready = std::deque<Pack>(),
            done = Index{0}]() mutable -> std::optional<Pack> {
      if (ready.empty()) {
        Pack window;
        std::vector<Index> lengths;
        while (std::optional<T> item =
                   std::ssize(window) < options.window ? next() : std::nullopt) {
          lengths.push_back(measure(*item));
          window.push_back(std::move(*item));
        }
        for (const auto& indices : detail::plan_packs(lengths, options.max_tokens, done)) {
          ready.emplace_back();
          for (const Index index : indices) {
            ready.back().push_back(std::move(window[index]));
          }
        }
        done += std::ssize(window);
      }
      if (ready.empty()) {
        return std::nullopt;
      }
      Pack front = std::move(ready.front());
      ready.pop_front();
      return front;
    };
  });
}

}  // namespace cohort
