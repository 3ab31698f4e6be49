// Python's operations on strings. Each character of a result keeps the origin of its source.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/jinja/print.hpp"

namespace cohort::detail::jinja {

/// The byte at which each character starts, and then the size.
inline std::vector<std::uint32_t> character_starts(Budget& budget, std::string_view bytes) {
  budget.step(1 + bytes.size() / 8);
  std::vector<std::uint32_t> starts;
  for (std::uint32_t at = 0; at <= bytes.size(); ++at) {
    if (at == bytes.size() || (bytes[at] & 0xC0) != 0x80) {
      starts.push_back(at);
    }
  }
  return starts;
}

inline std::int64_t count_characters(Budget& budget, std::string_view bytes) {
  budget.scan(bytes.size());
  return std::count_if(bytes.begin(), bytes.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

enum class Side : std::uint8_t { left, right, both };

/// Takes off `characters`, or white space if that is none.
inline Value strip(Budget& budget, const Value& value, const Value& characters, Side side) {
  const auto drops = [&](std::int32_t code) {
    budget.step();
    if (characters.is(Kind::none)) {
      return is_white(code);
    }
    std::string one;
    append_character(one, code);
    return find_part(budget, as_text(characters).bytes(), one) != kNowhere;
  };
  const std::string_view bytes = value.bytes();
  const std::string_view rest = side == Side::right ? bytes : trim_left(bytes, drops);
  const std::size_t begin = bytes.size() - rest.size();
  const std::size_t size = (side == Side::left ? rest : trim_right(rest, drops)).size();
  Value stripped =
      size == bytes.size() ? value : budget.keep(value.text().slice(begin, begin + size));
  stripped.markup = value.markup;
  return stripped;
}

/// Cuts at most `most` times, unless that is negative. A `separator` of none cuts at white space.
inline Value split(Budget& budget, const Text& text, const Value& separator, std::int64_t most) {
  std::vector<Value> parts;
  const std::string_view bytes = text.bytes();
  const auto may_cut = [&] { return most < 0 || std::ssize(parts) < most; };
  if (separator.is(Kind::none)) {
    budget.step(bytes.size() / 8);
    const auto is_ink = [](std::int32_t code) { return !is_white(code); };
    for (std::string_view rest = trim_left(bytes, is_white); !rest.empty();) {
      const std::string_view after = may_cut() ? trim_left(rest, is_ink) : "";
      parts.push_back(
          budget.keep(text.slice(bytes.size() - rest.size(), bytes.size() - after.size())));
      rest = trim_left(after, is_white);
    }
    return budget.keep_items(Kind::list, std::move(parts));
  }
  const std::string_view mark = as_text(separator).bytes();
  require(!mark.empty(), "split needs a separator that is not empty");
  for (std::size_t begin = 0; begin != kNowhere;) {
    const std::size_t end = may_cut() ? find_part(budget, bytes, mark, begin) : kNowhere;
    parts.push_back(budget.keep(text.slice(begin, end)));
    begin = end == kNowhere ? end : end + mark.size();
  }
  return budget.keep_items(Kind::list, std::move(parts));
}

/// What stands in for an input's text counts as that input's, or a message could ask for a token.
inline Value replace(Budget& budget, const Text& text, const Text& old, const Text& with,
                     std::int64_t most) {
  Text out;
  std::size_t done = 0;
  for (std::size_t from = 0; most != 0 && from <= text.size(); most -= most > 0 ? 1 : 0) {
    const std::size_t at = find_part(budget, text.bytes(), old.bytes(), from);
    if (at == kNowhere) {
      break;
    }
    budget.add(out, text, done, at);
    done = at + old.size();
    const Origin origin = text.origin_in(at, done);
    budget.add(out, origin == kOwn ? with : Text(with.bytes(), origin));
    from =
        old.size() > 0 ? done : at + (at < text.size() ? character_at(text.bytes(), at).size : 1);
  }
  budget.add(out, text, done);
  return budget.keep(std::move(out));
}

enum class Case : std::uint8_t {
  lower,
  upper,
  sentence,
  title,         ///< The method, for which anything but a letter ends a word.
  spaced_title,  ///< The filter, for which only white space, a hyphen or an opening bracket does.
};

inline Value recase(Budget& budget, const Text& text, Case to) {
  constexpr std::int32_t kSharpS = 0xDF;
  budget.step(text.size() / 8);
  Text out;
  bool capital = to != Case::lower;
  add_rewritten(out, text, [&](std::string& piece, std::int32_t code) {
    if (capital && code == kSharpS) {
      piece += to == Case::upper || to == Case::spaced_title ? "SS" : "Ss";
    } else {
      append_character(piece, capital ? utf8proc_toupper(code) : utf8proc_tolower(code));
    }
    if (to == Case::title) {
      capital = utf8proc_toupper(code) == utf8proc_tolower(code);
    } else if (to == Case::spaced_title) {
      capital =
          is_white(code) || code == '-' || code == '(' || code == '{' || code == '[' || code == '<';
    } else {
      capital = to == Case::upper;
    }
  });
  return budget.keep(std::move(out));
}

/// For HTML. Jinja does this to a string that is added to one marked `safe`.
inline Value escape(Budget& budget, const Value& value) {
  if (value.markup) {
    return value;
  }
  constexpr std::string_view kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  Text out;
  add_rewritten(out, to_string(budget, value).text(), [&](std::string& piece, std::int32_t code) {
    const std::size_t at = std::u32string_view(U"&<>'\"").find(static_cast<char32_t>(code));
    if (at == kNowhere) {
      append_character(piece, code);
    } else {
      piece += kEntities[at];
    }
  });
  Value escaped = budget.keep(std::move(out));
  escaped.markup = true;
  return escaped;
}

inline Value join(Budget& budget, const std::vector<Value>& items, const Text& separator) {
  Text out;
  budget.step(items.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    budget.add(out, separator, 0, i > 0 ? kNowhere : 0);
    add_printed(budget, out, items[i]);
  }
  return budget.keep(std::move(out));
}

/// `pattern % items`, with %s, %d and %%.
inline Value format_percent(Budget& budget, const Text& pattern, const std::vector<Value>& items) {
  Text out;
  std::size_t used = 0;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = find_part(budget, pattern.bytes(), "%", done)) != kNowhere;) {
    const std::string_view field = pattern.bytes().substr(at, 2);
    require(field == "%s" || field == "%d" || field == "%%", "only %s and %d can be formatted");
    budget.add(out, pattern, done, field == "%%" ? at + 1 : at);
    done = at + 2;
    if (field != "%%") {
      require(used < items.size(), "a format has more fields than arguments");
      const Value& item = items[used++];
      add_printed(budget, out, field == "%d" ? integer(as_integer(item)) : item);
    }
  }
  require(used == items.size(), "a format has fewer fields than arguments");
  budget.add(out, pattern, done);
  return budget.keep(std::move(out));
}

/// `pattern.format(...)`, with {}, {0} and {name}.
inline Value format_braces(Budget& budget, const Text& pattern, const std::vector<Value>& items,
                           Contents& named) {
  const std::string_view bytes = pattern.bytes();
  budget.step(bytes.size() / 8);
  Text out;
  Index next = 0;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = bytes.find_first_of("{}", done)) != kNowhere;) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    const std::size_t close = doubled ? at + 1 : bytes.find('}', at + 1);
    require(doubled || (bytes[at] == '{' && close != kNowhere), "a format has a single brace");
    budget.add(out, pattern, done, doubled ? at + 1 : at);
    done = close + 1;
    if (!doubled) {
      const std::string_view field = bytes.substr(at + 1, close - at - 1);
      const Index place = field.empty() ? next++ : parse_count(field);
      const Value* item = place >= 0 && place < std::ssize(items)
                              ? &items[place]
                              : find_member(budget, named, string(field));
      require(item != nullptr, "a format has no argument for {", field.substr(0, 60), "}");
      add_printed(budget, out, *item);
    }
  }
  budget.add(out, pattern, done);
  return budget.keep(std::move(out));
}

}  // namespace cohort::detail::jinja
