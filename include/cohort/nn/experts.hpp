// A mixture of experts, forward and backward. Over a token's experts, in order of their numbers:
//
//     Σ down(weight · activation(gate(x)) · up(x)) + weight · down's bias
//
// The weight comes before the last product, so that backward finds its gradient without each
// expert's output. A shared expert is added to that.
#pragma once

#include <string_view>
#include <utility>

#include "cohort/nn/gated_mlp.hpp"
#include "cohort/nn/routing.hpp"

namespace cohort::detail {

/// The gates (0) or the ups (1) of each pair.
template <class T>
MatrixView<T> half_of_pairs(const ExpertsSpec& spec, PartPass<T>& part, Index half) {
  const MatrixView<T> both = as_matrix(part["gate_up"].flat(), 2 * spec.intermediate);
  if (part.projection("experts.gate_up_proj").site.interleaved && !both.empty()) {
    return {both.data + half, both.rows, spec.intermediate, both.row_stride, 2};
  }
  return both.slice_columns(half * spec.intermediate, spec.intermediate);
}

template <class T>
ops::Gated<T> expert_gate(const ExpertsSpec& spec, MatrixView<T> gate, MatrixView<T> up) {
  const ops::Gating gating = spec.form == ExpertsSpec::Form::gpt_oss    ? ops::Gating::clamped
                             : spec.activation == ops::Activation::silu ? ops::Gating::silu
                                                                        : ops::Gating::gelu_tanh;
  return {gating, gate, up, static_cast<T>(spec.limit), static_cast<T>(spec.steepness)};
}

/// Some experts' gates and ups, a row for each pair, and the weights of those pairs.
template <class T>
struct WeightedGate {
  const ExpertsSpec& spec;
  MatrixView<T> gate;
  MatrixView<T> up;
  View<const T> weights;

  template <Backend B>
  Matrix<T> forward(B& backend) const {
    Matrix<T> active = gated(backend, expert_gate(spec, gate, up));
    run(backend, ops::ScaleRows<T>{active.view(), weights});
    return active;
  }

