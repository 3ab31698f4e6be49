// Attention on one thread of Cpu, in CPU time: what a window saves, what a softcap costs, and the
// rate at each size of head.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <numeric>
#include <string>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/core/buffer.hpp"
#include "cohort/core/random.hpp"
#include "figures.hpp"

namespace {

using namespace cohort;

struct Shape {
  Index heads;
  Index key_heads;
  Index head_size;
  Index tokens;
  Index window = 0;
  float softcap = 0;
};

constexpr Shape kShapes[] = {
    {9, 3, 64, 256},        {9, 3, 64, 2048},       {16, 8, 128, 1024},        {8, 8, 96, 1024},
    {8, 1, 512, 1024},      {4, 1, 256, 2048},      {4, 1, 256, 8192},  // and with a window:
    {4, 1, 256, 2048, 512}, {4, 1, 256, 8192, 512}, {4, 1, 256, 8192, 512, 50}};

// Decoding takes one token of each of a group's replies to a prompt of `tokens`.
constexpr Index kReplies = 8;
constexpr Index kReplyTokens = 64;

/// The least of some runs.
template <class F>
double cpu_seconds(Index runs, const F& f) {
  double least = INFINITY;
  for (Index run = 0; run < runs; ++run) {
    const std::clock_t start = std::clock();
    f();
    least = std::min(least, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

void measure(Cpu& cpu, const Shape& shape, Index runs) {
  std::vector<Buffer<float>> held;
  const auto matrix = [&](Index rows, Index columns) {
    const View<float> values = view(held.emplace_back(cpu, rows * columns));
    const RandomStream stream(held.size());
    for (Index i = 0; i < values.size(); ++i) {
      values[i] = static_cast<float>(2 * stream.uniform(i) - 1);
    }
    return as_matrix(values, columns);
  };
  const Index tokens = shape.tokens;
  const Index width = shape.heads * shape.head_size;
  const Index key_width = shape.key_heads * shape.head_size;
  const MatrixView<float> keys = matrix(tokens + kReplies * kReplyTokens, key_width);
  const MatrixView<float> values = matrix(keys.rows, key_width);

  std::vector<Index> slots(kReplies * (tokens + kReplyTokens));
  std::vector<ops::AttentionSpan> replies;
  for (Index i = 0; i < kReplies; ++i) {
    replies.push_back({i, 1, tokens + kReplyTokens - 1, i * (tokens + kReplyTokens)});
    Index* const path = &slots[replies.back().first_slot];
    std::iota(path, path + tokens, 0);
    std::iota(path + tokens, path + tokens + kReplyTokens, tokens + i * kReplyTokens);
  }
  const ops::AttentionSpan prompt[] = {{0, tokens, 0, 0, tokens}};
  std::vector<Index> row_spans(tokens);
  const ops::AttentionInput<float> in{matrix(tokens, width),
                                      keys.slice_rows(0, tokens),
                                      values.slice_rows(0, tokens),
                                      shape.head_size,
                                      view(prompt),
                                      view(row_spans),
                                      view(slots),
                                      shape.window,
                                      0,
                                      shape.softcap};
  const ops::Attention<float> forward{in, matrix(tokens, width), matrix(tokens, shape.heads)};
  const ops::AttentionBackward<float> backward{in,
                                               forward.out,
                                               forward.log_sums,
                                               matrix(tokens, width),
                                               matrix(tokens, shape.heads),
                                               matrix(tokens, width),
                                               matrix(tokens, key_width),
                                               matrix(tokens, key_width)};

  std::vector<Index> reply_spans(kReplies);
  std::iota(reply_spans.begin(), reply_spans.end(), 0);
  const ops::Attention<float> decode{
      {matrix(kReplies, width), keys, values, shape.head_size, view(replies), view(reply_spans),
       view(slots), shape.window, 0, shape.softcap},
      matrix(kReplies, width),
      matrix(kReplies, shape.heads)};

  double product = 0;  // the operations of one product over the keys that are seen
  for (Index row = 0; row < tokens; ++row) {
    product += static_cast<double>(2 * width * in.in_window(row).size());
  }
  const double ahead = cpu_seconds(runs, [&] { run(cpu, forward); });
  const double back = cpu_seconds(runs, [&] { run(cpu, backward); });
  const double step = cpu_seconds(20 * runs, [&] { run(cpu, decode); });
  const std::string name = concat(shape.heads, "; ", shape.key_heads, "; ", shape.head_size, " | ",
                                  tokens, " | ", shape.window, " | ", shape.softcap);
  std::printf("| %s | %.1f (%.0f) | %.1f (%.0f) | %.0f |\n", name.c_str(), ahead * 1e3,
              2 * product / ahead / 1e9, back * 1e3, 5 * product / back / 1e9, step * 1e6);
}

}  // namespace

int main(int count, char** words) try {
  bench::Flags flags(words + 1, words + count);
  const Index runs = flags.number("runs", 3);
  flags.check_all_read();
  Cpu cpu({.threads = 1});
  std::printf(
      "%s\n| Heads; key heads; size | Tokens | Window | Softcap | Forward, ms (GFLOP/s) "
      "| Backward, ms (GFLOP/s) | Decoding, µs |\n|---|---|---|---|---|---|---|\n",
      cpu.description().c_str());
  for (const Shape& shape : kShapes) {
    measure(cpu, shape, runs);
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
