// The order in which training visits rows.
#pragma once

#include <cstdint>
#include <numeric>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/random.hpp"

namespace cohort {

/// Visits every row once an epoch, in a new order each time. The row at a position depends only on
/// the seed, so resuming needs no state but the position.
class ShuffledOrder {
 public:
  ShuffledOrder(Index rows, std::uint64_t seed) : rows_(rows), stream_(seed) {
    require(rows > 0, "there are no rows to train on");
  }

  Index at(Index position) {
    require(position >= 0, "the position in the data is ", position, "; it starts at 0");
    if (position / rows_ != epoch_) {
      epoch_ = position / rows_;
      order_.resize(rows_);
      std::iota(order_.begin(), order_.end(), 0);
      cohort::shuffle(order_, stream_.fork(epoch_));
    }
    return order_[position % rows_];
  }

 private:
  Index rows_;
  RandomStream stream_;
  Index epoch_ = -1;
  std::vector<Index> order_;
};

}  // namespace cohort
