// Rows that share a task, a run or a step.
#pragma once

#include <map>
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

}  // namespace detail

/// The indices of each group's real rows. Groups and rows keep the order in which they first come.
inline std::vector<std::vector<Index>> group(const std::vector<Experience>& rows, GroupBy by) {
  std::map<ExperienceId, std::size_t> places;
  std::vector<std::vector<Index>> groups;
  for (Index i = 0; i < std::ssize(rows); ++i) {
    if (!rows[i].placeholder) {
      const auto [place, added] = places.emplace(detail::group_key(rows[i].id, by), groups.size());
      if (added) {
        groups.emplace_back();
      }
      groups[place->second].push_back(i);
    }
  }
  return groups;
}

}  // namespace cohort
