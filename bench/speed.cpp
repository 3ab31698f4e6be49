// Our side of the model's workloads, one at a time. speed.py runs them beside the peers.
#include <cmath>
#include <fstream>
#include <iterator>
#include <numeric>
#include <string>
#include <tuple>
#include <vector>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/profiled.hpp"
#include "cohort/io/model.hpp"
#include "cohort/model/random.hpp"
#include "gpu.hpp"
#include "products.hpp"
#include "step.hpp"
#include "work.hpp"

namespace {

using namespace cohort;
using namespace cohort::bench;

constexpr const char* kUsage =
    R"(usage: bench-speed WORKLOAD [--mode fp32] [--threads N] [--set avx2] [--runs 3] [--profile 1]
  step-short, step-long, step-deep, step-wide, step-hybrid
                            [--groups N] [--prompt-tokens N] [--tokens N] [--memory-mb N]
                            [--shape 0.6B, 4B, hybrid or experts, for random weights; see gpu.hpp]
  sft, tenants              [--rows 4] [--tokens 256]
  decode                    [--rows 1] [--tokens 64]
  prefill                   [--tokens 512]
  head                      [--tokens 2048]
  matmul, matmul-backward   [--rows N]
  error                     --text FILE_OF_TOKEN_IDS
--profile 1 adds the seconds in each op, and --profile 2 its tasks in a call.)";

constexpr const char* kModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

InstructionSet instruction_set(Flags& flags) {
  const std::string name = flags.text("set", std::string(name_of(best_instruction_set())));
  using enum InstructionSet;
  for (const InstructionSet set : {portable, avx2, avx512, neon}) {
    if (name_of(set) == name) {
      return set;
    }
  }
  throw Error("--set is '" + name + "'; choose portable, avx2, avx512 or neon");
}

class Workloads {
 public:
  Workloads(std::string name, Flags& flags)
      : name_(std::move(name)),
        flags_(flags),
        cpu_(Cpu({static_cast<int>(flags.number("threads", 0, 0)), instruction_set(flags)})),
        profile_(flags.number("profile", 0, 0)),
        mode_(mode_by_name(flags.text("mode", "fp32"))) {}

  void run() {
    if (name_ == "step-short" || name_ == "step-wide" || name_ == "step-hybrid") {
      step({}, name_ == "step-wide" ? "0.6B" : name_ == "step-hybrid" ? "hybrid" : "");
    } else if (name_ == "step-long") {
      step({.prompt_tokens = 384});
    } else if (name_ == "step-deep") {
      step({.prompts = 2, .prompt_tokens = 128, .new_tokens = 512});
    } else if (name_ == "sft" || name_ == "tenants") {
      sft(name_ == "tenants");
    } else if (name_ == "decode") {
      decode();
    } else if (name_ == "prefill") {
      prefill();
    } else if (name_ == "head") {
      head();
    } else if (name_ == "matmul" || name_ == "matmul-backward") {
      matmul(name_ == "matmul-backward");
    } else if (name_ == "error") {
      error();
    } else {
      throw Error(concat("there is no workload '", name_, "'\n", kUsage));
    }
  }

 private:
  void step(StepShape shape, const std::string& usual_size = "") {
    shape.prompts = flags_.number("groups", shape.prompts);
    shape.prompt_tokens = flags_.number("prompt-tokens", shape.prompt_tokens);
    shape.new_tokens = flags_.number("tokens", shape.new_tokens);
    const std::string qwen = flags_.text("shape", usual_size);
    const Model<> model = qwen.empty() ? load() : qwen_shaped(qwen);
    const Costs costs(model.config(), bytes_per_weight_);
    const Index replies = shape.prompts * shape.samples;
    const PassSize size{shape.prompts * shape.prompt_tokens + replies * shape.new_tokens,
                        replies * shape.new_tokens,
                        shape.prompts * causal_pairs(0, shape.prompt_tokens) +
                            replies * causal_pairs(shape.prompt_tokens, shape.new_tokens)};
    const auto passes = static_cast<double>(shape.new_tokens + 1);
    shape = within(flags_.number("memory-mb", 0, 0), model.config(), shape);
    check_gap(model, shape);
    Step step(cpu_, model, shape);
    serve_one({costs.training_flops(size), passes * costs.weight_bytes()}, [&](Figure& figure) {
      UpdateStats stats;
      figure.seconds = seconds_of([&] { stats = step(); });
      figure.notes["sampling_seconds"] = step.sampling_seconds;
      figure.notes["reused_tokens"] = static_cast<double>(stats.reused_tokens);
      figure.notes["recomputed_tokens"] = static_cast<double>(stats.recomputed_tokens);
      figure.notes["attention_flops"] = costs.training_flops({.pairs = size.pairs});
      require(stats.optimizer.applied, "the step made no update");
    });
  }

