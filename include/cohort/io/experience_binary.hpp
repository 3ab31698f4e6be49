// The binary form of experiences: compact, and checksummed field by field.
//
// A file is "COHORTXP", a u32 version, and then blocks. A block is a u64 count of bytes, the bytes,
// and the u32 CRC-32 of the counts and bytes of all blocks so far. The first block is the i64
// number of rows. Each row then has one of JSON for its small fields, and one for each array.
#pragma once

#include <bit>
#include <boost/crc.hpp>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/io/experience_json.hpp"

namespace cohort::detail {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

inline constexpr std::string_view kExperienceMagic = "COHORTXP";

template <class T>
std::string_view bytes_of(const T* values, std::size_t count = 1) {
  return {reinterpret_cast<const char*>(values), count * sizeof(T)};
}

/// Adds a block's count and bytes to the CRC-32 of zlib and PNG, and returns that so far.
inline std::uint32_t add_block(boost::crc_32_type& crc, std::string_view bytes) {
  const std::uint64_t size = bytes.size();
  crc.process_bytes(&size, sizeof(size));
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

/// Calls `visit(name, array)` for each array of a row, in the order of the format.
template <class Row, class Visit>
void visit_arrays(Row& row, Visit visit) {
  visit("tokens", row.tokens);
  visit("action_mask", row.action_mask);
  for (const FloatField& field : kFloatFields) {
    visit(field.name, row.*field.member);
  }
}

/// Gives the file's bytes to `out.write`, piece by piece.
template <class Writer>
void write_binary_experiences(Writer& out, const std::vector<Experience>& rows) {
  boost::crc_32_type crc;
  const auto block = [&](std::string_view bytes) {
    const std::uint64_t size = bytes.size();
    const std::uint32_t sum = add_block(crc, bytes);
    out.write(bytes_of(&size));
    out.write(bytes);
    out.write(bytes_of(&sum));
  };
  const auto version = static_cast<std::uint32_t>(kExperienceVersion);
  const Index count = std::ssize(rows);
  out.write(kExperienceMagic);
  out.write(bytes_of(&version));
  block(bytes_of(&count));
  for (const Experience& row : rows) {
    block(concat("{", json_members(row, false), "}"));
    visit_arrays(row, [&](std::string_view, const auto& values) {
      block(bytes_of(values.data(), values.size()));
    });
  }
}

/// Takes pieces off the front of a file. `what` names the piece in errors.
class BlockReader {
 public:
  explicit BlockReader(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  template <class T>
  T number(std::string_view what) {
    T value;
    std::memcpy(&value, take(sizeof(T), what).data(), sizeof(T));
    return value;
  }

  template <class T>
  void block(std::vector<T>& values, std::string_view what) {
    const auto size = number<std::uint64_t>(what);
    const std::string_view bytes = take(size, what);
    require(number<std::uint32_t>(what) == add_block(crc_, bytes) && size % sizeof(T) == 0, what,
            " is damaged: its checksum or size is wrong");
    values.resize(size / sizeof(T));
    bytes.copy(reinterpret_cast<char*>(values.data()), size);
  }

 private:
  std::string_view take(std::uint64_t size, std::string_view what) {
    require(size <= rest_.size(), what, " is cut short or damaged: it needs ", size,
            " bytes, but the file has ", rest_.size(), " left");
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }

  std::string_view rest_;
  boost::crc_32_type crc_;
};

/// `bytes` start with the magic word. Errors start with `file`.
inline std::vector<Experience> read_binary_experiences(std::string_view bytes,
                                                       std::string_view file) {
  BlockReader reader(bytes.substr(kExperienceMagic.size()));
  const std::string header = concat(file, ": the header");
  check_experience_version(reader.number<std::uint32_t>(header), file);
  std::vector<Index> count;
  reader.block(count, header);
  require(count.size() == 1 && count[0] >= 0, header, " does not hold a number of rows");

  std::vector<Experience> rows;
  for (Index i = 0; i < count[0]; ++i) {
    const std::string what = concat(file, ": row ", i);
    std::vector<char> small;
    reader.block(small, concat(what, ": the block of id, reward and info"));
    Experience row = read_members(parse_json({small.data(), small.size()}, what), what);
    visit_arrays(row, [&](std::string_view name, auto& values) {
      reader.block(values, concat(what, ": ", name));
    });
    check_read(row, i, file);
    rows.push_back(std::move(row));
  }
  require(reader.done(), file, ": there are bytes after the last of its ", count[0], " rows");
  return rows;
}

}  // namespace cohort::detail
