// The filters that select, order and join the items of a sequence.
#pragma once

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/methods.hpp"
#include "cohort/text/jinja/tests.hpp"

namespace cohort::detail::jinja {

/// What an `attribute` such as "function.name" leads to from each item. None leads to the item.
inline std::vector<Value> attributes_of(Budget& budget, std::vector<Value> items,
                                        const Value& attribute) {
  if (attribute.is(Kind::none)) {
    return items;
  }
  const Value path = attribute.is(Kind::string) ? split(budget, attribute.text(), string("."), -1)
                                                : list({attribute});
  for (const Value& part : path.items()) {
    const Index place = part.is(Kind::string) ? parse_count(part.bytes()) : -1;
    budget.step(items.size());
    for (Value& item : items) {
      item = get_item(budget, item, place >= 0 ? integer(place) : part);
    }
  }
  return items;
}

/// What items are compared by. The arguments from `place` on are case_sensitive and attribute.
inline std::vector<Value> keys_of(Call& call, std::vector<Value> items, std::size_t place) {
  std::vector<Value> keys =
      attributes_of(call.budget, std::move(items), call.at(place + 1, none()));
  for (Value& key : keys) {
    if (key.is(Kind::string) && !call.flag(place)) {
      key = recase(call.budget, key.text(), Case::lower);
    }
  }
  return keys;
}

inline Value sort_filter(Call& call) {
  const std::vector<Value> items = items_of(call.budget, call.self);
  std::vector<Value> keys = keys_of(call, items, 1);
  for (Value& key : keys) {  // In a list, equal keys need no order, such as two that are none.
    key = call.budget.keep_items(Kind::list, {key});
  }
  return call.budget.keep_items(Kind::list, sorted_by(call.budget, items, keys, call.flag(0)));
}

inline Value dictsort_filter(Call& call) {
  const Value by = call.at(1, string("key"));
  require(as_text(by).bytes() == "key" || by.bytes() == "value", "dictsort is by key or by value");
  const std::vector<Value> pairs = pairs_of(call.budget, call.self);
  Call keying{call.budget};
  keying.given = {boolean(call.flag(0)), integer(by.bytes() == "key" ? 0 : 1)};
  return call.budget.keep_items(
      Kind::list, sorted_by(call.budget, pairs, keys_of(keying, pairs, 0), call.flag(2)));
}

template <bool kGreatest>
Value extreme_filter(Call& call) {
  const std::vector<Value> items = items_of(call.budget, call.self);
  return items.empty() ? Value()
                       : sorted_by(call.budget, items, keys_of(call, items, 0), kGreatest)[0];
}

inline Value unique_filter(Call& call) {
  const std::vector<Value> items = items_of(call.budget, call.self);
  const std::vector<Value> keys = keys_of(call, items, 0);
  Contents firsts;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (find_member(call.budget, firsts, keys[i]) == nullptr) {
      set_member(call.budget, firsts, keys[i], items[i]);
    }
  }
  return call.budget.keep_items(Kind::generator, std::move(firsts.values));
}

/// The call, for one item, of the filter or the test that the argument at `place` names.
inline Call inner_call(const Call& call, std::size_t place, const Value& item) {
  call.budget.step(1 + call.given.size() + call.named.items.size());
  return {call.budget,
          item,
          {call.given.begin() + static_cast<Index>(place) + 1, call.given.end()},
          call.named};
}

/// select and reject, whose test is named at `kTest` = 0, and selectattr and rejectattr, at 1.
template <bool kKeeps, std::size_t kTest>
Value select_filter(Call& call) {
  const std::vector<Value> items = items_of(call.budget, is_true(call.self) ? call.self : Value());
  const std::vector<Value> tested =
      attributes_of(call.budget, items, kTest > 0 ? call.at(0) : none());
  std::vector<Value> kept;
  for (std::size_t i = 0; i < items.size(); ++i) {
    bool passes = is_true(tested[i]);
    if (call.given.size() > kTest) {
      Call inner = inner_call(call, kTest, tested[i]);
      passes = passes_test(as_text(call.given[kTest]).bytes(), inner);
    }
    if (passes == kKeeps) {
      kept.push_back(items[i]);
    }
  }
  return call.budget.keep_items(Kind::generator, std::move(kept));
}

inline Value join_filter(Call& call) {
  return join(call.budget,
              attributes_of(call.budget, items_of(call.budget, call.self), call.at(1, none())),
              to_string(call.budget, call.at(0, Value())).text());
}

inline Value reverse_filter(Call& call) {
  if (call.self.is(Kind::string)) {
    return slice(call.budget, call.self, none(), none(), integer(-1));
  }
  const std::vector<Value> items = items_of(call.budget, call.self);
  return call.budget.keep_items(call.self.is(Kind::generator) ? Kind::list : Kind::generator,
                                {items.rbegin(), items.rend()});
}

template <bool kFirst>
Value end_filter(Call& call) {
  require(kFirst || !call.self.is(Kind::generator), "a generator has no last; make it a list");
  const std::vector<Value> items = items_of(call.budget, call.self);
  return items.empty() ? Value() : kFirst ? items.front() : items.back();
}

}  // namespace cohort::detail::jinja
