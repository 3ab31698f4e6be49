// MCP's stdio transport: a child process, with one message a line.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <utility>

#include "cohort/rollout/mcp/session.hpp"
#include "cohort/sys/child_process.hpp"

namespace cohort::detail {

class McpStdio : public McpTransport {
 public:
  McpStdio(std::string command, double timeout_seconds)
      : child_(std::move(command)), timeout_seconds_(timeout_seconds) {}

  /// A server that is not stuck has a moment to finish. Then its process group is killed.
  ~McpStdio() override {
    child_.close_input();
    child_.await_end(awaiting_ ? 0 : kGraceSeconds);
  }

  /// It goes out in the course of the present exchange, or of the next.
  void post(const std::string& line) override { unsent_ += line; }

  void exchange(const std::string& line, const Listener& listen) override {
    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    post(line);
    awaiting_ = true;
    Index received = 0;
    for (std::size_t searched = 0; awaiting_;) {
      const std::chrono::duration<double> waited = Clock::now() - start;
      if (!(waited.count() < timeout_seconds_)) {
        fail<Error>("gave no answer within ", timeout_seconds_, " s");
      }
      if (const std::size_t end = output_.find('\n', searched); end != std::string::npos) {
        awaiting_ = !listen(output_.substr(0, end));
        output_.erase(0, end + 1);
        searched = 0;
        continue;
      }
      searched = output_.size();
      unsent_.erase(0, child_.write_some(unsent_));
      if (child_.await_output(timeout_seconds_ - waited.count(), !unsent_.empty())) {
        const std::string got = child_.read_some();
        if (got.empty()) {
          fail<Error>(child_.await_end(kGraceSeconds), " before it answered");
        }
        received += std::ssize(got);
        require(received <= kLongestMcpAnswer, "sent more than ", kLongestMcpAnswer, " bytes");
        output_ += got;
      }
    }
  }

 private:
  static constexpr double kGraceSeconds = 2;

  ChildProcess child_;
  double timeout_seconds_;
  std::string unsent_;
  std::string output_;  // received, and not yet passed on
  bool awaiting_ = false;
};

}  // namespace cohort::detail
