// Writes the quickstart's data: one-step word problems, with +, −, × and ÷ in equal shares.
//
//     example-word_problems FOLDER    writes FOLDER/train.jsonl and FOLDER/test.jsonl
//
// No test problem has the two numbers of a training problem, in either order or under any
// operation.
#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/random.hpp"

namespace {

using cohort::Index;
using cohort::RandomStream;

struct Sum {
  Index a;
  Index b;
  Index answer;
};

constexpr std::array<std::array<std::string_view, 4>, 4> kWordings{{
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
constexpr std::array kNames{"Anna", "Ben", "Chen", "Dana", "Emil", "Farah", "Gus", "Hana"};
constexpr std::array kThings{"apples", "pencils", "marbles", "books", "stickers", "cookies"};

/// The sums of one operation on one side of the split: the addition table up to 20 + 20, the times
/// table up to 12 × 12 as far as 100, and their inverses.
std::vector<Sum> sums_of(std::size_t operation, bool test) {
  const Index largest = operation < 2 ? 20 : 12;
  std::vector<Sum> sums;
  for (Index x = 2; x <= largest; ++x) {
    for (Index y = 2; y <= largest; ++y) {
      const Index whole = operation < 2 ? x + y : x * y;
      const Sum sum = operation % 2 == 0 ? Sum{x, y, whole} : Sum{whole, y, x};
      const RandomStream pair = RandomStream().fork(std::min(sum.a, sum.b));
      if (whole <= 100 && (pair.below(4, std::max(sum.a, sum.b)) == 0) == test) {
        sums.push_back(sum);
      }
    }
  }
  return sums;
}

std::string fill_in(std::string_view wording, const Sum& sum, RandomStream stream) {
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

bool write_problems(const std::filesystem::path& path, Index count, bool test) {
  const RandomStream stream(test ? 1 : 2);
  std::array<std::vector<Sum>, 4> sums;
  for (std::size_t operation = 0; operation < sums.size(); ++operation) {
    sums[operation] = sums_of(operation, test);
    cohort::shuffle(sums[operation], stream.fork(count + operation));
  }
  std::ofstream file(path);
  for (Index i = 0; i < count; ++i) {
    const Sum& sum = sums[i % 4][i / 4 % sums[i % 4].size()];
    const std::string_view wording = kWordings[i % 4][stream.below(4, i)];
    file << R"({"prompt": ")" << fill_in(wording, sum, stream.fork(i)) << R"(", "answer": )"
         << sum.answer << "}\n";
  }
  return file.flush().good();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: example-word_problems FOLDER\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  std::error_code ignored;
  std::filesystem::create_directories(folder, ignored);
  if (!write_problems(folder / "train.jsonl", 4000, false) ||
      !write_problems(folder / "test.jsonl", 200, true)) {
    std::fprintf(stderr, "cannot write the problems to %s\n", argv[1]);
    return 1;
  }
}
