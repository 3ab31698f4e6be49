#include "cohort/train/tensorboard.hpp"

#include <set>

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

std::set<std::filesystem::path> files_in(const Scratch& scratch) {
  return {std::filesystem::directory_iterator(scratch.path()), {}};
}

TEST_CASE("the checksum is CRC-32C, masked") {
  // 0xE3069283 is the algorithm's published check value.
  CHECK(detail::events::checksum("123456789") ==
        detail::events::fixed(std::rotr(0xE3069283U, 15) + 0xA282EAD8U));
}

TEST_CASE("a resumed run drops the later steps and a torn record, and nobody else's file") {
  const Scratch scratch;
  const TensorBoardWriter first(scratch.path());
  const std::filesystem::path file = *files_in(scratch).begin();
  first.add({{"step", 127}, {"loss", 1}});
  first.add({{"step", 299}, {"loss", 2}});
  const std::string before = read_file(file);
  first.add({{"step", 300}, {"loss", 3}});
  const std::string whole = read_file(file);
  REQUIRE(whole.size() > before.size());

  const TensorBoardWriter second(scratch.path(), 300);
  CHECK(read_file(file) == before);
  CHECK(files_in(scratch).size() == 2);
  CHECK(*files_in(scratch).begin() == file);

  const std::size_t cut = GENERATE(1, 10, 30);
  scratch.write(file.filename(), whole.substr(0, whole.size() - cut));
  const TensorBoardWriter third(scratch.path(), 1000);
  CHECK(read_file(file) == before);

  const std::filesystem::path other = scratch.write("events.out.tfevents.1.host", "theirs");
  const TensorBoardWriter fresh(scratch.path());
  CHECK(files_in(scratch).size() == 2);
  CHECK(read_file(other) == "theirs");
  CHECK_THAT(error_of([&] { fresh.add({{"step", -1}}); }), contains("'step' is -1"));
}

}  // namespace cohort::test
