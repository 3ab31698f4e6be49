// Any per-token field of many experiences as one ragged array, and back.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/core/ragged.hpp"
#include "cohort/experience/experience.hpp"
#include "cohort/experience/group.hpp"

namespace cohort {

/// Names the entry of `Experience::fields` that holds values of type `Value`.
template <class Value>
struct UserField {
  std::string_view name{};

  View<const Value> operator()(const Experience& row) const {
    const auto found = row.fields.find(name);
    if (found == row.fields.end()) {
      return {};
    }
    const auto* values = std::get_if<std::vector<Value>>(&found->second);
    require(values != nullptr, "the field ", name, " holds values of another type");
    return view(*values);
  }

  std::vector<Value>& operator()(Experience& row) const {
    return row.fields[std::string(name)].template emplace<std::vector<Value>>();
  }
};

namespace detail {

/// What errors call a field: the caller's word, or else the field's own name.
template <class Field>
std::string_view field_name(const Field& field, std::string_view given) {
  if constexpr (requires { field.name; }) {
    return given.empty() ? field.name : given;
  } else if constexpr (std::is_same_v<Field, decltype(FloatField::member)>) {
    for (const FloatField& known : kFloatFields) {
      given = given.empty() && known.member == field ? known.name : given;
    }
  }
  return given.empty() ? "the field" : given;
}

}  // namespace detail

/// One value for each response token of each row. `field` is a member such as
/// `&Experience::logprobs`, a `UserField`, or a function from a row to a range, which errors
/// call `name`. Placeholders give zeros, as do rows without the field that take no part in a loss.
template <class T, class Field>
Ragged<T> gather(const std::vector<Experience>& rows, Field field, std::string_view name = {}) {
  name = detail::field_name(field, name);
  std::vector<Index> offsets{0};
  for (Index i = 0; i < std::ssize(rows); ++i) {
    require(rows[i].response_length() >= 0, "row ", i, ": prompt_length is ", rows[i].prompt_length,
            ", but there are ", rows[i].tokens.size(), " tokens");
    offsets.push_back(offsets.back() + rows[i].response_length());
  }
  std::vector<T> flat(static_cast<std::size_t>(offsets.back()));
  for (const Index i : detail::real_rows(rows)) {
    const auto& values = detail::with_place(
        [&]() -> decltype(auto) { return std::invoke(field, rows[i]); }, "row ", i, ": ");
    require(!values.empty() || !takes_part(rows[i]), "row ", i, ": ", name,
            " is missing; every trained row of a batch needs it, or none");
    detail::check_length(rows[i], i, name, std::ssize(values));
    std::transform(values.begin(), values.end(), flat.begin() + offsets[i],
                   [](auto value) { return static_cast<T>(value); });
  }
  return {std::move(flat), std::move(offsets)};
}

/// The inverse of `gather`. Placeholders get zeros.
template <class T, class Field>
void scatter(RaggedView<T> values, std::vector<Experience>& rows, Field field,
             std::string_view name = {}) {
  name = detail::field_name(field, name);
  check_offsets(name, values.offsets, values.values.size());
  require(values.rows() == std::ssize(rows), name, " has ", values.rows(), " rows, but there are ",
          rows.size(), " experiences");
  for (Index i = 0; i < values.rows(); ++i) {
    require(values[i].size() == rows[i].response_length(), "row ", i, ": ", name, " has ",
            values[i].size(), " values, but the response has ", rows[i].response_length(),
            " tokens");
  }
  for (Index i = 0; i < values.rows(); ++i) {
    auto& target = std::invoke(field, rows[i]);
    using Value = typename std::remove_reference_t<decltype(target)>::value_type;
    target.assign(static_cast<std::size_t>(values[i].size()), Value{});
    if (!rows[i].placeholder) {
      std::transform(values[i].begin(), values[i].end(), target.begin(),
                     [](auto value) { return static_cast<Value>(value); });
    }
  }
}

/// A field for `gather`: the action mask, spelled out where the row leaves it empty.
inline std::vector<std::uint8_t> full_action_mask(const Experience& row) {
  if (!row.action_mask.empty()) {
    return row.action_mask;
  }
  return std::vector<std::uint8_t>(static_cast<std::size_t>(row.response_length()), 1);
}

/// A field for `gather`: the token rewards, or else the reward on the last token that the policy
/// chose, or else zeros. So rows with either kind of reward mix in one batch.
inline std::vector<double> reward_per_token(const Experience& row) {
  if (!row.token_rewards.empty()) {
    return {row.token_rewards.begin(), row.token_rewards.end()};
  }
  std::vector<double> rewards(static_cast<std::size_t>(row.response_length()));
  Index last = row.response_length() - 1;
  while (last >= 0 && !row.acted(last)) {
    --last;
  }
  if (last >= 0) {
    rewards[last] = row.reward.value_or(0);
  }
  return rewards;
}

/// The number under `key` in the row's metrics, or else in its info.
inline std::optional<double> find_number(const Experience& row, std::string_view key) {
  if (const auto metric = row.metrics.find(key); metric != row.metrics.end()) {
    return metric->second;
  }
  const auto entry = row.info.find(key);
  if (entry == row.info.end()) {
    return std::nullopt;
  }
  return std::visit(
      [](const auto& value) -> std::optional<double> {
        if constexpr (std::is_arithmetic_v<std::remove_cvref_t<decltype(value)>>) {
          return static_cast<double>(value);
        } else {
          return std::nullopt;
        }
      },
      entry->second);
}

namespace detail {

inline std::optional<double> finite_number(const Experience& row, Index index,
                                           std::string_view key) {
  const std::optional<double> number = find_number(row, key);
  const auto entry = row.info.find(key);
  require(number || entry == row.info.end() || entry->second == InfoValue(JsonText{"null"}), "row ",
          index, ": info's ", key, " is not a number");
  require(std::isfinite(number.value_or(0)), "row ", index, ": ", key, " is ", number.value_or(0),
          "; it must be finite");
  return number;
}

inline std::string text_of(const InfoValue& value) {
  return std::visit(
      [](const auto& held) {
        if constexpr (std::is_same_v<decltype(held), const JsonText&>) {
          return held.text;
        } else {
          return concat(held);
        }
      },
      value);
}

}  // namespace detail

/// One value for each row: `info[key]`, which must have type `Value`. Placeholders give `Value{}`.
template <class Value>
std::vector<Value> gather_info(const std::vector<Experience>& rows, std::string_view key) {
  std::vector<Value> values(rows.size());
  for (const Index i : detail::real_rows(rows)) {
    const auto entry = rows[i].info.find(key);
    require(entry != rows[i].info.end(), "row ", i, ": info has no ", key);
    const Value* value = std::get_if<Value>(&entry->second);
    require(value != nullptr, "row ", i, ": info's ", key, " has another type");
    values[i] = *value;
  }
  return values;
}

/// 1 for each real row, and 0 for each placeholder.
inline std::vector<std::uint8_t> status_mask(const std::vector<Experience>& rows) {
  std::vector<std::uint8_t> mask;
  mask.reserve(rows.size());
  for (const Experience& row : rows) {
    mask.push_back(row.placeholder ? 0 : 1);
  }
  return mask;
}

}  // namespace cohort
