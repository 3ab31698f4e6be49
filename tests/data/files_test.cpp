#include "cohort/data/files.hpp"

#include "cohort/io/hub_dataset.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

TEST_CASE("a pattern's wildcards stay within a part, and pass over hidden names") {
  for (const auto& [pattern, name, fits] :
       std::vector<std::tuple<const char*, const char*, bool>>{{"*.csv", "a.csv", true},
                                                               {"*.csv", "x/a.csv", false},
                                                               {"**/*.csv", "a.csv", true},
                                                               {"./x/**", "x/y/a.csv", true},
                                                               {"**", "x/.git/a.csv", false},
                                                               {"**", "../a.csv", false},
                                                               {".git/*", ".git/a.csv", true},
                                                               {"*", "dataset_info.json", false},
                                                               {"a-[0-1]?", "a-27", false}}) {
    INFO(pattern << " and " << name);
    CHECK(detail::matches_glob(pattern, name) == fits);
  }
  std::string stars;
  std::string deep;
  for (int i = 0; i < 100; ++i) {
    stars += "**/";
    deep += "a/";
  }
  CHECK_FALSE(
      detail::matches_glob(stars + "b", deep + "c"));  // a search that backtracks never ends
}

TEST_CASE("load_dataset takes a folder's training rows, in memory or streamed") {
  const Scratch scratch;
  scratch.write("train-2.csv", "prompt\nb\n");
  scratch.write("train-1.csv", "question\na\n");
  scratch.write("valid.csv", "prompt\nc\n");
  const auto prompts = [](const Dataset<Row>& rows) {
    std::string all;
    for (const Row& row : rows.to_vector()) {
      all += row.fields.at("prompt").get<std::string>();
    }
    return all;
  };
  CHECK(prompts(load_dataset(scratch.path(), {.streaming = GENERATE(false, true)})) == "ab");
  CHECK(prompts(load_dataset(scratch / "*-2.csv")) == "b");
  const DataFiles held_out = find_files(scratch / "", DataUse::test);
  CHECK(held_out.name == scratch.path());
  CHECK(held_out.split == "validation");
  CHECK(prompts(load_dataset(held_out)) == "c");

  scratch.write("README.md", "---\nconfigs:\n- {config_name: one, data_files: '*-1.csv'}\n---\n");
  CHECK_THAT(error_of([&] { load_dataset(scratch.path()); }), contains("fetch_dataset"));
  CHECK(prompts(load_dataset(fetch_dataset(scratch.path()))) == "a");
}

TEST_CASE("a folder with too many files is refused", "[.slow]") {
  const Scratch scratch;
  for (Index i = 0; i <= detail::kMostDataFiles; ++i) {
    scratch.write(concat(i), "");
  }
  CHECK_THAT(error_of([&] { find_files(scratch.path()); }), contains("more than 200000 files"));
}

}  // namespace cohort::test
