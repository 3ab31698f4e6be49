// Deals a step's work out to data-parallel ranks.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "cohort/experience/group.hpp"
#include "cohort/experience/placeholders.hpp"

namespace cohort {
namespace detail {

/// The rank of each job. The dearest go first, each to the rank that has least, which keeps the
/// largest share within 4/3 of the best (Graham, 1969).
inline std::vector<int> balance(const std::vector<double>& costs, int ranks) {
  std::vector<std::size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t job) { return std::pair(-costs[job], job); });
  std::vector<double> loads(ranks);
  std::vector<int> owners(costs.size());
  for (const std::size_t job : order) {
    owners[job] = static_cast<int>(std::ranges::min_element(loads) - loads.begin());
    loads[owners[job]] += costs[job];
  }
  return owners;
}

}  // namespace detail

/// Each rank's rows. A group, which is the rows of one batch and task, stays whole, so its prompt
/// is computed once. Ranks get about equally many tokens, where a prefix shared with the group's
/// row before counts once, and a row's tokens count `weight(row)` times if that is given.
/// Placeholders then bring all to the same number of rows; those in `rows` are dropped.
inline std::vector<std::vector<Experience>> share_rows(
    const std::vector<Experience>& rows, int ranks,
    const std::function<double(const Experience&)>& weight = {}) {
  detail::check_at_least("share_rows: ranks", ranks, 1);
  check(rows);
  const std::vector<std::vector<Index>> groups = group(rows, GroupBy::task);
  std::vector<double> costs;
  for (const std::vector<Index>& members : groups) {
    double& cost = costs.emplace_back();
    View<const Token> before;
    for (const Index i : members) {
      const std::vector<Token>& tokens = rows[i].tokens;
      const auto fresh = tokens.end() - std::ranges::mismatch(tokens, before).in1;
      cost += static_cast<double>(fresh) * (weight ? weight(rows[i]) : 1);
      before = view(tokens);
    }
  }
  const std::vector<int> owners = detail::balance(costs, ranks);
  std::vector<std::vector<Experience>> shares(ranks);
  std::size_t most = 0;
  for (std::size_t g = 0; g < groups.size(); ++g) {
    for (const Index i : groups[g]) {
      shares[owners[g]].push_back(rows[i]);
    }
    most = std::max(most, shares[owners[g]].size());
  }
  for (std::vector<Experience>& share : shares) {
    if (share.size() < most) {
      share.resize(most, make_placeholder(rows[groups[0][0]]));
    }
  }
  return shares;
}

}  // namespace cohort
