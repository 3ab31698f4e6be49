// Goes through, measures, indexes and slices sequences. A string is one of code points.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "cohort/text/jinja/strings.hpp"

namespace cohort::detail::jinja {

inline bool is_iterable(const Value& value) {
  return value.is(Kind::undefined) || (value.kind >= Kind::string && value.kind <= Kind::dict);
}

/// What a loop over `value` sees. A generator is used up by it.
inline std::vector<Value> items_of(Budget& budget, const Value& value) {
  require_kind(is_iterable(value), value, "a sequence");
  std::vector<Value> items;
  if (value.is(Kind::string)) {
    const std::vector<std::uint32_t> starts = character_starts(budget, value.bytes());
    for (std::size_t i = 0; i + 1 < starts.size(); ++i) {
      items.push_back(budget.keep(value.text().slice(starts[i], starts[i + 1])));
    }
  } else if (value.is(Kind::generator)) {
    items.swap(value.contents->items);
  } else if (!value.is(Kind::undefined)) {
    budget.spend(sizeof(Value), value.items().size());
    items = value.items();
  }
  return items;
}

/// A dict's members, as tuples.
inline std::vector<Value> pairs_of(Budget& budget, const Value& dict) {
  require_kind(dict.is(Kind::dict), dict, "a dict");
  std::vector<Value> pairs;
  for (std::size_t i = 0; i < dict.items().size(); ++i) {
    pairs.push_back(budget.keep_items(Kind::tuple, {dict.items()[i], dict.values()[i]}));
  }
  return pairs;
}

inline std::int64_t length_of(Budget& budget, const Value& value) {
  require_kind(is_iterable(value) && !value.is(Kind::generator), value, "a value with a length");
  if (value.is(Kind::string)) {
    return count_characters(budget, value.bytes());
  }
  return value.is(Kind::undefined) ? 0 : std::ssize(value.items());
}

/// `value[start:stop:step]`, where each may be none.
inline Value slice(Budget& budget, const Value& value, const Value& start, const Value& stop,
                   const Value& step) {
  require_kind(value.is(Kind::string) || value.is_array(), value, "a string or a list to slice");
  const std::int64_t size = length_of(budget, value);
  const std::int64_t stride =
      step.is(Kind::none) ? 1 : std::clamp(as_integer(step), -size - 1, size + 1);
  require(stride != 0, "a slice cannot have a step of 0");
  const std::int64_t least = stride < 0 ? -1 : 0;
  const auto bound = [&](const Value& given, bool is_low) {
    if (given.is(Kind::none)) {
      return is_low ? least : least + size;
    }
    const std::int64_t at = as_integer(given);
    return std::clamp(at < 0 ? at + size : at, least, least + size);
  };
  const std::int64_t first = bound(start, stride > 0);
  const std::int64_t end = bound(stop, stride < 0);
  const std::vector<std::uint32_t> starts = character_starts(budget, value.bytes());
  if (value.is(Kind::string) && stride == 1) {
    return budget.keep(value.text().slice(starts[first], starts[end]));
  }
  Contents part;
  for (std::int64_t i = first; stride > 0 ? i < end : i > end; i += stride) {
    if (value.is(Kind::string)) {
      budget.step();
      part.text.add(value.text(), starts[i], starts[i + 1]);
    } else {
      part.items.push_back(value.items()[i]);
    }
  }
  return budget.keep(value.kind, std::move(part));
}

/// The item at an index or under a key, or else undefined.
inline Value find_item(Budget& budget, const Value& value, const Value& key) {
  require_defined(value);
  if (value.is(Kind::dict) || value.is(Kind::space)) {
    const Value* member = find_member(budget, *value.contents, key);
    return member != nullptr ? *member : missing(key);
  }
  if (key.is_whole() && (value.is(Kind::string) || value.is_array())) {
    const std::int64_t size = length_of(budget, value);
    const std::int64_t at = key.whole < 0 ? key.whole + size : key.whole;
    if (at >= 0 && at < size) {
      return value.is_array() ? value.items()[at]
                              : slice(budget, value, integer(at), integer(at + 1), none());
    }
  }
  return missing(key);
}

}  // namespace cohort::detail::jinja
