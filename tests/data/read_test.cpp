#include "cohort/data/read.hpp"

#include <sys/resource.h>

#include <thread>

#include "cohort/data/load.hpp"
#include "cohort/data/loader.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

Json fields_in(const std::string& name, std::string_view bytes, const ReadOptions& options = {}) {
  const Scratch scratch;
  Json list = Json::array();
  for (const Row& row : read_rows(scratch.write(name, bytes), options)) {
    list.push_back(row.fields);
  }
  return list;
}

std::string little_endian(std::u16string_view text) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += {static_cast<char>(unit), static_cast<char>(unit >> 8)};
  }
  return bytes;
}

using FileCases = std::vector<std::pair<std::string, std::string>>;

TEST_CASE("every format, saved in every way, gives the same rows") {
  const std::string a = R"({"prompt": "é, \"x\"\ny", "answer": "007"})";
  const std::string b = R"({"prompt": "b", "answer": "1.5"})";
  const std::string cell = "\"é, \"\"x\"\"\ny\"";
  const std::string body = cell + ",007\nb,1.5\n";
  for (const auto& [name, bytes] : FileCases{
           {"a.jsonl", "\ufeff" + a + "\r\n\r\n" + b},
           {"a.json", a + "\n" + b},
           {"a", a + "\n" + b},
           {"a.csv", a + "\n" + b},
           {"a.json", "[" + a + "," + b + "]"},
           {"a.jsonl", "\r\n[\r\n " + a + " ,\r\n " + b + "\r\n]\r\n"},
           {"a.json", R"({"v": 1, "tags": ["x"], "data": [)" + a + "," + b + R"(], "z": {}})"},
           {"a.jsonl", "{\n" + a.substr(1) + "\n{\n" + b.substr(1)},
           {"a.csv", "prompt,answer\n" + body},
           {"a.txt", "\ufeffprompt,answer\r\n\"é, \"\"x\"\"\r\ny\",007\r\n\r\n,\r\nb,1.5"},
           {"a.csv", "[Draft] Sums, part 2, 2024\n\nprompt,answer\n" + body},
           {"a.csv", "Problem,\nExported,today\n,\nprompt,answer\n" + body},
           {"a.csv", " prompt , answer\n" + cell + " , 007\n b , 1.5 \n"},
           {"a.csv", ",prompt,answer,\n0," + cell + ",007,\n1,b,1.5,,\n"},
           {"a.csv", "prompt,answer\n" + cell + ",007\n\ufeffprompt,answer\nb,1.5\n"},
           {"a.csv", "prompt;answer\n" + cell + ";007\nb;1,5\n"},
           {"a.csv", "sep=:\nprompt:answer\n" + cell + ":007\nb:1.5\n"},
           {"a.tsv", "prompt\tanswer\n" + cell + "\t007\nb\t1.5\n"},
           {"a.txt",
            little_endian(u"\ufeffprompt\tanswer\r\n\"é, \"\"x\"\"\ny\"\t007\r\nb\t1.5\r\n")},
       }) {
    INFO(bytes);
    CHECK(fields_in(name, bytes) == Json::parse("[" + a + "," + b + "]"));
  }
}

