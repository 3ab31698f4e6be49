"""Views of real libtorch tensors: those of the installed torch package."""

import os
import subprocess
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]

PROGRAM = r"""
#include <ATen/ATen.h>
#include <ATen/DLConvertor.h>

#include <cstdio>

#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/interop/dlpack.hpp"
#include "cohort/interop/torch.hpp"

using cohort::matrix_view_as;
using cohort::view_as;

#define CHECK(condition) TORCH_CHECK(condition, #condition)

#define CHECK_ERROR(call, part)                                                    \
  try {                                                                            \
    call;                                                                          \
    TORCH_CHECK(false, #call " did not throw");                                    \
  } catch (const cohort::InputError& error) {                                      \
    TORCH_CHECK(std::string(error.what()).find(part) != std::string::npos, error.what()); \
  }

template <class T>
void check_type(at::ScalarType type) {
  const at::Tensor tensor = at::arange(2).to(type);
  DLManagedTensor* exported = at::toDLPack(tensor);
  for (const auto values : {view_as<T>(tensor), view_as<T>(exported->dl_tensor)}) {
    CHECK(values.data() == tensor.data_ptr() && values.size() == 2 && float(values[1]) == 1);
  }
  exported->deleter(exported);
}

int main() {
  check_type<float>(at::kFloat);
  check_type<double>(at::kDouble);
  check_type<cohort::bf16>(at::kBFloat16);
  check_type<cohort::f16>(at::kHalf);
  check_type<cohort::Token>(at::kInt);
  check_type<cohort::Index>(at::kLong);
  check_type<std::int8_t>(at::kChar);
  check_type<std::int16_t>(at::kShort);
  check_type<std::uint8_t>(at::kByte);
  check_type<bool>(at::kBool);
  check_type<const std::uint8_t>(at::kBool);

  const at::Tensor rewards = at::randn({4, 8}, at::kDouble);
  const at::Tensor groups = at::arange(4).repeat_interleave(8);
  const at::Tensor out = at::empty({4, 8}, at::kDouble);
  cohort::Serial serial;
  cohort::advantages(serial, cohort::Grpo{}, view_as<const double>(rewards),
                     view_as<const cohort::Index>(groups), view_as<double>(out));
  CHECK(out.allclose((rewards - rewards.mean(1, true)) / (rewards.std(1, true, true) + 1e-6)));

  const at::Tensor part = rewards.t().slice(0, 1, 8, 2).slice(1, 1, 4);
  DLManagedTensor* exported = at::toDLPack(part);
  for (const auto matrix :
       {matrix_view_as<double>(part), matrix_view_as<double>(exported->dl_tensor)}) {
    CHECK(matrix.rows == 4 && matrix.columns == 3 && &matrix(2, 1) == part[2][1].data_ptr());
  }
  exported->deleter(exported);
  CHECK(view_as<float>(at::empty({0, 3})).empty());

  const at::Tensor tracked = at::zeros({2}).requires_grad_();
  CHECK(view_as<const float>(tracked).size() == 2);
  CHECK_ERROR(view_as<float>(tracked), "detach it");
  CHECK_ERROR(view_as<float>(rewards), "float64, not float32");
  CHECK_ERROR(view_as<double>(rewards.t()), "not contiguous");
  CHECK_ERROR((view_as<double, cohort::Device>(rewards)), "on cpu");
  CHECK_ERROR(view_as<float>(at::empty({2}, at::kMeta)), "on meta");
  CHECK_ERROR(view_as<double>(rewards.to_sparse()), "must be dense");
  CHECK_ERROR(view_as<double>(at::_neg_view(rewards)), "resolve_neg");
  CHECK_ERROR(view_as<float>(at::Tensor()), "undefined");
  CHECK_ERROR(matrix_view_as<double>(rewards[0].expand({2, 8})), "overlap");
  std::puts("passed");
}
"""


def test_views_of_libtorch_tensors(tmp_path):
    home = Path(torch.__file__).parent
    (tmp_path / "main.cpp").write_text(PROGRAM)
    command = [os.environ.get("COHORT_CXX", "c++"), "-std=c++20", "main.cpp", "-o", "main"]
    command += [f"-I{ROOT}/include", f"-isystem{home}/include"]
    command += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    command += [f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-ltorch_cpu", "-lc10"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"], text=True) == "passed\n"
