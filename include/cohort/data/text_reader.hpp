// Reads a text file piece by piece, as UTF-8 with LF line ends, however it was saved.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/file.hpp"
#include "cohort/data/row.hpp"
#include "cohort/data/text_file.hpp"

namespace cohort::detail {

class TextReader {
 public:
  /// A byte-order mark overrules `encoding`, which is "utf-8" or "windows-1252".
  explicit TextReader(const std::filesystem::path& path, std::string_view encoding = "utf-8")
      : file_(path), name_(path.string()) {
    const std::string key = column_key(encoding);
    const bool windows = is_among(key, {"windows_1252", "cp1252"});
    require(windows || is_among(key, {"utf_8", "utf8"}), "unknown encoding '", encoding,
            "'; choose from utf-8, windows-1252");
    while (raw_.size() < 4 && read_more()) {
    }
    require(!raw_.starts_with(std::string_view("\xFF\xFE\0\0", 4)), name_,
            ", line 1: this is UTF-32; save it as UTF-8");
    if (raw_.starts_with("\xFF\xFE") || raw_.starts_with("\xFE\xFF")) {
      encoding_ = raw_[0] == '\xFE' ? Encoding::utf16_big : Encoding::utf16_little;
      raw_.erase(0, 2);
    } else if (raw_.starts_with(kByteOrderMark)) {
      raw_.erase(0, kByteOrderMark.size());
    } else if (windows) {
      encoding_ = Encoding::windows1252;
    }
  }

  static constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

  /// The line of the next character.
  Index line() const { return line_; }
  Row row_at(Index line) const { return {.line = line, .file = name_}; }
  std::string where(Index line) const { return row_at(line).where(); }

  /// The unread text: at least `count` bytes of it, unless the file ends first. Valid until the
  /// next call.
  std::string_view ahead(std::size_t count = 1) {
    while (text_.size() - at_ < count && !ended_) {
      text_.erase(0, at_);
      at_ = 0;
      ended_ = raw_.size() < 4 && !read_more();
      decode();
    }
    return std::string_view(text_).substr(at_);
  }

  /// Calls `measure(text, is_all)` on ever more of the unread text, until it returns the size of
  /// the piece that the text starts with. Returns that piece, which is then read.
  template <class Measure>
  std::string_view take(Measure measure) {
    // Without a limit, one unclosed quote would pull the rest of the file into memory.
    constexpr std::size_t kLongestRow = std::size_t{64} << 20;
    for (std::size_t wanted = 1;;) {
      const std::string_view text = ahead(wanted);
      if (const std::optional<std::size_t> size = measure(text, ended_)) {
        skip(*size);
        return text.substr(0, *size);
      }
      require(text.size() < kLongestRow, where(line_),
              ": the row is longer than 64 MiB; look for a quote or bracket that is not closed");
      wanted = std::min(2 * text.size() + 1, kLongestRow);
    }
  }

  /// With its line end. Empty at the end of the file.
  std::string_view take_line() {
    return take([](std::string_view text, bool is_all) -> std::optional<std::size_t> {
      const std::size_t end = text.find('\n');
      if (end != std::string_view::npos) {
        return end + 1;
      }
      return is_all ? std::optional(text.size()) : std::nullopt;
    });
  }

  /// Reads `count` bytes of those that `ahead` showed.
  void skip(std::size_t count) {
    const std::string_view piece = std::string_view(text_).substr(at_, count);
    for (std::size_t at = 0; (at = piece.find('\n', at)) != std::string_view::npos; ++at) {
      ++line_;
    }
    at_ += count;
  }

  /// Reads white space, and returns the next byte without reading it, or -1 at the end.
  int peek() {
    while (true) {
      const std::string_view text = ahead(4);
      if (text.empty()) {
        return -1;
      }
      const Character next = character_at(text, 0);
      if (!is_space(next.code) && !text.starts_with(kByteOrderMark)) {
        return static_cast<unsigned char>(text[0]);
      }
      skip(next.size);
    }
  }

  /// Throws unless `text`, which starts on `line`, is UTF-8 without a NUL.
  void check(std::string_view text, Index line) const {
    for (std::size_t at = 0; at < text.size();) {
      if (static_cast<signed char>(text[at]) > 0) {
        line += text[at++] == '\n' ? 1 : 0;
        continue;
      }
      const Character character = character_at(text, at);
      if (character.code <= 0) {
        fail(where(line),
             character.code == 0
                 ? ": there is a NUL byte, as in UTF-16 with no byte-order mark; save it as UTF-8"
                 : ": not valid UTF-8; save the file as UTF-8, or set encoding to windows-1252 "
                   "if it is in that");
      }
      at += character.size;
    }
  }

 private:
  enum class Encoding { utf8, utf16_little, utf16_big, windows1252 };

  bool read_more() {
    constexpr Index kBlock = Index{1} << 16;
    const std::size_t kept = raw_.size();
    raw_.resize(kept + kBlock);
    raw_.resize(kept + file_.read_some(raw_.data() + kept, kBlock));
    return raw_.size() > kept;
  }

  /// Moves the whole characters of `raw_` to `text_`.
  void decode() {
    std::string decoded;
    std::string_view rest;
    bool valid = true;
    if (encoding_ == Encoding::windows1252) {
      constexpr std::u16string_view kFrom80 = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8DŽ\x8F\x90‘’“”•–—˜™š›œ\x9DžŸ";
      for (const unsigned char byte : raw_) {
        append_character(decoded, byte >= 0x80 && byte < 0xA0 ? kFrom80[byte - 0x80] : byte);
      }
    } else if (encoding_ != Encoding::utf8) {
      rest = raw_;
      valid = decode_utf16(rest, encoding_ == Encoding::utf16_big, decoded);
    }
    append(encoding_ == Encoding::utf8 ? raw_ : decoded);
    if (!valid || (ended_ && !rest.empty())) {
      fail(where(line_ + std::count(text_.begin(), text_.end(), '\n')),
           ": not valid UTF-16; save the file as UTF-8");
    }
    raw_.erase(0, raw_.size() - rest.size());
  }

  /// CRLF and CR become LF, even where a piece ends between the two.
  void append(std::string_view piece) {
    while (!piece.empty()) {
      piece.remove_prefix(after_return_ && piece[0] == '\n' ? 1 : 0);
      const std::size_t end = std::min(piece.find('\r'), piece.size());
      after_return_ = end < piece.size();
      text_.append(piece.substr(0, end)).append(after_return_ ? 1 : 0, '\n');
      piece.remove_prefix(after_return_ ? end + 1 : end);
    }
  }

  File file_;
  std::string name_;
  Encoding encoding_ = Encoding::utf8;
  std::string raw_;   // read, and not yet decoded
  std::string text_;  // decoded, and unread from at_ on
  std::size_t at_ = 0;
  Index line_ = 1;
  bool ended_ = false;
  bool after_return_ = false;
};

}  // namespace cohort::detail
