#include "cohort/text/json.hpp"

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

TEST_CASE("a JSON file may start with a byte-order mark") {
  const Scratch scratch;
  CHECK(read_json(scratch.write("a.json", "\xEF\xBB\xBF[1]\r\n")) == Json::array({1}));
}

TEST_CASE("bad JSON gives one short line") {
  const auto error = [](const std::string& text) {
    return error_of([&] { parse_json(text, "row 3"); });
  };
  CHECK_THAT(error("{\n\"a\":"), contains("row 3: not valid JSON") && contains("line 2"));
  CHECK_THAT(error(""), contains("end of input"));
  CHECK_THAT(error("1e999"), contains("overflow"));
  CHECK_THAT(error(std::string("{}\0{}", 5)), contains("NUL"));
  CHECK(error('"' + std::string(100000, 'a')).size() < 250);
}

TEST_CASE("JSON nesting has a limit, which brackets in strings do not count towards") {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(detail::kMaxJsonDepth), "x").is_array());
  CHECK_THAT(error_of([&] { parse_json(nested(detail::kMaxJsonDepth + 1), "x"); }),
             contains("nested"));
  CHECK(parse_json(R"("\")" + nested(1000) + '"', "x").is_string());
}

TEST_CASE("JSON fields are typed and never coerced") {
  const Json object = Json::parse(
      R"({"n": 3000000000, "minus": -1, "x": 1.5, "big": 1e300, "none": null, "list": [1, "2"]})");
  CHECK(field<Index>(object, "n", "row") == 3000000000);
  CHECK(field<double>(object, "minus", "row") == -1);
  CHECK(field<int>(object, "none", "row", 7) == 7);
  CHECK(field<std::string>(object, "absent", "row", "a") == "a");

  const auto error = [&]<class T>(const char* key, T /*type*/) {
    return error_of([&] { field<T>(object, key, "row"); });
  };
  CHECK(error("absent", 0) == "row: 'absent' is missing");
  CHECK(error("x", 0) == "row: 'x' must be an integer, not 1.5");
  CHECK(error("list", std::vector<int>{}) == "row: 'list'[1] must be an integer, not \"2\"");
  CHECK_THAT(error("n", 0), contains("to 2147483647"));
  CHECK_THAT(error("minus", std::uint64_t{}), contains("from 0"));
  CHECK_THAT(error("big", 0.0F), contains("32 bits"));
  CHECK_THAT(error("n", true), contains("true or false"));
  CHECK_THAT(error_of([] { field<int>(Json::array(), "n", "row", 0); }), contains("object"));
}

}  // namespace cohort::test
