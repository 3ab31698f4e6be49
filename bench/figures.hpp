// What the timed programs share: their flags, their figures, and the loop that answers speed.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#if defined(__GLIBC__)
#include <malloc.h>
#endif

#include "cohort/core/config.hpp"
#include "cohort/core/error.hpp"

namespace cohort::bench {

/// Flags of the form `--name value`.
class Flags {
 public:
  Flags(char** first, char** end) {
    for (; first != end; first += 2) {
      const std::string name = *first;
      require(name.starts_with("--") && end - first >= 2, "'", name,
              "' must be a flag with a value, such as --threads 2");
      values_[name.substr(2)] = first[1];
    }
  }

  std::string text(const std::string& name, const std::string& otherwise) {
    const auto given = values_.extract(name);
    return given ? given.mapped() : otherwise;
  }

  Index number(const std::string& name, Index otherwise, Index least = 1) {
    const std::string given = text(name, std::to_string(otherwise));
    std::istringstream in(given);
    Index value = 0;
    require(in >> value && in.eof() && value >= least, "--", name, " is '", given,
            "'; it must be a whole number, at least ", least);
    return value;
  }

  void check_all_read() const {
    if (!values_.empty()) {
      throw Error("--" + values_.begin()->first + " is no flag of this workload");
    }
  }

 private:
  std::map<std::string, std::string> values_;
};

/// The arithmetic and the reads from memory that a workload cannot do without.
struct Work {
  double flops = 0;
  double bytes = 0;
};

struct Figure {
  std::string name{};
  double seconds = 0;
  Work work{};
  std::map<std::string, double> notes{};
};

/// One run of a workload, which may have several cases.
using Run = std::function<std::vector<Figure>()>;

template <class F>
double seconds_of(const F& f) {
  const auto start = std::chrono::steady_clock::now();
  f();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// A line of /proc/self/status, in MB.
inline double megabytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key + ":")) {
      return std::stod(line.substr(key.size() + 1)) * 1024 / 1e6;
    }
  }
  throw Error("memory is read from /proc/self/status, which has no " + key);
}

inline void print_json(const std::vector<Figure>& figures) {
  const char* separator = "{";
  for (const Figure& figure : figures) {
    std::printf(R"(%s"%s": {"seconds": %g, "flops": %g, "bytes": %g)",
                std::exchange(separator, ", "), figure.name.c_str(), figure.seconds,
                figure.work.flops, figure.work.bytes);
    for (const auto& [name, value] : figure.notes) {
      std::printf(R"(, "%s": %g)", name.c_str(), value);
    }
    std::printf("}");
  }
  std::printf("}\n");
}

inline void print_text(const std::vector<Figure>& figures) {
  for (const Figure& figure : figures) {
    std::printf("%-24s %10.3f ms %7.1f GFLOP/s %6.1f GB/s", figure.name.c_str(),
                figure.seconds * 1e3, figure.work.flops / figure.seconds / 1e9,
                figure.work.bytes / figure.seconds / 1e9);
    for (const auto& [name, value] : figure.notes) {
      std::printf("  %s %.4g", name.c_str(), value);
    }
    std::printf("\n");
  }
}

/// Warms up, and prints `--runs` runs as text. With `--runs 0` it runs once for each line of its
/// input, and answers with a line of JSON. Working memory is the peak less what is resident now.
inline void serve(Flags& flags, const Run& run) {
  const Index runs = flags.number("runs", 3, 0);
  flags.check_all_read();
#if defined(__GLIBC__)
  malloc_trim(0);
#endif
  const double loading = megabytes("VmHWM");
  std::ofstream peak("/proc/self/clear_refs");
  require(!(peak << "5" << std::flush).fail(), "cannot reset the peak of resident memory");
  const double loaded = megabytes("VmRSS");
  const auto measure = [&] {
    std::vector<Figure> figures = run();
    const double most = megabytes("VmHWM");
    for (Figure& figure : figures) {
      figure.notes["peak_mb"] = std::max(most, loading);
      figure.notes["working_mb"] = most - loaded;
    }
    return figures;
  };
  if (runs > 0) {
    run();
  }
  for (Index i = 0; i < runs; ++i) {
    print_text(measure());
  }
  for (int letter = 0; runs == 0 && (letter = std::getchar()) != EOF;) {
    if (letter == '\n') {
      print_json(measure());
      std::fflush(stdout);
    }
  }
}

}  // namespace cohort::bench