TEST_CASE("a table's cells are read as they were meant") {
  CHECK(fields_in("a.csv", "A title\nq,a\n1,2\n3,answer\n") ==
        R"([{"q": "1", "a": "2"}, {"q": "3", "a": "answer"}])"_json);
  CHECK(fields_in("a.csv", "text\n one; two\n") == R"([{"text": " one; two"}])"_json);
  CHECK(fields_in("a.tsv", "q\ta\n\"Hi\" she said\t5\"\n")[0]["q"] == "\"Hi\" she said");
  CHECK(fields_in("a.csv", "answer,nums,note\n\"[1, 2]\",\"[1, 2]\",[x]\n") ==
        R"([{"answer": "[1, 2]", "nums": [1, 2], "note": "[x]"}])"_json);
  CHECK(fields_in("a.csv", "a;b;c;d\n-1.234,567;0,125;1,2,3;1.23\n") ==
        R"([{"a": "-1234.567", "b": "0.125", "c": "1,2,3", "d": "1.23"}])"_json);
  CHECK_THAT(error_of([] { fields_in("a.csv", "a;b\n4,5;1.200\n"); }),
             contains("the point in '1.200'"));
  CHECK(fields_in("a.csv", "a;b\n1,234;1.234\n", {.table = {.decimal = ','}}) ==
        R"([{"a": "1.234", "b": "1234"}])"_json);
  CHECK(fields_in("a.csv", "a;b\n12\u00a0345;x\n")[0]["a"] == "12345");
  CHECK(fields_in("a.csv", "a;b\n1,234;x\n", {.table = {.decimal = '.'}})[0]["a"] == "1,234");
  CHECK(fields_in("a.csv", "a\n\x80\x93\xE9\x9F\n", {.encoding = "cp1252"})[0]["a"] == "€“éŸ");
  CHECK_THAT(error_of([] { fields_in("a.csv", "a\nb\n\x81\n", {.encoding = "cp1252"}); }),
             contains("line 3: not valid WINDOWS-1252"));
  for (const char* empty : {"", "\n\n", "prompt,answer\n", "[]"}) {
    CHECK(fields_in("a", empty).empty());
  }
}

TEST_CASE("a stray quote never merges rows in silence") {
  const std::string tsv = "q\ta\n\"one\t1\ntwo\t2\nis 5\"\t3\n";
  const Json rows =
      R"([{"q": "\"one", "a": "1"}, {"q": "two", "a": "2"}, {"q": "is 5\"", "a": "3"}])"_json;
  for (const std::string& bytes : std::vector<std::string>{
           tsv,
           tsv + "\"really\ntwo lines\"\t4\n",
           "q\ta\none\t\"1\nragged\nthree\t5\"\n",
           "q,a\n\"one,1\ntwo,2\nis 5\",3\n",
           "q, a\n\"one, 1\ntwo, 2\nis 5\", 3\n",
           "q;a\none;\"1\ntwo;2\nthree;5\"\n",
           "text\n\"one\ntwo\nis 5\"\nis 6\" long\n",
       }) {
    INFO(bytes);
    CHECK_THAT(error_of([&] { fields_in("a.txt", bytes); }),
               contains("line 2: a quote opens a cell that runs to line 4") &&
                   contains("set quotes to literal"));
  }
  CHECK(fields_in("a.tsv", tsv, {.table = {.quotes = "literal"}}) == rows);
  CHECK(fields_in("a.tsv", tsv, {.table = {.quotes = "enclosing"}}).size() == 1);
  CHECK(fields_in("a.csv", "q,a\n\"one,1\ntwo,2\nis 5\",3", {.table = {.quotes = "literal"}}) ==
        rows);
  CHECK_THAT(error_of([&] { fields_in("a.tsv", tsv, {.table = {.quotes = "no"}}); }),
             contains("auto, enclosing, literal"));
}

TEST_CASE("quotes in TSV are text where nothing else makes sense") {
  for (const char* rest : {"three\t3\n", "three\t5\"\n", "\"Hi\" she said\t3\n"}) {
    INFO(rest);
    const Json rows = fields_in("a.tsv", concat("q\ta\n\"one\t1\ntwo\t2\n", rest));
    REQUIRE(rows.size() == 3);
    CHECK(rows[0]["q"] == "\"one");
  }
  CHECK(fields_in("a.tsv", "q\ta\n\"one\t1\nis 5\"\t2\nis 6\" long\t3\n").size() == 3);
  CHECK(fields_in("a.tsv", "q\ta\n\"one\t5\"\n") == R"([{"q": "\"one", "a": "5\""}])"_json);
  CHECK_THAT(error_of([] { fields_in("a.tsv", "q\ta\n\"a \"\"b\"\"\"\t1\nc\t\"cut sh"); }),
             contains("line 3: a quote that opens a cell is never closed"));
}

