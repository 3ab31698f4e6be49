// A string whose every byte knows where it came from: the template, or one of its inputs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort::detail::jinja {

/// Whoever renders a template chooses the numbers of its inputs.
using Origin = std::uint32_t;

/// What the template wrote itself. Only such text may become a special token.
inline constexpr Origin kOwn = 0;

inline constexpr std::size_t kNowhere = std::string_view::npos;
inline constexpr std::size_t kLargestText = std::size_t{64} << 20;

/// Python's white space, which has four ASCII separators more than Unicode's.
inline bool is_white(std::int32_t code) {
  return is_space(code) || (code >= 0x1C && code <= 0x1F);
}

/// Valid UTF-8, in runs that each have one origin and hold whole characters.
class Text {
 public:
  struct Run {
    std::uint32_t begin;
    std::uint32_t end;
    Origin origin;
  };

  Text() = default;
  explicit Text(std::string_view bytes, Origin origin = kOwn) { add(bytes, origin); }

  std::string_view bytes() const { return bytes_; }
  std::string_view bytes(const Run& run) const { return bytes().substr(run.begin, length(run)); }
  std::size_t size() const { return bytes_.size(); }
  const std::vector<Run>& runs() const { return runs_; }
  std::size_t footprint() const { return size() + runs_.size() * sizeof(Run); }

  void add(std::string_view bytes, Origin origin = kOwn) {
    if (bytes.empty()) {
      return;
    }
    require(footprint() + bytes.size() <= kLargestText, "a text takes more than ",
            kLargestText >> 20, " MB");
    if (runs_.empty() || runs_.back().origin != origin) {
      runs_.push_back({static_cast<std::uint32_t>(size()), 0, origin});
    }
    bytes_ += bytes;
    runs_.back().end = static_cast<std::uint32_t>(size());
  }

  /// Adds a stretch of another text.
  void add(const Text& other, std::size_t begin = 0, std::size_t end = kNowhere) {
    for (auto run = other.run_at(begin); run != other.runs_.end() && begin < end; ++run) {
      add(other.bytes().substr(begin, std::min<std::size_t>(run->end, end) - begin), run->origin);
      begin = run->end;
    }
  }

  Text slice(std::size_t begin, std::size_t end = kNowhere) const {
    Text part;
    part.add(*this, begin, end);
    return part;
  }

  /// The first input that has a byte in this stretch, or kOwn.
  Origin origin_in(std::size_t begin, std::size_t end) const {
    for (auto run = run_at(begin); run != runs_.end() && run->begin < end; ++run) {
      if (run->origin != kOwn) {
        return run->origin;
      }
    }
    return kOwn;
  }

 private:
  static std::size_t length(const Run& run) { return run.end - run.begin; }

  std::vector<Run>::const_iterator run_at(std::size_t at) const {
    return std::partition_point(runs_.begin(), runs_.end(),
                                [at](const Run& run) { return run.end <= at; });
  }

  std::string bytes_;
  std::vector<Run> runs_;
};

/// Adds to `out` whatever `write(piece, code)` puts in `piece` for each character of `text`, with
/// that character's origin.
template <class Write>
void add_rewritten(Text& out, const Text& text, Write write) {
  std::string piece;
  for (const Text::Run& run : text.runs()) {
    piece.clear();
    for (std::size_t at = run.begin; at < run.end && piece.size() <= kLargestText;) {
      const Character character = character_at(text.bytes(), at);
      write(piece, character.code);
      at += character.size;
    }
    out.add(piece, run.origin);
  }
}

}  // namespace cohort::detail::jinja
