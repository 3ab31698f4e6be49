// Attention on Cpu, over seeded caches whose sequences share their beginnings and drop what no
// window holds.
#include <algorithm>
#include <cmath>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/core/random.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {
namespace {

/// Each sequence goes on from some of the one before it, and its last tokens ask.
class SharedCache {
 public:
  explicit SharedCache(std::uint64_t seed) : stream_(seed) {
    const Index key_heads = 1 + below(2);
    in_.head_size = seed % 8 == 7 ? 256 : seed % 5 < 2 ? 4 + 6 * below(4) : 16 + 32 * below(2);
    in_.window = seed % 4 == 3 ? 0 : 1 + below(seed % 2 == 0 ? 300 : 40);
    in_.softcap = seed % 3 == 0 ? 2 : 0;
    const Index most_rows = below(2) == 0 ? 1 : 12;
    std::vector<Index> path;
    Index cached = 0;
    for (Index sequence = 0; sequence < 8; ++sequence) {
      const Index rows = 1 + below(most_rows);
      const Index length = std::ssize(path);
      path.resize(length - below(1 + (below(4) == 0 ? length : std::min<Index>(length, 20))));
      for (Index own = rows + below(path.empty() ? 400 : 20); own > 0; --own) {
        path.push_back(cached++);
      }
      spans_.push_back({rows_, rows, std::ssize(path) - rows, std::ssize(slots_)});
      slots_.insert(slots_.end(), path.begin(), path.end());
      rows_ += rows;
    }
    in_.keys = draw(keys_, cached, key_heads * in_.head_size);
    in_.values = draw(values_, cached, in_.keys.columns);
    in_.queries = draw(queries_, rows_, (1 + below(3)) * in_.keys.columns);
  }

  /// Some rows then see an infinite value, and their neighbours just miss it.
  void overflow() {
    const ops::AttentionSpan& span = spans_[below(8)];
    const Index edge = in_.window > 0 ? span.first_position + 1 - in_.window : span.first_position;
    values_[slots_[span.first_slot + std::max<Index>(edge, 0)] * in_.values.columns] = INFINITY;
  }

  template <class B>
  std::vector<float> together(B& backend) const {
    return attend(backend, spans_, in_.queries);
  }

  std::vector<float> one_by_one(Cpu& cpu) const {
    std::vector<float> all;
    for (const ops::AttentionSpan& span : spans_) {
      for (Index i = 0; i < span.rows; ++i) {
        const std::vector<float> own =
            attend(cpu, {{0, 1, span.first_position + i, span.first_slot}},
                   in_.queries.slice_rows(span.first_row + i, 1));
        all.insert(all.end(), own.begin(), own.end());
      }
    }
    return all;
  }

 private:
  Index below(Index bound) { return static_cast<Index>(stream_.below(bound, drawn_++)); }

  MatrixView<const float> draw(std::vector<float>& values, Index rows, Index columns) {
    values.resize(rows * columns);
    for (float& value : values) {
      value = static_cast<float>(4 * stream_.uniform(drawn_++) - 2);
    }
    return as_matrix(view(values), columns);
  }

  // Each row's output, then its log sums.
  template <class B>
  std::vector<float> attend(B& backend, const std::vector<ops::AttentionSpan>& spans,
                            MatrixView<const float> queries) const {
    constexpr Index kNowhere = Index{1} << 40;  // reading this slot's key ends the program
    std::vector<Index> slots = slots_;
    std::vector<Index> row_spans;
    for (Index i = 0; i < std::ssize(spans); ++i) {
      row_spans.insert(row_spans.end(), spans[i].rows, i);
      const Index dropped = in_.window > 0 ? spans[i].first_position + 1 - in_.window : 0;
      std::fill_n(slots.begin() + spans[i].first_slot, std::max<Index>(dropped, 0), kNowhere);
    }
    ops::AttentionInput<float> in = in_;
    in.queries = queries;
    in.spans = view(spans);
    in.row_spans = view(row_spans);
    in.slots = view(slots);
    std::vector<float> results(queries.rows * (queries.columns + in.heads()));
    const MatrixView<float> both = as_matrix(view(results), queries.columns + in.heads());
    run(backend, ops::Attention<float>{in, both.slice_columns(0, queries.columns),
                                       both.slice_columns(queries.columns, in.heads())});
    return results;
  }

  RandomStream stream_;
  std::uint64_t drawn_ = 0;
  ops::AttentionInput<float> in_;
  Index rows_ = 0;
  std::vector<ops::AttentionSpan> spans_;
  std::vector<Index> slots_;
  std::vector<float> queries_;
  std::vector<float> keys_;
  std::vector<float> values_;
};

}  // namespace

TEST_CASE("on Cpu, a row of attention has the same bits alone, and reads only its window") {
  Serial serial;
  Cpu one({.threads = 1});
  Cpu three({.threads = 3});
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    INFO("seed " << seed);
    SharedCache cache(seed);
    const std::vector<float> alone = cache.one_by_one(one);
    CHECK(relative_error(alone, cache.together(serial)) < 2e-6);
    CHECK((cache.together(one) == alone));
    CHECK((cache.together(three) == alone));

    cache.overflow();
    const std::vector<float> spoiled = cache.one_by_one(one);
    CHECK((spoiled != alone));
    CHECK(std::ranges::equal(cache.together(one), spoiled, [](float a, float b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
  }
}

}  // namespace cohort::test
