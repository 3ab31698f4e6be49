// Writes metrics as TensorBoard's scalars.
//
// An event file is a series of records: a u64 length, its checksum, an Event message of protocol
// buffers, and that one's checksum. All numbers are little-endian.
#pragma once

#include <algorithm>
#include <bit>
#include <boost/crc.hpp>
#include <charconv>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "cohort/core/file.hpp"
#include "cohort/text/unicode.hpp"
#include "cohort/train/report/metrics.hpp"

namespace cohort {
namespace detail::events {

template <class Unsigned>
std::string fixed(Unsigned value) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof(value); ++i) {
    bytes += static_cast<char>(value >> (8 * i));
  }
  return bytes;
}

inline std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes += static_cast<char>(value | 0x80);
  }
  return bytes + static_cast<char>(value);
}

/// A field of a message that holds a string or another message.
inline std::string nested(int number, std::string_view bytes) {
  return concat(varint(number << 3 | 2), varint(bytes.size()), bytes);
}

/// CRC-32C, rotated and offset.
inline std::string checksum(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, ~0U, ~0U, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return fixed<std::uint32_t>(std::rotr<std::uint32_t>(crc.checksum(), 15) + 0xA282EAD8U);
}

inline std::string framed(std::string_view event) {
  const std::string length = fixed<std::uint64_t>(event.size());
  return concat(length, checksum(length), event, checksum(event));
}

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// The record of an Event: wall_time (1), step (2), and then `content`.
inline std::string record(Index step, std::string_view content) {
  const std::string time = fixed(std::bit_cast<std::uint64_t>(seconds_now()));
  return framed(concat('\x09', time, '\x10', varint(step), content));
}

/// Those of `record`'s records that are before `step`. A torn one ends the file.
inline std::string records_before(std::string_view file, Index step) {
  constexpr std::size_t kHead = 12;
  constexpr std::size_t kFrame = 16;
  constexpr std::size_t kStepAt = 10;
  std::string kept;
  while (file.size() >= kFrame) {
    std::uint64_t length = 0;
    for (int i = 7; i >= 0; --i) {
      length = length << 8 | static_cast<unsigned char>(file[i]);
    }
    const std::string_view event = file.substr(kHead, length);
    const std::string whole = framed(event);
    if (!file.starts_with(whole)) {
      break;
    }
    std::uint64_t its_step = 0;
    for (std::size_t i = 0; i < 9 && kStepAt + i < event.size(); ++i) {
      its_step |= static_cast<std::uint64_t>(event[kStepAt + i] & 0x7F) << (7 * i);
      if ((event[kStepAt + i] & 0x80) == 0) {
        break;
      }
    }
    kept += static_cast<Index>(its_step) < step ? whole : "";
    file.remove_prefix(whole.size());
  }
  return kept;
}

}  // namespace detail::events

/// Starts a new event file in a folder, which TensorBoard shows as one run.
class TensorBoardWriter {
 public:
  /// Whatever earlier writers left in `folder` for `first_step` and later is dropped. So a run that
  /// resumes after step N passes N + 1, and a fresh one 0.
  explicit TensorBoardWriter(const std::filesystem::path& folder, Index first_step = 0)
      : file_(next_file(folder, first_step), O_WRONLY | O_CREAT | O_EXCL | O_APPEND) {
    using namespace detail::events;
    // file_version (3), and a session_log (7) of START, at which a TensorBoard that is already
    // running forgets those steps too.
    file_.write(record(0, nested(3, "brain.Event:2")) + record(first_step, nested(7, "\x08\x01")));
  }

  /// Appends the finite numbers of a record of metrics.hpp, as floats, each tagged with its key.
  void add(const Json& metrics) const {
    using namespace detail::events;
    const Index step = detail::step_of(metrics);
    // A summary (5) has values (1), each with a tag (1) and a simple_value (2).
    std::string summary;
    detail::for_each_metric(metrics, [&](const std::string& key, double value) {
      const std::string bits = fixed(std::bit_cast<std::uint32_t>(static_cast<float>(value)));
      summary += nested(1, nested(1, detail::repair_utf8(key)) + '\x15' + bits);
    });
    file_.write(record(step, nested(5, summary)));
  }

 private:
  /// Trims our earlier files. TensorBoard reads by name, so the new one's must sort after theirs.
  static std::filesystem::path next_file(const std::filesystem::path& folder, Index first_step) {
    constexpr std::string_view kPrefix = "events.out.tfevents.";
    constexpr std::string_view kSuffix = ".cohort";
    detail::check_at_least("first_step", first_step, 0);
    make_folders(folder);
    std::error_code error;
    const std::filesystem::directory_iterator listing(folder, error);
    if (error) {
      detail::fail_on_path("list", folder, error.value());
    }
    auto stamp = static_cast<Index>(detail::events::seconds_now());
    for (const auto& path : std::vector<std::filesystem::path>(begin(listing), end(listing))) {
      const std::string name = path.filename().string();
      if (!name.starts_with(kPrefix) || !name.ends_with(kSuffix)) {
        continue;
      }
      Index earlier = 0;
      std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), earlier);
      stamp = std::max(stamp - 1, earlier) + 1;
      const std::string bytes = read_file(path);
      const std::string kept = detail::events::records_before(bytes, first_step);
      if (kept.empty() && ::unlink(path.c_str()) != 0) {
        detail::fail_on_path("remove", path);
      }
      if (!kept.empty() && kept != bytes) {
        write_file_atomically(path, kept);
      }
    }
    return folder / concat(kPrefix, stamp, kSuffix);
  }

  File file_;
};

}  // namespace cohort
