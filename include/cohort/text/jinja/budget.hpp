// Bounds the time and the memory of one rendering, since a template is untrusted input.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "cohort/text/jinja/value.hpp"

namespace cohort::detail::jinja {

struct Limits {
  std::size_t steps = 20'000'000;
  std::size_t bytes = std::size_t{512} << 20;  ///< Of all that is made, even if it is freed again.
  int depth = 1000;                            ///< Of statements, expressions and macros' calls.
};

/// Whatever loops takes steps from it, and whatever grows takes bytes before it grows much.
class Budget {
 public:
  explicit Budget(Limits limits = {}) : limits_(limits) {}

  const Limits& limits() const { return limits_; }

  void step(std::size_t count = 1) {
    steps_ += count;
    if (steps_ > limits_.steps) {
      fail("the template takes more than ", limits_.steps, " steps");
    }
  }

  /// For reading this much of a string.
  void scan(std::size_t bytes) { step(1 + bytes / 32); }

  void spend(std::size_t bytes, std::size_t times = 1) {
    if (bytes > 0 && times > (limits_.bytes - bytes_) / bytes) {
      fail("the template makes more than ", limits_.bytes >> 20, " MB of values");
    }
    bytes_ += bytes * times;
  }

  void add(Text& out, const Text& more, std::size_t begin = 0, std::size_t end = kNowhere) {
    const std::size_t before = out.footprint();
    out.add(more, begin, end);
    spend(out.footprint() - before);
  }

  Value keep(Kind kind, Contents contents) {
    spend(sizeof(Contents) + contents.text.footprint());
    spend(sizeof(Value), contents.items.size() + contents.values.size());
    return make(kind, std::move(contents));
  }

  Value keep(Text text) { return keep(Kind::string, {.text = std::move(text)}); }

  Value keep_items(Kind kind, std::vector<Value> items) {
    return keep(kind, {.items = std::move(items)});
  }

 private:
  Limits limits_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace cohort::detail::jinja
