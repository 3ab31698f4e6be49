#include "cohort/experience/batch.hpp"

#include "cohort/experience/group.hpp"
#include "cohort/experience/padded.hpp"
#include "support/algorithms.hpp"

namespace cohort::test {

TEST_CASE("a bad row's error names the row and the field") {
  const auto message = [](const std::function<void(Experience&)>& damage) {
    Rows rows = rewarded({1, 0});
    damage(rows[1]);
    return error_of([&] { check(rows); });
  };
  for (const detail::FloatField& field : detail::kFloatFields) {
    const std::string name = concat("row 1: ", field.name);
    CHECK_THAT(message([&](Experience& row) {
                 row.*field.member = {1, 2, 3};
               }),
               contains(name + " has 3 values"));
    CHECK_THAT(message([&](Experience& row) {
                 row.*field.member = {1, kNan};
               }),
               contains(name + "[1] is nan"));
  }
  CHECK_THAT(message([](Experience& row) { row.action_mask = {1}; }),
             contains("row 1: action_mask has 1"));
  CHECK_THAT(message([](Experience& row) { row.fields["turn"] = std::vector<int>{1}; }),
             contains("row 1: turn has 1"));
  CHECK_THAT(message([](Experience& row) { row.reward = HUGE_VAL; }),
             contains("row 1: reward is inf"));
  CHECK_THAT(message([](Experience& row) { row.prompt_length = 0; }),
             contains("row 1: prompt_length is 0"));
  CHECK_THAT(message([](Experience& row) { row.prompt_length = 4; }),
             contains("row 1: prompt_length is 4"));
  CHECK_THAT(message([](Experience& row) {
               row.tokens = {1, -2, 3};
             }),
             contains("row 1: tokens[1] is -2"));
  CHECK_THAT(message([](Experience& row) {
               row.action_mask = {1, 2};
             }),
             contains("row 1: action_mask[1] is 2"));
  CHECK_NOTHROW(check(rewarded({std::nullopt})));
}

TEST_CASE("only the tokens that the policy chose are trained, and none of a placeholder") {
  Experience row{.tokens = {1, 2, 3, 4}, .prompt_length = 1, .action_mask = {1, 0, 1}};
  CHECK(trained_tokens(row) == 2);
  row.placeholder = true;
  CHECK_FALSE(takes_part(row));
}

TEST_CASE("groups keep the order of arrival, and leave placeholders out") {
  Rows rows = rewarded({0, 0, 0, 0, 0, 0});
  rows[0].id = {.task = "7", .run = 1, .step = 1};
  rows[1].id = {.task = 7};
  rows[2].id = {.task = "7", .run = 0, .step = 1};
  rows[3].id = {.task = "7", .run = 1, .step = 0};
  rows[4].id = {.batch = 1, .task = 7};
  rows[5].placeholder = true;
  using Groups = std::vector<std::vector<Index>>;
  CHECK(group(rows, GroupBy::task) == Groups{{0, 2, 3}, {1}, {4}});
  CHECK(group(rows, GroupBy::run) == Groups{{0, 3}, {1}, {2}, {4}});
  CHECK(group(rows, GroupBy::step) == Groups{{0, 2}, {1}, {3}, {4}});
  CHECK(ordered_runs(rows) == Groups{{3, 0}, {1}, {2}, {4}});
}

COHORT_TEST_ON_EACH_BACKEND("a batch mixes scalar, token and missing rewards") {
  TestType backend;
  Rows rows = rewarded({3, 9, std::nullopt, kNan});
  rows[0].action_mask = {1, 0};
  rows[1].token_rewards = {0.5, 0.25};
  rows[3].placeholder = true;
  rows[3].logprobs = {kNan};
  const Batch<float> batch = make_batch(backend, rows);
  CHECK(download(backend, batch.token_rewards) == std::vector<float>{3, 0, 0.5, 0.25, 0, 0, 0, 0});
  CHECK(download(backend, batch.mask) == std::vector<std::uint8_t>{1, 0, 1, 1, 1, 1, 0, 0});
  CHECK(download(backend, batch.logprobs) == std::vector<float>{-1, -2, -1, -2, -1, -2, 0, 0});
  CHECK(download(backend, batch.offsets) == std::vector<Index>{0, 2, 4, 6, 8});
  CHECK(batch.placeholders == std::vector<std::uint8_t>{0, 0, 0, 1});
  CHECK(batch.tokens.rows() == 4);
  CHECK(batch.advantages.empty());

  scatter(backend, view(batch.logprobs), rows, &Experience::old_logprobs);
  CHECK(rows[1].old_logprobs == rows[1].logprobs);
  rows[2].logprobs.clear();
  CHECK_THAT(error_of([&] { make_batch(backend, rows); }), contains("row 2: logprobs is missing"));
}

TEST_CASE("users' typed fields are gathered, padded and put back like any other") {
  Rows rows = rewarded({1, 0});
  rows[1].tokens.pop_back();
  rows[0].fields["turn"] = std::vector<std::int64_t>{1, Index{1} << 60};
  rows[1].fields["turn"] = std::vector<std::int64_t>{3};
  const UserField<std::int64_t> turn{"turn"};
  const Padded<Index> matrix = pad(gather<Index>(rows, turn), Side::right, -1);
  CHECK(matrix == Padded<Index>{{1, Index{1} << 60, 3, -1}, 2, 2});

  Rows back = rows;
  back[0].fields = back[1].fields = {};
  const std::vector<Index> lengths{2, 1};
  const Ragged<Index> ragged = unpad(view(matrix), view(lengths), Side::right);
  scatter(view(ragged), back, turn);
  CHECK(back == rows);

  CHECK_THAT(error_of([&] { gather<float>(rows, UserField<float>{"turn"}); }),
             contains("row 0: the field turn holds values of another type"));
  std::swap(back[0], back[1]);
  CHECK_THAT(error_of([&] { scatter(view(ragged), back, turn); }), contains("row 0: turn has 2"));

  rows[0].info["level"] = Index{4};
  CHECK_THAT(error_of([&] { gather_info<Index>(rows, "level"); }), contains("row 1: info has no"));
  rows[1].placeholder = true;
  CHECK(gather_info<Index>(rows, "level") == std::vector<Index>{4, 0});
}

TEST_CASE("an end token that equals the pad id is kept and trained") {
  const Token end = 2;
  const Rows rows{{.tokens = {end, 5, end}, .prompt_length = 1},
                  {.id = {.run = 1}, .tokens = {7, 8, end}, .prompt_length = 2}};
  const PaddedTokens padded = pad_tokens(rows, end);
  CHECK(padded.tokens.values == std::vector<Token>{end, end, 5, end, 7, 8, end, end});
  CHECK(padded.attention.values == std::vector<std::uint8_t>{0, 1, 1, 1, 1, 1, 1, 0});
  CHECK(unpad_tokens(view(padded.tokens), view(padded.attention), padded.prompt_columns) == rows);
  CHECK(trained_tokens(rows[0]) == 2);
}

TEST_CASE("left padding moves no position") {
  const Rows rows{{.tokens = std::vector<Token>(5, 1), .prompt_length = 3},
                  {.tokens = std::vector<Token>(10, 1), .prompt_length = 9}};
  const PaddedTokens together = pad_tokens(rows, 0);
  const Ragged<Index> positions = unpad(view(together.positions), view(together.attention));
  for (const Index i : {0, 1}) {
    CHECK(std::vector<Index>(positions[i].begin(), positions[i].end()) ==
          pad_tokens({rows[i]}, 0).positions.values);
  }
  CHECK(view(together.positions)(0, 6) == 0);
  CHECK(view(together.positions)(0, 10) == 4);
}

COHORT_TEST_ON_EACH_BACKEND("padding on a backend works in either storage order") {
  TestType backend;
  const auto values = upload(backend, std::vector<float>{1, 2, 3});
  const auto offsets = upload(backend, std::vector<Index>{0, 1, 1, 3});
  Buffer<float> storage(backend, 6);
  const MatrixView<float> matrix = as_matrix(view(storage), 3).transposed();
  pad(backend, {view(values), view(offsets)}, matrix, Side::left, 9);
  CHECK(download(backend, storage) == std::vector<float>{9, 9, 2, 1, 9, 3});

  Buffer<float> back(backend, 3);
  const RaggedView<float> ragged{view(back), view(offsets)};
  unpad(backend, matrix, ragged, Side::left);
  CHECK(download(backend, back) == std::vector<float>{1, 2, 3});
  CHECK_THAT(error_of([&] { unpad(backend, matrix.slice_columns(0, 1), ragged, Side::left); }),
             contains("row 2: its length is 2"));
}

}  // namespace cohort::test
