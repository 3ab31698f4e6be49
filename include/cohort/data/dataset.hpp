// A sequence of items that is held in memory, made on demand, or streamed.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort {

/// One pass over some items. Each call gives the next; from the end on, it gives nothing.
template <class T>
using Cursor = std::function<std::optional<T>()>;

inline constexpr Index kAllRows = std::numeric_limits<Index>::max();

/// A dataset is either indexed, with a size and `at`, or a stream, which is read from its start.
/// It never changes, and copies share their items. Its functions must give the same items each
/// time, or a run cannot resume exactly.
template <class T>
class Dataset {
 public:
  Dataset() : Dataset(std::vector<T>()) {}

  explicit Dataset(std::vector<T> items) : size_(std::ssize(items)) {
    at_ = [kept = std::make_shared<const std::vector<T>>(std::move(items))](Index index) {
      return (*kept)[index];
    };
  }

  /// Item i is `at(i)`, computed whenever it is asked for.
  static Dataset lazy(Index size, std::function<T(Index)> at) {
    detail::check_at_least("a dataset's size", size, 0);
    Dataset dataset;
    dataset.size_ = size;
    dataset.at_ = std::move(at);
    return dataset;
  }

  /// `open` starts a new pass at each call.
  static Dataset stream(std::function<Cursor<T>()> open) {
    Dataset dataset;
    dataset.size_.reset();
    dataset.open_ = std::move(open);
    return dataset;
  }

  /// Nothing for a stream.
  std::optional<Index> size() const { return size_; }

  T at(Index index) const {
    if (!size_) {
      fail("a stream has no index; read it in order, or call in_memory()");
    }
    require(index >= 0 && index < *size_, "there is no item ", index, " in a dataset of ", *size_);
    return at_(index);
  }

  Cursor<T> open() const {
    if (!size_) {
      return open_();
    }
    return [at = at_, size = *size_, next = Index{0}]() mutable {
      return next < size ? std::optional<T>(at(next++)) : std::nullopt;
    };
  }

  std::vector<T> to_vector() const {
    std::vector<T> items;
    const Cursor<T> next = open();
    while (std::optional<T> item = next()) {
      items.push_back(std::move(*item));
    }
    return items;
  }

  /// Does now all the work that was put off, and keeps the items.
  Dataset in_memory() const { return Dataset(to_vector()); }

  Dataset streamed() const {
    return stream([self = *this] { return self.open(); });
  }

  /// `f(item)` in the place of each item, computed whenever it is read.
  template <class F, class U = std::decay_t<std::invoke_result_t<const F&, T>>>
  Dataset<U> map(F f) const {
    if (size_) {
      return Dataset<U>::lazy(*size_, [at = at_, f](Index index) { return f(at(index)); });
    }
    return Dataset<U>::stream([open = open_, f]() -> Cursor<U> {
      return [next = open(), f] {
        std::optional<T> item = next();
        return item ? std::optional<U>(f(std::move(*item))) : std::nullopt;
      };
    });
  }

  /// The items for which `keep` holds. An indexed dataset is tested now, to learn the new size.
  Dataset filter(std::function<bool(const T&)> keep) const {
    if (size_) {
      std::vector<Index> kept;
      for (Index index = 0; index < *size_; ++index) {
        if (keep(at_(index))) {
          kept.push_back(index);
        }
      }
      return Dataset<Index>(std::move(kept)).map(at_);
    }
    return stream([open = open_, keep]() -> Cursor<T> {
      return [next = open(), keep]() -> std::optional<T> {
        while (std::optional<T> item = next()) {
          if (keep(*item)) {
            return item;
          }
        }
        return std::nullopt;
      };
    });
  }

  /// The items from `begin` up to `end`, or as many of them as there are.
  Dataset slice(Index begin, Index end = kAllRows) const {
    require(0 <= begin && begin <= end, "the slice from ", begin, " to ", end,
            " must start at 0 or later, and not after its end");
    if (size_) {
      return lazy(std::min(end, *size_) - std::min(begin, *size_),
                  [at = at_, begin](Index index) { return at(begin + index); });
    }
    return stream([open = open_, begin, end]() -> Cursor<T> {
      return [next = open(), begin, end, read = Index{0}]() mutable {
        while (read < begin && next()) {
          ++read;
        }
        return read >= begin && read++ < end ? next() : std::nullopt;
      };
    });
  }

 private:
  std::optional<Index> size_;
  std::function<T(Index)> at_;
  std::function<Cursor<T>()> open_;
};

}  // namespace cohort
