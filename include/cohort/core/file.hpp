// Reading files, and replacing them atomically. Every error names the path and the cause.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort {
namespace detail {

/// Throws for a failed system call: an InputError if another path would do, and else an Error.
[[noreturn]] inline void fail_on_path(std::string_view action, const std::filesystem::path& path,
                                      int code = errno) {
  const std::string message =
      concat("cannot ", action, " ", path.string(), ": ", std::generic_category().message(code));
  for (const int callers :
       {ENOENT, ENOTDIR, EISDIR, EEXIST, EACCES, EPERM, EROFS, ELOOP, ENAMETOOLONG, EINVAL}) {
    if (code == callers) {
      fail(message);
    }
  }
  fail<Error>(message);
}

/// What is at `path`, after links. One that cannot be reached is no file and no folder.
inline std::filesystem::file_status status_of(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored);
}

inline bool is_there(const std::filesystem::path& path) {
  return exists(status_of(path));
}

}  // namespace detail

/// Makes a folder and its parents, unless they exist.
inline void make_folders(const std::filesystem::path& folder) {
  std::error_code error;
  if (!folder.empty()) {
    std::filesystem::create_directories(folder, error);
  }
  if (error) {
    detail::fail_on_path("make the folder", folder, error.value());
  }
}

/// An open file.
class File {
 public:
  /// `flags` are those of open(2).
  explicit File(std::filesystem::path path, int flags = O_RDONLY)
      : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) {
      detail::fail_on_path("open", path_);
    }
  }

  /// Takes over an open descriptor. Errors will name `path`.
  File(int descriptor, std::filesystem::path path)
      : path_(std::move(path)), descriptor_(descriptor) {}

  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

  File& operator=(File&&) = delete;

  ~File() {
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
  }

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  Index size() const {
    struct stat status {};
    if (::fstat(descriptor_, &status) != 0) {
      detail::fail_on_path("measure", path_);
    }
    return status.st_size;
  }

  /// Reads the next bytes, at most `count`. Returns 0 at the end.
  Index read_some(void* to, Index count) const {
    return repeat("read", [&] { return ::read(descriptor_, to, static_cast<std::size_t>(count)); });
  }

  /// Reads exactly `count` bytes from `offset`. Threads may call it at the same time.
  void read_at(Index offset, void* to, Index count) const {
    for (Index done = 0; done < count;) {
      const Index got = repeat("read", [&] {
        return ::pread(descriptor_, static_cast<char*>(to) + done, piece(count - done),
                       offset + done);
      });
      require(got > 0, path_.string(), " is truncated: it ends before byte ", offset + count);
      done += got;
    }
  }

  void write(std::string_view bytes) const {
    while (!bytes.empty()) {
      bytes.remove_prefix(static_cast<std::size_t>(repeat(
          "write", [&] { return ::write(descriptor_, bytes.data(), piece(std::ssize(bytes))); })));
    }
  }

  /// Returns once what was written is on the disk.
  void sync() const {
    repeat("write", [&] { return ::fsync(descriptor_); });
  }

 private:
  // Some systems refuse to move 2 GiB in one call.
  static std::size_t piece(Index count) {
    constexpr Index kLargest = Index{1} << 30;
    return static_cast<std::size_t>(count < kLargest ? count : kLargest);
  }

  template <class Call>
  Index repeat(std::string_view action, Call call) const {
    while (true) {
      const Index result = call();
      if (result >= 0) {
        return result;
      }
      if (errno != EINTR) {
        detail::fail_on_path(action, path_);
      }
    }
  }

  std::filesystem::path path_;
  int descriptor_;
};

/// The bytes of a file or a pipe.
inline std::string read_file(const std::filesystem::path& path,
                             Index most_bytes = std::numeric_limits<Index>::max()) {
  const File file(path);
  const auto check_size = [&](Index size) {
    require(size <= most_bytes, path.string(), " is larger than ", most_bytes / kMegabyte,
            " MB, the limit for such a file; is it the right one?");
  };
  check_size(file.size());
  std::string bytes;
  bytes.reserve(static_cast<std::size_t>(file.size()));
  std::string block(std::size_t{1} << 16, '\0');
  while (const Index got = file.read_some(block.data(), std::ssize(block))) {
    bytes.append(block.data(), static_cast<std::size_t>(got));
    check_size(std::ssize(bytes));  // a pipe does not tell its size
  }
  return bytes;
}

/// Writes a file piece by piece. A reader, even after a crash, finds the old file or the whole new
/// one: nothing changes at `path` until `commit`. Missing folders are made.
class AtomicWriter {
 public:
  explicit AtomicWriter(const std::filesystem::path& path) : file_(open_beside(path, draft_)) {}

  AtomicWriter(const AtomicWriter&) = delete;
  AtomicWriter& operator=(const AtomicWriter&) = delete;

  ~AtomicWriter() {
    if (!draft_.empty()) {
      ::unlink(draft_.c_str());
    }
  }

  void write(std::string_view bytes) {
    if (pending_.size() + bytes.size() > kBuffer) {
      file_.write(pending_);
      pending_.clear();
    }
    if (bytes.size() > kBuffer) {
      file_.write(bytes);
    } else {
      pending_ += bytes;
    }
  }

  void write(const void* data, std::size_t bytes) {
    write({static_cast<const char*>(data), bytes});
  }

  void commit() {
    file_.write(pending_);
    pending_.clear();
    file_.sync();
    if (::rename(draft_.c_str(), file_.path().c_str()) != 0) {
      detail::fail_on_path("write", file_.path());
    }
    // This makes the new name durable, on the file systems that allow it.
    const File folder(::open((draft_.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC), {});
    ::fsync(folder.descriptor());
    draft_.clear();
  }

 private:
  static constexpr std::size_t kBuffer = std::size_t{1} << 16;

  static File open_beside(const std::filesystem::path& path, std::filesystem::path& draft) {
    struct stat status {};
    const bool special = ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
    require(!special && path.has_filename() && path.parent_path() != "/dev", "cannot write '",
            path.string(), "': it is not the name of a regular file");
    make_folders(path.parent_path());
    for (int attempt = 0;; ++attempt) {
      draft = path.parent_path() / concat(".cohort-", ::getpid(), "-", attempt, ".tmp");
      const int descriptor = ::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      if (descriptor >= 0) {
        return {descriptor, path};
      }
      if (errno != EEXIST) {
        detail::fail_on_path("write", path);
      }
    }
  }

  std::filesystem::path draft_;  // before file_, whose initialiser sets it
  File file_;
  std::string pending_;
};

/// Removes what killed AtomicWriters left in a folder. No writer may be at work there.
inline void remove_drafts(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(".cohort-") && name.ends_with(".tmp")) {
      ::unlink(entry.path().c_str());
    }
  }
}

inline void write_file_atomically(const std::filesystem::path& path, std::string_view bytes) {
  AtomicWriter writer(path);
  writer.write(bytes);
  writer.commit();
}

}  // namespace cohort
