// Reads the rows of a file: JSON Lines, JSON, CSV, TSV or Parquet. The name "-" is standard input.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "cohort/data/dataset.hpp"
#include "cohort/data/files/names.hpp"
#include "cohort/data/json_rows.hpp"
#include "cohort/data/table_rows.hpp"

namespace cohort {

namespace detail {

inline std::string find_format(const std::filesystem::path& path, TextReader& reader) {
  const std::string& name = reader.input().name();
  const std::string_view head = reader.ahead(512).substr(0, 512);
  for (const std::string_view magic : {"PK\x03\x04", "\xD0\xCF\x11\xE0"}) {
    require(!head.starts_with(magic), name,
            " is a workbook or an archive; save its rows as CSV or JSON Lines");
  }
  for (const std::string_view magic : {"ARROW1", "\xFF\xFF\xFF\xFF"}) {
    require(!head.starts_with(magic), name,
            " is in Arrow's own format, as save_to_disk writes it; save the rows with to_parquet "
            "or to_json");
  }
  require(head.find("ustar", 257) != 257 || head.find('\0') == head.npos, name,
          " is a tar archive; unpack it, and name its folder");
  require(!head.starts_with("version https://git-lfs"), name,
          " is a Git LFS pointer; fetch the file with git lfs pull");
  const std::string extension = column_key(unpacked_name(path).extension().string());
  if (head.starts_with("PAR1") || extension == ".parquet") {
    return "parquet";
  }
  const std::string_view text = trim_left(head, is_space);
  if (is_among(extension, {".jsonl", ".ndjson"})) {
    return text.starts_with('[') || text.starts_with("{\n") ? "json" : "jsonl";
  }
  // A table's title may open with a bracket too, but no quote or brace follows that.
  const bool opens = text.starts_with('[') || text.starts_with('{');
  const bool is_json = opens && trim_left(text.substr(1), is_space).find_first_of("\"{}]") == 0;
  return is_json || extension == ".json" ? "json" : "csv";
}

}  // namespace detail

/// One pass over a file or a pipe, holding one row at a time. A bad row is an error that gives the
/// file, the line and the cause. Gzip and Zstandard are unpacked. A table's cells are strings, but
/// for JSON lists and objects.
inline Cursor<Row> open_rows(const std::filesystem::path& path, const ReadOptions& options = {}) {
  const auto reader = std::make_shared<detail::TextReader>(path, options.encoding);
  const std::string& name = reader->input().name();
  const std::string format =
      options.format.empty() ? detail::find_format(path, *reader) : options.format;
  if (format == "json" || (options.format.empty() && format == "jsonl" && !options.field.empty())) {
    return detail::JsonRows(reader, options.field);
  }
  require(options.field.empty(), "field is '", options.field, "', but ", name,
          " is not a JSON document; leave field out");
  if (format == "jsonl") {
    return [reader] { return detail::next_json_line(*reader); };
  }
  if (format == "parquet") {
    require(reader->input().is_plain_file(), name,
            " is Parquet, which is read from its end; save it as a file, and do not compress that");
    require(options.parquet != nullptr, name,
            " is Parquet, and this program was built without Apache Arrow; run cmake/setup.sh run "
            "and build again, or convert the file: pandas.read_parquet(path)"
            ".to_json('rows.jsonl', orient='records', lines=True)");
    return options.parquet(path);
  }
  require(format == "csv" || format == "tsv", "unknown format '", format,
          "'; choose from jsonl, json, csv, tsv, parquet");
  TableOptions table = options.table;
  if (format == "tsv" && table.delimiter == 0) {
    table.delimiter = '\t';
  }
  return detail::TableRows(reader, std::move(table));
}

/// The rows of a file as a stream, which opens the file again for each pass.
inline Dataset<Row> stream_rows(const std::filesystem::path& path,
                                const ReadOptions& options = {}) {
  return Dataset<Row>::stream([path, options, opened = std::make_shared<std::atomic<bool>>()] {
    std::error_code missing;
    const bool is_pipe = path == kStandardInput || std::filesystem::is_fifo(path, missing);
    require(!opened->exchange(true) || !is_pipe, detail::input_name(path),
            " is a pipe, and cannot be read twice; save it to a file");
    return open_rows(path, options);
  });
}

inline std::vector<Row> read_rows(const std::filesystem::path& path,
                                  const ReadOptions& options = {}) {
  return stream_rows(path, options).to_vector();
}

}  // namespace cohort
