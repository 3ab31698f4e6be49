// The gated short convolution, forward and backward:
//
//     out_proj(output_gate(x) · convolve(input_gate(x) · input(x)))
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/part.hpp"
#include "cohort/ops/convolve.hpp"

namespace cohort::detail {

/// With the part's taps of that name, which it also carries a state under. Reversed, it takes the
/// output's gradient to the input's.
template <Backend B, class T>
Matrix<T> convolve(B& backend, const PartPass<T>& part, std::string_view name, const Matrix<T>& x,
                   bool reversed = false) {
  Matrix<T> out = shaped_like(backend, x);
  run(backend, ops::Convolve<T>{part.walk(name, reversed),
                                as_matrix(part.tensor(name), x.columns()), x.view(), out.view()});
  return out;
}

template <class T>
ops::Gated<T> product_of(const Matrix<T>& first, const Matrix<T>& second) {
  return {ops::Gating::identity, first.view(), second.view()};
}

template <Backend B, class T>
void restore_part(B& backend, const ShortConvolutionSpec& spec, PartPass<T>& part) {
  const Matrix<T> input = gated(backend, product_of(part["input_gate"], part["input"]));
  Matrix<T>& out = part["convolved"];
  out = part.with_padding(backend, convolve(backend, part, "taps", input));
  if (spec.bias) {
    run(backend,
        ops::Add<T>{out.view(), {part.tensor("bias").data(), out.rows(), out.columns(), 0}});
  }
}

template <Backend B, class T>
void prepare_part(B& backend, const ShortConvolutionSpec& spec, PartPass<T>& part,
                  const ops::LinearInput<T>& x) {
  const std::vector<std::string_view> sites{"input_gate", "output_gate", "input"};
  std::vector<Matrix<T>> outputs = part.project_all(backend, sites, x);
  for (std::size_t i = 0; i < sites.size(); ++i) {
    part[sites[i]] = std::move(outputs[i]);
  }
  restore_part(backend, spec, part);
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const ShortConvolutionSpec&, PartPass<T>& part,
                      MatrixView<const T> addend) {
  const Matrix<T> passed = gated(backend, product_of(part["output_gate"], part["convolved"]));
  return part.project(backend, "out_proj", {passed.view()}, addend);
}

/// Each saved value becomes its gradient.
template <Backend B, class T>
void backward_part(B& backend, const ShortConvolutionSpec&, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  const auto multiply_back = [&](Matrix<T>& first, Matrix<T>& second, const Matrix<T>& gradient) {
    run(backend, ops::GateBackward<T>{product_of(first, second), gradient.view(), first.view(),
                                      second.view()});
  };
  Matrix<T>& convolved = part["convolved"];
  Matrix<T> d_passed = shaped_like(backend, convolved);
  part.project_back(backend, "out_proj", gated(backend, product_of(part["output_gate"], convolved)),
                    d_out, d_passed, false);
  multiply_back(part["output_gate"], convolved, d_passed);
  multiply_back(part["input_gate"], part["input"],
                convolve(backend, part, "taps", convolved, true));
  for (const std::string_view site : {"input_gate", "output_gate", "input"}) {
    part.project_back(backend, site, x, part[site], d_x, site != "input_gate");
  }
}

}  // namespace cohort::detail
