// One-step word problems, with +, −, × and ÷ in equal shares. No test problem has the two numbers
// of a training problem, in either order or under any operation.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/random.hpp"

namespace cohort::recipes {

inline constexpr std::string_view kSigns = "+-*/";

struct Sum {
  std::size_t operation;  // in kSigns
  Index a;
  Index b;
  Index answer;
};

struct WordProblem {
  std::string text;
  Sum sum;
};

// # and $ are the numbers, @ is a name and ~ a thing.
inline constexpr std::array<std::array<std::string_view, 4>, 4> kWordings{{
    {"@ has # ~ and gets $ more. How many ~ does @ have now?",
     "There are # ~ in one box and $ ~ in another. How many ~ are there in total?",
     "@ bought # ~ on Monday and $ ~ on Tuesday. How many ~ did @ buy altogether?",
     "A shelf holds # ~. @ adds $ more. How many ~ are on the shelf now?"},
    {"@ has # ~ and gives away $. How many ~ does @ have left?",
     "There are # ~ in a box. @ takes out $. How many ~ are left in the box?",
     "A shop had # ~ and sold $ of them. How many ~ remain?",
     "@ had # ~ but lost $. How many ~ does @ have now?"},
    {"@ has # boxes with $ ~ in each box. How many ~ does @ have in total?",
     "There are # rows of ~ with $ ~ in each row. How many ~ are there?",
     "Each of # children has $ ~. How many ~ do they have altogether?",
     "@ buys # packs of ~. Each pack has $ ~. How many ~ does @ buy?"},
    {"@ shares # ~ equally among $ friends. How many ~ does each friend get?",
     "@ splits # ~ equally between $ boxes. How many ~ go in each box?",
     "@ divides # ~ into $ equal groups. How many ~ are in each group?",
     "A teacher divides # ~ evenly between $ students. How many ~ does each student get?"},
}};
inline constexpr std::array kNames{"Anna", "Ben", "Chen", "Dana", "Emil", "Farah", "Gus", "Hana"};
inline constexpr std::array kThings{"apples", "pencils", "marbles", "books", "stickers", "cookies"};

/// x + y, x × y, or the inverse that gives x.
inline Sum sum_of(std::size_t operation, Index x, Index y) {
  const Index whole = operation < 2 ? x + y : x * y;
  return operation % 2 == 0 ? Sum{operation, x, y, whole} : Sum{operation, whole, y, x};
}

inline bool held_out(const Sum& sum) {
  return RandomStream().fork(std::min(sum.a, sum.b)).below(4, std::max(sum.a, sum.b)) == 0;
}

/// The sums of one operation on one side of the split: the addition table up to 20 + 20, the times
/// table up to 12 × 12 as far as 100, and their inverses.
inline std::vector<Sum> table_sums(std::size_t operation, bool test) {
  const Index largest = operation < 2 ? 20 : 12;
  std::vector<Sum> sums;
  for (Index x = 2; x <= largest; ++x) {
    for (Index y = 2; y <= largest; ++y) {
      const Sum sum = sum_of(operation, x, y);
      if (std::max(sum.a, sum.answer) <= 100 && held_out(sum) == test) {
        sums.push_back(sum);
      }
    }
  }
  return sums;
}

/// Sums that need a calculator: four digits with four, and three digits times two.
inline std::vector<Sum> large_sums(std::size_t operation, bool test) {
  const RandomStream stream = RandomStream().fork(operation);
  std::vector<Sum> sums;
  for (Index i = 0; i < 8000; i += 2) {
    const Sum sum =
        operation < 2
            ? sum_of(operation, 1000 + stream.below(4000, i), 1000 + stream.below(4000, i + 1))
            : sum_of(operation, 101 + stream.below(899, i), 13 + stream.below(87, i + 1));
    if (held_out(sum) == test) {
      sums.push_back(sum);
    }
  }
  return sums;
}

inline std::string fill_in(std::string_view wording, const Sum& sum, RandomStream stream) {
  std::string text;
  for (const char letter : wording) {
    text += letter == '#'   ? std::to_string(sum.a)
            : letter == '$' ? std::to_string(sum.b)
            : letter == '@' ? kNames[stream.below(kNames.size(), 0)]
            : letter == '~' ? kThings[stream.below(kThings.size(), 1)]
                            : std::string(1, letter);
  }
  return text;
}

/// `sums_of` is `table_sums` or `large_sums`.
inline std::vector<WordProblem> word_problems(decltype(table_sums)* sums_of, Index count,
                                              bool test) {
  const RandomStream stream(test ? 1 : 2);
  std::array<std::vector<Sum>, 4> sums;
  for (std::size_t operation = 0; operation < sums.size(); ++operation) {
    sums[operation] = sums_of(operation, test);
    cohort::shuffle(sums[operation], stream.fork(count + operation));
  }
  std::vector<WordProblem> problems;
  for (Index i = 0; i < count; ++i) {
    const Sum& sum = sums[i % 4][i / 4 % sums[i % 4].size()];
    problems.push_back({fill_in(kWordings[i % 4][stream.below(4, i)], sum, stream.fork(i)), sum});
  }
  return problems;
}

}  // namespace cohort::recipes
