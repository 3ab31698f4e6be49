#include "cohort/core/number.hpp"
#include "cohort/io/experiences.hpp"
#include "support/experiences.hpp"
#include "support/scratch.hpp"

namespace cohort::test {
namespace {

Rows rows_with_everything() {
  Rows rows = rewarded({0.1, std::nullopt});
  rows[0].id = {.batch = "b\n\"1\"", .task = "é", .run = 3, .step = -1};
  rows[0].action_mask = {1, 0};
  rows[0].policy_version = 9;
  rows[0].truncated = true;
  rows[0].preference = Preference::rejected;
  for (const detail::FloatField& field : detail::kFloatFields) {
    rows[0].*field.member = {0.1F, static_cast<float>(field.name.size())};
  }
  rows[0].info = {{"flag", true},
                  {"whole", Index{1} << 60},
                  {"real", 2.0},
                  {"text", std::string("NaN, 1e999")},
                  {"nested", JsonText{R"({"a":[1,null]})"}}};
  rows[0].metrics = {{"accuracy", 1}};
  rows[0].fields = {{"a", std::vector<float>{0.1F, 2}},
                    {"b", std::vector<double>{0.1, 2}},
                    {"c", std::vector<std::int32_t>{-1, 2}},
                    {"d", std::vector<std::int64_t>{Index{1} << 60, 2}},
                    {"e", std::vector<std::uint8_t>{255, 2}}};
  rows[1].placeholder = true;
  return rows;
}

const std::string kLine = R"({"task":0,"tokens":[1,2,3],"prompt_length":1)";

}  // namespace

TEST_CASE("every field comes back from both formats") {
  const Scratch scratch;
  for (const auto format : {ExperienceFormat::json_lines, ExperienceFormat::binary}) {
    for (const Rows& rows : {rows_with_everything(), random_rows(1), Rows()}) {
      write_experiences(scratch / "rows", rows, format);
      CHECK(read_experiences(scratch / "rows") == rows);
    }
    const Rows hostile = with_hostile_placeholders(random_rows(1), 1);
    write_experiences(scratch / "rows", hostile, format);
    CHECK(real_only(read_experiences(scratch / "rows")) == real_only(hostile));
  }
}

TEST_CASE("a row keeps its temperature in both formats, and only then needs version 2") {
  const Scratch scratch;
  Rows rows = rewarded({1, 0, 1});
  rows[0].temperature = 0.7;
  rows[1].temperature = 0;
  for (const auto format : {ExperienceFormat::json_lines, ExperienceFormat::binary}) {
    write_experiences(scratch / "rows", rows, format);
    CHECK(read_experiences(scratch / "rows") == rows);
  }
  CHECK(Json::parse(to_json_line(rows[0]))["version"] == 2);
  CHECK_FALSE(Json::parse(to_json_line(rows[2])).contains("version"));
}

TEST_CASE("a line of a file has its version once, and only if it has a temperature") {
  const Scratch scratch;
  Rows rows = rewarded({1, 0});
  rows[0].temperature = 0.7;
  write_experiences(scratch / "rows", rows);
  const std::string text = read_file(scratch / "rows");
  CHECK(text.starts_with(R"({"version":2,)"));
  CHECK(text.find("version\"", text.find(',')) == std::string::npos);

  write_file_atomically(scratch / "twice", R"({"version":2,)" + text.substr(1));
  CHECK(read_experiences(scratch / "twice") == rows);
}

TEST_CASE("files of version 1 keep opening") {
  const auto folder = std::filesystem::path(COHORT_FIXTURES) / "../stored/1";
  CHECK(read_experiences(folder / "experiences.jsonl") == rows_with_everything());
  CHECK(read_experiences(folder / "experiences.bin") == rows_with_everything());
}

TEST_CASE("files of version 2 keep opening") {
  const auto folder = std::filesystem::path(COHORT_FIXTURES) / "../stored/2";
  Rows rows = rows_with_everything();
  rows[0].temperature = 0.7;
  CHECK(read_experiences(folder / "experiences.jsonl") == rows);
  CHECK(read_experiences(folder / "experiences.bin") == rows);
}

TEST_CASE("floats come back from JSON with the same bits") {
  // Through a double, the shortest text of the second one rounds to its neighbour.
  Experience row{.logprobs = {-0.0F, 7.038531e-26F, 1e-45F, 3.4028235e38F, 16777216.0F}};
  for (std::uint64_t i = 0; i < 20000; ++i) {
    const auto bits = static_cast<std::uint32_t>(RandomStream(1).bits(i));
    const auto value = detail::bit_cast<float>(bits);
    row.logprobs.push_back(std::isfinite(value) ? value : 0);
  }
  row.tokens.resize(1 + row.logprobs.size());
  CHECK(identical_bits(from_json_line(to_json_line(row)).logprobs, row.logprobs));
}

TEST_CASE("text as people save it gives the same rows") {
  const Scratch scratch;
  const std::string line = kLine + R"(,"action_mask":[1,0],"reward":1})";
  const Rows clean = read_experiences(scratch.write("clean", line + "\n" + line));
  REQUIRE(clean.size() == 2);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : line + "\r\n" + line) {
    utf16 += {letter, '\0'};
  }
  for (const std::string& text :
       {"\xEF\xBB\xBF" + line + "\r\n\r\n \t\r\n" + line + "\r\n", line + "\r" + line, utf16,
        line + "\n" + kLine + R"(,"action_mask":[true,0.0],"reward":1.0,"logprobs":null})"}) {
    CHECK(read_experiences(scratch.write("saved", text)) == clean);
  }
}

