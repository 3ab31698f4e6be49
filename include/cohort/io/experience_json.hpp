// An experience as one line of JSON, and back. Numbers read back to the same bits.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/core/spec.hpp"
#include "cohort/experience/experience.hpp"
#include "cohort/text/json.hpp"

namespace cohort {

/// The newest version of both file formats. Version 2 has `temperature`. A JSON row without a
/// `version` has version 1.
inline constexpr Index kExperienceVersion = 2;

namespace detail {

inline void check_experience_version(Index version, std::string_view what) {
  require(version >= 1 && version <= kExperienceVersion, what, ": version is ", version,
          ", but this build reads 1 to ", kExperienceVersion, "; use a newer cohort");
}

inline Choices<TokenField> token_field_types() {  // in the order of the variant
  return {{"float32", std::vector<float>()},
          {"float64", std::vector<double>()},
          {"int32", std::vector<std::int32_t>()},
          {"int64", std::vector<std::int64_t>()},
          {"uint8", std::vector<std::uint8_t>()}};
}

// Writing. nlohmann/json would print a float with the 17 digits of a double.

inline std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// JSON has no NaN or infinity, so they become strings.
template <class T>
std::string json_number(T value) {
  if constexpr (std::is_integral_v<T>) {
    return concat(static_cast<Index>(value));
  } else {
    if (!std::isfinite(value)) {
      return std::isnan(value) ? "\"NaN\"" : (value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
    }
    std::string text = concat(value);
    double read = 0;  // readers go through a double, and rounding twice can miss a float
    std::from_chars(text.data(), text.data() + text.size(), read);
    text = static_cast<T>(read) == value ? text : concat(static_cast<double>(value));
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
}

template <class T>
std::string json_numbers(const std::vector<T>& values) {
  std::string text;
  for (const T value : values) {
    text += text.empty() ? "" : ",";
    text += json_number(value);
  }
  return concat("[", text, "]");
}

inline std::string json_value(const Label& label) {
  return label.is_text() ? json_string(label.text()) : label.text();
}

inline std::string json_value(double value) {
  return json_number(value);
}

inline std::string json_value(const InfoValue& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    return json_string(*text);
  }
  if (const auto* raw = std::get_if<JsonText>(&value)) {
    return parse_json(raw->text, "a JsonText in info").dump();
  }
  if (const auto* number = std::get_if<double>(&value)) {
    return json_number(*number);
  }
  const auto* whole = std::get_if<Index>(&value);
  return whole != nullptr ? concat(*whole) : concat(std::get<bool>(value));
}

inline std::string json_value(const TokenField& field) {
  return concat("{\"type\":\"", token_field_types()[field.index()].first, "\",\"values\":",
                std::visit([](const auto& values) { return json_numbers(values); }, field), "}");
}

template <class Map>
std::string json_object(const Map& entries) {
  std::string text;
  for (const auto& [key, value] : entries) {
    text += concat(text.empty() ? "" : ",", json_string(key), ":", json_value(value));
  }
  return concat("{", text, "}");
}

/// The members of a row's object, without braces. The binary form keeps its arrays apart.
inline std::string json_members(const Experience& row, bool with_arrays) {
  std::string text;
  const auto add = [&](bool present, std::string_view key, const std::string& value) {
    text += present ? concat(text.empty() ? "\"" : ",\"", key, "\":", value) : "";
  };
  add(with_arrays && row.temperature, "version", "2");  // the lowest that holds the row
  add(row.id.batch != Label(), "batch", json_value(row.id.batch));
  add(true, "task", json_value(row.id.task));
  add(true, "run", concat(row.id.run));
  add(true, "step", concat(row.id.step));
  add(true, "prompt_length", concat(row.prompt_length));
  add(row.reward.has_value(), "reward", json_number(row.reward.value_or(0)));
  if (with_arrays) {
    add(true, "tokens", json_numbers(row.tokens));
    add(!row.action_mask.empty(), "action_mask", json_numbers(row.action_mask));
    for (const auto& [name, member] : kFloatFields) {
      add(!(row.*member).empty(), name, json_numbers(row.*member));
    }
  }
  add(row.policy_version != 0, "policy_version", concat(row.policy_version));
  add(row.temperature.has_value(), "temperature", json_number(row.temperature.value_or(1)));
  add(row.truncated, "truncated", "true");
  add(row.placeholder, "placeholder", "true");
  add(row.preference != Preference::none, "preference",
      row.preference == Preference::chosen ? "\"chosen\"" : "\"rejected\"");
  add(!row.info.empty(), "info", json_object(row.info));
  add(!row.metrics.empty(), "metrics", json_object(row.metrics));
  add(!row.fields.empty(), "fields", json_object(row.fields));
  return text;
}

// Reading.

/// Puts quotes around NaN, Infinity and numbers too large for a double, which Python writes and
/// JSON lacks. They can then be refused by field, or passed over in a placeholder.
inline std::string quote_non_finite(std::string_view line) {
  std::string text;
  for (std::size_t at = 0, end = 0; at < line.size(); at = end) {
    end = at + 1;
    if (line[at] == '"') {
      while (end < line.size() && line[end] != '"') {
        end += line[end] == '\\' ? 2 : 1;
      }
      ++end;
    } else if (line[at] == '-' || std::isalnum(static_cast<unsigned char>(line[at])) != 0) {
      end = std::min(line.find_first_of(",]} \t", at), line.size());
    }
    const std::string_view word = line.substr(at, end - at);
    double value = 0;
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    const bool whole = stop == word.data() + word.size();
    const bool huge =
        error == std::errc::result_out_of_range && word.find('-', 1) == std::string_view::npos;
    if (whole && (huge || !std::isfinite(value))) {
      text += json_number(huge ? std::copysign(HUGE_VAL, word[0] == '-' ? -1 : 1) : value);
    } else {
      text += word;
    }
  }
  return text;
}

template <class T, class Name>
T read_number(const Json& value, const Name& name) {
  if constexpr (std::is_floating_point_v<T>) {
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    if (value.is_number()) {
      return value.get<T>();
    }
    if (value == "NaN") {
      return std::numeric_limits<T>::quiet_NaN();
    }
    if (value == "Infinity" || value == "-Infinity") {
      return value == "Infinity" ? kInfinity : -kInfinity;
    }
  } else if (value.is_number_float()) {  // 3.0, as arrays of floats are written
    const auto number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 0x1p53) {
      return convert_json<T>(Json(static_cast<Index>(number)), name);
    }
  } else if (std::is_same_v<T, std::uint8_t> && value.is_boolean()) {
    return value.get<bool>() ? 1 : 0;
  }
  return convert_json<T>(value, name);
}

template <class T>
void read_numbers(const Json& list, const std::string& name, std::vector<T>& values) {
  if (!list.is_array()) {
    fail(name, " must be a list, not ", excerpt(list));
  }
  values.reserve(list.size());
  for (const Json& item : list) {
    values.push_back(read_number<T>(item, [&] { return concat(name, "[", values.size(), "]"); }));
  }
}

inline InfoValue read_info(const Json& value) {
  if (value.is_boolean()) {
    return value.get<bool>();
  }
  if (value.is_number_float()) {
    return value.get<double>();
  }
  if (value.is_number_integer() &&
      (!value.is_number_unsigned() || std::in_range<Index>(value.get<std::uint64_t>()))) {
    return value.get<Index>();
  }
  return value.is_string() ? InfoValue(value.get<std::string>()) : JsonText{value.dump()};
}

inline TokenField read_token_field(const Json& object, const std::string& name) {
  TokenField typed = choose(concat("type of ", name), field<std::string>(object, "type", name),
                            token_field_types());
  const Json values = field<Json>(object, "values", name);
  std::visit([&](auto& list) { read_numbers(values, name, list); }, typed);
  return typed;
}

/// Hands out the members of an object, and remembers which were asked for. Null is absent.
class Members {
 public:
  Members(const Json& object, std::string_view what) : object_(object), what_(what) {}

