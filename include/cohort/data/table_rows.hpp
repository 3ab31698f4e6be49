// Reads the rows of a CSV or TSV file one at a time.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/data/options.hpp"
#include "cohort/data/table_layout.hpp"
#include "cohort/data/table_quotes.hpp"
#include "cohort/data/text_reader.hpp"

namespace cohort {

namespace detail {

/// "-1.234,5" as "-1234.5"; a no-break space may stand for the point. Nothing, if `number` is not
/// a number written that way.
inline std::optional<std::string> with_decimal_point(std::string number) {
  for (const std::string_view space : {"\u00A0", "\u202F"}) {
    for (std::size_t at = 0; (at = number.find(space, at)) != std::string::npos;) {
      number.replace(at, space.size(), 1, '.');
    }
  }
  const std::size_t sign = number.starts_with('-') ? 1 : 0;
  std::string shape = number.substr(sign);
  std::replace_if(
      shape.begin(), shape.end(), [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  const std::size_t lead = std::min(shape.find_first_not_of('0'), shape.size());
  std::string_view rest = std::string_view(shape).substr(lead);
  while (lead <= 3 && rest.starts_with(".000") && number[sign] != '0') {
    rest.remove_prefix(4);
  }
  const bool has_fraction =
      rest.starts_with(",0") && rest.find_first_not_of('0', 1) == std::string_view::npos;
  if (lead == 0 || !(rest.empty() || has_fraction)) {
    return std::nullopt;
  }
  std::erase(number, '.');
  std::replace(number.begin(), number.end(), ',', '.');
  return number;
}

class TableRows {
 public:
  TableRows(std::shared_ptr<TextReader> reader, TableOptions options)
      : reader_(std::move(reader)), options_(std::move(options)) {
    require(options_.decimal == 0 || options_.decimal == '.' || options_.decimal == ',',
            "decimal is '", options_.decimal, "'; choose '.' or ','");
    require(options_.delimiter != '"' && options_.delimiter != '\n' && options_.delimiter != ' ',
            "the delimiter cannot be a quote, a space or a line end");
    require(is_among(options_.quotes, {"auto", "enclosing", "literal"}), "quotes is '",
            options_.quotes, "'; choose from auto, enclosing, literal");
    split_.literal_quotes = options_.quotes == "literal";
    find_header();
    if (const std::optional<TableRecord> header = next_record()) {
      read_header(*header);
    }
    if (options_.quotes == "auto") {
      const std::string_view sample = reader_->ahead(kSample).substr(0, kSample);
      judge_.emplace(options_.delimiter, columns_.size()).preview(sample, sample.size() < kSample);
    }
  }

  std::optional<Row> operator()() {
    while (const std::optional<TableRecord> record = next_record()) {
      if (!repeats_header(*record)) {
        return make_row(record->cells);
      }
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t kSample = std::size_t{1} << 18;

  struct Column {
    std::string name;
    bool is_text;
  };

  bool is_named(std::string_view name) const {
    return is_listed(column_key(name), options_.text_columns);
  }

  void find_header() {
    const std::string_view start = reader_->ahead(8);
    const std::size_t quote = start.starts_with('"') ? 1 : 0;
    if (start.size() > quote + 4 && column_key(start.substr(quote, 4)) == "sep=") {  // Excel's hint
      options_.delimiter = options_.delimiter != 0 ? options_.delimiter : start[quote + 4];
      reader_->take_line();
    }
    const std::string_view sample = reader_->ahead(kSample).substr(0, kSample);
    const auto is_known = [&](const std::string& name) {
      return is_named(name) || !usual_column(name).empty();
    };
    const TableLayout layout =
        find_layout(sample, options_.delimiter != 0 ? std::string{options_.delimiter} : ",\t;|",
                    split_, is_known, reader_->where(reader_->line()));
    options_.delimiter = layout.delimiter;
    reader_->check(sample.substr(0, layout.header_at), reader_->line());
    reader_->skip(layout.header_at);
  }

  void read_header(const TableRecord& header) {
    for (const std::string& cell : header.cells) {
      const std::string name(trim(cell, is_space));
      split_.trim_cells = split_.trim_cells || name != cell;
      for (const Column& column : columns_) {
        require(name.empty() || column.name != name, reader_->where(line_), ": the header has '",
                name, "' twice; rename one");
      }
      const std::string_view usual = usual_column(name);
      const bool is_text = !usual.empty() && !is_among(usual, {"messages", "tokens", "tools"});
      columns_.push_back({name, is_text || (usual.empty() && is_named(name))});
    }
    while (columns_.back().name.empty()) {
      columns_.pop_back();
    }
  }

  /// The next record that is not blank.
  std::optional<TableRecord> next_record() {
    while (!reader_->ahead(4).empty()) {
      if (reader_->ahead().starts_with(kByteOrderMark)) {
        reader_->skip(kByteOrderMark.size());
      }
      line_ = reader_->line();
      TableRecord record;
      const std::string_view text = reader_->take([&](std::string_view rest, bool is_all) {
        record = split_record(rest, options_.delimiter, split_);
        if (!is_all && record.size == rest.size()) {
          return std::optional<std::size_t>();
        }
        settle_quotes(record, rest.substr(0, record.size));
        return std::optional(record.size);
      });
      reader_->check(text, line_);
      if (record.fault != nullptr) {
        fail(reader_->where(line_), ": ", record.fault,
             "; if quotes are part of the text, set quotes to literal");
      }
      if (record.filled() > 0) {
        return record;
      }
    }
    return std::nullopt;
  }

  /// Reads `text` again if its quotes are stray ones, which leaves `record` as its first line.
  void settle_quotes(TableRecord& record, std::string_view text) {
    using Verdict = QuoteJudge::Verdict;
    const Verdict verdict = judge_ ? judge_->judge(record, text) : Verdict::enclosing;
    if (verdict == Verdict::doubtful) {
      fail(reader_->where(line_), ": a quote opens a cell that runs to line ",
           line_ + std::count(text.begin(), text.end() - 1, '\n'),
           ", but these lines also read as rows; set quotes to literal if they are rows, or to "
           "enclosing if they are one");
    }
    if (verdict == Verdict::literal) {
      record = split_record(text, options_.delimiter,
                            {.trim_cells = split_.trim_cells, .literal_quotes = true});
    }
  }

  /// As where two files were joined.
  bool repeats_header(const TableRecord& record) const {
    return record.cells.size() >= columns_.size() &&
           std::equal(columns_.begin(), columns_.end(), record.cells.begin(),
                      [](const Column& column, const std::string& cell) {
                        return column.name == trim(cell, is_space);
                      });
  }

  bool is_last() const {
    constexpr std::size_t kBlankTail = 256;
    const std::string_view rest = reader_->ahead(kBlankTail);
    return rest.size() < kBlankTail &&
           rest.find_first_not_of(concat("\n ", options_.delimiter)) == std::string_view::npos;
  }

  Row make_row(const std::vector<std::string>& cells) const {
    Row row = reader_->row_at(line_);
    if (cells.size() < columns_.size()) {
      fail(row.where(), ": the row has ", cells.size(), " of the header's ", columns_.size(),
           " cells; fill it in or remove it");
    }
    if (is_last() && is_among(column_key(cells[0]), {"total", "totals", "grand_total"})) {
      fail(row.where(),
           ": the last row looks like a spreadsheet's total; remove it, or move it up ",
           "if it is data");
    }
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (i < columns_.size() && !columns_[i].name.empty()) {
        set_parsed(row, columns_[i].name, value_of(cells[i], columns_[i].is_text), cells[i]);
      } else if (i > 0 && !trim(cells[i], is_space).empty()) {  // pandas writes its index first
        fail(row.where(), ": cell ", i + 1, ", ", excerpt(cells[i]), ", has no name in the header",
             "; name the column, or put quotes around a cell that holds the delimiter");
      }
    }
    return row;
  }

  Json value_of(const std::string& cell, bool is_text) const {
    Json value = embedded_json(cell);
    if (is_text ? is_message_list(value) : !value.is_null()) {
      return value;
    }
    const bool assumed = options_.decimal == 0 && options_.delimiter == ';';
    const std::size_t comma = cell.find(',');
    constexpr std::size_t kLongestNumber = 100;
    if (cell.size() > kLongestNumber || (!assumed && options_.decimal != ',')) {
      return cell;
    }
    const std::optional<std::string> number = with_decimal_point(cell);
    if (number && assumed) {
      const std::size_t mark = comma != std::string::npos ? comma : cell.find('.');
      const std::size_t sign = cell.starts_with('-') ? 1 : 0;
      require(mark == std::string::npos || mark + 4 != cell.size() || mark > sign + 3 ||
                  cell[sign] == '0',
              reader_->where(line_), ": the ", comma != std::string::npos ? "comma" : "point",
              " in '", cell, "' may mark decimals or thousands; set decimal to ',' or '.'");
    }
    return number.value_or(cell);
  }

  std::shared_ptr<TextReader> reader_;
  TableOptions options_;
  std::vector<Column> columns_;
  SplitOptions split_;  // as the header is typed, with spaces or without, so are the cells
  std::optional<QuoteJudge> judge_;
  Index line_ = 1;
};

}  // namespace detail
}  // namespace cohort
