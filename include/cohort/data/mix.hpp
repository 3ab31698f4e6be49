// Makes one dataset of several.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

#include "cohort/core/random.hpp"
#include "cohort/data/dataset.hpp"

namespace cohort {

struct MixOptions {
  /// One for each dataset: each item is drawn from a dataset with a chance in proportion to it.
  /// Without weights, the datasets follow one another.
  std::vector<double> weights{};
  /// With weights, the mix ends when a draw finds its dataset used up. With `repeat`, that dataset
  /// starts again, until every one has been used up.
  bool repeat = false;
  std::uint64_t seed = 0;
};

namespace detail {

template <class T>
class Mixer {
 public:
  Mixer(std::vector<Dataset<T>> parts, const MixOptions& options)
      : parts_(std::move(parts)),
        bounds_(options.weights),
        repeat_(options.repeat),
        random_(options.seed),
        cursors_(parts_.size()),
        used_up_(parts_.size()) {
    std::partial_sum(bounds_.begin(), bounds_.end(), bounds_.begin());
  }

  std::optional<T> operator()() {
    while (finished_ < parts_.size()) {
      const std::size_t part = bounds_.empty() ? finished_ : draw();
      const bool fresh = !cursors_[part];
      if (fresh) {
        cursors_[part] = parts_[part].open();
      }
      if (std::optional<T> item = cursors_[part]()) {
        return item;
      }
      require(!fresh || bounds_.empty(), "dataset ", part + 1,
              " of the mix is empty; leave it out");
      cursors_[part] = nullptr;
      if (!bounds_.empty() && !repeat_) {
        finished_ = parts_.size();
      } else if (!used_up_[part]) {
        used_up_[part] = true;
        ++finished_;
      }
    }
    return std::nullopt;
  }

 private:
  std::size_t draw() {
    const double point = random_.uniform(draws_++) * bounds_.back();
    return std::upper_bound(bounds_.begin(), bounds_.end() - 1, point) - bounds_.begin();
  }

  std::vector<Dataset<T>> parts_;
  std::vector<double> bounds_;
  bool repeat_;
  RandomStream random_;
  std::vector<Cursor<T>> cursors_;
  std::vector<bool> used_up_;
  std::size_t finished_ = 0;
  std::uint64_t draws_ = 0;
};

}  // namespace detail

/// Each dataset keeps its own order. The mix is indexed if they all are, and a stream otherwise;
/// its items are the same either way.
template <class T>
Dataset<T> mix(const std::vector<Dataset<T>>& parts, const MixOptions& options = {}) {
  require(options.weights.empty() || options.weights.size() == parts.size(), "the mix has ",
          parts.size(), " datasets but ", options.weights.size(), " weights");
  require(!options.repeat || !options.weights.empty(), "a mix that repeats needs weights");
  for (const double weight : options.weights) {
    detail::check_positive("a weight of the mix", weight);
  }
  using Place = std::pair<std::size_t, Index>;
  std::vector<Dataset<Place>> places;
  for (const Dataset<T>& part : parts) {
    const std::optional<Index> size = part.size();
    if (!size) {
      return Dataset<T>::stream([parts, options] { return detail::Mixer<T>(parts, options); });
    }
    places.push_back(Dataset<Place>::lazy(
        *size, [which = places.size()](Index index) { return Place(which, index); }));
  }
  return Dataset<Place>::stream([&] { return detail::Mixer<Place>(places, options); })
      .in_memory()
      .map([parts](const Place& place) { return parts[place.first].at(place.second); });
}

}  // namespace cohort