  template <class Read>
  void read(std::string_view key, Read take) {
    known_.push_back(key);
    if (const Json* value = find_field(object_, key, what_)) {
      take(*value, concat(what_, ": ", key));
    }
  }

  template <class T>
  void number(std::string_view key, T& target) {
    read(key, [&](const Json& value, const std::string& name) {
      target = read_number<T>(value, [&] { return name; });
    });
  }

  void label(std::string_view key, Label& target) {
    read(key, [&](const Json& value, const std::string& name) {
      target = value.is_string() ? Label(value.get<std::string>())
                                 : Label(read_number<Index>(value, [&] { return name; }));
    });
  }

  template <class T>
  void numbers(std::string_view key, std::vector<T>& target) {
    read(key, [&](const Json& list, const std::string& name) { read_numbers(list, name, target); });
  }

  template <class Map, class Read>
  void entries(std::string_view key, Map& target, Read convert) {
    read(key, [&](const Json& object, const std::string& name) {
      if (!object.is_object()) {
        fail(name, " must be an object, not ", excerpt(object));
      }
      for (const auto& item : object.items()) {
        target[item.key()] = convert(item.value(), concat(name, ".", item.key()));
      }
    });
  }

  void refuse_others() const {
    for (const auto& item : object_.items()) {
      if (std::find(known_.begin(), known_.end(), item.key()) == known_.end()) {
        fail(what_, ": unknown field ", excerpt(item.key()),
             "; put your own under info, or use one of ", join_names(known_));
      }
    }
  }

