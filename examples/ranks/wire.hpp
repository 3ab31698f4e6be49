// Turns the arguments and results of calls into bytes and back. Every rank runs the same program,
// so the bytes need no version, and are never stored.
#pragma once

#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "cohort/core/ragged.hpp"
#include "cohort/experience/id.hpp"
#include "cohort/loss/by_name.hpp"

namespace cohort::ranks {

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

/// Calls `visit` with all the members of an aggregate.
template <class T, class F>
void visit_members(T& aggregate, F& visit) {
  constexpr int kCount = count_members<T>();
  static_assert(kCount >= 1 && kCount <= 24);
#define COHORT_MEMBERS(count, ...)   \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = aggregate; \
    visit(__VA_ARGS__);              \
  }
  COHORT_MEMBERS(1, a)
  COHORT_MEMBERS(2, a, b)
  COHORT_MEMBERS(3, a, b, c)
  COHORT_MEMBERS(4, a, b, c, d)
  COHORT_MEMBERS(5, a, b, c, d, e)
  COHORT_MEMBERS(6, a, b, c, d, e, f)
  COHORT_MEMBERS(7, a, b, c, d, e, f, g)
  COHORT_MEMBERS(8, a, b, c, d, e, f, g, h)
  COHORT_MEMBERS(9, a, b, c, d, e, f, g, h, i)
  COHORT_MEMBERS(10, a, b, c, d, e, f, g, h, i, j)
  COHORT_MEMBERS(11, a, b, c, d, e, f, g, h, i, j, k)
  COHORT_MEMBERS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  COHORT_MEMBERS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  COHORT_MEMBERS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  COHORT_MEMBERS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  COHORT_MEMBERS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  COHORT_MEMBERS(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  COHORT_MEMBERS(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  COHORT_MEMBERS(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  COHORT_MEMBERS(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  COHORT_MEMBERS(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  COHORT_MEMBERS(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  COHORT_MEMBERS(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  COHORT_MEMBERS(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
#undef COHORT_MEMBERS
}

/// Appends values to its bytes, or else takes them off the front. One description of each type
/// serves both ways. Pointers, functions and types marked `stays_home` do not travel.
class Wire {
 public:
  Wire() = default;
  explicit Wire(std::string_view received) : unread_(received), reading_(true) {}

  std::string take() { return std::move(written_); }

  template <class... T>
  void operator()(T&... values) {
    (carry(values), ...);
  }

 private:
  void carry_bytes(void* data, std::size_t size) {
    if (!reading_) {
      written_.append(static_cast<const char*>(data), size);
    } else if (size > unread_.size()) {
      throw Error("a message between ranks is cut short; all must run the same program");
    } else {
      unread_.remove_prefix(unread_.copy(static_cast<char*>(data), size));
    }
  }

  template <class T>
  T carried(T value) {
    carry(value);
    return value;
  }

  template <class T>
  void carry(T& value) {
    if constexpr (std::is_pointer_v<T> || std::is_empty_v<T> ||
                  requires { typename T::stays_home; }) {
    } else if constexpr (std::is_trivially_copyable_v<T>) {
      carry_bytes(&value, sizeof(T));
    } else if constexpr (requires { value.resize(0); }) {
      value.resize(carried(value.size()));
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        carry_bytes(value.data(), value.size() * sizeof(value[0]));
      } else {
        for (auto& item : value) {
          carry(item);
        }
      }
    } else if constexpr (std::is_aggregate_v<T>) {
      visit_members(value, *this);
    } else {
      std::apply([this](auto&... parts) { (*this)(parts...); }, value);
    }
  }

  template <class F>
  void carry(std::function<F>&) {}

  template <class T>
  void carry(std::optional<T>& value) {
    if (carried(value.has_value())) {
      carry(reading_ ? value.emplace() : *value);
    } else if (reading_) {
      value.reset();
    }
  }

  template <class... T>
  void carry(std::variant<T...>& value) {
    const std::size_t chosen = carried(value.index());
    std::size_t index = 0;
    ((index++ == chosen ? carry(reading_ ? value.template emplace<T>() : std::get<T>(value))
                        : void()),
     ...);
  }

  template <class Key, class Value, class Less>
  void carry(std::map<Key, Value, Less>& map) {
    const auto entries = carried(std::vector<std::pair<Key, Value>>(map.begin(), map.end()));
    if (reading_) {
      map = {entries.begin(), entries.end()};
    }
  }

  template <class T>
  void carry(Ragged<T>& rows) {
    auto [values, offsets] = carried(std::pair(rows.values(), rows.offsets()));
    if (reading_) {
      rows = {std::move(values), std::move(offsets)};
    }
  }

  void carry(Label& label) {
    const Label read = carried(label.is_text())
                           ? Label(carried(label.text()))
                           : Label(carried(label.is_text() ? 0 : label.number()));
    if (reading_) {
      label = read;
    }
  }

  void carry(AnyLoss& loss) {
    const std::string spec = carried(loss.spec());
    if (reading_) {
      loss = loss_by_name(spec);
    }
  }

  void carry(std::filesystem::path& path) {
    const std::string read = carried(path.string());
    if (reading_) {
      path = read;
    }
  }

  std::string written_;
  std::string_view unread_;
  bool reading_ = false;
};

template <class... T>
std::string pack(const T&... values) {
  Wire wire;
  wire(const_cast<T&>(values)...);  // writing changes none of them
  return wire.take();
}

template <class T>
T unpack(std::string_view bytes) {
  T value{};
  Wire wire(bytes);
  wire(value);
  return value;
}

}  // namespace cohort::ranks
