// The values of a template, which behave as Python's do.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/text.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail::jinja {

enum class Kind : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  string,
  list,
  tuple,
  view,       ///< a dict's keys(), values() or items()
  generator,  ///< what map or select gives: it is always true, and can be read once
  dict,
  space,  ///< a namespace(), the only value that can be changed
  loop,
  macro,
  function,
};

struct Contents;

/// Copies share their contents.
struct Value {
  Kind kind = Kind::undefined;
  bool markup = false;     ///< A string marked `safe`, which escapes whatever is added to it.
  std::int64_t whole = 0;  ///< A boolean or an integer, or which loop or macro this is.
  double real = 0;
  std::shared_ptr<Contents> contents{};

  bool is(Kind other) const { return kind == other; }
  bool is_whole() const { return is(Kind::boolean) || is(Kind::integer); }
  bool is_number() const { return is_whole() || is(Kind::real); }
  bool is_array() const { return is(Kind::list) || is(Kind::tuple); }
  double number() const { return is(Kind::real) ? real : static_cast<double>(whole); }

  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const std::vector<Value>& items() const;
  const std::vector<Value>& values() const;
};

struct Contents {
  Text text{};                  ///< A string, or the name of a function or of what is undefined.
  std::vector<Value> items{};   ///< A sequence, a dict's keys, or the object of a method.
  std::vector<Value> values{};  ///< A dict's.
  int depth = 0;
};

inline const Text& Value::text() const {
  return contents->text;
}

inline const std::vector<Value>& Value::items() const {
  return contents->items;
}

inline const std::vector<Value>& Value::values() const {
  return contents->values;
}

inline Value none() {
  return {.kind = Kind::none};
}

inline Value boolean(bool truth) {
  return {.kind = Kind::boolean, .whole = truth ? 1 : 0};
}

inline Value integer(std::int64_t number) {
  return {.kind = Kind::integer, .whole = number};
}

inline Value real(double number) {
  return {.kind = Kind::real, .real = number};
}

/// What a look-up of `key` gives when there is nothing. Errors then name the key.
inline Value missing(const Value& key) {
  return {.contents = key.is(Kind::string) ? key.contents : nullptr};
}

/// Printing, comparing and destroying a value recurse, so its depth has a limit.
inline Value make(Kind kind, Contents contents) {
  constexpr int kDeepest = kMaxJsonDepth + 32;
  for (const std::vector<Value>* members : {&contents.items, &contents.values}) {
    for (const Value& member : *members) {
      contents.depth = std::max(contents.depth, member.contents ? member.contents->depth + 1 : 1);
    }
  }
  require(contents.depth <= kDeepest, "a value is nested more than ", kDeepest, " levels deep");
  return {.kind = kind, .contents = std::make_shared<Contents>(std::move(contents))};
}

inline Value string(Text text) {
  return make(Kind::string, {.text = std::move(text)});
}

inline Value string(std::string_view bytes, Origin origin = kOwn) {
  return string(Text(bytes, origin));
}

inline Value list(std::vector<Value> items) {
  return make(Kind::list, {.items = std::move(items)});
}

/// Adds a member under a name that `members` lacks.
inline void add_member(Contents& members, std::string_view name, Value value) {
  members.items.push_back(string(name));
  members.values.push_back(std::move(value));
}

/// Every string and key of it has this origin.
inline Value from_json(const OrderedJson& json, Origin origin, int depth = 0) {
  require(depth <= kMaxJsonDepth, "JSON is nested more than ", kMaxJsonDepth, " levels deep");
  if (json.is_string()) {
    return string(repair_utf8(json.get_ref<const std::string&>()), origin);
  }
  if (json.is_structured()) {
    Contents contents;
    for (auto member = json.begin(); member != json.end(); ++member) {
      if (json.is_object()) {
        contents.items.push_back(string(repair_utf8(member.key()), origin));
      }
      (json.is_object() ? contents.values : contents.items)
          .push_back(from_json(*member, origin, depth + 1));
    }
    return make(json.is_object() ? Kind::dict : Kind::list, std::move(contents));
  }
  if (json.is_number_unsigned() && !std::in_range<std::int64_t>(json.get<std::uint64_t>())) {
    Value large = make(Kind::real, {.text = Text(json.dump())});  // it still prints exactly
    large.real = json.get<double>();
    return large;
  }
  if (json.is_number()) {
    return json.is_number_float() ? real(json.get<double>()) : integer(json.get<std::int64_t>());
  }
  return json.is_boolean() ? boolean(json.get<bool>()) : none();
}

inline bool is_true(const Value& value) {
  switch (value.kind) {
    case Kind::undefined:
    case Kind::none:
      return false;
    case Kind::boolean:
    case Kind::integer:
    case Kind::real:
      return value.number() != 0;
    case Kind::string:
      return value.text().size() > 0;
    case Kind::list:
    case Kind::tuple:
    case Kind::view:
    case Kind::dict:
      return !value.items().empty();
    default:
      return true;
  }
}

/// Such as "a list", for an error.
inline std::string_view describe(const Value& value) {
  constexpr std::string_view kNames[] = {"undefined",     "none",        "a boolean", "an integer",
                                         "a float",       "a string",    "a list",    "a tuple",
                                         "a dict's view", "a generator", "a dict",    "a namespace",
                                         "a loop",        "a macro",     "a function"};
  return kNames[static_cast<int>(value.kind)];
}

/// What is undefined may be printed, tested and looped over. Any other use of it is an error.
inline void require_defined(const Value& value) {
  if (value.is(Kind::undefined)) {
    fail(value.contents ? concat('\'', value.bytes(), '\'') : "a value", " is undefined");
  }
}

/// Refuses `value` unless `fits`. `wanted` is such as "a string".
inline void require_kind(bool fits, const Value& value, std::string_view wanted) {
  if (!fits) {
    require_defined(value);
    fail("expected ", wanted, ", not ", describe(value));
  }
}

inline const Text& as_text(const Value& value) {
  require_kind(value.is(Kind::string), value, "a string");
  return value.text();
}

inline std::int64_t as_integer(const Value& value) {
  require_kind(value.is_whole(), value, "an integer");
  return value.whole;
}

}  // namespace cohort::detail::jinja
