// A stable sort. That of libstdc++ 12 makes clang 19 warn in every program that uses it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

namespace cohort::detail {

/// Sorts a random-access range in O(n log n), and keeps equal items in their order.
template <class Range, class Less>
void sort_stably(Range&& range, Less less) {
  const auto first = std::begin(range);
  const std::ptrdiff_t size = std::end(range) - first;
  std::vector<std::iter_value_t<decltype(first)>> left;
  for (std::ptrdiff_t width = 1; width < size; width *= 2) {
    for (std::ptrdiff_t start = 0; start + width < size; start += 2 * width) {
      auto out = first + start;
      auto right = out + width;
      const auto end = first + std::min(start + 2 * width, size);
      if (!less(*right, *(right - 1))) {
        continue;
      }
      left.assign(std::make_move_iterator(out), std::make_move_iterator(right));
      for (auto next = left.begin(); next != left.end(); ++out) {
        *out = std::move(right != end && less(*right, *next) ? *right++ : *next++);
      }
    }
  }
}

}  // namespace cohort::detail
