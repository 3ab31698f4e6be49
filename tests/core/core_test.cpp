#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "cohort/backend/serial.hpp"
#include "cohort/core/buffer.hpp"
#include "cohort/core/number.hpp"
#include "cohort/core/ragged.hpp"
#include "cohort/core/random.hpp"
#include "support/catch.hpp"

namespace cohort::test {

TEST_CASE("views share the memory that they view") {
  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const MatrixView<float> matrix = as_matrix(view(values), 3);
  matrix.transposed()(2, 1) = 60;
  CHECK(values[5] == 60);
  CHECK(matrix.slice_columns(1, 2).slice_rows(1, 1)(0, 0) == 5);
  const std::array<int, 2> fixed{7, 8};
  const View<const int> constant = view(fixed);
  CHECK(constant.data() == fixed.data());
}

TEST_CASE("a slice of an empty matrix points nowhere") {
  const MatrixView<float> no_rows = as_matrix(View<float>(), 4);
  CHECK(no_rows.slice_columns(3, 1).data == nullptr);
  CHECK(no_rows.transposed().slice_rows(3, 1).data == nullptr);
}

TEST_CASE("ragged rows keep their lengths, and bad offsets name the row") {
  const Ragged<int> rows{{1, 2}, {}, {3}};
  CHECK(rows.offsets() == std::vector<Index>{0, 2, 2, 3});
  CHECK(rows[2][0] == 3);
  CHECK_THAT(error_of([] {
               Ragged<int>(std::vector{1, 2}, std::vector<Index>{0, 2, 1, 2});
             }),
             contains("row 1 fall from 2 to 1"));
  CHECK_THAT(error_of([] {
               Ragged<int>(std::vector{1, 2}, std::vector<Index>{0, 3});
             }),
             contains("there are 2 values"));
}

TEMPLATE_TEST_CASE("16-bit numbers round to the nearest, ties to even", "", bf16, f16) {
  int wrong = 0;
  for (std::uint32_t bits = 0; bits < 0xFFFF; ++bits) {
    const float value = TestType{static_cast<std::uint16_t>(bits)};
    const float next = TestType{static_cast<std::uint16_t>(bits + 1)};
    if (std::isnan(value)) {
      wrong += !std::isnan(TestType::nearest(value));
      continue;
    }
    wrong += TestType::nearest(value).bits != bits;
    if (std::isfinite(next) && std::isfinite(value)) {
      const auto middle = static_cast<float>((double{value} + next) / 2);
      wrong += TestType::nearest(middle).bits != bits + bits % 2;
      wrong += TestType::nearest(std::nextafter(middle, value)).bits != bits;
    }
  }
  CHECK(wrong == 0);
  CHECK(static_cast<float>(TestType::nearest(-1.5F)) == -1.5F);
  CHECK(std::isinf(TestType::nearest(std::numeric_limits<float>::max())));
}

TEST_CASE("random streams are SplitMix64, and forks differ") {
  CHECK(RandomStream(0).bits(0) == 0xE220A8397B1DCDAFULL);  // the published first word
  const RandomStream stream(1);
  CHECK(stream.fork(0).bits(1) != stream.fork(1).bits(0));
  double sum = 0;
  for (int i = 0; i < 10000; ++i) {
    sum += stream.fork(i).uniform(0);
  }
  CHECK(std::abs(sum / 10000 - 0.5) < 0.01);

  std::vector<int> sorted(50);
  std::iota(sorted.begin(), sorted.end(), 0);
  std::vector<int> shuffled = sorted;
  shuffle(shuffled, stream);
  CHECK(shuffled != sorted);
  CHECK(std::is_permutation(shuffled.begin(), shuffled.end(), sorted.begin()));
}

TEST_CASE("buffers go to a backend and come back") {
  Serial serial;
  const std::vector<double> values{1, 2, 3};
  Buffer<double> buffer = upload(serial, values);
  CHECK(download(serial, buffer) == values);
  CHECK(download(serial, Buffer<int>(serial, 0)).empty());
  CHECK_THAT(error_of([&] { Buffer<int>(serial, -1); }), contains("-1"));
}

TEST_CASE("an error stays on one line whatever it quotes") {
  CHECK(error_of([] { fail("got \"", "a\nb", "\" and ", 0.1F); }) == "got \"a b\" and 0.1");
}

}  // namespace cohort::test
