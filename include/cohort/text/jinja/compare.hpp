// Compares, finds and sorts values.
#pragma once

#include <algorithm>
#include <cstring>
#include <list>
#include <string_view>
#include <vector>

#include "cohort/text/jinja/budget.hpp"

namespace cohort::detail::jinja {

/// Where `part` next occurs. Unlike string_view's find, memmem is linear whatever the texts are.
inline std::size_t find_part(Budget& budget, std::string_view text, std::string_view part,
                             std::size_t from = 0) {
  const auto* found = static_cast<const char*>(
      memmem(text.data() + from, text.size() - from, part.data(), part.size()));
  const std::size_t at =
      found == nullptr ? kNowhere : static_cast<std::size_t>(found - text.data());
  budget.scan(std::min(at, text.size()) - from + part.size());
  return at;
}

inline bool equal(Budget& budget, const Value& a, const Value& b);

/// The value under `key` in a dict or a namespace, or nullptr.
inline Value* find_member(Budget& budget, Contents& members, const Value& key) {
  for (std::size_t i = 0; i < members.items.size(); ++i) {
    if (equal(budget, members.items[i], key)) {
      return &members.values[i];
    }
  }
  return nullptr;
}

inline const Value& as_key(const Value& key) {
  require_kind(!key.is(Kind::list) && !key.is(Kind::dict), key, "a key");
  return key;
}

inline void set_member(Budget& budget, Contents& members, const Value& key, Value value) {
  if (Value* old = find_member(budget, members, as_key(key))) {
    *old = std::move(value);
  } else {
    budget.spend(sizeof(Value), 2);
    members.items.push_back(key);
    members.values.push_back(std::move(value));
  }
}

inline bool equal(Budget& budget, const Value& a, const Value& b) {
  budget.step();
  if (a.is_number() && b.is_number()) {
    return a.is_whole() && b.is_whole() ? a.whole == b.whole : a.number() == b.number();
  }
  if (a.kind != b.kind) {
    return false;
  }
  if (a.is(Kind::string)) {
    budget.step(std::min(a.text().size(), b.text().size()) / 64);
    return a.bytes() == b.bytes();
  }
  if (!a.is_array() && !a.is(Kind::view) && !a.is(Kind::dict)) {
    return a.is(Kind::undefined) || (a.whole == b.whole && a.contents == b.contents);
  }
  bool same = a.items().size() == b.items().size();
  for (std::size_t i = 0; same && i < a.items().size(); ++i) {
    if (a.is(Kind::dict)) {
      const Value* other = find_member(budget, *b.contents, a.items()[i]);
      same = other != nullptr && equal(budget, a.values()[i], *other);
    } else {
      same = equal(budget, a.items()[i], b.items()[i]);
    }
  }
  return same;
}

inline bool less(Budget& budget, const Value& a, const Value& b) {
  budget.step();
  if (a.is_number() && b.is_number()) {
    return a.is_whole() && b.is_whole() ? a.whole < b.whole : a.number() < b.number();
  }
  require_defined(a);
  require_defined(b);
  require(a.kind == b.kind && (a.is(Kind::string) || a.is_array()), "cannot order ", describe(a),
          " and ", describe(b));
  if (a.is(Kind::string)) {
    budget.scan(std::min(a.text().size(), b.text().size()));
    return a.bytes() < b.bytes();
  }
  for (std::size_t i = 0; i < std::min(a.items().size(), b.items().size()); ++i) {
    if (!equal(budget, a.items()[i], b.items()[i])) {
      return less(budget, a.items()[i], b.items()[i]);
    }
  }
  return a.items().size() < b.items().size();
}

inline bool contains(Budget& budget, const Value& whole, const Value& part) {
  if (whole.is(Kind::undefined)) {
    return false;
  }
  if (whole.is(Kind::string)) {
    return find_part(budget, whole.bytes(), as_text(part).bytes()) != kNowhere;
  }
  require_kind(whole.kind >= Kind::list && whole.kind <= Kind::dict, whole, "a sequence");
  const Value& sought = whole.is(Kind::dict) ? as_key(part) : part;
  return std::any_of(whole.items().begin(), whole.items().end(),
                     [&](const Value& item) { return equal(budget, item, sought); });
}

/// `symbol` is ==, !=, <, <=, >, >=, "in" or "not in".
inline bool compare(Budget& budget, std::string_view symbol, const Value& a, const Value& b) {
  if (symbol == "==" || symbol == "!=") {
    return equal(budget, a, b) == (symbol == "==");
  }
  if (symbol.ends_with("in")) {
    return contains(budget, b, a) == (symbol == "in");
  }
  return (symbol[0] == '<' ? less(budget, a, b) : less(budget, b, a)) ||
         (symbol.ends_with('=') && equal(budget, a, b));
}

/// The items in the order of their keys. Those with equal keys keep their order.
inline std::vector<Value> sorted_by(Budget& budget, const std::vector<Value>& items,
                                    const std::vector<Value>& keys, bool reverse) {
  std::list<std::size_t> order;
  while (order.size() < items.size()) {
    order.push_back(order.size());
  }
  order.sort([&](std::size_t a, std::size_t b) {
    return less(budget, keys[reverse ? b : a], keys[reverse ? a : b]);
  });
  std::vector<Value> sorted;
  for (const std::size_t i : order) {
    sorted.push_back(items[i]);
  }
  return sorted;
}

}  // namespace cohort::detail::jinja
