// The `matmul` workload, for us and for the peers alike.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "cohort/model/listing.hpp"
#include "figures.hpp"

namespace cohort::bench {

/// The numbers of rows: `--rows`, or else 1, 8, 32 and 512.
inline std::vector<Index> product_rows(Flags& flags) {
  const Index rows = flags.number("rows", 0, 0);
  require(rows <= 4096, "--rows is ", rows, "; it must be at most 4096");
  return rows > 0 ? std::vector{rows} : std::vector<Index>{1, 8, 32, 512};
}

/// Times `multiply(site, rows)` on each matrix of the model in turn, as a forward pass meets them,
/// so that a whole model passes through the cache between two uses of one. There is a figure for
/// each shape and number of rows, named OUTPUTSxINPUTS/ROWS.
template <class F>
std::vector<Figure> time_products(const ModelConfig& config, const std::vector<Index>& row_counts,
                                  double bytes_per_weight, const F& multiply) {
  const std::vector<detail::Site> sites = detail::sites_of(config);
  std::vector<Figure> figures;
  for (const Index rows : row_counts) {
    std::map<std::pair<Index, Index>, std::pair<double, double>> shapes;  // seconds and calls
    for (double total = 0; total < 0.1;) {
      for (const detail::Site& site : sites) {
        const double seconds = seconds_of([&] { multiply(site, rows); });
        auto& [sum, calls] = shapes[{site.outputs, site.inputs}];
        sum += seconds;
        ++calls;
        total += seconds;
      }
    }
    for (const auto& [shape, time] : shapes) {
      const auto weights = static_cast<double>(shape.first * shape.second);
      figures.push_back({concat(shape.first, 'x', shape.second, '/', rows),
                         time.first / time.second,
                         {2 * weights * static_cast<double>(rows), weights * bytes_per_weight}});
    }
  }
  return figures;
}

}  // namespace cohort::bench
