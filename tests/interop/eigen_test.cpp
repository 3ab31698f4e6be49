#include "cohort/interop/eigen.hpp"

#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

template <class Dense>
void check_same_memory(Dense&& dense) {
  const auto matrix = matrix_view(dense);
  REQUIRE(matrix.rows == dense.rows());
  REQUIRE(matrix.columns == dense.cols());
  for (Index row = 0; row < matrix.rows; ++row) {
    for (Index column = 0; column < matrix.columns; ++column) {
      CHECK(&matrix(row, column) == &dense.coeffRef(row, column));
    }
  }
}

using RowMajorFloats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

}  // namespace

TEMPLATE_TEST_CASE("Eigen matrices are viewed in place", "", Eigen::MatrixXd, RowMajorFloats,
                   Eigen::ArrayXXi) {
  using Strides = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  TestType matrix = TestType::Zero(5, 7);
  check_same_memory(matrix);
  check_same_memory(matrix.block(1, 2, 3, 4));
  check_same_memory(matrix.transpose());
  check_same_memory(matrix.row(2));
  check_same_memory(matrix.col(3));
  check_same_memory(matrix.matrix().diagonal());
  check_same_memory(Eigen::Map<TestType, 0, Strides>(matrix.data() + 1, 2, 3, Strides(9, 2)));
  check_same_memory(Eigen::Ref<TestType>(matrix.topRows(2)));

  using Value = typename TestType::Scalar;
  STATIC_REQUIRE(std::is_same_v<decltype(matrix_view(matrix.row(0))), MatrixView<Value>>);
  STATIC_REQUIRE(
      std::is_same_v<decltype(matrix_view(std::as_const(matrix))), MatrixView<const Value>>);
}

TEST_CASE("only a contiguous Eigen vector is a flat view") {
  Eigen::MatrixXf matrix = Eigen::MatrixXf::Zero(3, 4);
  CHECK(view(matrix.col(2)).data() == &matrix(0, 2));
  CHECK(view(matrix.col(2).tail(2)).size() == 2);
  CHECK(view(matrix.leftCols(0)).empty());
  CHECK(view(matrix.row(1).head(1)).data() == &matrix(1, 0));
  CHECK_THAT(error_of([&] { view(matrix.row(1)); }), contains("its stride is 3"));
  CHECK_THAT(error_of([&] { view(matrix); }), contains("3 x 4, not a vector"));
}

TEST_CASE("advantages go straight into an Eigen vector") {
  const Eigen::Vector4f rewards(1, 5, 3, 5);
  const Eigen::ArrayXi groups = Eigen::Array4i(0, 1, 0, 1);
  Eigen::RowVectorXd out = Eigen::RowVectorXd::Ones(6);
  Serial serial;
  advantages(serial, Grpo{.scale = Scale::none}, view(rewards), view(groups),
             view(out.segment(1, 4)));
  CHECK(std::vector(out.begin(), out.end()) == std::vector<double>{1, -1, 0, 1, 0, 1});
}

}  // namespace cohort::test
