// Results go to standard output, and progress to standard error.
#pragma once

#include <fmt/core.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <utility>

#include "cohort/text/json.hpp"

namespace cohort::cli {

inline void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw Error("cannot write to standard output");
  }
}

inline void print_result(const OrderedJson& record) {
  print(json_line(record));
}

inline bool on_terminal() {
  return isatty(STDERR_FILENO) != 0;
}

/// It takes the place of a bar. Nobody may be reading any more, which must not end a run before it
/// has saved.
inline void write_progress(const std::string& text) {
  std::fputs(concat(on_terminal() ? "\r\033[K" : "", text).c_str(), stderr);
}

/// A line that stays. Nothing in it is obeyed by a terminal.
template <class... Arguments>
void say(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  write_progress(printable(fmt::format(format, std::forward<Arguments>(arguments)...)) + "\n");
}

/// A bar that is redrawn on a terminal. A log gets a line every few seconds.
class ProgressBar {
 public:
  void operator()(const std::string& label, Index done, Index total) {
    const Clock::time_point now = Clock::now();
    if (std::exchange(label_, label) != label || std::exchange(done_, done) > done) {
      drawn_ = now;
    }
    if (done == total) {
      write_progress("");
    } else if (now - drawn_ >= std::chrono::milliseconds(on_terminal() ? 100 : 5000)) {
      drawn_ = now;
      constexpr Index kWidth = 30;
      const std::string bar(static_cast<std::size_t>(kWidth * done / total), '#');
      write_progress(fmt::format("{} [{:<{}}] {:3}%{}", printable(label), bar, kWidth,
                                 100 * done / total, on_terminal() ? "" : "\n"));
    }
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  Index done_ = 0;
  Clock::time_point drawn_;
};

}  // namespace cohort::cli
