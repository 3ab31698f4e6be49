#include "cohort/core/file.hpp"

#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {

TEST_CASE("a file is replaced whole, or not at all") {
  const Scratch scratch;
  const auto path = scratch / "made/on/demand.bin";
  const std::string old_bytes("old\0bytes", 9);
  write_file_atomically(path, old_bytes);

  std::string new_bytes;
  {
    AtomicWriter writer(path);
    for (const std::size_t size : {3, 70000, 0, 65536, 1, 200000, 5}) {
      const std::string piece(size, static_cast<char>('a' + size % 23));
      writer.write(piece);
      new_bytes += piece;
    }
    CHECK(read_file(path) == old_bytes);
    if (GENERATE(true, false)) {
      writer.commit();
    } else {
      new_bytes = old_bytes;
    }
  }
  CHECK((read_file(path) == new_bytes));
  const std::filesystem::directory_iterator files(path.parent_path());
  CHECK(std::distance(begin(files), end(files)) == 1);
}

TEST_CASE("two writers in one folder keep apart") {
  const Scratch scratch;
  AtomicWriter first(scratch / "first");
  AtomicWriter second(scratch / "second");
  first.write("1");
  second.write("2");
  second.commit();
  first.commit();
  CHECK(read_file(scratch / "first") + read_file(scratch / "second") == "12");
}

TEST_CASE("file errors name the path and the cause") {
  const Scratch scratch;
  const auto plain = scratch.write("plain", "x");
  CHECK_THROWS_AS(read_file(scratch / "absent"), InputError);
  CHECK_THAT(error_of([&] { read_file(scratch / "absent"); }), contains("absent: No such file"));
  CHECK_THAT(error_of([&] { read_file(scratch.path()); }), contains("Is a directory"));
  CHECK_THAT(error_of([&] { write_file_atomically(scratch.path(), ""); }),
             contains("not the name of a regular file"));
  CHECK_THAT(error_of([&] { write_file_atomically(plain / "below", ""); }),
             contains("plain: Not a directory"));
}

}  // namespace cohort::test
