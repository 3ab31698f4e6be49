// Reads a text file piece by piece, as UTF-8 with LF line ends, however it was saved.
#pragma once

#include <algorithm>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/data/files/input.hpp"
#include "cohort/data/row.hpp"
#include "cohort/text/text_file.hpp"

namespace cohort::detail {

class TextReader {
 public:
  /// A byte-order mark overrules `encoding`, which is "utf-8" or "windows-1252".
  explicit TextReader(const std::filesystem::path& path, std::string_view encoding = "utf-8")
      : file_(path), name_(file_.name()), decoder_(start(encoding)) {}

  const ByteSource& input() const { return file_; }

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
      decoder_.decode(raw_, ended_, text_, line_);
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
                 ? ": there is a NUL byte, as in UTF-32 or unmarked UTF-16; save it as UTF-8"
                 : ": not valid UTF-8; save the file as UTF-8, or set encoding to windows-1252 "
                   "if it is in that");
      }
      at += character.size;
    }
  }

 private:
  TextDecoder start(std::string_view encoding) {
    const std::string key = column_key(encoding);
    const bool windows = is_among(key, {"windows_1252", "cp1252"});
    require(windows || is_among(key, {"utf_8", "utf8"}), "unknown encoding '", encoding,
            "'; choose from utf-8, windows-1252");
    while (raw_.size() < 4 && read_more()) {
    }
    return {raw_, name_, windows ? "WINDOWS-1252" : "UTF-8"};
  }

  bool read_more() {
    constexpr Index kBlock = Index{1} << 16;
    const std::size_t kept = raw_.size();
    raw_.resize(kept + kBlock);
    raw_.resize(kept + file_.read_some(raw_.data() + kept, kBlock));
    return raw_.size() > kept;
  }

  ByteSource file_;
  std::string name_;
  std::string raw_;  // read, and not yet decoded
  TextDecoder decoder_;
  std::string text_;  // decoded, and unread from at_ on
  std::size_t at_ = 0;
  Index line_ = 1;
  bool ended_ = false;
};

}  // namespace cohort::detail
