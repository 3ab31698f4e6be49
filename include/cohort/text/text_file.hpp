// Turns the bytes of a text file, as people save it, into UTF-8.
#pragma once

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "cohort/core/error.hpp"
#include "cohort/core/file.hpp"

namespace cohort {
namespace detail {

inline constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

/// Gives UTF-8 with LF line ends, piece by piece. UTF-8 itself is not checked here.
class TextDecoder {
 public:
  /// A byte-order mark at the start of `bytes` overrules `encoding`, and is removed.
  TextDecoder(std::string& bytes, std::string name, std::string encoding = "UTF-8")
      : name_(std::move(name)), encoding_(std::move(encoding)) {
    if (bytes.starts_with(kByteOrderMark)) {
      bytes.erase(0, kByteOrderMark.size());
      encoding_ = "UTF-8";
    } else if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) {
      encoding_ = "UTF-16";  // iconv reads this mark
    }
    if (encoding_ != "UTF-8") {
      iconv_t converter = iconv_open("UTF-8", encoding_.c_str());
      require(reinterpret_cast<std::intptr_t>(converter) != -1, name_, ": this system cannot read ",
              encoding_, "; save the file as UTF-8");
      converter_.reset(converter);
    }
  }

  /// Moves the whole characters of `bytes` to the end of `text`, which starts on `line`.
  void decode(std::string& bytes, bool is_last, std::string& text, Index line) {
    if (!converter_) {
      append(std::exchange(bytes, {}), text);
      return;
    }
    std::string piece(3 * bytes.size(), '\0');  // no byte gives more
    char* from = bytes.data();
    char* to = piece.data();
    std::size_t left = bytes.size();
    std::size_t room = piece.size();
    iconv(converter_.get(), &from, &left, &to, &room);
    const bool broken = left > 0 && (errno != EINVAL || is_last);
    append({piece.data(), to}, text);
    if (broken) {
      fail(name_, ", line ", line + std::ranges::count(text, '\n'), ": not valid ", encoding_,
           "; save the file as UTF-8");
    }
    bytes.erase(0, bytes.size() - left);
  }

 private:
  /// CRLF and CR become LF, even where a piece ends between the two.
  void append(std::string_view piece, std::string& text) {
    while (!piece.empty()) {
      piece.remove_prefix(after_return_ && piece[0] == '\n' ? 1 : 0);
      const std::size_t end = std::min(piece.find('\r'), piece.size());
      after_return_ = end < piece.size();
      text.append(piece.substr(0, end)).append(after_return_ ? 1 : 0, '\n');
      piece.remove_prefix(after_return_ ? end + 1 : end);
    }
  }

  std::string name_;
  std::string encoding_;
  std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_{nullptr,
                                                                               iconv_close};
  bool after_return_ = false;
};

/// The text of all of a file's bytes. `what` names them in errors.
inline std::string decode_text(std::string bytes, const std::string& what) {
  std::string text;
  TextDecoder(bytes, what).decode(bytes, true, text, 1);
  return text;
}

}  // namespace detail

/// The text of a file of up to `most_bytes`, in UTF-8 or, with a byte-order mark, UTF-16. The mark
/// is removed, and each line ends in a line feed.
inline std::string read_text_file(const std::filesystem::path& path, Index most_bytes) {
  return detail::decode_text(read_file(path, most_bytes), path.string());
}

}  // namespace cohort
