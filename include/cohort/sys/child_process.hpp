// A shell command that runs with a pipe for its input and one for its output.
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
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"

namespace cohort::detail {

/// Runs in a process group of its own, which ends with this object. It shares our standard error.
class ChildProcess {
 public:
  explicit ChildProcess(std::string command) {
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

  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  ~ChildProcess() {
    ::kill(-id_, SIGKILL);
    while (::waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// Writes what fits into the pipe, and returns how many bytes that was.
  std::size_t write_some(std::string_view text) const {
    return std::max<ssize_t>(::write(input_->descriptor(), text.data(), text.size()), 0);
  }

  /// Empty at the end of the output. It blocks until there is some.
  std::string read_some() const {
    char block[4096];
    return std::string(block, output_->read_some(block, sizeof(block)));
  }

  void close_input() { input_.reset(); }
  std::size_t unread_input() const { return bytes_in(*unread_); }
  std::size_t unread_output() const { return bytes_in(*output_); }

  /// Whether there is output, or its end. It waits a second at most, and with `or_room` no longer
  /// than until there is room for more input.
  bool await_output(double seconds, bool or_room = false) const {
    pollfd events[] = {{output_->descriptor(), POLLIN, 0},
                       {or_room ? input_->descriptor() : -1, POLLOUT, 0}};
    const timespec patience{0, static_cast<long>(std::clamp(seconds, 0.0, 0.999) * 1e9)};
    ::ppoll(events, 2, &patience, nullptr);
    return events[0].revents != 0;
  }

  /// Says how the child ended. It is left unreaped, so that its id cannot pass to another process.
  std::string await_end(double seconds) const {
    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::duration<double>(seconds);
    while (Clock::now() < deadline) {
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

 private:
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

  std::optional<File> input_;
  std::optional<File> unread_;
  std::optional<File> output_;
  pid_t id_ = 0;
};

}  // namespace cohort::detail
