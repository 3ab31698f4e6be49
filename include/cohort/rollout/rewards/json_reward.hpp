// The reward for a reply in JSON, by a schema and by the fields that the row expects.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/ascii.hpp"
#include "cohort/rollout/reward.hpp"
#include "cohort/rollout/rewards/after_thinking.hpp"
#include "cohort/rollout/schema/json_schema.hpp"
#include "cohort/text/text_file.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {
namespace detail {

/// What stands between the first `open` and the last `close`, or else all of the text.
inline std::string_view enclosed(std::string_view text, std::string_view open,
                                 std::string_view close) {
  const std::size_t first = text.find(open);
  const std::size_t last = text.rfind(close);
  return first == text.npos || last == text.npos || last < first + open.size()
             ? text
             : text.substr(first + open.size(), last - first - open.size());
}

inline std::optional<Json> json_if_valid(std::string_view text) {
  try {
    return parse_json(trim(text, is_space), "");
  } catch (const InputError&) {
    return std::nullopt;
  }
}

/// The JSON that is all of the text, of its <answer> tags or of its code fence. Two fences hold
/// none, so a reply cannot offer two guesses.
inline std::optional<Json> json_within(std::string_view text) {
  const std::string_view tagged = enclosed(text, "<answer>", "</answer>");
  std::string_view fenced = enclosed(tagged, "```", "```");
  if (fenced.size() < tagged.size() && lower_ascii(fenced.substr(0, 4)) == "json") {
    fenced.remove_prefix(4);
  }
  for (const std::string_view candidate : {text, tagged, fenced}) {
    if (std::optional<Json> value = json_if_valid(candidate)) {
      return value;
    }
  }
  return std::nullopt;
}

/// Counts the fields of an expected value, in objects at any depth, and those that `given` has
/// right. A list is one field. An absent field equals null, which is how tables store one.
struct FieldCount {
  Index right = 0;
  Index all = 0;

  void add(const Json& expected, const Json& given) {
    if (!expected.is_object() || expected.empty()) {
      ++all;
      right += same(expected, given) ? 1 : 0;
      return;
    }
    for (const auto& item : expected.items()) {
      add(item.value(), given.contains(item.key()) ? given.at(item.key()) : Json());
    }
  }

  static bool same(const Json& expected, const Json& given) {
    if (expected.is_array() && given.is_array()) {
      return std::equal(expected.begin(), expected.end(), given.begin(), given.end(),
                        [](const Json& one, const Json& other) {
                          FieldCount count;
                          count.add(one, other);
                          return count.right == count.all;
                        });
    }
    if (expected.is_string() && given.is_string()) {
      return to_normal_form(repair_utf8(expected.get<std::string>())) ==
             to_normal_form(given.get<std::string>());
    }
    return expected == given;
  }
};

}  // namespace detail

struct JsonRewardOptions {
  std::string schema{};  ///< A file with a JSON schema. Without one, any object or list will do.
  /// The row's expected object or list, as it is or as its text. With "-" none is compared.
  std::string field = "answer";
  bool partial = true;  ///< Whether some right fields earn their share, or nothing.
  bool bare = false;    ///< Whether the JSON must be the whole reply, without a fence or tags.

  void fields(auto& visit) {
    visit("schema", schema);
    visit("field", field);
    visit("partial", partial);
    visit("bare", bare);
  }
};

/// 0 unless what follows the reply's thinking is JSON that fits the schema, and then the share of
/// the expected fields that it has right. Its parts are `valid`, `schema` and `fields`, each from 0
/// to 1. A row whose expected value is no object or list has no reward.
class JsonReward {
 public:
  static constexpr std::size_t kLongestReply = std::size_t{1} << 18;

  explicit JsonReward(JsonRewardOptions options = {}) : options_(std::move(options)) {
    if (const std::string& file = options_.schema; !file.empty()) {
      schema_.emplace(parse_json(read_text_file(file, kMegabyte), file), file);
    }
  }

  /// With a schema that is in no file.
  explicit JsonReward(JsonSchema schema, JsonRewardOptions options = {})
      : options_(std::move(options)), schema_(std::move(schema)) {
    require(options_.schema.empty(), "json: there is a schema and a schema's file; give one");
  }

  RewardResult operator()(const Json& row, std::string_view response) const {
    try {
      return score(expected_of(row), detail::after_thinking(response).value_or(""));
    } catch (const InputError& error) {
      return {.failure = error.what()};
    }
  }

 private:
  std::optional<Json> expected_of(const Json& row) const {
    const std::string& key = options_.field;
    if (key == "-") {
      return std::nullopt;
    }
    require(row.contains(key) && !row.at(key).is_null(), "the row has no '", key,
            "' with the expected JSON; to compare none, give the json reward field=-");
    const Json& given = row.at(key);
    std::optional<Json> expected = given.is_string()
                                       ? detail::json_within(given.get_ref<const std::string&>())
                                       : std::optional<Json>(std::in_place, given);
    require(expected && expected->is_structured(), "the row's '", key,
            "' must be a JSON object or list, not ", excerpt(given));
    return expected;
  }

  RewardResult score(const std::optional<Json>& expected, std::string_view said) const {
    require(said.size() <= kLongestReply, "the json reward reads at most ", kLongestReply,
            " bytes, and the reply has ", said.size());
    const std::optional<Json> given =
        options_.bare ? detail::json_if_valid(said) : detail::json_within(said);
    const bool valid = given && (schema_ || given->is_structured());
    const bool fits = valid && (!schema_ || schema_->accepts(*given));
    RewardResult result{.value = fits ? 1 : 0, .parts = {{"valid", valid ? 1 : 0}}};
    if (schema_) {
      result.parts["schema"] = fits ? 1 : 0;
    }
    if (expected) {
      detail::FieldCount count;
      count.add(*expected, valid ? *given : Json());
      const bool alike = valid && given->type() == expected->type();
      const double share =
          alike ? static_cast<double>(count.right) / static_cast<double>(count.all) : 0;
      result.parts["fields"] = share;
      result.value = fits && (options_.partial || share == 1) ? share : 0;
    }
    return result;
  }

  JsonRewardOptions options_;
  std::optional<JsonSchema> schema_;
};

}  // namespace cohort
