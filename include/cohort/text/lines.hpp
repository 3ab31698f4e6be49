// The lines of a stream, each as soon as it has come.
#pragma once

#include <functional>
#include <istream>
#include <optional>
#include <string>

#include "cohort/text/text_file.hpp"
#include "cohort/text/unicode.hpp"

namespace cohort {

/// Calls `take` for each line that is not blank, without its end. The text is decoded as
/// `read_text_file` would. A line may have up to 16 MB, and `name` stands in errors.
inline void for_each_line(std::istream& in, const std::string& name,
                          const std::function<void(const std::string&)>& take) {
  std::optional<detail::TextDecoder> decoder;
  std::string bytes;
  std::string text;
  Index number = 1;
  for (char byte = 0; in;) {
    while (in.get(byte) && (bytes += byte, byte != '\n')) {
      require(std::ssize(bytes) < 16 * kMegabyte, name, ", line ", number,
              ": it is longer than 16 MB");
    }
    (decoder ? *decoder : decoder.emplace(bytes, name)).decode(bytes, !in, text, number);
    text += in ? "" : "\n";
    for (std::size_t end = 0; (end = text.find('\n')) != std::string::npos; ++number) {
      const std::string line = text.substr(0, end);
      text.erase(0, end + 1);
      require(line.find('\0') == std::string::npos, name, ", line ", number,
              ": it has a NUL byte; give it as UTF-8");
      if (!detail::trim(line, detail::is_space).empty()) {
        detail::with_place([&] { take(line); }, name, ", line ", number, ": ");
      }
    }
  }
}

}  // namespace cohort
