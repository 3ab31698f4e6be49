// Writes values as Python's str, repr and json.dumps do.
#pragma once

#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/text/jinja/compare.hpp"

namespace cohort::detail::jinja {

inline std::string number_text(const Value& value) {
  if (!value.is(Kind::real)) {
    return concat(value.whole);
  }
  if (value.contents) {
    return std::string(value.bytes());
  }
  if (!std::isfinite(value.real)) {
    return std::isnan(value.real) ? "nan" : value.real < 0 ? "-inf" : "inf";
  }
  const double size = std::abs(value.real);
  const bool fixed = size == 0 || (size >= 1e-4 && size < 1e16);
  const auto format = fixed ? std::chars_format::fixed : std::chars_format::scientific;
  char digits[32];
  const std::string text(digits,
                         std::to_chars(digits, digits + sizeof(digits), value.real, format).ptr);
  return fixed && text.find('.') == std::string::npos ? text + ".0" : text;
}

/// Writes a backslash and a letter if `code` is among `special`, and says whether it was.
inline bool add_escape(std::string& out, std::int32_t code, std::string_view special,
                       std::string_view letters) {
  const std::size_t at = code < 0x80 ? special.find(static_cast<char>(code)) : kNowhere;
  if (at != kNowhere) {
    out += {'\\', letters[at]};
  }
  return at != kNowhere;
}

inline void add_quoted(Text& out, const Text& text) {
  const bool doubled = text.bytes().find('\'') != kNowhere && text.bytes().find('"') == kNowhere;
  out.add(doubled ? "\"" : "'");
  add_rewritten(out, text, [&](std::string& piece, std::int32_t code) {
    if (add_escape(piece, code, doubled ? "\\\n\r\t" : "\\\n\r\t'", "\\nrt'")) {
      return;
    }
    const char category = utf8proc_category_string(code)[0];
    if (code == ' ' || (category != 'C' && category != 'Z')) {
      append_character(piece, code);
    } else {
      const int digits = code < 0x100 ? 2 : code < 0x10000 ? 4 : 8;
      piece += concat(digits == 2 ? "\\x" : digits == 4 ? "\\u" : "\\U", hex(code, digits));
    }
  });
  out.add(doubled ? "\"" : "'");
}

inline void add_repr(Budget& budget, Text& out, const Value& value) {
  budget.spend(sizeof(Value) + (value.contents ? value.text().footprint() : 0));
  if (value.is(Kind::string)) {
    budget.step(value.text().size() / 2);
    add_quoted(out, value.text());
  } else if (value.is(Kind::boolean)) {
    out.add(value.whole != 0 ? "True" : "False");
  } else if (value.is_number()) {
    out.add(number_text(value));
  } else if (value.is(Kind::none) || value.is(Kind::undefined)) {
    out.add(value.is(Kind::none) ? "None" : "Undefined");
  } else {
    // Python would print the address of the others, which no run could repeat.
    require(value.is_array() || value.is(Kind::dict), "cannot print ", describe(value));
    const std::string_view ends = value.is(Kind::list) ? "[]" : value.is(Kind::dict) ? "{}" : "()";
    out.add(ends.substr(0, 1));
    for (std::size_t i = 0; i < value.items().size(); ++i) {
      out.add(i > 0 ? ", " : "");
      add_repr(budget, out, value.items()[i]);
      if (value.is(Kind::dict)) {
        out.add(": ");
        add_repr(budget, out, value.values()[i]);
      }
    }
    out.add(value.is(Kind::tuple) && value.items().size() == 1 ? ",)" : ends.substr(1));
  }
}

/// Adds what `{{ value }}` shows.
inline void add_printed(Budget& budget, Text& out, const Value& value) {
  if (value.is(Kind::string)) {
    budget.add(out, value.text());
  } else if (!value.is(Kind::undefined)) {
    const std::size_t before = out.footprint();
    add_repr(budget, out, value);
    budget.spend(out.footprint() - before);
  }
}

inline Value to_string(Budget& budget, const Value& value) {
  if (value.is(Kind::string)) {
    return value;
  }
  Text text;
  add_printed(budget, text, value);
  return budget.keep(std::move(text));
}

/// The options of json.dumps, and the writing itself.
struct JsonWriter {
  Budget& budget;
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent{};
  Text comma{", "};
  Text colon{": "};
  Text out{};

  void write(const Value& value, int depth = 0) {
    budget.spend(sizeof(Value) + (value.contents ? value.text().footprint() : 0));
    if (value.is(Kind::string)) {
      write_string(value.text());
    } else if (value.is_array() || value.is(Kind::dict)) {
      write_members(value, depth);
    } else {
      out.add(scalar(value));
    }
  }

  static std::string scalar(const Value& value) {
    require_kind(value.is_number() || value.is(Kind::none), value, "a value that JSON can hold");
    if (value.is(Kind::none) || value.is(Kind::boolean)) {
      return value.is(Kind::none) ? "null" : value.whole != 0 ? "true" : "false";
    }
    if (!std::isfinite(value.real)) {
      return std::isnan(value.real) ? "NaN" : value.real < 0 ? "-Infinity" : "Infinity";
    }
    return number_text(value);
  }

  void write_string(const Text& text) {
    budget.step(text.size() / 2);
    out.add("\"");
    add_rewritten(out, text, [&](std::string& piece, std::int32_t code) {
      if (add_escape(piece, code, "\"\\\b\f\n\r\t", "\"\\bfnrt")) {
        return;
      }
      if (code >= ' ' && (code <= '~' || !ensure_ascii)) {
        append_character(piece, code);
      } else if (code < 0x10000) {
        piece += concat("\\u", hex(code, 4));
      } else {
        piece += concat("\\u", hex(0xD7C0 + (code >> 10), 4), "\\u", hex(0xDC00 + code % 1024, 4));
      }
    });
    out.add("\"");
  }

  void write_members(const Value& value, int depth) {
    const bool is_dict = value.is(Kind::dict);
    const auto ordered = [&](const std::vector<Value>& members) {
      return is_dict && sort_keys ? sorted_by(budget, members, value.items(), false) : members;
    };
    const std::vector<Value> items = ordered(value.items());
    const std::vector<Value> values = ordered(value.values());
    out.add(is_dict ? "{" : "[");
    for (std::size_t i = 0; i < items.size(); ++i) {
      budget.add(out, comma, 0, i > 0 ? kNowhere : 0);
      break_line(depth + 1);
      write(!is_dict || items[i].is(Kind::string) ? items[i] : string(scalar(items[i])), depth + 1);
      if (is_dict) {
        budget.add(out, colon);
        write(values[i], depth + 1);
      }
    }
    if (!items.empty()) {
      break_line(depth);
    }
    out.add(is_dict ? "}" : "]");
  }

  void break_line(int depth) {
    if (indent) {
      budget.step(depth);
      out.add("\n");
      while (depth-- > 0) {
        budget.add(out, *indent);
      }
    }
  }
};

/// One line of JSON, as the filter `tojson` writes it.
inline Text to_json(const Value& value) {
  Budget budget;
  JsonWriter writer{budget};
  writer.write(value);
  return std::move(writer.out);
}

}  // namespace cohort::detail::jinja
