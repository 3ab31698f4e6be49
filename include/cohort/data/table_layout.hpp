// Splits CSV and TSV into cells (RFC 4180), and finds the delimiter and the header.
#pragma once

#include <algorithm>
#include <list>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/data/row.hpp"

namespace cohort::detail {

/// One row of a table, which may span lines.
struct TableRecord {
  std::vector<std::string> cells{};
  std::size_t size = 0;         ///< in bytes, with its line end
  const char* fault = nullptr;  ///< why it is malformed
  bool doubled_quote = false;   ///< a quoted cell holds a quote
  bool bare_quote = false;      ///< a cell that is not quoted holds one

  Index filled() const {
    return std::count_if(cells.begin(), cells.end(),
                         [](const std::string& cell) { return !trim(cell, is_space).empty(); });
  }
};

/// Appends the quoted text that opens at `at`. Returns the place after it, or npos.
inline std::size_t unquote(std::string_view text, std::size_t at, std::string& cell) {
  while (true) {
    const std::size_t close = text.find('"', at + 1);
    if (close == std::string_view::npos) {
      return close;
    }
    cell += text.substr(at + 1, close - at - 1);
    at = close + 1;
    if (at == text.size() || text[at] != '"') {
      return at;
    }
    cell += '"';
  }
}

struct SplitOptions {
  bool trim_cells = false;      ///< removes the spaces around cells that are not quoted
  bool literal_quotes = false;  ///< a quote is a character like any other
};

/// The record that `text` starts with. If its size is all of `text`, it may go on after that.
inline TableRecord split_record(std::string_view text, char delimiter, SplitOptions options = {}) {
  const std::string ends{delimiter, '\n'};
  TableRecord record;
  for (std::size_t at = 0;;) {
    std::size_t end = std::min(text.find_first_of(ends, at), text.size());
    const std::string_view plain = text.substr(at, end - at);
    std::string cell(options.trim_cells ? trim(plain, is_space) : plain);
    bool bare_quote = plain.find('"') != std::string_view::npos;
    const std::size_t first = text.find_first_not_of(' ', at);
    if (!options.literal_quotes && first < end && text[first] == '"') {
      std::string quoted;
      const std::size_t close = unquote(text, first, quoted);
      const std::size_t after = std::min(text.find_first_not_of(' ', close), text.size());
      if (close == std::string_view::npos) {
        record.fault = "a quote that opens a cell is never closed";
        end = text.size();
      } else if (after == text.size() || text[after] == delimiter || text[after] == '\n') {
        cell = std::move(quoted);
        record.doubled_quote = record.doubled_quote || cell.find('"') != std::string::npos;
        bare_quote = false;
        end = after;
      } else if (delimiter != '\t' || close > end) {  // TSV is often written with no quoting
        record.fault = "text follows a cell's closing quote; write a quote inside a cell twice";
        end = std::min(text.find('\n', after), text.size());
      }
    }
    record.bare_quote = record.bare_quote || bare_quote;
    record.cells.push_back(std::move(cell));
    at = end + 1;
    if (end == text.size() || text[end] == '\n') {
      record.size = std::min(at, text.size());
      return record;
    }
  }
}

/// How the start of a file reads with one delimiter.
struct TableLayout {
  char delimiter = ',';
  std::size_t header_at = 0;  ///< in bytes
  /// The header's known names, whether it has several cells, and the records that are as wide.
  std::tuple<Index, bool, Index> score{};
};

/// The header is the first record with a name that `is_known`. Failing that, it is the first that
/// is about as full as most, since a title has fewer cells.
template <class IsKnown>
TableLayout try_layout(std::string_view sample, char delimiter, SplitOptions options,
                       const IsKnown& is_known) {
  constexpr std::size_t kRecords = 40;
  std::vector<TableRecord> records;
  std::vector<std::size_t> starts;
  for (std::size_t at = 0; at < sample.size() && records.size() < kRecords;) {
    TableRecord record = split_record(sample.substr(at), delimiter, options);
    const std::size_t start = std::exchange(at, at + record.size);
    if (record.filled() > 0) {
      records.push_back(std::move(record));
      starts.push_back(start);
    }
  }
  if (records.empty()) {
    return {delimiter, 0, {}};
  }
  const auto known = [&](const TableRecord& record) {
    return std::count_if(record.cells.begin(), record.cells.end(), is_known);
  };
  const TableRecord& typical = records[records.size() / 2];
  auto header = std::find_if(records.begin(), records.end(), [&](const TableRecord& record) {
    return record.cells.size() >= typical.cells.size() &&
           record.filled() >= std::min<Index>(typical.filled(), 2);
  });
  auto named = std::find_if(records.begin(), records.end(), known);
  if (named != records.end() && named->filled() == 1) {  // it may be a title, such as "Problem"
    const auto better = std::find_if(named, records.end(),
                                     [&](const TableRecord& record) { return known(record) > 1; });
    named = better == records.end() ? named : better;
  }
  // Below a full header, one known word is more likely a cell of data.
  if (named != records.end() &&
      (named <= header || known(*named) > 1 || named->filled() > header->filled())) {
    header = named;
  }
  const Index as_wide = std::count_if(header, records.end(), [&](const TableRecord& record) {
    return record.fault == nullptr && record.cells.size() == header->cells.size();
  });
  return {delimiter,
          starts[header - records.begin()],
          {known(*header), header->cells.size() > 1, as_wide}};
}

/// The layout that reads best, among `delimiters`. `where` opens the error if two read as well.
template <class IsKnown>
TableLayout find_layout(std::string_view sample, std::string_view delimiters, SplitOptions options,
                        const IsKnown& is_known, std::string_view where) {
  std::list<TableLayout> layouts;
  for (const char delimiter : delimiters) {
    layouts.push_back(try_layout(sample, delimiter, options, is_known));
  }
  layouts.sort([](const TableLayout& a, const TableLayout& b) { return a.score > b.score; });
  const TableLayout best = layouts.front();
  layouts.pop_front();
  if (!layouts.empty() && best.score == layouts.front().score && std::get<1>(best.score)) {
    const auto name = [](char letter) { return letter == '\t' ? "tab" : concat("'", letter, "'"); };
    fail(where, ": cells may be separated by ", name(best.delimiter), " or by ",
         name(layouts.front().delimiter), "; set delimiter");
  }
  return best;
}

}  // namespace cohort::detail
