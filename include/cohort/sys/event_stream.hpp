// Reads server-sent events from a body that arrives in pieces.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cohort::detail {

/// It keeps an unfinished event, so the caller must limit how much it is given.
class EventStream {
 public:
  /// The data of each event that `piece` completes. Names, ids, comments and events without data
  /// are dropped.
  std::vector<std::string> take(std::string_view piece) {
    std::vector<std::string> events;
    for (const char letter : piece) {
      const bool after_return = std::exchange(after_return_, letter == '\r');
      if (letter != '\r' && letter != '\n') {
        line_ += letter;
      } else if (letter == '\r' || !after_return) {
        end_line(events);
      }
    }
    return events;
  }

 private:
  void end_line(std::vector<std::string>& events) {
    if (line_.starts_with("data:")) {
      data_.append(data_.empty() ? "" : "\n").append(line_, line_.starts_with("data: ") ? 6 : 5);
    } else if (line_.empty() && !data_.empty()) {
      events.push_back(std::exchange(data_, {}));
    }
    line_.clear();
  }

  std::string line_;
  std::string data_;
  bool after_return_ = false;
};

}  // namespace cohort::detail
