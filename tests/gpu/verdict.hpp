// How a section of test-gpu reports: a line for each check, and an exit status.
#pragma once

#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <string>

#include "cohort/core/error.hpp"

namespace cohort::test {

/// A section goes on after a failed check, so that one run on a rented machine tells all it can.
class Verdict {
 public:
  void expect(bool holds, const std::string& what) {
    std::printf("%s %s\n", holds ? "ok    " : "FAILED", what.c_str());
    failed_ = failed_ || !holds;
  }

  void at_most(const std::string& what, double value, double limit) {
    expect(value <= limit,
           concat(what, ": ", static_cast<float>(value), ", at most ", static_cast<float>(limit)));
  }

  bool failed() const { return failed_; }

 private:
  bool failed_ = false;
};

/// Thrown by a section that cannot run on this machine.
class Skipped : public Error {
 public:
  using Error::Error;
};

/// By name. Each is given the argument after its name, which may be empty.
using Sections = std::map<std::string, std::function<void(Verdict&, const std::string&)>>;

/// The `main` of a program of sections. It gives 0, 1 for a failure, 2 for bad arguments, or 77.
inline int run_section(const Sections& sections, int count, char** arguments) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);  // a crash must not lose the lines before it
  const auto section = sections.find(count == 2 || count == 3 ? arguments[1] : "");
  if (section == sections.end()) {
    std::printf("usage: %s SECTION [ARGUMENT], with one of the sections", arguments[0]);
    for (const auto& [name, work] : sections) {
      std::printf(" %s", name.c_str());
    }
    std::puts("");
    return 2;
  }
  Verdict verdict;
  try {
    section->second(verdict, count == 3 ? arguments[2] : "");
  } catch (const Skipped& reason) {
    std::printf("skipped: %s\n", reason.what());
    return 77;
  } catch (const std::exception& error) {
    verdict.expect(false, error.what());
  }
  return verdict.failed() ? 1 : 0;
}

}  // namespace cohort::test
