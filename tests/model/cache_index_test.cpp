// Which rows of a layer with a window the cache gives up, and which it leaves to be found.
#include "cohort/cache/cache_index.hpp"

#include <numeric>

#include "support/catch.hpp"

namespace cohort::test {

/// A window of 4, and sequences whose tokens count up from their first.
struct IndexFixture {
  detail::CacheIndex index{1000, {{4, 100}}};

  /// Takes a path to this length, a token a step. Returns how far the cache took it at once.
  Index advance(detail::CachePath& path, Token first, Index length) {
    std::vector<Token> tokens(length);
    std::iota(tokens.begin(), tokens.end(), first);
    index.catch_up(path, view(tokens));
    const Index resumed = path.size();
    while (path.size() < length) {
      index.append(path, tokens[path.size()]);
      index.slide(path);
    }
    return resumed;
  }

  Index run(Token first, Index length) {
    detail::CachePath path{.prompt = length};
    const Index resumed = advance(path, first, length);
    index.release(path);
    return resumed;
  }

  Index rows() const { return index.extent(4).rows; }
};

TEST_CASE_METHOD(IndexFixture, "a running sequence holds its prompt's window when room is short") {
  index = {1000, {{4, 1}}};
  detail::CachePath path{.prompt = 10};
  advance(path, 0, 30);
  CHECK(rows() == 3 + 4);
  CHECK(run(0, 10) == 10);
}

TEST_CASE_METHOD(IndexFixture, "where a sequence ended stays, though another has passed there") {
  detail::CachePath longer{.prompt = 30};
  advance(longer, 0, 10);
  CHECK(run(0, 10) == 10);
  advance(longer, 0, 30);
  CHECK(run(0, 12) == 10);
}

TEST_CASE_METHOD(IndexFixture, "when room is short, the window that ended first goes first") {
  index = {1000, {{4, 8}}};
  for (const Token first : {100, 200, 300}) {
    run(first, 10);
  }
  CHECK(rows() == 8);
  CHECK(run(300, 10) == 10);
  CHECK(run(100, 10) == 0);
}

TEST_CASE_METHOD(IndexFixture, "rows go with their slots, whether those are dropped or evicted") {
  SECTION("dropped") {
    for (const Index length : {10, 20, 30}) {
      run(0, length);
      index.drop(detail::Root::base);
    }
    CHECK(rows() == 4);
  }
  SECTION("evicted") {
    index = {30, {{4, 100}}};
    for (Token first = 0; first < 1000; first += 100) {
      run(first, 30);
    }
    CHECK(rows() <= 3 + 4);
  }
}

}  // namespace cohort::test
