#include <numeric>

#include "cohort/data/mix.hpp"
#include "cohort/data/pack.hpp"
#include "cohort/data/rl_dataset.hpp"
#include "support/catch.hpp"

namespace cohort::test {

using Numbers = std::vector<Index>;

Dataset<Index> counting(Index size, bool streamed = false) {
  const auto numbers = Dataset<Index>::lazy(size, [](Index index) { return index; });
  return streamed ? numbers.streamed() : numbers;
}

Numbers dealt(Loader<Index>& loader, Index batches) {
  Numbers all;
  for (Index batch = 0; batch < batches; ++batch) {
    const Numbers share = loader.next();
    all.insert(all.end(), share.begin(), share.end());
  }
  return all;
}

Numbers in_order(Numbers numbers) {
  std::sort(numbers.begin(), numbers.end());
  return numbers;
}

TEST_CASE("map, filter and slice agree on indexed datasets and streams") {
  const bool streamed = GENERATE(false, true);
  Index calls = 0;
  const auto squares = counting(10, streamed).map([&](Index n) { return ++calls, n * n; });
  CHECK(calls == 0);
  const auto odd = squares.filter([](Index n) { return n % 2 == 1; });
  CHECK(odd.size() == (streamed ? std::nullopt : std::optional<Index>(5)));
  CHECK(odd.slice(1, 3).to_vector() == Numbers{9, 25});
  CHECK(odd.slice(3).to_vector() == Numbers{49, 81});
  CHECK(odd.slice(7, 9).to_vector().empty());
  CHECK(odd.in_memory().at(4) == 81);
  CHECK_THAT(error_of([&] { odd.at(5); }), contains(streamed ? "no index" : "no item 5"));
  CHECK_THAT(error_of([&] { odd.slice(2, 1); }), contains("slice"));
}

TEST_CASE("a mix follows its weights, and is the same as a stream") {
  const std::vector parts{counting(3000), counting(100).map([](Index n) { return -1 - n; })};
  CHECK(mix<Index>({counting(2), counting(0), counting(1, true)}).to_vector() == Numbers{0, 1, 0});
  for (const bool repeat : {false, true}) {
    const MixOptions options{.weights = {3, 1}, .repeat = repeat, .seed = 5};
    const Numbers mixed = mix(parts, options).to_vector();
    CHECK(mix<Index>({parts[0].streamed(), parts[1]}, options).to_vector() == mixed);
    const auto second = std::count_if(mixed.begin(), mixed.end(), [](Index n) { return n < 0; });
    CHECK((repeat ? std::ssize(mixed) - second == 3000 : second == 100));
    CHECK(std::abs(static_cast<double>(second) / static_cast<double>(mixed.size()) - 0.25) < 0.05);
  }
  CHECK_THAT(error_of([&] { mix(parts, {.weights = {1}}); }), contains("2 datasets but 1"));
  CHECK_THAT(error_of([&] { mix(parts, {.weights = {1, 0}}); }), contains("positive"));
  CHECK_THAT(error_of([&] { mix<Index>({counting(0)}, {.weights = {1}}); }), contains("empty"));
}

TEST_CASE("packs hold every item once, within the budget, and are nearly full") {
  const bool streamed = GENERATE(false, true);
  const auto length = [](Index item) { return 1 + RandomStream(3).below(60, item); };
  const auto packs = pack(counting(1000, streamed), length, {.max_tokens = 100});
  CHECK(packs.size().has_value() == !streamed);
  Numbers items;
  Index unused = 0;
  for (const Numbers& one : packs.to_vector()) {
    Index room = 100;
    for (const Index item : one) {
      room -= length(item);
      items.push_back(item);
    }
    REQUIRE(room >= 0);
    unused += room;
  }
  CHECK(in_order(items) == counting(1000).to_vector());
  CHECK(unused < 1000);
  CHECK_THAT(error_of([&] { pack(counting(200, streamed), std::identity(), {150}).to_vector(); }),
             contains("a pack holds 150"));
}

TEST_CASE("a loader visits each item once an epoch, in an order that only the seed sets") {
  const auto items = counting(24, GENERATE(false, true));
  LoaderOptions options{.batch_size = 8, .seed = 1, .shuffle_buffer = 6};
  Loader loader(items, options);
  const Numbers first = dealt(loader, 3);
  const Numbers second = dealt(loader, 3);
  CHECK(loader.state().at("epoch") == 1);
  CHECK(in_order(first) == items.to_vector());
  CHECK(in_order(second) == items.to_vector());
  CHECK(first != second);
  Loader other_seed(items, {.seed = 2, .shuffle_buffer = 6});
  CHECK(dealt(other_seed, 3) != first);
  Loader unshuffled(items, {.shuffle = false});
  CHECK(dealt(unshuffled, 3) == items.to_vector());

  Numbers joined;
  options.batch_size = 24;
  options.ranks = 5;
  for (options.rank = 0; options.rank < 5; ++options.rank) {
    const Numbers share = Loader(items, options).next();
    CHECK((share.size() == 4 || share.size() == 5));
    joined.insert(joined.end(), share.begin(), share.end());
  }
  CHECK(joined == first);
  CHECK_THAT(error_of([&] { Loader(items, options).next(); }), contains("rank is 5"));
  CHECK_THAT(error_of([&] { Loader(items.slice(0, 0)).next(); }), contains("no rows"));
}

TEST_CASE("a loader resumes exactly after any batch") {
  const auto items = counting(10, GENERATE(false, true));
  const LoaderOptions options{.batch_size = 4, .seed = ~std::uint64_t{0}, .shuffle_buffer = 3};
  for (Index done = 0; done < 8; ++done) {
    Loader unbroken(items, options);
    dealt(unbroken, done);
    Loader resumed(items, options);
    resumed.restore(Json::parse(unbroken.state().dump()));
    CHECK(dealt(resumed, 6) == dealt(unbroken, 6));
    CHECK(resumed.state() == unbroken.state());
  }
  for (const char* key : {"version", "seed", "rows", "offset"}) {
    Loader loader(items, options);
    Json state = loader.state();
    state[key] = 99;
    CHECK_THAT(error_of([&] { loader.restore(state), loader.next(); }), contains("99"));
  }
}

TEST_CASE("a loader that fails to read loses no items") {
  const bool streamed = GENERATE(false, true);
  Index calls = 0;
  Loader failing(counting(20, streamed).map([&](Index n) {
    require(++calls != 3, "not now");
    return n;
  }));
  Loader sound(counting(20, streamed));
  CHECK(error_of([&] { failing.next(); }) == "not now");
  CHECK(dealt(failing, 4) == dealt(sound, 4));
}

struct RequestedGroup {
  Index line = 0;
  Index size = 0;
  std::size_t messages = 0;
};

RlDatasets<RequestedGroup> groups_of(const Dataset<Index>& lines, const RlDatasetOptions& options) {
  return make_rl_datasets<RequestedGroup>(
      lines.map([](Index line) {
        return Row{{{"prompt", concat("q", line)}}, line, "a.csv"};
      }),
      [](const Row& row, const GroupRequest& request) -> std::variant<RequestedGroup, Skip> {
        if (row.line % 5 == 0) {
          return Skip{"too long"};
        }
        return RequestedGroup{row.line, request.size, row.fields.value("messages", Json()).size()};
      },
      options);
}

TEST_CASE("a split shares no row, and counts each skipped row once") {
  const RlDatasetOptions options{.loader = {.batch_size = 100},
                                 .group_size = 4,
                                 .test_fraction = 0.25,
                                 .prefix = R"([{"role": "system", "content": "s"}])"_json};
  std::vector<std::set<Index>> held_out;
  for (const bool streamed : {false, true}) {
    auto sets = groups_of(counting(40, streamed), options);
    std::set<Index> lines;
    for (const RequestedGroup& group : sets.train.next()) {
      REQUIRE((group.size == 4 && group.messages == 2));
      lines.insert(group.line);
    }
    held_out.emplace_back();
    for (const RequestedGroup& group : sets.test) {
      CHECK((group.size == 1 && group.messages == 2 && lines.insert(group.line).second));
      held_out.back().insert(group.line);
    }
    CHECK(lines.size() == 32);
    CHECK(sets.test_skipped.read == 10);
    CHECK(sets.train_skipped->read == 30);
    CHECK(sets.train_skipped->count + sets.test_skipped.count == 8);
  }
  CHECK(held_out[0] == held_out[1]);
}

TEST_CASE("row limits and a test source") {
  const Dataset<Row> tests({{Json::object(), 1}, {Json::object(), 2}, {Json::object(), 3}});
  const auto sets =
      groups_of(counting(40), {.max_rows = 7, .max_test_rows = 2, .test_rows = tests});
  CHECK(sets.train_size == 5);
  CHECK(sets.test.size() == 2);
  CHECK(sets.train_skipped->summary(1) == "skipped 2 of 7 rows: a.csv, line 0 (too long)");
  CHECK_THAT(error_of([] { groups_of(counting(1, true), {}).train.next(); }),
             contains("no rows are left") && contains("too long"));
  CHECK_THAT(error_of([&] { groups_of(counting(9), {.test_rows = tests, .test_fraction = 0.5}); }),
             contains("not both"));
  CHECK_THAT(error_of([] { groups_of(counting(9), {.group_size = 0}); }), contains("group_size"));
}

}  // namespace cohort::test