TEST_CASE("cells of several lines are read as Excel and pandas write them") {
  for (const auto& [bytes, cell] : FileCases{
           {"q\ta\n\"x\n\ny\"\t1\n", "x\n\ny"},
           {"a\tq\n1\t\"x\ny\"\n", "x\ny"},
           {"q\ta\n\"x\ny\"\t\"1\n2\"\n", "x\ny"},
           {"q\ta\n\"x\t\"\"y\"\"\nz\"\t1\n", "x\t\"y\"\nz"},
           {"a\tq\n1\t\"if x:\n\ty\"\n2\t\"x\ny\"\n", "if x:\n\ty"},
           {"q,a\n\"Hi, you\nWell, then\nbye\",1\n", "Hi, you\nWell, then\nbye"},
           {"q,a\n\"f(x,y)\nz\",1\n\"x,y\",2\n", "f(x,y)\nz"},
           {"q\n\"x\ny\"\nz\n", "x\ny"},
       }) {
    INFO(bytes);
    CHECK(fields_in("a.txt", bytes)[0]["q"] == cell);
  }
}

TEST_CASE("a JSON object is a row, unless it holds the rows") {
  const std::string row = R"({"messages": [{"role": "user", "content": "a"}], "tags": []})";
  CHECK(fields_in("a.json", row) == Json::array({Json::parse(row)}));
  const std::string splits = R"({"train": [{"a": 1}], "test": [{"a": 2}], "dev": []})";
  CHECK(fields_in("a.json", splits, {.field = "test"}) == R"([{"a": 2}])"_json);
  CHECK_THAT(error_of([&] { fields_in("a.json", splits); }), contains("set field"));
  CHECK_THAT(error_of([&] { fields_in("a.json", splits, {.field = "x"}); }), contains("no list"));
}

TEST_CASE("a fault in any format gives the file, the line and the cause") {
  for (const auto& [bytes, cause] : FileCases{
           {"prompt,answer\n\"a\nb\",1\nc,2,3\n", "line 4: cell 3, \"3\", has no name"},
           {"prompt,answer\na,1,2\nb,3,4\nc,5,6\n", "line 2: cell 3"},
           {"prompt,answer\nTotal,1\nTotal,1\n,\n", "line 3: the last row looks like"},
           {"prompt,answer\na,1\nb\n", "line 3: the row has 1 of"},
           {"prompt,answer\n\"a,1\nb,2\n", "line 2: a quote that opens a cell is never closed"},
           {"prompt,answer\n\"a\"b,1\n", "line 2: text follows"},
           {"\nprompt,prompt\na,1\n", "line 2: the header has 'prompt' twice"},
           {"prompt;answer\na;1,234\n", "line 2: the comma in '1,234'"},
           {"a,b;c\n1,2;3\n", "line 1: cells may be separated by"},
           {"prompt,answer\n\"a\ncaf\xE9\",1\n", "line 3: not valid UTF-8"},
           {"[{},\n{\"a\": 1,\n\"b\" 2}]", "line 3: not valid JSON"},
           {"[{},\n{}\n{}]", "line 3: not valid JSON: expected ',' or ']'"},
           {"[{},\n]", "line 2: not valid JSON: expected a value"},
           {"[{},\n{}", "line 2: not valid JSON: expected ',' or ']', but the file ends"},
           {"[{},\n5]", "line 2: a row must be a JSON object"},
           {"[{}]\n[{}]", "line 2: not valid JSON: expected the end"},
           {"PAR1", "without Apache Arrow"},
           {"PK\x03\x04", "workbook"},
           {"\x1F\x8B", "compressed"},
       }) {
    INFO(bytes);
    CHECK_THAT(error_of([text = bytes] { fields_in("rows.txt", text); }),
               contains("rows.txt") && contains(cause));
  }
}