 private:
  const Json& object_;
  std::string_view what_;
  std::vector<std::string_view> known_;
};

/// Checks types, and not yet lengths or values. Errors start with `what`.
inline Experience read_members(const Json& object, std::string_view what) {
  Experience row;
  Members members(object, what);
  Index version = 1;
  members.number("version", version);
  check_experience_version(version, what);
  members.label("batch", row.id.batch);
  members.label("task", row.id.task);
  members.number("run", row.id.run);
  members.number("step", row.id.step);
  members.numbers("tokens", row.tokens);
  members.number("prompt_length", row.prompt_length);
  members.read("reward", [&](const Json& value, const std::string& name) {
    row.reward = read_number<double>(value, [&] { return name; });
  });
  members.numbers("action_mask", row.action_mask);
  for (const auto& [name, member] : kFloatFields) {
    members.numbers(name, row.*member);
  }
  members.number("policy_version", row.policy_version);
  members.read("temperature", [&](const Json& value, const std::string& name) {
    row.temperature = read_number<double>(value, [&] { return name; });
  });
  members.number("truncated", row.truncated);
  members.number("placeholder", row.placeholder);
  members.read("preference", [&](const Json& value, const std::string& name) {
    if (value != "chosen" && value != "rejected") {
      fail(name, R"( must be "chosen" or "rejected", not )", excerpt(value));
    }
    row.preference = value == "chosen" ? Preference::chosen : Preference::rejected;
  });
  members.entries("info", row.info,
                  [](const Json& value, const std::string&) { return read_info(value); });
  members.entries("metrics", row.metrics, [](const Json& value, const std::string& name) {
    return read_number<double>(value, [&] { return name; });
  });
  members.entries("fields", row.fields, read_token_field);
  members.refuse_others();
  // In memory, an empty array is an absent one. In a file, it has the wrong length.
  for (const auto& item : object.items()) {
    const bool empty = item.value().is_array() && item.value().empty();
    require(!empty || row.placeholder || std::ssize(row.tokens) <= row.prompt_length ||
                item.key() == "tokens",
            what, ": ", item.key(), " has 0 values; leave it out, or give one for each token");
  }
  for (const char* key : {"task", "prompt_length"}) {
    require(find_field(object, key, what) != nullptr, what, ": ", key, " is missing");
  }
  return row;
}

/// `check`, with `what` before its message.
inline void check_read(const Experience& row, Index index, std::string_view what) {
  with_place([&] { check(row, index); }, what, ": ");
}

}  // namespace detail

/// One line, without its end. Fields at their defaults are left out.
inline std::string to_json_line(const Experience& row) {
  return printable_json(concat("{", detail::json_members(row, true), "}"));
}

/// Reads and checks one line. Errors start with `what`, and call it "row `index`".
inline Experience from_json_line(std::string_view line, std::string_view what = "experience",
                                 Index index = 0) {
  const Json object = parse_json(detail::quote_non_finite(line), what);
  Experience row = detail::read_members(object, concat(what, ": row ", index));
  detail::check_read(row, index, what);
  return row;
}

}  // namespace cohort
