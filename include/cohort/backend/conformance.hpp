// The conformance kit: checks a backend's three functions, and each op against its generic form.
// It needs no test framework.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "cohort/backend/conformance/cases.hpp"
#include "cohort/backend/serial.hpp"

namespace cohort {

struct ConformanceOptions {
  /// An output may differ by this many machine epsilons of its largest value.
  double tolerance = 256;
};

struct ConformanceFailure {
  std::string op;      ///< an op's name, or "allocate", "copy" or "for_each"
  std::string detail;  ///< the sizes, the output, and how it was wrong
};

struct ConformanceReport {
  Index checks = 0;
  std::vector<ConformanceFailure> failures{};

  bool passed() const { return failures.empty(); }

  /// A line for each op's first failure, then the counts.
  std::string summary() const {
    std::string text;
    for (auto failure = failures.begin(); failure != failures.end(); ++failure) {
      if (std::ranges::find(failures, failure->op, &ConformanceFailure::op) == failure) {
        text += concat(failure->op, ": ", failure->detail, '\n');
      }
    }
    return text + concat(checks - std::ssize(failures), " of ", checks, " checks passed");
  }
};

namespace detail {

struct CountVisit {
  View<Index> visits;

  COHORT_HOST_DEVICE void operator()(Index i) const {
    if (i >= 0 && i < visits.size()) {
      ++visits[i];
    }
  }
};

template <Backend B>
void check_three_functions(B& backend, ConformanceReport& report) {
  const auto expect = [&](bool holds, const char* op, const auto&... parts) {
    ++report.checks;
    if (!holds) {
      report.failures.push_back({op, concat(parts...)});
    }
    return holds;
  };
  for (const Index size : {1, 7, 1000, 100003}) {
    std::vector<Index> values(size + 1);
    std::iota(values.begin(), values.end(), 1);
    Buffer<Index> first = upload(backend, values);
    Buffer<Index> second = upload(backend, std::vector<Index>(size + 1));
    const auto address = reinterpret_cast<std::uintptr_t>(first.data());
    if (!expect(address % alignof(double) == 0 && first.data() != second.data(), "allocate",
                "two live blocks are the same, or are not aligned for double") ||
        !expect(download(backend, first) == values, "copy", size + 1,
                " values changed on the way to the backend and back")) {
      return;
    }
    cohort::copy(backend, view(second), view(first), Direction::within_backend);
    expect(download(backend, second) == values, "copy", size + 1,
           " values changed in a copy within the backend");

    backend.for_each(0, CountVisit{view(first)});
    backend.for_each(size, CountVisit{view(first)});
    const std::vector<Index> after = download(backend, first);
    Index i = 0;
    while (i < size && after[i] == values[i] + 1) {
      ++i;
    }
    expect(i == size && after[i] == values[i], "for_each", "with n = ", size, ", index ", i,
           " was visited ", after[i] - values[i], " times");
  }
}

inline void compare_observations(const std::vector<Observation>& found,
                                 const std::vector<Observation>& expected, double tolerance,
                                 ConformanceReport& report) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const std::vector<double>& wanted = expected[i].values;
    double largest = 0;
    for (const double value : wanted) {
      largest = std::max(largest, std::abs(value));
    }
    std::string problem = found[i].error;
    for (std::size_t j = 0; j < wanted.size() && problem.empty(); ++j) {
      if (!(std::abs(found[i].values[j] - wanted[j]) <= tolerance * largest)) {
        problem = concat("value ", j, " of ", found[i].output, " is ", found[i].values[j],
                         ", but the generic op gives ", wanted[j]);
      }
    }
    ++report.checks;
    if (!problem.empty()) {
      report.failures.push_back({found[i].op, concat("with ", found[i].setting, ": ", problem)});
    }
  }
}

}  // namespace detail

/// Runs every op of the model in `T` on the backend, on seeded inputs, and compares it with Serial.
/// Some ops read what the one before wrote, so mend the first failure first.
template <class T = float, Backend B>
ConformanceReport check_conformance(B& backend, const ConformanceOptions& options = {}) {
  ConformanceReport report;
  detail::check_three_functions(backend, report);
  if (report.passed()) {
    Serial serial;
    detail::compare_observations(detail::observe_ops<T>(backend), detail::observe_ops<T>(serial),
                                 options.tolerance * std::numeric_limits<T>::epsilon(), report);
  }
  return report;
}

}  // namespace cohort
