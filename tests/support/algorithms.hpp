// The backends that the algorithms are tested on, and the fixtures that the peers computed.
#pragma once

#include <string>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/eigen.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/io/experience_json.hpp"
#include "support/experiences.hpp"

namespace cohort::test {

inline Json algorithm_fixture(const std::string& name) {
  return read_json(COHORT_FIXTURES "/" + name + ".json");
}

/// The rows that a case of a fixture starts from.
inline Rows fixture_rows(const Json& fixture, const Json& one) {
  Rows rows;
  for (const Json& row : fixture["sets"][one["set"].get<std::string>()]) {
    rows.push_back(from_json_line(row.dump()));
  }
  return rows;
}

inline std::vector<double> doubles(const Json& list) {
  return list.get<std::vector<double>>();
}

}  // namespace cohort::test

#define COHORT_TEST_ON_EACH_BACKEND(name) \
  TEMPLATE_TEST_CASE(name, "", Serial, EigenBackend, Cpu, Strict)
