// Cuts a step's rows into micro-batches.
#pragma once

#include <algorithm>
#include <list>
#include <vector>

#include "cohort/experience/experience.hpp"
#include "cohort/train/update_options.hpp"

namespace cohort::detail {

using RowList = std::vector<const Experience*>;

inline std::vector<Experience> copy_rows(const RowList& rows) {
  std::vector<Experience> copies;
  copies.reserve(rows.size());
  for (const Experience* row : rows) {
    copies.push_back(*row);
  }
  return copies;
}

/// Orders rows by id and cuts them into lists of about `budget` tokens, counting a prefix shared
/// with the row before once. A task's rows stay together where they fit, so that their prompt is
/// computed once, and the two rows of a preference pair always do.
inline std::vector<RowList> cut_micro_batches(RowList rows, Index budget) {
  std::list by_id(rows.begin(), rows.end());  // its sort keeps the order of a pair
  by_id.sort([](const Experience* a, const Experience* b) { return a->id < b->id; });
  rows.assign(by_id.begin(), by_id.end());
  const auto same_task = [&](std::size_t a, std::size_t b) {
    return rows[a]->id.batch == rows[b]->id.batch && rows[a]->id.task == rows[b]->id.task;
  };
  const auto new_tokens = [&](std::size_t i) {
    const std::vector<Token>& tokens = rows[i]->tokens;
    return tokens.end() - std::ranges::mismatch(tokens, rows[i - 1]->tokens).in1;
  };

  std::vector<RowList> batches;
  Index used = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    bool cut = i == 0;
    if (!cut && rows[i]->preference != Preference::rejected) {
      Index wanted = new_tokens(i);
      const Index shared = std::ssize(rows[i]->tokens) - wanted;
      for (std::size_t j = i + 1; !same_task(i - 1, i) && j < rows.size() && same_task(i, j); ++j) {
        wanted += new_tokens(j);
      }
      cut = used + wanted > micro_batch_limit(budget, shared);
    }
    if (cut) {
      batches.emplace_back();
    }
    used = cut ? std::ssize(rows[i]->tokens) : used + new_tokens(i);
    batches.back().push_back(rows[i]);
  }
  return batches;
}

}  // namespace cohort::detail
