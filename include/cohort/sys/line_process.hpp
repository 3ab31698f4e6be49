// A long-lived child process that answers each line of input with one line of output.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/sys/child_process.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail {

/// The child wrote a line that answers no request.
class OutOfStep : public Error {
 public:
  using Error::Error;
};

/// Only their order pairs answers with requests, so one line too many would shift them all. It
/// shows as an answer to a request that is still unread, or as output while no request is open.
/// Blank lines count for nothing. After any error, only `finish` is of use.
///
/// A child that is one line ahead writes that line and reads the next request within microseconds,
/// and we seldom get to look in between. So an answer is "witnessed" if we saw the request read
/// and no output yet. After any other, we listen a while for the true one.
class LineProcess {
 public:
  static constexpr const char* kFlush = "it must write one line for each request, and flush it";

  /// `remedy` ends the message of a time-out.
  explicit LineProcess(std::string command, const char* remedy = kFlush)
      : child_(std::move(command)), remedy_(remedy) {}

  /// Sends `line`, which ends in a newline, and returns the answer without its own. Throws an
  /// Error if the child ends or runs out of time, and OutOfStep.
  std::string ask(std::string_view line, double timeout_seconds) {
    if (answered_) {
      expect_silence(0, "while no request was open");
    }
    const double start = now();
    std::string answer = exchange(line, timeout_seconds);
    answered_at_ = now();
    if (!has_read(line)) {
      fail<OutOfStep>("wrote ", shown(answer), " before it had read the request");
    }
    const double seconds = answered_at_ - start;
    slowest_ = std::max(slowest_, seconds);
    // The first answer's time includes the child's start.
    const double work = std::exchange(answered_, true) ? seconds : 0;
    slowest_lately_ = std::max(slowest_lately_, work);
    expect_silence(witnessed_ ? 0 : kMargin * work, "as a second line for one request");
    awaiting_ = false;
    return answer;
  }

  /// Throws OutOfStep if there is output that no request asked for. A child that reads ahead can be
  /// witnessed and still be at work on the last request, so it is given the time for that.
  void check_idle() {
    if (awaiting_) {
      return;
    }
    const double doubt = std::min(kMargin * std::exchange(slowest_lately_, 0), kGraceSeconds);
    expect_silence(answered_at_ + doubt - now(), "while no request was open");
  }

  /// Closes the input, and gives a child that is not stuck a moment to finish. That is long enough
  /// for one more answer. Throws OutOfStep if there is any more output.
  void finish() {
    child_.close_input();
    if (!awaiting_) {
      const double deadline = now() + kGraceSeconds + kMargin * slowest_;
      expect_silence(deadline - now(), "after its last answer");
      child_.await_end(deadline - now());
    }
  }

  /// Whether the child ended after an earlier answer and before it read any of the last request,
  /// which therefore was not the cause.
  bool ended_between_requests() const {
    return ended_ && answered_ && child_.unread_input() >= sent_;
  }

 private:
  static constexpr std::size_t kLongestAnswer = std::size_t{1} << 24;
  static constexpr double kGraceSeconds = 1;
  static constexpr double kMargin = 2;  // how much slower than the others an answer may be
  static constexpr const char* kBlanks = " \t\r\n";

  static double now() {
    const auto elapsed = std::chrono::steady_clock::now().time_since_epoch();
    return std::chrono::duration<double>(elapsed).count();
  }

  static std::string shown(const std::string& output) {
    return excerpt(output.substr(0, std::min<std::size_t>(output.find('\n'), 100)));
  }

  /// A reader of JSON values may answer before it takes the line's end.
  bool has_read(std::string_view line) const {
    return line.size() - sent_ + child_.unread_input() <= 1;
  }

  std::string exchange(std::string_view line, double timeout_seconds) {
    const double start = now();
    awaiting_ = true;
    witnessed_ = false;
    sent_ = 0;
    std::size_t end = std::string::npos;
    while (end == std::string::npos) {
      const double waited = now() - start;
      if (!(waited < timeout_seconds)) {
        fail<Error>("gave no answer within ", timeout_seconds, " s; ", remedy_);
      }
      if (sent_ < line.size()) {
        sent_ += child_.write_some(line.substr(sent_));
      }
      witnessed_ = witnessed_ || (has_read(line) && output_.empty() && child_.unread_output() == 0);
      const double next_look = witnessed_ ? timeout_seconds : std::clamp(waited / 4, 1e-4, 1e-2);
      if (child_.await_output(std::min(next_look, timeout_seconds - waited), sent_ < line.size())) {
        end = receive_answer();
      }
    }
    if (sent_ < line.size()) {
      sent_ += child_.write_some(line.substr(sent_));
    }
    std::string answer = output_.substr(0, end);
    output_.erase(0, end);
    output_.erase(0, output_.find_first_not_of(kBlanks));
    return answer;
  }

  /// Reads some output, and returns where the first line ends, or npos.
  std::size_t receive_answer() {
    const std::size_t searched = output_.size();
    receive();
    if (ended_) {
      fail<Error>(child_.await_end(kGraceSeconds), " before it answered");
    }
    if (output_.size() > kLongestAnswer) {
      fail<Error>("wrote a line of more than ", kLongestAnswer, " bytes");
    }
    return output_.find('\n', searched);
  }

  void receive() {
    const std::string got = child_.read_some();
    ended_ = got.empty();
    output_ += got;
    output_.erase(0, output_.find_first_not_of(kBlanks));
  }

  /// Listens for that long, or to the end of the output. It takes in what is waiting in any case.
  void expect_silence(double seconds, std::string_view when) {
    const double deadline = now() + seconds;
    const std::size_t waiting = child_.unread_output();
    for (std::size_t looks = 0; output_.empty() && !ended_; ++looks) {
      if (looks >= waiting && now() >= deadline) {
        break;
      }
      if (child_.await_output(deadline - now())) {
        receive();
      }
    }
    if (!output_.empty()) {
      fail<OutOfStep>("wrote ", shown(output_), ' ', when);
    }
  }

  ChildProcess child_;
  const char* remedy_;
  std::string output_;  // received and not yet taken, from its first byte that is not blank
  std::size_t sent_ = 0;
  double answered_at_ = 0;
  double slowest_ = 0;         // in seconds, of all answers
  double slowest_lately_ = 0;  // of those since `check_idle`
  bool awaiting_ = false;
  bool answered_ = false;
  bool witnessed_ = false;
  bool ended_ = false;
};

}  // namespace cohort::detail