  /// On two replies, and on a backend whose memory is gone before the steps begin.
  void check_gap(const Model<>& model, StepShape shape) const {
    Profiled<Cpu> own(Cpu({cpu_.threads(), cpu_.instruction_set()}));
    shape.prompts = 1;
    shape.samples = 2;
    require(Step(own, model, shape)(false).logprob_gap_max == 0, "sampler and trainer disagree");
  }

  void sft(bool adapter_each) {
    const Index rows = flags_.number("rows", 4);
    const Index tokens = flags_.number("tokens", 256, 2);
    const Model<> model = load();
    std::vector<Adapter<>> adapters;
    std::vector<AdamW<>> optimizers(adapter_each ? rows : 1);
    while (adapters.size() < optimizers.size()) {
      adapters.push_back(make_lora(cpu_, model, {.rank = Costs::kRank, .seed = adapters.size()}));
    }
    const Costs costs(model.config(), bytes_per_weight_);
    const Index scored = rows * (tokens - 1);  // nothing follows a row's last token
    const PassSize size{scored, scored, rows * causal_pairs(0, tokens - 1)};
    const std::vector<float> slopes(scored, -1 / static_cast<float>(scored));
    serve_one({costs.training_flops(size), 2 * costs.weight_bytes()}, [&](Figure& figure) {
      const std::vector<Token> text = random_tokens(model, rows * tokens);
      std::vector<Sequence<>> sequences;
      for (Index row = 0; row < rows; ++row) {
        sequences.push_back({.tokens = view(text).slice(row * tokens, tokens),
                             .adapter = &adapters[adapter_each ? row : 0]});
      }
      figure.seconds = seconds_of([&] {
        Pass<> pass = forward(cpu_, model, sequences);
        backward(cpu_, pass, view(slopes));
        for (std::size_t i = 0; i < adapters.size(); ++i) {
          require(optimizers[i].step(cpu_, adapters[i]).applied, "no update was made");
        }
      });
    });
  }

  /// The first step computes the prompts and draws a token. The clock runs for the others.
  void decode() {
    constexpr Index kPrompt = 64;
    const Index rows = flags_.number("rows", 1);
    const Index tokens = flags_.number("tokens", 64);
    const Model<> model = load();
    BatchingSampler sampler(cpu_, model,
                            {.max_sequences = rows,
                             .cache_tokens = rows * (kPrompt + tokens + 1),
                             .prefill_tokens = rows * kPrompt});
    const Costs costs(model.config(), bytes_per_weight_);
    const PassSize size{rows * tokens, rows * tokens, rows * causal_pairs(kPrompt, tokens)};
    const Work work{costs.forward_flops(size), static_cast<double>(tokens) * costs.weight_bytes() +
                                                   costs.cache_bytes(size.pairs)};
    serve_one(work, [&](Figure& figure) {
      for (Index row = 0; row < rows; ++row) {
        sampler.submit(greedy(model, kPrompt, tokens + 1));
      }
      sampler.step();
      cpu_.take_profile();
      const Index before = sampler.computed_tokens();
      figure.seconds = seconds_of([&] {
        while (!sampler.idle()) {
          sampler.step();
        }
      });
      require(sampler.computed_tokens() - before == size.tokens,
              "the timed steps did not compute exactly the new tokens");
      figure.notes["tokens_per_second"] = static_cast<double>(size.tokens) / figure.seconds;
    });
  }

