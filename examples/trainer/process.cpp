#include "process.hpp"

#include <iostream>

#include "cohort/advantage/pipeline.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/io/experiences.hpp"

namespace cohort::cli {

void process(const std::string& data_path, const std::vector<std::string>& ops) {
  Serial backend;
  const Pipeline pipeline = pipeline_by_name(backend, ops);
  std::vector<Experience> rows = read_experiences(data_path);
  const Metrics metrics = pipeline(rows);
  for (const Experience& row : rows) {
    std::cout << to_json_line(row) << '\n';
  }
  if (!std::cout.flush()) {
    fail<Error>("cannot write to standard output");
  }
  for (const auto& [name, value] : metrics) {
    if (value != 0) {
      std::cerr << concat(name, ": ", value, "\n");
    }
  }
}

}  // namespace cohort::cli
