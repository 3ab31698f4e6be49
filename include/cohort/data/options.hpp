// How a file of rows is to be read, and which of its columns hold what.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cohort/data/dataset.hpp"
#include "cohort/data/row.hpp"

namespace cohort {

struct TableOptions {
  char delimiter = 0;  ///< 0 finds it, among comma, semicolon, tab and '|'.
  /// ',' turns a cell "1.234,5" into "1234.5", and '.' leaves cells alone. With 0, a file with
  /// semicolons has decimal commas, and a cell such as "1,234" in it is an error.
  char decimal = 0;
  /// The columns of prompts and answers, if their names are not the usual ones. They mark the
  /// header, and "[1, 2]" in them stays text, where in another column it becomes a list.
  std::vector<std::string> text_columns{};
  /// "enclosing": a quote that starts a cell encloses it, as Excel and pandas write. "literal":
  /// quotes are text, and each line is a row. "auto" tells which, and a doubt is an error.
  std::string quotes = "auto";
};

using RowOpener = std::function<Cursor<Row>(const std::filesystem::path&)>;

struct ReadOptions {
  std::string format{};  ///< jsonl, json, csv, tsv or parquet; empty goes by content and extension
  std::string encoding = "utf-8";  ///< or windows-1252; a byte-order mark overrules it
  std::string field{};             ///< the key of the rows, in a JSON object that has several lists
  TableOptions table{};
  RowOpener parquet{};  ///< `open_parquet` of data/parquet.hpp, which needs Arrow
};

/// Which field holds what. A name may reach into an object, as "reward_model.ground_truth" does,
/// and its case does not matter. A column that is left empty is looked for by its usual names;
/// "-" says that there is none.
struct Columns {
  std::string prompt{};
  std::string messages{};
  std::string text{};
  std::string tokens{};
  std::string system{};
  std::string answer{};
  std::string response{};
  std::string chosen{};
  std::string rejected{};
  std::string tools{};
  bool needs_prompt = true;  ///< false for rows that are only graded

  std::string context{};  ///< a passage that the question asks about
  std::string choices{};  ///< listed below the question, each with its letter
  std::string history{};  ///< earlier turns

  /// How an answer that is a number counts the choices: from "0", from "1", or "-" for not at all.
  std::string first_choice{};

  /// Columns, and fields of messages, that the model is not meant to see.
  std::vector<std::string> ignore{};

  /// The canonical row. It has exactly one of `prompt` (a string), `messages`, `text` and `tokens`
  /// (with `loss_mask`). Where there are any, it has `answer`, the list `tools`, and the replies
  /// `response`, `chosen` and `rejected`: each a string, or messages if it needs more than that.
  /// The row's own fields stay; one whose name is needed becomes `original_NAME`. Whatever could be
  /// meant in two ways is an error.
  Row operator()(Row row) const;
};

struct DatasetOptions {
  ReadOptions read{};
  Columns columns{};
  std::string preprocessor{};                 ///< as in `preprocessor_by_name`
  bool streaming = false;                     ///< otherwise every row is read and checked now
  std::function<void(const Row&)> on_read{};  ///< sees each row as the file has it
  bool keep_original = false;  ///< fills `Row::original`, at the cost of a second copy
};

}  // namespace cohort
