// Rows that share a task, a run or a step.
#pragma once

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "cohort/experience/experience.hpp"

namespace cohort {

enum class GroupBy {
  task,  ///< The same batch and task.
  run,   ///< The same batch, task and run.
  step,  ///< The same batch, task and step, across runs.
};

namespace detail {

inline ExperienceId group_key(ExperienceId id, GroupBy by) {
  id.run = by == GroupBy::run ? id.run : 0;
  id.step = by == GroupBy::step ? id.step : 0;
  return id;
}

inline std::vector<Index> real_rows(const std::vector<Experience>& rows) {
  std::vector<Index> real;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (!rows[i].placeholder) {
      real.push_back(i);
    }
  }
  return real;
}

}  // namespace detail

/// The indices of each group's real rows. Groups and rows keep the order in which they first come.
inline std::vector<std::vector<Index>> group(const std::vector<Experience>& rows, GroupBy by) {
  std::map<ExperienceId, std::size_t> places;
  std::vector<std::vector<Index>> groups;
  for (const Index i : detail::real_rows(rows)) {
    const auto place = places.emplace(detail::group_key(rows[i].id, by), groups.size()).first;
    groups.resize(places.size());
    groups[place->second].push_back(i);
  }
  return groups;
}

/// Each run's real rows, by rising step. A step that comes twice in a run is an error.
inline std::vector<std::vector<Index>> ordered_runs(const std::vector<Experience>& rows) {
  std::vector<std::vector<Index>> runs = group(rows, GroupBy::run);
  for (std::vector<Index>& run : runs) {
    std::ranges::sort(run, {}, [&](Index i) { return std::pair(rows[i].id.step, i); });
    for (std::size_t i = 1; i < run.size(); ++i) {
      const ExperienceId& id = rows[run[i]].id;
      require(id.step != rows[run[i - 1]].id.step, "row ", run[i], ": step ", id.step, " of run ",
              id.run, " is also row ", run[i - 1], "; give each attempt at a task its own run");
    }
  }
  return runs;
}

}  // namespace cohort
