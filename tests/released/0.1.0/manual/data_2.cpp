#include <iostream>

#include "cohort/data/load.hpp"
#include "cohort/data/rl_dataset.hpp"

struct Puzzle {
  cohort::Json row;
  cohort::Index episodes;
};

std::variant<Puzzle, cohort::Skip> to_puzzle(const cohort::Row& row,
                                             const cohort::GroupRequest& request) {
  if (!row.fields.contains("answer")) {
    return cohort::Skip{"no answer"};
  }
  return Puzzle{row.fields, request.size};
}

int main() {
  auto sets = cohort::make_rl_datasets<Puzzle>(cohort::load_dataset("puzzles.jsonl"), to_puzzle,
                                               {.group_size = 8, .test_fraction = 0.1});
  const std::vector<Puzzle> batch = sets.train.next();
  std::cout << sets.test.size() << " test groups; " << sets.train_skipped->summary() << '\n';
}
