// The `process` command.
#include <algorithm>
#include <iostream>

#include "cohort/advantage/pipeline.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/io/experiences.hpp"
#include "commands.hpp"

namespace cohort::cli {

void process(const std::vector<std::string>& files, const std::vector<std::string>& ops) {
  Serial backend;
  const Pipeline pipeline = pipeline_by_name(backend, ops);
  std::vector<Experience> rows;
  for (const std::string& file : files) {
    std::ranges::move(read_experiences(file), std::back_inserter(rows));
  }
  const Metrics metrics = pipeline(rows);
  for (const Experience& row : rows) {
    std::cout << to_json_line(row) << '\n';
  }
  if (!std::cout.flush()) {
    fail<Error>("cannot write to standard output");
  }
  for (const auto& [name, value] : metrics) {
    if (value != 0) {
      std::cerr << concat(printable(name), ": ", value, "\n");
    }
  }
}

}  // namespace cohort::cli
