#include "cohort/interop/dlpack.hpp"

#include <array>

#include "support/catch.hpp"

namespace cohort::test {
namespace {

struct TwoByThree {
  std::array<float, 8> values{};
  std::array<std::int64_t, 2> shape{2, 3};
  std::array<std::int64_t, 2> strides{3, 1};
  DLTensor tensor{values.data(), {kDLCPU, 0},    2, {kDLFloat, 32, 1},
                  shape.data(),  strides.data(), 4};

  std::string error() const {
    return error_of([&] { view_as<float>(tensor); });
  }
};

}  // namespace

TEST_CASE_METHOD(TwoByThree, "a DLPack tensor is viewed in place") {
  if (GENERATE(false, true)) {
    tensor.strides = nullptr;
  }
  CHECK(view_as<float>(tensor).data() == &values[1]);
  CHECK(view_as<const float>(tensor).size() == 6);
  CHECK(&matrix_view_as<float>(tensor)(1, 2) == &values[6]);
  tensor.ndim = 0;
  CHECK(view_as<float>(tensor).size() == 1);
  CHECK_THAT(error_of([&] { matrix_view_as<float>(tensor); }), contains("0 axes, not 2"));
}

TEST_CASE_METHOD(TwoByThree, "DLPack strides are honoured or refused") {
  strides = {1, 2};
  CHECK(&matrix_view_as<float>(tensor)(1, 1) == &values[4]);
  CHECK_THAT(error(), contains("not contiguous: axis 1 has stride 2"));

  strides = {0, 1};
  CHECK(&matrix_view_as<const float>(tensor)(1, 1) == &values[2]);
  CHECK_THAT(error_of([&] { matrix_view_as<float>(tensor); }), contains("may overlap"));

  shape = {3, 1};
  strides = {1, 99};
  CHECK(view_as<float>(tensor).size() == 3);
  CHECK(matrix_view_as<float>(tensor).column_stride == 1);

  shape = {0, 3};
  tensor.data = nullptr;
  CHECK(view_as<float>(tensor).empty());
}

TEST_CASE_METHOD(TwoByThree, "a DLPack tensor that does not fit is refused") {
  CHECK_THAT(error_of([&] { view_as<std::int32_t>(tensor); }), contains("float32, not int32"));
  CHECK_THAT(error_of([&] { view_as<float, Device>(tensor); }), contains("on cpu, not in device"));
  SECTION("device") {
    tensor.device.device_type = kDLCUDA;
    CHECK_THAT(error(), contains("on cuda, not in host"));
    CHECK(view_as<float, Device>(tensor).size() == 6);
  }
  SECTION("16 bits") {
    tensor.dtype = {kDLBfloat, 16, 1};
    CHECK(view_as<bf16>(tensor).size() == 6);
    CHECK_THAT(error_of([&] { view_as<f16>(tensor); }), contains("bfloat16, not float16"));
  }
  SECTION("lanes") {
    tensor.dtype.lanes = 4;
    CHECK_THAT(error(), contains("float32x4"));
  }
  SECTION("alignment") {
    tensor.byte_offset = 2;
    CHECK_THAT(error(), contains("not aligned"));
  }
  SECTION("shape") {
    shape[0] = GENERATE(Index{-1}, Index{1} << 62);
    CHECK_THAT(error(), contains("impossible size"));
  }
}

}  // namespace cohort::test
