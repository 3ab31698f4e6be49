// A long-lived child process that answers each line of input with one line of output.
#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"

namespace cohort::detail {

/// Runs a shell command in a process group of its own, which ends with this object. The command
/// shares our standard error. After any error the object is of no more use.
class LineProcess {
 public:
  explicit LineProcess(std::string command) {
    // We keep the reading end of the child's input open too, so a write can never raise SIGPIPE.
    std::array pipe = open_pipe();
    unread_.emplace(std::move(pipe[0]));
    input_.emplace(std::move(pipe[1]));
    ::fcntl(input_->descriptor(), F_SETFL, O_NONBLOCK);
    std::array output = open_pipe();
    output_.emplace(std::move(output[0]));

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, unread_->descriptor(), STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1].descriptor(), STDOUT_FILENO);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
    std::string shell = "/bin/sh";
    std::string flag = "-c";
    char* const arguments[] = {shell.data(), flag.data(), command.data(), nullptr};
    const int code = posix_spawn(&id_, shell.c_str(), &actions, &attributes, arguments, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    if (code != 0) {
      fail<Error>("could not start: ", std::generic_category().message(code));
    }
  }

  LineProcess(const LineProcess&) = delete;
  LineProcess& operator=(const LineProcess&) = delete;

  /// A child that is not stuck gets a moment to finish at the end of its input.
  ~LineProcess() {
    input_.reset();
    if (!awaiting_) {
      wait_for_end();
    }
    ::kill(-id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// Sends `line`, which ends in a newline, and returns the answer without its own. Throws an
  /// Error if the child ends, runs out of time, or writes anything more than one line.
  std::string ask(std::string_view line, double timeout_seconds) {
    const Clock::time_point start = Clock::now();
    if (answered_ && bytes_in(*output_) > 0) {
      fail<Error>("wrote more than one line for a request; write logs to standard error");
    }
    awaiting_ = true;
    sent_ = 0;
    std::string answer;
    while (sent_ < line.size() || !answer.ends_with('\n')) {
      const double left = timeout_seconds - seconds_since(start);
      if (!(left > 0)) {
        fail<Error>("gave no answer within ", timeout_seconds,
                    " s; it must write one line for each request, and flush it");
      }
      const int writable = sent_ < line.size() ? input_->descriptor() : -1;
      pollfd events[] = {{output_->descriptor(), POLLIN, 0}, {writable, POLLOUT, 0}};
      ::poll(events, 2, static_cast<int>(std::min(left, 1.0) * 1000) + 1);
      if (events[1].revents != 0) {
        sent_ += std::max<ssize_t>(::write(writable, &line[sent_], line.size() - sent_), 0);
      }
      if (events[0].revents != 0) {
        receive(answer);
      }
    }
    awaiting_ = false;
    answered_ = true;
    answer.pop_back();
    return answer;
  }

  /// Whether the child ended after an earlier answer and before it read any of the last request,
  /// which therefore was not the cause.
  bool ended_between_requests() const { return ended_ && answered_ && bytes_in(*unread_) >= sent_; }

 private:
  using Clock = std::chrono::steady_clock;

  static constexpr std::size_t kLongestAnswer = std::size_t{1} << 24;
  static constexpr double kGraceSeconds = 1;

  static double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  }

  static std::array<File, 2> open_pipe() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0) {
      fail<Error>("could not start: ", std::generic_category().message(errno));
    }
    return {File(ends[0], "its pipe"), File(ends[1], "its pipe")};
  }

  static std::size_t bytes_in(const File& pipe) {
    int count = 0;
    ::ioctl(pipe.descriptor(), FIONREAD, &count);
    return count;
  }

  void receive(std::string& answer) {
    char block[4096];
    const std::string_view got(block, output_->read_some(block, sizeof(block)));
    if (got.empty()) {
      ended_ = true;
      fail<Error>(wait_for_end(), " before it answered");
    }
    if (answer.ends_with('\n') || got.find('\n') < got.size() - 1) {
      fail<Error>("wrote more than one line for a request; write logs to standard error");
    }
    answer += got;
    if (answer.size() > kLongestAnswer) {
      fail<Error>("wrote a line of more than ", kLongestAnswer, " bytes");
    }
  }

  /// Says how the child ended. It is left unreaped, so that its id cannot pass to another process.
  std::string wait_for_end() const {
    for (const auto start = Clock::now(); seconds_since(start) < kGraceSeconds;) {
      siginfo_t end{};
      if (::waitid(P_PID, id_, &end, WEXITED | WNOHANG | WNOWAIT) != 0) {
        break;
      }
      if (end.si_pid != 0) {
        const bool exited = end.si_code == CLD_EXITED;
        return concat(exited ? "exited with status " : "was killed by signal ", end.si_status);
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return "closed its output";
  }

  std::optional<File> input_;
  std::optional<File> unread_;
  std::optional<File> output_;
  pid_t id_ = 0;
  std::size_t sent_ = 0;
  bool awaiting_ = false;
  bool answered_ = false;
  bool ended_ = false;
};

}  // namespace cohort::detail
