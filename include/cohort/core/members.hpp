// Counts an aggregate's members, to check that a list of them leaves none out.
#pragma once

#include <type_traits>

namespace cohort::detail {

struct AnyMember {
  template <class T>
  operator T() const;
};

/// How many members an aggregate has: as many as it can be given.
template <class T, class... Given>
constexpr int count_members() {
  if constexpr (requires { T{Given()..., AnyMember()}; }) {
    return count_members<T, Given..., AnyMember>();
  } else {
    return sizeof...(Given);
  }
}

/// Whether `fields` visits every member, so that a copy made through it is whole.
template <class T>
bool fields_are_whole([[maybe_unused]] T& options) {
  int listed = 0;
  const auto count = [&](const auto&...) { ++listed; };
  if constexpr (std::is_aggregate_v<T> && requires { options.fields(count); }) {
    options.fields(count);
    return listed == count_members<T>();
  } else {
    return std::is_empty_v<T>;
  }
}

}  // namespace cohort::detail
