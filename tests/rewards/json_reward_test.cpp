#include "cohort/rollout/rewards/json_reward.hpp"

#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("the json reward's parts tell how far a reply got") {
  using Parts = std::map<std::string, double>;
  const JsonReward reward(JsonSchema(Json::parse(R"({"required": ["a", "b"]})"), "the schema"));
  const Json row = Json::parse(R"({"answer": {"a": 1, "b": 2}})");
  CHECK(reward(row, "{a: 1}").parts == Parts{{"valid", 0}, {"schema", 0}, {"fields", 0}});
  CHECK(reward(row, R"({"a": 1})").parts == Parts{{"valid", 1}, {"schema", 0}, {"fields", 0.5}});
  CHECK(reward(row, R"({"a": 1})").value == 0);
  CHECK(reward(row, R"({"a": 1, "b": true})").value == 0.5);
  CHECK(JsonReward()({{"answer", {{"a", "e\u0301"}}}}, R"({"a": "\u00E9"})").value == 1);
  CHECK(JsonReward({.field = "-"})(row, "[]").parts == Parts{{"valid", 1}});
  CHECK(JsonReward({.field = "-"})(row, "42").value == 0);
}

TEST_CASE("a schema is right where valijson alone is not") {
  const auto [schema, fits, misses] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"multipleOf": 2})", "4.0", "2.5"},
      {R"({"multipleOf": 0.01})", "1019.99", "0.015"},
      {R"({"type": "integer"})", "2.0", "2.5"},
      {R"({"maximum": 1})", "-1", "18446744073709551615"},
      {R"({"maxLength": 2})", R"("\u00E9\u00E9")", R"("a\u0000b")"},
      {R"({"format": "date-time"})", R"("2024-02-29T23:59:59.5+01:00")", R"("2024-02-29 23:59")"},
      {R"({"format": "email"})", "null", R"("a@b@c.d")"},
      {R"({"format": "uri"})", R"("urn:a")", R"("a/b")"},
      {R"({"propertyNames": {"enum": ["a"]}})", R"({"a": 1})", R"({"b": 1})"},
      {R"({"items": [{"const": 1}], "additionalItems": false})", "[1]", "[1, 1]"},
  }));
  const JsonSchema parsed(Json::parse(schema), "the schema");
  CHECK(parsed.accepts(Json::parse(fits)));
  CHECK(!parsed.accepts(Json::parse(misses)));
}

}  // namespace cohort::test