  void prefill() {
    const Index tokens = flags_.number("tokens", 512);
    const Model<> model = load();
    BatchingSampler sampler(cpu_, model, {.cache_tokens = tokens + 1});
    const Costs costs(model.config(), bytes_per_weight_);
    const Work work{costs.forward_flops({tokens, 1, causal_pairs(0, tokens)}),
                    costs.weight_bytes()};
    serve_one(work, [&](Figure& figure) {
      const std::vector requests{greedy(model, tokens, 1)};
      figure.seconds = seconds_of([&] { sample(sampler, requests); });
      figure.notes["tokens_per_second"] = static_cast<double>(tokens) / figure.seconds;
    });
  }

  void head() {
    const Index tokens = flags_.number("tokens", 2048);
    // The one block is never run.
    const LayerSpec layer{AttentionSpec{.heads = 1, .key_heads = 1, .head_size = 64},
                          GatedMlpSpec{.intermediate = 64}};
    const ModelConfig config{.vocabulary = 151936,
                             .hidden = 896,
                             .layers = std::vector(1, layer),
                             .context = 1,
                             .tied_head = true,
                             .mode = mode_};
    const Model<> model = random_model(cpu_, config);
    const std::vector<float> hidden = random_values(tokens * config.hidden);
    const std::vector<float> slopes = random_values(tokens);
    const std::vector<Token> targets = random_tokens(model, tokens);
    detail::HeadPlan<float> plan;
    for (Index row = 0; row < tokens; ++row) {
      plan.add(nullptr, row, 1);
    }
    const auto weights = static_cast<double>(config.vocabulary * config.hidden);
    const Work work{4 * weights * static_cast<double>(tokens), weights * bytes_per_weight_};
    serve_one(work, [&](Figure& figure) {
      figure.seconds = seconds_of([&] {
        const detail::HeadRows<float> head_rows(cpu_, plan);
        detail::HeadPass<float> pass(cpu_, model, plan, head_rows,
                                     as_matrix(view(hidden), config.hidden));
        pass.score(cpu_, targets, {}, true);
        const auto gradient = pass.backward(cpu_, view(slopes), {});
        require(std::isfinite(gradient.flat()[0]), "the gradient is not finite");
      });
    });
  }

  void matmul(bool goes_backward) {
    const std::vector<Index> row_counts = product_rows(flags_);
    const Model<> model = load();
    const ModelConfig& config = model.config();
    const Index most = row_counts.back() * config.vocabulary;
    const Buffer<float> in = upload(cpu_, random_values(most));
    Buffer<float> out(cpu_, most);
    const auto multiply = [&](const detail::Site& site, Index rows) {
      const detail::Frozen& weights = weights_of(model).projections[site.index].weight;
      const auto part = [&](auto values, Index columns) {
        return as_matrix(values.slice(0, rows * columns), columns);
      };
      if (goes_backward) {
        weights.multiply_backward(cpu_, part(view(in), site.outputs), part(view(out), site.inputs),
                                  0, false);
      } else {
        weights.multiply(cpu_, part(view(in), site.inputs), part(view(out), site.outputs), 0, {});
      }
    };
    serve(flags_, [&] { return time_products(config, row_counts, bytes_per_weight_, multiply); });
  }

