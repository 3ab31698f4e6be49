// A mixture of experts (Shazeer et al., 2017), as a part of a layer. nn/experts.hpp computes it.
#pragma once

#include <cmath>
#include <string_view>

#include "cohort/model/parts/gated_mlp.hpp"

namespace cohort {

/// Each token goes through the `chosen` gated MLPs to which its router gives the largest logits.
struct ExpertsSpec {
  /// Whose block it is, which also gives the tensors their names.
  enum class Form {
    qwen,     ///< any shared expert has a sigmoid gate
    gemma,    ///< the router, the experts and the shared one have norms, and each expert a scale
    gpt_oss,  ///< all have biases, and the activation is clamped
  };

  Index experts = 0;
  Index chosen = 0;
  Index intermediate = 0;
  Index shared = 0;  ///< the intermediate size of an expert that every token takes; 0 for none
  Form form = Form::qwen;
  ops::Activation activation = ops::Activation::silu;
  bool normalised = true;  ///< the softmax is over the chosen experts, and not over all
  double limit = 7;        ///< of gpt-oss's activation, as is the next
  double steepness = 1.702;
  bool mxfp4 = false;  ///< the experts' matrices are held in that format, in every mode
};

namespace detail {

inline void check_part(const ExpertsSpec& spec) {
  check_range("model config: experts", spec.experts, 1, 1 << 12);
  check_range("model config: the experts chosen for a token", spec.chosen, 1, spec.experts);
  check_range("model config: an expert's intermediate", spec.intermediate, 1, 1 << 20);
  check_range("model config: the shared expert's intermediate", spec.shared,
              spec.form == ExpertsSpec::Form::gemma ? 1 : 0,
              spec.form == ExpertsSpec::Form::gpt_oss ? 0 : 1 << 20);
  check_positive("model config: the activation's limit", spec.limit);
  check_positive("model config: the activation's steepness", spec.steepness);
}

/// Ranks share out its columns, as those of any MLP.
inline void add_shared_expert(const ExpertsSpec& spec, const Placement& at, Inventory& part) {
  const bool gemma = spec.form == ExpertsSpec::Form::gemma;
  const Inventory shared = inventory(GatedMlpSpec{.intermediate = spec.shared}, at);
  constexpr std::string_view kNames[][3] = {
      {"shared_expert.gate_proj", "shared_expert.up_proj", "shared_expert.down_proj"},
      {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}};
  constexpr std::string_view kGguf[] = {"ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"};
  for (int i = 0; i < 3; ++i) {
    Site& site = part.sites.emplace_back(shared.sites[i]);
    site.name = kNames[gemma ? 1 : 0][i];
    site.gguf = gemma ? site.gguf : kGguf[i];
  }
  part.saved.insert(part.saved.end(), shared.saved.begin(), shared.saved.end());
  part.scratch += shared.scratch;
  if (!gemma) {
    part.sites.push_back({.role = "shared_expert_gate",
                          .outputs = 1,
                          .inputs = at.hidden,
                          .gguf = "ffn_gate_inp_shexp",
                          .exact = true});
    part.saved.push_back({"shared_gate", 1});
  }
}

inline Inventory inventory(const ExpertsSpec& spec, const Placement& at) {
  require(at.shard.ranks == 1 || at.shard.ranks <= spec.experts, "tensor parallel: ", spec.experts,
          " experts cannot be split over ", at.shard.ranks, " ranks");
  const bool gemma = spec.form == ExpertsSpec::Form::gemma;
  const bool oss = spec.form == ExpertsSpec::Form::gpt_oss;
  const auto stack = [&](std::string_view role, Index outputs, Index inputs,
                         std::string_view gguf) {
    return Site{.role = role,
                .outputs = outputs,
                .inputs = inputs,
                .bias = oss,
                .split = Split::experts,
                .own = even_piece(spec.experts, at.shard.ranks, at.shard.rank),
                .gguf = gguf,
                .job = Job::mlp,
                .parameter = true,
                .experts = spec.experts,
                .transposed = oss,
                .mxfp4 = spec.mxfp4};
  };
  const Index both = 2 * spec.intermediate;
  Inventory part{
      .module = gemma ? "" : "mlp",
      .sites = {{.role = "router",
                 .outputs = spec.experts,
                 .inputs = at.hidden,
                 .bias = oss,
                 .gguf = "ffn_gate_inp",
                 .name = gemma ? "router.proj"
                         : oss ? "router"
                               : "gate",
                 .exact = true,
                 .parameter = !gemma},
                stack("experts.gate_up_proj", both, at.hidden,
                      gemma ? "ffn_gate_up_exps" : "ffn_gate_exps"),
                stack("experts.down_proj", at.hidden, spec.intermediate, "ffn_down_exps")},
      .saved = {{"logits", spec.experts}, {"gate_up", spec.chosen * both}},
      .scratch = spec.chosen * (3 * at.hidden + 2 * both) + 4 * at.hidden};
  part.sites[1].interleaved = oss;
  if (spec.shared > 0) {
    add_shared_expert(spec, at, part);
  }
  if (gemma) {
    part.norms = {
        {"router", at.hidden, Owner::part, "router.scale", 1 / std::sqrt(at.hidden), false},
        {"pre_feedforward_layernorm", at.hidden},
        {"post_feedforward_layernorm_1", at.hidden},
        {"pre_feedforward_layernorm_2", at.hidden},
        {"post_feedforward_layernorm_2", at.hidden}};
    part.tensors = {{"scales", "router.per_expert_scale", {spec.experts}, {0, spec.experts}}};
    part.saved.insert(part.saved.end(), {{"of_shared", at.hidden}, {"of_experts", at.hidden}});
  }
  return part;
}

}  // namespace detail
}  // namespace cohort
