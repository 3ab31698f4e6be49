#include "cohort/core/registry.hpp"

#include "support/catch.hpp"

namespace cohort::test {
namespace {

enum class Blend { rough, fine };

Choices<Blend> choices_of(Blend) {
  return {{"rough", Blend::rough}, {"fine", Blend::fine}};
}

struct Recipe {
  double heat = 0.5;
  int turns = 1;
  bool salt = false;
  std::string label{};
  Blend blend = Blend::rough;
  std::optional<Index> limit{};
  std::optional<Blend> second{};
  std::vector<std::string> herbs{"sage"};
  std::map<std::string, double> shares{};

  void fields(auto& visit) {
    visit("heat", heat);
    visit("turns", turns);
    visit("salt", salt);
    visit("label", label);
    visit("blend", blend);
    visit("limit", limit);
    visit("second", second);
    visit("herbs", herbs);
    visit("share", shares);
  }

  void check() const { require(turns > 0, "turns is ", turns); }
  bool operator==(const Recipe&) const = default;
};

Registry<Recipe> recipes() {
  return Registry<Recipe>("recipe")
      .add("soup", Recipe{})
      .add("stew", Recipe{.turns = 9})
      .add("note:TEXT", [](Spec& spec) { return Recipe{.label = spec.take_rest()}; })
      .add("double", [](Spec& spec) {
        int half = 1;
        spec("half", half);
        return Recipe{.turns = 2 * half};
      });
}

}  // namespace

TEST_CASE("a registry sets the fields that a spec names, and keeps the other defaults") {
  const Registry<Recipe> known = recipes();
  CHECK(known.names() == std::vector<std::string>{"soup", "stew", "note", "double"});
  CHECK(known.make(" stew: heat = 1e-4 ") == Recipe{.heat = 1e-4, .turns = 9});
  CHECK(known.make("stew") == Recipe{.turns = 9});
  CHECK(known.make("soup:salt=true,label=a:b,blend=fine,limit=3,second=fine,herbs=a+b,share.x=2") ==
        Recipe{0.5, 1, true, "a:b", Blend::fine, 3, Blend::fine, {"a", "b"}, {{"x", 2}}});
  CHECK(known.make("note: a,b=").label == " a,b=");
  CHECK(known.make("double:half=4").turns == 8);
  CHECK(known.contains("stew:turns=2"));
  CHECK(!known.contains("ste"));
  CHECK(Registry<Recipe>("recipe").add(known).make("stew:salt=1") ==
        Recipe{.turns = 9, .salt = true});
}

TEST_CASE("a registry refuses what it does not know, and says what it knows") {
  const auto message = [](const char* text) { return error_of([&] { recipes().make(text); }); };
  CHECK(message("pie:a") == "unknown recipe 'pie'; choose from soup, stew, note:TEXT, double");
  CHECK_THAT(message("soup:hot=1"), contains("'hot'") && contains("herbs, share.NAME"));
  CHECK_THAT(message("double:whole=1"), contains("its keys are half"));
  CHECK_THAT(message("soup:second=any"), contains("rough, fine"));
  CHECK_THAT(message("soup:limit=1.5"), contains("whole number"));
  CHECK_THAT(message("soup:turns=0"), contains("turns is 0"));
  CHECK_THAT(error_of([] { recipes().add("note", Recipe{}); }), contains("'note' is added twice"));
  CHECK_THAT(error_of([] { recipes().add(recipes()); }), contains("'soup' is added twice"));
}

}  // namespace cohort::test