  /// How far the mode's log-probs are from those of fp32, and the gradient of their sum.
  void error() {
    std::ifstream file(flags_.text("text", ""));
    const std::vector<Token> text{std::istream_iterator<Token>(file), {}};
    require(file.eof() && text.size() >= 2, "--text must name a file of token ids");
    const auto score = [&](const Model<>& model) {
      Adapter<> adapter = make_lora(cpu_, model, {.rank = Costs::kRank});
      const std::vector<Sequence<>> row{{.tokens = view(text), .adapter = &adapter}};
      Pass<> pass = forward(cpu_, model, row);
      const std::vector<float> logprobs = download(cpu_, pass.logprobs());
      const std::vector<float> ones(logprobs.size(), 1);
      backward(cpu_, pass, view(ones));
      return std::pair(logprobs, download(cpu_, adapter.gradient()));
    };
    const auto dot = [](const std::vector<float>& a, const std::vector<float>& b) {
      return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
    };
    const auto exact = score(load_model(cpu_, kModel));
    const Model<> model = load();
    serve_one({}, [&](Figure& figure) {
      std::vector<float> logprobs;
      std::vector<float> gradient;
      figure.seconds = seconds_of([&] { std::tie(logprobs, gradient) = score(model); });
      const auto count = static_cast<double>(logprobs.size());
      figure.notes["tokens"] = count;
      for (std::size_t i = 0; i < logprobs.size(); ++i) {
        const double distance = std::abs(logprobs[i] - exact.first[i]);
        require(std::isfinite(distance), "a log-prob is not finite");
        figure.notes["mean_error"] += distance / count;
        figure.notes["largest_error"] = std::max(figure.notes["largest_error"], distance);
        figure.notes["loss"] -= logprobs[i] / count;
        figure.notes["fp32_loss"] -= exact.first[i] / count;
      }
      figure.notes["one_less_cosine"] =
          1 - dot(gradient, exact.second) /
                  std::sqrt(dot(gradient, gradient) * dot(exact.second, exact.second));
    });
  }

  Model<> load() { return load_model(cpu_, kModel, {.mode = mode_}); }

  Model<> qwen_shaped(const std::string& size) {
    ModelConfig config = gpu_model(size);
    config.mode = mode_;
    return {cpu_, config, repeating_tensors()};
  }

  void serve_one(Work work, const std::function<void(Figure&)>& run_once) {
    serve(flags_, [&] {
      Figure figure{.name = name_, .work = work};
      cpu_.take_profile();
      run_once(figure);
      for (const OpProfile& op : cpu_.take_profile().ops) {
        if (profile_ == 1) {
          figure.notes[concat("op:", op.name)] += op.seconds;
        } else if (profile_ == 2) {
          figure.notes[concat("tasks:", op.name)] =
              static_cast<double>(op.tasks) / static_cast<double>(op.calls);
        }
      }
      return std::vector{figure};
    });
  }

  /// Each call begins with another token, so that no two rows share a prefix.
  std::vector<Token> random_tokens(const Model<>& model, Index count) {
    const RandomStream stream = RandomStream().fork(++draws_);
    std::vector<Token> tokens{static_cast<Token>(draws_ % model.config().vocabulary)};
    while (std::ssize(tokens) < count) {
      tokens.push_back(static_cast<Token>(stream.below(model.config().vocabulary, tokens.size())));
    }
    return tokens;
  }

  std::vector<float> random_values(Index count) {
    const RandomStream stream = RandomStream().fork(++draws_);
    std::vector<float> values(count);
    for (Index i = 0; i < count; ++i) {
      values[i] = static_cast<float>(2 * stream.uniform(i) - 1);
    }
    return values;
  }

  Request<> greedy(const Model<>& model, Index prompt_tokens, Index new_tokens) {
    return {.prompt = random_tokens(model, prompt_tokens),
            .options = {.max_tokens = new_tokens, .temperature = 0, .ignore_eos = true}};
  }

  std::string name_;
  Flags& flags_;
  Profiled<Cpu> cpu_;
  Index profile_;
  ModelMode mode_;
  double bytes_per_weight_ = mode_ == ModelMode::int8 ? 1 : mode_ == ModelMode::int4 ? 9.0 / 16 : 2;
  Index draws_ = 0;
};

}  // namespace

int main(int argc, char** argv) try {
  require(argc >= 2 && argv[1][0] != '-', kUsage);
  Flags flags(argv + 2, argv + argc);
  Workloads(argv[1], flags).run();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench-speed: %s\n", error.what());
  return 1;
}
