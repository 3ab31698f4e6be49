#include "cohort/text/jinja/date.hpp"
#include "cohort/text/jinja/template.hpp"
#include "support/catch.hpp"

namespace cohort::test {

/// The output, with what came from the variables in «».
std::string jinja_text(const std::string& source, detail::jinja::Limits limits = {}) {
  const OrderedJson variables = {{"text", " a<b\n"}, {"row", {{"key", {"x", 1}}}}};
  const auto text =
      detail::jinja::Template(source, "t.jinja")
          .render(*detail::jinja::from_json(variables, 1).contents, "9 Mar 2025", limits);
  std::string shown;
  for (const auto& run : text.runs()) {
    shown += run.origin == 1 ? concat("«", text.bytes(run), "»") : concat(text.bytes(run));
  }
  return shown;
}

std::string times(std::string_view text, int count) {
  std::string all;
  while (count-- > 0) {
    all += text;
  }
  return all;
}

TEST_CASE("templates give Jinja2's text, and raise where it raises") {
  const auto fixture =
      parse_json<OrderedJson>(read_file(COHORT_FIXTURES "/jinja.json"), "jinja.json");
  const detail::jinja::Value variables = detail::jinja::from_json(fixture.at("variables"), 1);
  REQUIRE(fixture.at("cases").size() > 80);
  for (const OrderedJson& one : fixture.at("cases")) {
    const auto render = [&] {
      return std::string(detail::jinja::Template(one[0].get<std::string>(), "t")
                             .render(*variables.contents, "")
                             .bytes());
    };
    INFO(one[0]);
    if (one[1].is_null()) {
      CHECK_THAT(error_of(render), contains("t, line 1: "));
    } else {
      CHECK(render() == one[1].get<std::string>());
    }
  }
}

TEST_CASE("an input's text keeps its origin through every operation") {
  const auto [expression, expected] = GENERATE(table<std::string, std::string>({
      {"('<' ~ text | trim + '>') * 2", "<«a<b»><«a<b»>"},
      {"('<' + text)[:3][::-1]", "«a »<"},
      {"text.split('<') | map('trim') | map('upper') | join('|')", "«A»|«B»"},
      {"('<' + text).replace('<', '<|end|>').strip()", "<|end|>« a<|end|>b»"},
      {"('a' + text[2:4]).replace('a<', '!')", "«!b»"},
      {"[text] | tojson ~ [text]", "[\"« a<b\\n»\"]['« a<b\\n»']"},
      {"row | tojson ~ row | first", "{\"«key»\": [\"«x»\", 1]}«key»"},
      {"'<%s>' % text[1] ~ '<{}>'.format(text[1] | e) ~ strftime_now(text[1])", "<«a»><«a»>«a»"},
  }));
  CHECK(jinja_text(concat("{{ ", expression, " }}")) == expected);
}

TEST_CASE("a template's date is the one that it is given") {
  CHECK(jinja_text("{{ strftime_now('%A %a, %-d %d %B %b %m %Y %y %H:%M%%') }}") ==
        "Sunday Sun, 9 09 March Mar 03 2025 25 00:00%");
  CHECK(detail::jinja::parse_date("2024-02-29") == detail::jinja::parse_date("29 Feb 2024"));
  for (const char* text : {"", "2025-02-29", "2025-1-1", "1 May", "01 Foo 2025", "-1 May 2025"}) {
    CHECK_FALSE(detail::jinja::parse_date(text).has_value());
  }
}

TEST_CASE("an error names the template's line") {
  const auto [source, cause] = GENERATE(table<std::string, std::string>({
      {"{# a\n#}\r\n{{ 'b\n' }}\n{{ 1 + }}", "t.jinja, line 5: expected a value, not '}}'"},
      {"{% if text -%}\n\n{{ row.no.more }}{% endif %}", "line 3: 'no' is undefined"},
      {"{% macro f() %}\n{{ raise_exception('No!') }}{% endmacro %}\n{{ f() }}", "line 2: No!"},
      {"{% macro f() %}\n{% endmacro %}\n{{ f() + 1 }}", "line 3: cannot apply + to a string and"},
      {"{% for a in text %}\n\nb", "line 3: expected 'endfor', not the end of the template"},
      {"\n{% include '/etc/passwd' %}", "line 2: the tag 'include' is not supported"},
      {"{{ text | wordwrap }}", "line 1: the filter 'wordwrap' is not supported"},
      {"{{ text.__class__.__mro__ }}", "line 1: '__class__' is undefined"},
      {"\xFF", "t.jinja is not valid UTF-8"},
  }));
  const std::string text = source;
  CHECK_THAT(error_of([&] { jinja_text(text); }), contains(cause));
}

TEST_CASE("a template's steps, memory and depth are bounded") {
  const auto again = [](const char* value, const char* last = "") {
    return concat("{% set n = namespace(v=text, l=[1]) %}{% for i in range(150) %}{% set ", value,
                  " %}{% endfor %}", last);
  };
  const std::pair<std::string, std::string> cases[] = {
      {"{% for a in range(999) %}{% for b in 'ab' %}{{ a + a + a }}{% endfor %}{% endfor %}",
       "steps"},
      {"{{ range(10 ** 9) }}", "a range has more than"},
      {"{{ 'a' * 10 ** 18 }}", "MB of values"},
      {"{{ [0] * 10 ** 9 }}", "MB of values"},
      {"{{ 9 ** 9 ** 9 ** 9 }}", "more than 64 bits"},
      {"{{ [[1]] | tojson(indent=10 ** 12) }}", "MB of values"},
      {again("n.v = n.v + n.v"), "MB of values"},
      {again("n.v = [n.v, n.v]", "{{ n.v }}"), "steps"},
      {again("n.l = [n.l, n.l]", "{{ n.l == n.l }}"), "steps"},
      {again("n.v = [[n.v]]"), "a value is nested more than"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "calls are nested more than"},
      {concat("{{ ", times("(", 5000), times(")", 5000), " }}"), "nested too deeply"},
      {concat("{{ ", times("not ", 5000), " }}"), "nested too deeply"},
      {concat("{{ 1", times(" + 1", 5000), " }}"), "nested more than"},
      {times("{% if 1 %}", 5000), "nested too deeply"},
      {"{% set n = namespace() %}{% for a in 'a' %}{% macro f() %}{% endmacro %}{% set n.f = f %}"
       "{% endfor %}{{ n.f() }}",
       "after the block that it was written in"},
      {std::string(detail::jinja::kLargestTemplate + 1, 'a'), "larger than 1 MB"},
  };
  for (const auto& one : cases) {
    INFO(one.first.substr(0, 200));
    CHECK_THAT(error_of([&] { jinja_text(one.first, {.steps = 10'000, .bytes = 1 << 20}); }),
               contains(one.second));
  }
  CHECK_THAT(error_of([] { jinja_text("{% set a = 'a' * 999 * 40000 %}{{ a }}{{ a }}"); }),
             contains("a text takes more than 64 MB"));
  // A chain of namespaces, or one that holds itself, is freed without recursion.
  CHECK(jinja_text("{% set n = namespace() %}{% set n.me = n %}{% for i in range(20000) %}"
                   "{% set n.last = namespace(before=n.last) %}{% endfor %}{{ n.me == n }}") ==
        "True");
}

}  // namespace cohort::test
