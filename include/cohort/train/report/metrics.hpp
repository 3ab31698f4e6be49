// A record of metrics is a JSON object: a `step`, and numbers under flat keys. A key may be absent
// or null in any record, and a step may have several records.
#pragma once

#include <cmath>

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail {

inline Index step_of(const Json& record) {
  constexpr Index kLast = 1'000'000'000'000'000;  // a double holds it exactly
  const auto step = field<Index>(record, "step", "a record of metrics");
  check_range("a record of metrics: 'step'", step, 0, kLast);
  return step;
}

/// Calls `visit(key, value)` for each finite number but the step.
template <class Visit>
void for_each_metric(const Json& record, Visit visit) {
  for (auto item = record.begin(); item != record.end(); ++item) {
    if (item->is_number() && item.key() != "step" && std::isfinite(item->get<double>())) {
      visit(item.key(), item->get<double>());
    }
  }
}

}  // namespace cohort::detail
