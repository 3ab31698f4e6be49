#include "service/common.hpp"

#include <fmt/chrono.h>
#include <openssl/rand.h>

namespace cohort::server {

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 200;
  return concat('\'', text.substr(0, kLongest), text.size() > kLongest ? "...'" : "'");
}

double steady_time() {
  return Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

double wall_time() {
  return Seconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string format_time(double wall) {
  const auto whole = static_cast<std::time_t>(wall);
  const auto milliseconds = static_cast<int>((wall - static_cast<double>(whole)) * 1000);
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:03}Z", fmt::gmtime(whole), milliseconds);
}

std::string to_hex(const unsigned char* bytes, std::size_t size) {
  std::string text;
  for (std::size_t i = 0; i < size; ++i) {
    text += fmt::format("{:02x}", bytes[i]);
  }
  return text;
}

std::string random_id() {
  unsigned char bytes[16];
  if (RAND_bytes(bytes, sizeof(bytes)) != 1) {
    fail<Error>("the system gives no random numbers");
  }
  return to_hex(bytes, sizeof(bytes));
}

std::uint64_t random_seed() {
  return std::stoull(random_id().substr(0, 16), nullptr, 16);
}

}  // namespace cohort::server
