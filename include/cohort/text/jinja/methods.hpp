// The methods of strings, lists and dicts, and the look-ups `a.b` and `a[b]` that find them.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

#include "cohort/text/jinja/builtin.hpp"
#include "cohort/text/jinja/sequences.hpp"

namespace cohort::detail::jinja {

template <Side kSide>
Value strip_self(Call& call) {
  return strip(call.budget, to_string(call.budget, call.self), call.at(0, none()), kSide);
}

template <Case kCase>
Value recase_self(Call& call) {
  return recase(call.budget, to_string(call.budget, call.self).text(), kCase);
}

template <Side kSide>
Value has_affix(Call& call) {
  const Value given = call.at(0);
  call.budget.step(given.is(Kind::tuple) ? given.items().size() : 0);
  for (const Value& affix : given.is(Kind::tuple) ? given.items() : std::vector{given}) {
    const std::string_view bytes = as_text(affix).bytes();
    call.budget.scan(bytes.size());
    if (kSide == Side::left ? call.self.bytes().starts_with(bytes)
                            : call.self.bytes().ends_with(bytes)) {
      return boolean(true);
    }
  }
  return boolean(false);
}

inline Value find_in_string(Call& call) {
  const std::string_view bytes = call.self.bytes();
  const std::size_t at = find_part(call.budget, bytes, as_text(call.at(0)).bytes());
  return integer(at == kNowhere ? -1 : count_characters(call.budget, bytes.substr(0, at)));
}

inline Value join_strings(Call& call) {
  const std::vector<Value> items = items_of(call.budget, call.at(0));
  std::for_each(items.begin(), items.end(), as_text);
  return join(call.budget, items, call.self.text());
}

inline constexpr Builtin kStringMethods[] = {
    {"startswith", "prefix", has_affix<Side::left>},
    {"endswith", "suffix", has_affix<Side::right>},
    {"strip", "chars", strip_self<Side::both>},
    {"lstrip", "chars", strip_self<Side::left>},
    {"rstrip", "chars", strip_self<Side::right>},
    {"lower", "", recase_self<Case::lower>},
    {"upper", "", recase_self<Case::upper>},
    {"capitalize", "", recase_self<Case::sentence>},
    {"title", "", recase_self<Case::title>},
    {"find", "sub", find_in_string},
    {"join", "iterable", join_strings},
    {"split", "sep maxsplit",
     [](Call& call) {
       return split(call.budget, call.self.text(), call.at(0, none()),
                    as_integer(call.at(1, integer(-1))));
     }},
    {"count", "sub",
     [](Call& call) {
       return integer(std::ssize(split(call.budget, call.self.text(), call.at(0), -1).items()) - 1);
     }},
    {"replace", "old new count",
     [](Call& call) {
       return replace(call.budget, call.self.text(), as_text(call.at(0)), as_text(call.at(1)),
                      as_integer(call.at(2, integer(-1))));
     }},
    {"format", "*",
     [](Call& call) {
       return format_braces(call.budget, call.self.text(), call.given, call.named);
     }},
};

inline Value index_in_list(Call& call) {
  const std::vector<Value>& items = call.self.items();
  const auto found = std::find_if(items.begin(), items.end(), [&](const Value& item) {
    return equal(call.budget, item, call.at(0));
  });
  require(found != items.end(), "index: the list has no such item");
  return integer(found - items.begin());
}

inline constexpr Builtin kListMethods[] = {{"index", "value", index_in_list}};

inline constexpr Builtin kDictMethods[] = {
    {"get", "key default",
     [](Call& call) {
       const Value* member = find_member(call.budget, *call.self.contents, as_key(call.at(0)));
       return member != nullptr ? *member : call.at(1, none());
     }},
    {"items", "",
     [](Call& call) {
       return call.budget.keep_items(Kind::view, pairs_of(call.budget, call.self));
     }},
    {"keys", "", [](Call& call) { return call.budget.keep_items(Kind::view, call.self.items()); }},
    {"values", "",
     [](Call& call) { return call.budget.keep_items(Kind::view, call.self.values()); }},
    {"copy", "", [](Call& call) { return call.self; }},
};

/// Those that would change a value are left out, as in transformers' sandbox.
inline std::span<const Builtin> methods_of(const Value& value) {
  if (value.is(Kind::string)) {
    return kStringMethods;
  }
  if (value.is(Kind::dict)) {
    return kDictMethods;
  }
  return value.is_array() ? kListMethods : std::span<const Builtin>();
}

/// `value.name`, where a method comes before an item.
inline Value get_attribute(Budget& budget, const Value& value, const Value& name) {
  if (find_builtin(methods_of(value), name.bytes()) != nullptr) {
    return budget.keep(Kind::function, {.text = name.text(), .items = {value}});
  }
  return find_item(budget, value, name);
}

/// `value[key]`, where an item comes before a method.
inline Value get_item(Budget& budget, const Value& value, const Value& key) {
  const Value item = find_item(budget, value, key);
  return item.is(Kind::undefined) && key.is(Kind::string) ? get_attribute(budget, value, key)
                                                          : item;
}

}  // namespace cohort::detail::jinja