TEST_CASE("a bad line's error names the line, the row and the field") {
  const Scratch scratch;
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"(,"reward":NaN})", "row 1: reward is nan"},
      {R"(,"reward":-Infinity})", "row 1: reward is -inf"},
      {R"(,"reward":1e999})", "row 1: reward is inf"},
      {R"(,"reward":"1"})", "row 1: reward must be a number"},
      {R"(,"token_rewards":[0,1e39]})", "row 1: token_rewards[1] is inf"},
      {R"(,"logprobs":[0]})", "row 1: logprobs has 1 values"},
      {R"(,"logprobs":[]})", "row 1: logprobs has 0 values"},
      {R"(,"logprobs":[0,null]})", "row 1: logprobs[1] must be a number"},
      {R"(,"action_mask":[1,0.5]})", "row 1: action_mask[1] must be an integer"},
      {R"(,"run":"a"})", "row 1: run must be an integer"},
      {R"(,"info":3})", "row 1: info must be an object"},
      {R"(,"rewards":1})", R"(row 1: unknown field "rewards")"},
      {R"(,"version":3,"new":1})", "row 1: version is 3"},
      {R"(,"temperature":-1})", "row 1: temperature is -1"},
      {R"(,"fields":{"a":{"type":"int8","values":[]}}})", "float32, float64"},
      {R"(,"reward":)", "not valid JSON"},
      {R"(,"info":{"a":"\)", "not valid JSON"}};
  for (const auto& bad : cases) {
    const auto path = scratch.write("bad.jsonl", kLine + "}\n\n" + kLine + bad.first);
    CHECK_THAT(error_of([&] { read_experiences(path); }),
               contains("bad.jsonl, line 3") && contains(bad.second));
  }
  CHECK_THAT(error_of([] { from_json_line(R"({"tokens":[1],"prompt_length":1})"); }),
             contains("task is missing"));
  CHECK(from_json_line(kLine + R"(,"placeholder":true,"reward":NaN})").placeholder);
  CHECK(from_json_line(kLine + R"(,"reward":1e-999})").reward == 0.0);
}

TEST_CASE("a binary file that 0.1.0 wrote still has the right checksums") {
  const std::filesystem::path stored = COHORT_FIXTURES "/../stored/1";
  CHECK(read_experiences(stored / "experiences.bin") ==
        read_experiences(stored / "experiences.jsonl"));
}

TEST_CASE("any flipped bit and any cut of a binary file is an error") {
  const Scratch scratch;
  const Rows rows = rewarded({1, 0});
  write_experiences(scratch / "rows", rows, ExperienceFormat::binary);
  const std::string whole = read_file(scratch / "rows");
  const auto message = [&](const std::string& bytes) {
    return error_of([&] { read_experiences(scratch.write("damaged", bytes)); });
  };
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] = static_cast<char>(flipped[at] ^ (1 << at % 8));
    CHECK_THAT(message(flipped), contains("damaged"));
    CHECK_THAT(message(whole.substr(0, std::max<std::size_t>(at, 1))), contains("damaged"));
  }
  std::string damaged = whole;
  ++damaged[whole.rfind(detail::bytes_of(rows[1].logprobs.data(), 2))];
  CHECK_THAT(message(damaged), contains("row 1: logprobs is damaged"));
  CHECK_THAT(message(whole + "x"), contains("bytes after the last"));
  std::string newer = whole;
  newer[8] = 3;
  CHECK_THAT(message(newer), contains("version is 3"));
}

}  // namespace cohort::test
