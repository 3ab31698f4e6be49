// The sections of test-gpu that need no call into CUDA, so that they also run on the emulation.
#pragma once

#include <cstdio>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "../../bench/gpu_products.hpp"
#include "gpu/checks.hpp"
#include "gpu/probe.hpp"
#include "gpu/verdict.hpp"

namespace cohort::test {

inline constexpr ModelMode kEveryMode[] = {ModelMode::fp32, ModelMode::bf16, ModelMode::int8,
                                           ModelMode::int4};

inline ModelConfig in_mode(ModelConfig config, ModelMode mode) {
  config.mode = mode;
  return config;
}

/// Whole tiles of the products, and room for spans of several tiles.
inline ModelConfig whole_tile_config() {
  const LayerSpec layer{
      AttentionSpec{.heads = 4, .key_heads = 2, .head_size = 128, .qk_norm = true},
      GatedMlpSpec{.intermediate = 320}};
  return {.vocabulary = 3000, .hidden = 128, .layers = std::vector(2, layer), .context = 512};
}

/// Each token takes all the experts, since two backends that round otherwise may choose others.
inline ModelConfig every_expert() {
  ModelConfig config = experts_config();
  for (LayerSpec& layer : config.layers) {
    std::get<ExpertsSpec>(layer.mlp).chosen = std::get<ExpertsSpec>(layer.mlp).experts;
  }
  return config;
}

/// Between them these have every option.
inline std::map<std::string, ModelConfig> section_models(ModelMode mode) {
  ModelConfig family = family_config();
  for (LayerSpec& layer : family.layers) {
    layer.extra = LayerEmbeddingSpec{.width = 40};  // a norm of so few as 7 magnifies any rounding
  }
  return {
      {"small", in_mode(small_config(), mode)},   {"varied", in_mode(varied_config(), mode)},
      {"family", in_mode(family, mode)},          {"hybrid", in_mode(hybrid_config(), mode)},
      {"experts", in_mode(every_expert(), mode)}, {"tiled", in_mode(whole_tile_config(), mode)}};
}

inline void expect_passed(Verdict& verdict, const ConformanceReport& report) {
  verdict.expect(report.passed(), report.summary());
}

/// Outside fp32 a GPU rounds more factors of attention than Serial does, and its sums' last bits
/// then change how later values round.
inline void expect_agreement(Verdict& verdict, const std::string& model, ModelMode mode,
                             const Outcome& found, const Outcome& expected) {
  const auto compare = [&](const char* name, auto member, double in_fp32, double otherwise) {
    verdict.at_most(concat(model, " against Serial, ", name),
                    relative_error(found.*member, expected.*member),
                    mode == ModelMode::fp32 ? in_fp32 : otherwise);
  };
  compare("log-probs", &Outcome::logprobs, 1e-4, 2e-2);
  compare("entropies", &Outcome::entropies, 1e-4, 2e-2);
  compare("gradients", &Outcome::gradients, 1e-3, 0.08);
}

template <class B>
Training expect_learning(Verdict& verdict, B& backend, ModelMode mode) {
  Training training = train_on(backend, in_mode(small_config(), mode), 20);
  verdict.expect(training.rewards.back() > training.rewards.front() + 0.3,
                 concat("the reward rises from ", static_cast<float>(training.rewards.front()),
                        " to ", static_cast<float>(training.rewards.back())));
  verdict.at_most("the gap between sampler and trainer", training.logprob_gap, 0);
  return training;
}

template <class Gpu>
void kernels_section(Verdict& verdict, const std::string&) {
  Gpu gpu;
  expect_passed(verdict, check_conformance(gpu));
  expect_passed(verdict, check_edges(gpu));
  expect_passed(verdict, check_bf16_attention(gpu));
}

template <class Gpu>
void models_section(Verdict& verdict, const std::string& mode) {
  Gpu gpu;
  for (const auto& [name, config] : section_models(mode_by_name(mode))) {
    const Index longest = config.context > 300 ? 300 : 40;
    expect_agreement(verdict, name, config.mode, outcome_on(gpu, config, longest),
                     outcome_on_serial(config, longest));
    const std::vector<std::string> faults = invariance_faults(gpu, config);
    verdict.expect(faults.empty(), concat(name, " has the same bits in any batch",
                                          faults.empty() ? "" : ": ", join_names(faults)));
  }
  verdict.expect(invariance_faults(gpu, in_mode(experts_config(), mode_by_name(mode))).empty(),
                 "so have experts that are chosen");
}

template <class Gpu>
void training_section(Verdict& verdict, const std::string& name) {
  const ModelMode mode = mode_by_name(name);
  Gpu gpu;
  const Training training = expect_learning(verdict, gpu, mode);
  verdict.expect(queue_of(gpu).graph_launches() > 0, "decoding is replayed from graphs");
  Gpu plain({.graphs = false});
  verdict.expect(
      train_on(plain, in_mode(small_config(), mode), 20).parameters == training.parameters,
      "a second run, without graphs, gives the same bits");
}

/// Short enough for compute-sanitizer: a step in each mode, on sizes that fill no tile.
template <class Gpu>
void short_section(Verdict& verdict, const std::string&) {
  Gpu gpu;
  for (const ModelMode mode : kEveryMode) {
    verdict.at_most(concat("the gap in ", name_of(mode)),
                    train_on(gpu, in_mode(family_config(), mode), 1).logprob_gap, 0);
  }
  for (const ModelConfig& config : {hybrid_config(), experts_config()}) {
    verdict.at_most("the gap with recurrent layers or experts",
                    train_on(gpu, config, 1).logprob_gap, 0);
  }
}

template <class Gpu>
void tensor_cores_section(Verdict& verdict, const std::string& path) {
  Gpu gpu;
  const std::string text = record_tensor_cores(gpu);
  std::ofstream file(path);
  file << text << std::flush;
  verdict.expect(file.good(), concat("writing ", text.size(), " bytes to ", path));
}

/// "tiny" only tries the code out, and is as in bench/peers/torch_step.py.
inline ModelConfig timed_model(const std::string& size) {
  return size == "tiny" ? in_mode(small_config(), ModelMode::bf16) : bench::gpu_model(size);
}

template <class Gpu>
void products_section(Verdict&, const std::string& only) {
  Gpu gpu;
  const bool tiny = only == "tiny";
  const auto sizes = only.empty() ? std::vector<std::string>{"0.6B", "4B"} : std::vector{only};
  const auto rows = tiny ? std::vector<Index>{2, 9} : std::vector<Index>{16, 128, 4096};
  for (const std::string& size : sizes) {
    for (const bench::ProductTime& time :
         bench::time_products(gpu, timed_model(size), rows, tiny ? 4096 : 256 << 20)) {
      std::puts(concat(R"({"size": ")", size, R"(", "rows": )", time.rows, R"(, "inputs": )",
                       time.inputs, R"(, "outputs": )", time.outputs, R"(, "in_a_pass": )",
                       time.in_a_pass, R"(, "copies": )", time.copies, R"(, "rounds": )",
                       time.rounds, R"(, "seconds": )", static_cast<float>(time.seconds), '}')
                    .c_str());
    }
  }
}

/// The `gpu` workload, on a GPU that has so many `bytes`.
template <class Gpu>
void time_workload(Verdict& verdict, Gpu& gpu, const std::string& size, Index bytes) {
  const ModelConfig config = timed_model(size);
  const bench::StepShape tiny{.prompts = 2,
                              .prompt_tokens = 6,
                              .samples = 4,
                              .new_tokens = 9,
                              .sampler = {.kept_bytes = 1 << 24},
                              .fewest_new_tokens = 2};
  const bench::StepShape shape = size == "tiny" ? tiny : bench::gpu_shape(bytes, config);
  const bench::StepTime time =
      bench::time_step(gpu, Model<>(gpu, config, bench::repeating_tensors()), shape);
  std::printf(
      "{\"size\": \"%s\", \"seconds\": %.4f, \"sampling_seconds\": %.4f, \"reply_tokens\": %.0f, "
      "\"reused_share\": %.3f, \"logprob_gap\": %.3g, \"micro_batch_tokens\": %.0f, "
      "\"kept_gigabytes\": %.1f}\n",
      size.c_str(), time.seconds, time.sampling_seconds, static_cast<double>(time.reply_tokens),
      time.reused_share, time.logprob_gap, static_cast<double>(shape.update.micro_batch_tokens),
      static_cast<double>(shape.sampler.kept_bytes) / 1e9);
  verdict.at_most("the gap between sampler and trainer", time.logprob_gap, 0);
  verdict.expect(time.reused_share > 0, "the update trains from the rollout's activations");
}

template <class Gpu>
Sections common_sections() {
  return {{"kernels", kernels_section<Gpu>},   {"models", models_section<Gpu>},
          {"training", training_section<Gpu>}, {"short", short_section<Gpu>},
          {"products", products_section<Gpu>}, {"tensor-cores", tensor_cores_section<Gpu>}};
}

}  // namespace cohort::test
