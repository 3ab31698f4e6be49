// The interface of a decoder of compressed bytes.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>

namespace cohort::detail {

/// What one call of a decoder did.
struct Decoded {
  std::size_t read = 0;
  std::size_t written = 0;
  bool whole = false;  // the file may end here
  const char* fault = nullptr;
};

using Decoder = std::function<Decoded(std::string_view from, std::span<char> to)>;

}  // namespace cohort::detail
