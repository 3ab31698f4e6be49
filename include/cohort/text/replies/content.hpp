// The content parsers of a response template, which turn the text between two marks into a value.
#pragma once

#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/text/keys.hpp"
#include "cohort/text/replies/dialect.hpp"
#include "cohort/text/replies/mark.hpp"

namespace cohort::detail {

inline void check_settings(const Json& object, const Names& known, std::string_view what) {
  require(object.is_object(), what, " must be a JSON object, not ", excerpt(object));
  for (const auto& item : object.items()) {
    require(is_among(item.key(), known), what, ": the setting ", excerpt(item.key()),
            " is not supported", known.empty() ? "" : "; use ", join_names(known));
  }
}

/// The value that bare text stands for, if it is one of the JSON schema's `type`.
inline std::optional<OrderedJson> value_of_type(std::string_view text, std::string_view type) {
  OrderedJson value;
  try {
    value = DialectReader::read(text, {.python = true});
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (type == "boolean" && value.is_number_integer() && (value == 0 || value == 1)) {
    return OrderedJson(value == 1);
  }
  if (type == "integer" && value.is_number_float()) {
    constexpr double kLargestExact = 0x1p53;
    const double number = value.get<double>();
    const bool whole = std::trunc(number) == number && std::abs(number) <= kLargestExact;
    value = whole ? OrderedJson(static_cast<std::int64_t>(number)) : value;
  }
  const bool fits = type == "integer" ? value.is_number_integer() : type == value.type_name();
  return fits && !value.is_string() ? std::optional(value) : std::nullopt;
}

class ContentParser {
 public:
  ContentParser(const std::string& name, const Json& args, const std::string& what) : name_(name) {
    static const std::map<std::string, Names> kSettings = {
        {"text", {"strip"}},
        {"int", {"strip"}},
        {"float", {"strip"}},
        {"bool", {"strip"}},
        {"json", {"strip", "unquoted_keys", "string_delims", "allow_non_json"}},
        {"python-call-list", {}},
        {"xml-inline", {"tag_pattern", "value_parser", "value_parser_by", "merge_duplicates"}},
        {"kv-lines", {"strip", "line_sep", "kv_sep", "value_parser"}}};
    require(kSettings.contains(name), what, ": the content parser ", excerpt(name),
            " is not supported");
    check_settings(args, kSettings.at(name), what);
    strips_ = field<bool>(args, "strip", what, true);
    keeps_other_text_ = field<bool>(args, "allow_non_json", what, false);
    merges_ = field<bool>(args, "merge_duplicates", what, false);
    line_end_ = field<std::string>(args, "line_sep", what, "\n");
    key_end_ = field<std::string>(args, "kv_sep", what, ":");
    require(!line_end_.empty() && !key_end_.empty(), what, ": a separator is empty");
    read_dialect(args, what);
    if (name == "xml-inline") {
      tags_.emplace(field<std::string>(args, "tag_pattern", what), what + ": 'tag_pattern'");
      require(tags_->has_group("key"), what, ": 'tag_pattern' needs a group named key");
    }
    if (const Json* parser = find_field(args, "value_parser", what)) {
      values_ = nested(*parser, what + ".value_parser");
    }
    if (const Json* by = find_field(args, "value_parser_by", what)) {
      read_choices(*by, what + ".value_parser_by");
    }
  }

  bool is_text() const { return name_ == "text"; }
  bool strips() const { return strips_; }

  /// Whether "3" and 3 are written alike, so that only a tool's schema tells them apart.
  bool is_untyped() const { return (tags_ && chooser_.empty()) || name_ == "kv-lines"; }

  /// Throws an InputError that tells the model what is wrong.
  OrderedJson parse(std::string_view text, ReadingBudget& budget) const {
    budget.spend(text.size());
    if (tags_) {
      return parse_tags(text, budget);
    }
    if (name_ == "kv-lines") {
      return parse_lines(text, budget);
    }
    if (name_ == "int" || name_ == "float") {
      const auto number = value_of_type(text, name_ == "int" ? "integer" : "number");
      require(number.has_value(), "the tool call has ", excerpt(text), " in the place of a number");
      return *number;
    }
    if (name_ == "bool") {
      return is_among(column_key(text), {"true", "1"});
    }
    return is_text() ? OrderedJson(stripped(text)) : parse_json_text(text);
  }

 private:
  using Shared = std::shared_ptr<const ContentParser>;

  static Shared nested(const Json& parser, const std::string& what) {
    check_settings(parser, {"name", "args"}, what);
    return std::make_shared<const ContentParser>(field<std::string>(parser, "name", what, "text"),
                                                 parser.value("args", Json::object()), what);
  }

  void read_dialect(const Json& args, const std::string& what) {
    constexpr std::size_t kMostMarks = 8;
    JsonDialect dialect{
        .unquoted_keys = field<bool>(args, "unquoted_keys", what, false),
        .string_marks = field<decltype(dialect.string_marks)>(args, "string_delims", what, {}),
        .python = name_ == "python-call-list",
        .calls = name_ == "python-call-list"};
    for (const std::vector<std::string>& marks : dialect.string_marks) {
      require(marks.size() == 2 && !marks[0].empty() && !marks[1].empty() &&
                  dialect.string_marks.size() <= kMostMarks,
              what, ": 'string_delims' must be up to ", kMostMarks, " pairs of marks");
    }
    if (dialect.unquoted_keys || dialect.python || !dialect.string_marks.empty()) {
      dialect_ = dialect;
    }
  }

  void read_choices(const Json& by, const std::string& what) {
    check_settings(by, {"group", "parsers"}, what);
    chooser_ = field<std::string>(by, "group", what);
    require(tags_ && tags_->has_group(chooser_), what, ": 'tag_pattern' lacks that group");
    const Json parsers = field<Json>(by, "parsers", what);
    require(parsers.is_object(), what, ": 'parsers' must be a JSON object");
    for (const auto& item : parsers.items()) {
      choices_[item.key()] = nested(item.value(), what);
    }
  }

  std::string_view stripped(std::string_view text) const {
    return strips_ ? trim(text, is_space) : text;
  }

  static OrderedJson parse_with(const Shared& parser, std::string_view text,
                                ReadingBudget& budget) {
    return parser ? parser->parse(text, budget) : OrderedJson(text);
  }

  OrderedJson parse_json_text(std::string_view text) const {
    try {
      return dialect_ ? DialectReader::read(text, *dialect_)
                      : parse_json<OrderedJson>(text, "the tool call");
    } catch (const InputError&) {
      if (!keeps_other_text_) {
        throw;
      }
      return stripped(text);
    }
  }

  OrderedJson parse_tags(std::string_view text, ReadingBudget& budget) const {
    OrderedJson object = OrderedJson::object();
    std::map<std::string, Index> counts;
    for (std::size_t at = 0; const auto tag = tags_->find(text, at, budget, PCRE2_NOTEMPTY);) {
      at = tag->end;
      const auto name = tags_->captured(*tag, "key");
      const auto written = tags_->has_group("value") ? tags_->captured(*tag, "value") : "";
      require(name && written, "the tool call has an argument that is not closed");
      const auto chosen = choices_.find(std::string(tags_->captured(*tag, chooser_).value_or("")));
      const OrderedJson value =
          parse_with(chosen == choices_.end() ? values_ : chosen->second, *written, budget);
      budget.spend(object.size() + name->size() + written->size());
      const std::string key(*name);
      const Index count = merges_ ? ++counts[key] : 1;
      if (count <= 2) {
        object[key] = count == 1 ? value : OrderedJson::array({object[key], value});
      } else {
        object[key].push_back(value);
      }
    }
    return object;
  }

  OrderedJson parse_lines(std::string_view text, ReadingBudget& budget) const {
    OrderedJson object = OrderedJson::object();
    for (std::size_t at = 0; at < text.size();) {
      const std::size_t end = std::min(text.find(line_end_, at), text.size());
      const std::string_view line = stripped(text.substr(at, end - at));
      if (const std::size_t cut = line.find(key_end_); cut != line.npos) {
        budget.spend(object.size());
        object[std::string(stripped(line.substr(0, cut)))] =
            parse_with(values_, stripped(line.substr(cut + key_end_.size())), budget);
      }
      at = end + line_end_.size();
    }
    return object;
  }

  std::string name_;
  bool strips_ = true;
  bool keeps_other_text_ = false;
  bool merges_ = false;
  std::string line_end_;
  std::string key_end_;
  std::optional<JsonDialect> dialect_;
  std::optional<Mark> tags_;
  Shared values_;
  std::string chooser_;  // the group whose text picks one of `choices_`
  std::map<std::string, Shared> choices_;
};

}  // namespace cohort::detail
