// The bytes of a file, a pipe or standard input, unpacked if they are compressed.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <string_view>

#include "cohort/core/file.hpp"
#include "cohort/data/files/decoder.hpp"

#ifdef COHORT_WITH_COMPRESSION
#include "cohort/data/files/codecs.hpp"
#endif

namespace cohort {

/// In the place of a file's name.
inline constexpr std::string_view kStandardInput = "-";

namespace detail {

inline std::string input_name(const std::filesystem::path& path) {
  return path == kStandardInput ? "standard input" : path.string();
}

class ByteSource {
 public:
  /// The first bytes say whether it is compressed, whatever its name.
  explicit ByteSource(const std::filesystem::path& path)
      : name_(input_name(path)), file_(open(path)) {
    while (bytes_.size() < 4 && read_more()) {
    }
    for (const std::string_view magic : {"\xFD\x37zX", "BZh9", "\x04\x22\x4D\x18"}) {
      require(!bytes_.starts_with(magic), name_,
              " is compressed with xz, bzip2 or LZ4; unpack it first, or use gzip or zstd");
    }
    const bool gzip = bytes_.starts_with("\x1F\x8B");
    // pzstd starts with a frame that is skipped.
    if (gzip || bytes_.starts_with("\x28\xB5\x2F\xFD") || bytes_.starts_with("\x50\x2A\x4D\x18")) {
#ifdef COHORT_WITH_COMPRESSION
      decoder_ = gzip ? gzip_decoder() : zstd_decoder();
#else
      fail(
          name_,
          " is compressed, and this program was built without zlib and Zstandard; unpack it first");
#endif
    }
  }

  const std::string& name() const {
    return name_;
  }

  /// Whether another reader that opens its path would find the same bytes, and could seek in them.
  bool is_plain_file() const {
    return !decoder_ && file_.path() != input_name(kStandardInput) &&
           is_regular_file(status_of(file_.path()));
  }

  /// Reads the next bytes, at most `count`. Returns 0 at the end.
  Index read_some(char* to, Index count) {
    while (true) {
      const bool ended = at_ == bytes_.size() && !read_more();
      const std::string_view from = std::string_view(bytes_).substr(at_);
      if (!decoder_) {
        const std::size_t copied = from.copy(to, static_cast<std::size_t>(count));
        at_ += copied;
        return static_cast<Index>(copied);
      }
      if (ended && whole_) {
        return 0;
      }
      const Decoded step = decoder_(from, {to, static_cast<std::size_t>(std::min(count, kBlock))});
      if (step.fault != nullptr) {
        fail(name_, " cannot be unpacked (", step.fault, "); fetch or compress it again");
      }
      at_ += step.read;
      whole_ = step.whole;
      if (step.written > 0) {
        return static_cast<Index>(step.written);
      }
      require(!ended || whole_, name_,
              " is compressed, and is cut short; fetch or compress it again");
    }
  }

  std::string read_all() {
    std::string all;
    std::string block(kBlock, '\0');
    while (const Index got = read_some(block.data(), kBlock)) {
      all.append(block.data(), static_cast<std::size_t>(got));
    }
    return all;
  }

 private:
  static constexpr Index kBlock = Index{1} << 16;

  // /dev/stdin cannot be opened where it is a socket.
  static File open(const std::filesystem::path& path) {
    if (path != kStandardInput) {
      return File(path);
    }
    require(::isatty(STDIN_FILENO) == 0,
            "standard input is a terminal; pipe the rows in, or name a file");
    return {::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), input_name(path)};
  }

  bool read_more() {
    bytes_.erase(0, at_);
    at_ = 0;
    const std::size_t kept = bytes_.size();
    bytes_.resize(kept + kBlock);
    bytes_.resize(kept + file_.read_some(bytes_.data() + kept, kBlock));
    return bytes_.size() > kept;
  }

  std::string name_;
  File file_;
  std::string bytes_;  // as the file has them, and unused from at_ on
  std::size_t at_ = 0;
  Decoder decoder_;
  bool whole_ = false;
};

}  // namespace detail
}  // namespace cohort