TEST_CASE("rows are whole wherever the reader's blocks end") {
  for (std::size_t shift = 0; shift < 12; ++shift) {
    std::u16string text = u"\ufeffa,b\r\n" + std::u16string(32'750 + shift, u'x');
    text += u",\"\"\"🙂\r\n\"\r\n" + std::u16string(300'000, u'y') + u",z\r\n";
    const Json rows = fields_in("a.csv", little_endian(text));
    REQUIRE(rows.size() == 2);
    CHECK(rows[0]["b"] == "\"🙂\n");
    CHECK(rows[1]["a"].get<std::string>().size() == 300'000);
  }
}

TEST_CASE("a damaged file gives rows or an InputError, and nothing else") {
  const Scratch scratch;
  const RandomStream random(1);
  const std::string_view letters = "\",;\t\n\r[]{}:\\ \xFF";
  Index refused = 0;
  for (Index trial = 0; trial < 600; ++trial) {
    std::string bytes = trial % 2 == 0
                            ? "t\nprompt,tools\n\"a\",[]\nb,\"[1]\"\n"
                            : R"({"v":1,"d":[{"prompt":[{"from":"human","value":"a"}]}]})";
    for (Index edit = 3 * trial; edit <= 3 * trial + trial % 3; ++edit) {
      bytes[random.below(std::ssize(bytes), 2 * edit)] =
          letters[random.below(std::ssize(letters), 2 * edit + 1)];
    }
    try {
      load_dataset(scratch.write("rows", bytes));
    } catch (const InputError& error) {
      refused += std::string_view(error.what()).find("rows, line ") != std::string::npos ? 1 : 1000;
    }
  }
  CHECK((refused > 300 && refused < 600));
}

TEST_CASE("a streamed gigabyte takes constant memory", "[.slow]") {
  const std::string filler(4000, 'x');
  const auto [head, row, tail] = GENERATE_COPY(table<std::string, std::string, std::string>({
      {"", R"({"prompt":")" + filler + "\"}\n", "{\"prompt\":\"end\"}"},
      {"{\"data\":[", R"({"prompt":")" + filler + "\"},", "{\"prompt\":\"end\"}]}"},
      {"prompt,answer\r\n", "\"" + filler + "\",1\r\n", "end,1"},
  }));
  const auto peak_megabytes = [] {
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
  };
#ifdef COHORT_DETAIL_ASAN
  constexpr Index kRows = 1 << 12;  // ASan holds on to freed memory, so this checks only the rows
  constexpr Index kMegabytes = 1024;
#else
  constexpr Index kRows = 270'000;
  constexpr Index kMegabytes = 16;
#endif
  const Index rows = head.empty() ? kRows : kRows / 10;  // a tenth is as telling for the others
  const Scratch scratch;
  REQUIRE(::mkfifo((scratch / "rows").c_str(), 0600) == 0);
  std::thread writer([&, head = head, row = row, tail = tail] {
    const File pipe(scratch / "rows", O_WRONLY);
    pipe.write(head);
    for (Index i = 1; i < rows; ++i) {
      pipe.write(row);
    }
    pipe.write(tail);
  });
  const Index before = peak_megabytes();
  Loader<Row> loader(load_dataset(scratch / "rows", {.streaming = true}),
                     {.batch_size = 1, .shuffle_buffer = 256});
  Index ends = 0;
  for (Index i = 0; i < rows; ++i) {
    ends += loader.next()[0].fields["prompt"] == "end" ? 1 : 0;
  }
  writer.join();
  CHECK(ends == 1);
  CHECK(peak_megabytes() - before < kMegabytes);
  CHECK_THAT(error_of([&] { loader.next(); }), contains("cannot be read twice"));
}

}  // namespace cohort::test
