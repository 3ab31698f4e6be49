// From a file to a dataset of canonical rows, in one call.
#pragma once

#include <filesystem>
#include <string>
#include <utility>

#include "cohort/data/fingerprint.hpp"
#include "cohort/data/preprocess.hpp"
#include "cohort/data/read.hpp"

namespace cohort {

inline Dataset<Row> load_dataset(const std::filesystem::path& path, DatasetOptions options = {}) {
  const Columns& columns = options.columns;
  for (const std::string& name :
       {columns.prompt, columns.messages, columns.text, columns.tokens, columns.system,
        columns.answer, columns.response, columns.chosen, columns.rejected, columns.context}) {
    if (!name.empty() && name != "-") {
      options.read.table.text_columns.push_back(name);
    }
  }
  const Dataset<Row> rows =
      stream_rows(path, options.read)
          .map([see = options.on_read, keep = options.keep_original,
                prepare = preprocessor_by_name(options.preprocessor, columns)](Row row) {
            if (see) {
              see(row);
            }
            row.original = keep ? row.fields : Json();
            return prepare(std::move(row));
          });
  return options.streaming ? rows : rows.in_memory();
}

}  // namespace cohort
