// The filters that follow `|`.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/sequence_filters.hpp"

namespace cohort::detail::jinja {

inline Value default_filter(Call& call) {
  const bool lacks = call.self.is(Kind::undefined) || (call.flag(1) && !is_true(call.self));
  return lacks ? call.at(0, string("")) : call.self;
}

inline Value length_filter(Call& call) {
  return integer(length_of(call.budget, call.self));
}

inline Value items_filter(Call& call) {
  return call.budget.keep_items(Kind::generator, call.self.is(Kind::undefined)
                                                     ? std::vector<Value>()
                                                     : pairs_of(call.budget, call.self));
}

/// The value as a number, or none.
inline Value to_number(Budget& budget, const Value& value) {
  require_defined(value);
  if (!value.is(Kind::string)) {
    return value.is_number() ? value : none();
  }
  budget.scan(value.text().size());
  std::string_view digits = trim(value.bytes(), is_white);
  digits.remove_prefix(digits.starts_with('+') ? 1 : 0);
  const auto reads = [&](auto& number) {
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    return error == std::errc() && end == digits.data() + digits.size();
  };
  std::int64_t whole = 0;
  double fraction = 0;
  return reads(whole) ? integer(whole) : reads(fraction) ? real(fraction) : none();
}

inline Value int_filter(Call& call) {
  const Value number = to_number(call.budget, call.self);
  if (number.is(Kind::none) || !std::isfinite(number.real)) {
    return call.at(0, integer(0));
  }
  require(std::abs(number.real) < 0x1p63, "an integer takes more than 64 bits");
  return integer(number.is_whole() ? number.whole : static_cast<std::int64_t>(number.real));
}

inline Value float_filter(Call& call) {
  const Value number = to_number(call.budget, call.self);
  return number.is(Kind::none) ? call.at(0, real(0)) : real(number.number());
}

inline Value replace_filter(Call& call) {
  const auto printed = [&](const Value& value) { return to_string(call.budget, value); };
  const Value most = call.at(2, none());
  return replace(call.budget, printed(call.self).text(), printed(call.at(0)).text(),
                 printed(call.at(1)).text(), most.is(Kind::none) ? -1 : as_integer(most));
}

/// A string as it is, or that many spaces.
inline Text indentation(Budget& budget, const Value& width) {
  budget.scan(width.is(Kind::string) ? width.text().footprint() : 0);
  return (width.is(Kind::string) ? width : repeat(budget, string(" "), as_integer(width))).text();
}

inline Value indent_filter(Call& call) {
  const Text indent = indentation(call.budget, call.at(0, integer(4)));
  const Value lines = split(call.budget, as_text(call.self), string("\n"), -1);
  Text out;
  for (const Value& line : lines.items()) {
    const bool first = &line == lines.items().data();
    out.add(first ? "" : "\n");
    if (first ? call.flag(1) : call.flag(2) || is_true(line)) {
      call.budget.add(out, indent);
    }
    out.add(line.text());
  }
  return call.budget.keep(std::move(out));
}

/// transformers' own, which unlike Jinja's escapes nothing for HTML and keeps the order of keys.
inline Value tojson_filter(Call& call) {
  JsonWriter writer{.budget = call.budget, .ensure_ascii = call.flag(0), .sort_keys = call.flag(3)};
  if (const Value width = call.at(1, none()); !width.is(Kind::none)) {
    writer.indent = indentation(call.budget, width);
    writer.comma = Text(",");
  }
  if (const Value given = call.at(2, none()); !given.is(Kind::none)) {
    const std::vector<Value> separators = items_of(call.budget, given);
    require(separators.size() == 2, "tojson takes two separators");
    writer.comma = as_text(separators[0]);
    writer.colon = as_text(separators[1]);
  }
  call.budget.scan(writer.comma.footprint() + writer.colon.footprint());
  writer.write(call.self);
  return call.budget.keep(std::move(writer.out));
}

inline Value safe_filter(Call& call) {
  Value marked = to_string(call.budget, call.self);
  marked.markup = true;
  return marked;
}

inline Value escape_filter(Call& call) {
  return escape(call.budget, call.self);
}

inline Value apply_filter(std::string_view name, Call& call);

inline Value map_filter(Call& call) {
  std::vector<Value> items = items_of(call.budget, is_true(call.self) ? call.self : Value());
  const Value* attribute = call.find("attribute");
  if (call.given.empty()) {
    require(attribute != nullptr, "map needs a filter or an attribute");
    items = attributes_of(call.budget, std::move(items), *attribute);
    const Value* fallback = call.find("default");
    for (Value& item : items) {
      item = item.is(Kind::undefined) && fallback != nullptr ? *fallback : item;
    }
  } else {
    constexpr std::size_t kMostArguments = 16;  // each could nest another map
    require(call.given.size() <= kMostArguments, "map has too many arguments");
    for (Value& item : items) {
      Call inner = inner_call(call, 0, item);
      item = apply_filter(as_text(call.given[0]).bytes(), inner);
    }
  }
  return call.budget.keep_items(Kind::generator, std::move(items));
}

inline constexpr Builtin kFilters[] = {
    {"trim", "chars", strip_self<Side::both>},
    {"length", "", length_filter},
    {"count", "", length_filter},
    {"tojson", "ensure_ascii indent separators sort_keys", tojson_filter},
    {"default", "default_value boolean", default_filter},
    {"d", "default_value boolean", default_filter},
    {"string", "", [](Call& call) { return to_string(call.budget, call.self); }},
    {"int", "default", int_filter},
    {"float", "default", float_filter},
    {"list", "",
     [](Call& call) {
       return call.budget.keep_items(Kind::list, items_of(call.budget, call.self));
     }},
    {"safe", "", safe_filter},
    {"escape", "", escape_filter},
    {"e", "", escape_filter},
    {"lower", "", recase_self<Case::lower>},
    {"upper", "", recase_self<Case::upper>},
    {"capitalize", "", recase_self<Case::sentence>},
    {"title", "", recase_self<Case::spaced_title>},
    {"replace", "old new count", replace_filter},
    {"indent", "width first blank", indent_filter},
    {"format", "*",
     [](Call& call) {
       return format_percent(call.budget, to_string(call.budget, call.self).text(), call.given);
     }},
    {"items", "", items_filter},
    {"join", "d attribute", join_filter},
    {"first", "", end_filter<true>},
    {"last", "", end_filter<false>},
    {"reverse", "", reverse_filter},
    {"sort", "reverse case_sensitive attribute", sort_filter},
    {"dictsort", "case_sensitive by reverse", dictsort_filter},
    {"min", "case_sensitive attribute", extreme_filter<false>},
    {"max", "case_sensitive attribute", extreme_filter<true>},
    {"unique", "case_sensitive attribute", unique_filter},
    {"map", "*", map_filter},
    {"select", "*", select_filter<true, 0>},
    {"reject", "*", select_filter<false, 0>},
    {"selectattr", "*", select_filter<true, 1>},
    {"rejectattr", "*", select_filter<false, 1>},
};

inline Value apply_filter(std::string_view name, Call& call) {
  return call_builtin(kFilters, "filter", name, call);
}

}  // namespace cohort::detail::jinja