  /// The gates and ups become their gradients.
  template <Backend B>
  void backward(B& backend, Matrix<T> gradient, View<T> d_weights) const {
    const ops::Gated<T> in = expert_gate(spec, gate, up);
    run(backend, ops::DotRows<T>{gradient.view(), gated(backend, in).view(), d_weights});
    run(backend, ops::ScaleRows<T>{gradient.view(), weights});
    run(backend, ops::GateBackward<T>{in, gradient.view(), gate, up});
  }
};

template <class T>
WeightedGate<T> routed_gate(const ExpertsSpec& spec, PartPass<T>& part) {
  return {spec, half_of_pairs(spec, part, 0), half_of_pairs(spec, part, 1),
          part.template notes<Routing<T>>().weights.flat()};
}

/// Each pair's row of a site's biases.
template <Backend B, class T>
Matrix<T> biases_by_pair(B& backend, PartPass<T>& part, std::string_view site) {
  const Projection<T>& projection = part.projection(site);
  return gather<B, T>(backend, as_matrix(view(projection.bias), projection.site.outputs),
                      part.template notes<Routing<T>>().chosen.flat());
}

template <Backend B, class T>
Matrix<T> rows_of(B& backend, const Matrix<T>& from, const Buffer<Index>& rows) {
  return gather(backend, from.view(), view(rows));
}

/// `x` after the part's norm of that name, which only Gemma's has. `room` may be needed to hold it.
template <Backend B, class T>
const Matrix<T>& own_input(B& backend, const PartPass<T>& part, std::string_view norm,
                           const Matrix<T>& x, Matrix<T>& room) {
  return part.weights().norms.empty() ? x : room = part.norm(norm).forward(backend, x);
}

template <Backend B, class T>
void restore_part(B& backend, const ExpertsSpec& spec, PartPass<T>& part) {
  part.template notes<Routing<T>>() = {backend, spec, part};
}

template <Backend B, class T>
void prepare_part(B& backend, const ExpertsSpec& spec, PartPass<T>& part,
                  const ops::LinearInput<T>& input) {
  Matrix<T> x(backend, input.x.rows, input.x.columns);
  input.norm.empty() ? run(backend, ops::Gate<T>{{.gate = input.x}, x.view()})
                     : run(backend, ops::RmsNorm<T>{input.x, input.norm, input.epsilon, x.view()});
  Matrix<T> room;
  part["logits"] =
      part.project(backend, "router", {own_input(backend, part, "router", x, room).view()});
  restore_part(backend, spec, part);

  const Routing<T>& routing = part.template notes<Routing<T>>();
  const Matrix<T> sorted =
      ExpertsPass(part, routing, "experts.gate_up_proj")
          .forward(
              backend,
              rows_of(backend, own_input(backend, part, "pre_feedforward_layernorm_2", x, room),
                      routing.tokens));
  part["gate_up"] = Matrix<T>(backend, x.rows(), spec.chosen * sorted.columns());
  const MatrixView<T> by_pair = as_matrix(part["gate_up"].flat(), sorted.columns());
  run(backend, ops::GatherRows<T>{sorted.view(), view(routing.places), by_pair});
  if (spec.form == ExpertsSpec::Form::gpt_oss) {
    run(backend,
        ops::Add<T>{by_pair, biases_by_pair(backend, part, "experts.gate_up_proj").view()});
  }
  if (spec.shared > 0) {
    prepare_part(backend, GatedMlpSpec(), part,
                 {own_input(backend, part, "pre_feedforward_layernorm", x, room).view()});
  }
  if (spec.shared > 0 && spec.form == ExpertsSpec::Form::qwen) {
    part["shared_gate"] = part.project(backend, "shared_expert_gate", {x.view()});
  }
}

template <Backend B, class T>
Matrix<T> routed_output(B& backend, const ExpertsSpec& spec, PartPass<T>& part) {
  const Routing<T>& routing = part.template notes<Routing<T>>();
  Matrix<T> sorted =
      ExpertsPass(part, routing, "experts.down_proj")
          .forward(backend,
                   rows_of(backend, routed_gate(spec, part).forward(backend), routing.pairs));
  if (spec.form == ExpertsSpec::Form::gpt_oss) {
    Matrix<T> biases = biases_by_pair(backend, part, "experts.down_proj");
    run(backend, ops::ScaleRows<T>{biases.view(), routing.weights.flat()});
    run(backend, ops::Add<T>{sorted.view(), rows_of(backend, biases, routing.pairs).view()});
  }
  return routing.sum(backend, sorted);
}

/// Gemma's norms need whole sums, so every rank gets the result. Only the first gives it.
template <Backend B, class T>
Matrix<T> normed_outputs(B& backend, const ExpertsSpec& spec, PartPass<T>& part) {
  part.sum_shards(part["of_experts"] = routed_output(backend, spec, part));
  part.sum_shards(part["of_shared"] =
                      activate<B, T>(backend, spec.activation, part, "down_proj", {}));
  Matrix<T> out = part.norm("post_feedforward_layernorm_1").forward(backend, part["of_shared"]);
  run(backend,
      ops::Add<T>{
          out.view(),
          part.norm("post_feedforward_layernorm_2").forward(backend, part["of_experts"]).view()});
  if (part.model().shard.rank > 0) {
    run(backend, ops::Fill<T>{out.flat(), 0});
  }
  return out;
}

template <Backend B, class T>
Matrix<T> finish_part(B& backend, const ExpertsSpec& spec, PartPass<T>& part,
                      MatrixView<const T> addend) {
  const bool gemma = spec.form == ExpertsSpec::Form::gemma;
  Matrix<T> out = gemma ? normed_outputs(backend, spec, part) : routed_output(backend, spec, part);
  if (spec.shared > 0 && !gemma) {
    const Matrix<T> open = gated<B, T>(backend, {ops::Gating::sigmoid, part["shared_gate"].view()});
    const WeightedGate<T> shared{spec, part["gate"].view(), part["up"].view(), open.flat()};
    out = part.project(backend, "down_proj", {shared.forward(backend).view()}, out.view());
  }
  if (!addend.empty()) {
    run(backend, ops::Add<T>{out.view(), addend});
  }
  return out;
}

/// Gives the gradient of the experts' input, and fills in that of the router's logits.
template <Backend B, class T>
Matrix<T> routed_back(B& backend, const ExpertsSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                      const Matrix<T>& d_out, Matrix<T>& d_logits) {
  Routing<T>& routing = part.template notes<Routing<T>>();
  const WeightedGate<T> gate = routed_gate(spec, part);
  Matrix<T> d_weights = shaped_like(backend, routing.weights);
  Matrix<T> gradient =
      ExpertsPass(part, routing, "experts.down_proj")
          .backward(backend, rows_of(backend, gate.forward(backend), routing.pairs),
                    rows_of(backend, d_out, routing.tokens));
  gate.backward(backend, rows_of(backend, gradient, routing.places), d_weights.flat());
  if (spec.form == ExpertsSpec::Form::gpt_oss) {
    run(backend, ops::DotRows<T>{biases_by_pair(backend, part, "experts.down_proj").view(),
                                 d_out.view(), d_weights.flat(), true});
  }
  run(backend,
      ops::WeighExpertsBackward<T>{routing.router(spec, part), d_weights.view(), d_logits.view()});
  gradient = gather<B, T>(backend, as_matrix(part["gate_up"].flat(), 2 * spec.intermediate),
                          view(routing.pairs));
  return routing.sum(backend,
                     ExpertsPass(part, routing, "experts.gate_up_proj")
                         .backward(backend, rows_of(backend, x, routing.tokens), gradient));
}

/// The backward of Gemma's form, in which each of three ways has its norms.
template <Backend B, class T>
void normed_back(B& backend, const ExpertsSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                 const Matrix<T>& d_out, Matrix<T>& d_x) {
  if (part["of_experts"].empty()) {  // the pass was computed again, and only prepared
    normed_outputs(backend, spec, part);
  }
  const auto before = [&](std::string_view norm, std::string_view saved) {
    Matrix<T> gradient = copy_of(backend, d_out);
    part.norm(norm).backward(backend, part[saved], gradient);
    return gradient;
  };
  Matrix<T> d_logits = shaped_like(backend, part["logits"]);
  const FrozenNorm<T>& of_experts = part.norm("pre_feedforward_layernorm_2");
  d_x = routed_back(backend, spec, part, of_experts.forward(backend, x),
                    before("post_feedforward_layernorm_2", "of_experts"), d_logits);
  of_experts.backward(backend, x, d_x);

  Matrix<T> d_own = shaped_like(backend, x);
  const FrozenNorm<T>& of_shared = part.norm("pre_feedforward_layernorm");
  backward_part(backend, GatedMlpSpec{.activation = spec.activation}, part,
                of_shared.forward(backend, x), before("post_feedforward_layernorm_1", "of_shared"),
                d_own);
  of_shared.backward(backend, x, d_own);
  run(backend, ops::Add<T>{d_x.view(), d_own.view()});

  const FrozenNorm<T>& of_router = part.norm("router");
  part.project_back(backend, "router", of_router.forward(backend, x), d_logits, d_own, false);
  of_router.backward(backend, x, d_own);
  run(backend, ops::Add<T>{d_x.view(), d_own.view()});
}

template <Backend B, class T>
void backward_part(B& backend, const ExpertsSpec& spec, PartPass<T>& part, const Matrix<T>& x,
                   const Matrix<T>& d_out, Matrix<T>& d_x) {
  if (spec.form == ExpertsSpec::Form::gemma) {
    return normed_back(backend, spec, part, x, d_out, d_x);
  }
  Matrix<T> d_logits = shaped_like(backend, part["logits"]);
  d_x = routed_back(backend, spec, part, x, d_out, d_logits);
  part.project_back(backend, "router", x, d_logits, d_x, true);
  if (spec.shared > 0) {
    const ops::Gated<T> sigmoid{ops::Gating::sigmoid, part["shared_gate"].view()};
    const Matrix<T> open = gated(backend, sigmoid);
    const WeightedGate<T> shared{spec, part["gate"].view(), part["up"].view(), open.flat()};
    Matrix<T> d_active = shaped_like(backend, part["gate"]);
    Matrix<T> d_open = shaped_like(backend, open);
    part.project_back(backend, "down_proj", shared.forward(backend), d_out, d_active, false);
    shared.backward(backend, std::move(d_active), d_open.flat());
    run(backend, ops::GateBackward<T>{sigmoid, d_open.view(), d_open.view()});
    part.project_back(backend, "shared_expert_gate", x, d_open, d_x, true);
    part.project_back(backend, "gate_proj", x, part["gate"], d_x, true);
    part.project_back(backend, "up_proj", x, part["up"], d_x, true);
  }
}

}  // namespace cohort::detail
