// A description that no family has, whose layers all differ, against the formulas written out.
#include <complex>
#include <numbers>
#include <numeric>

#include "cohort/backend/cpu.hpp"
#include "cohort/io/gguf.hpp"
#include "cohort/io/peft.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

/// The decoder, one token at a time, in double.
class PlainDecoder {
 public:
  using Vector = std::vector<double>;

  explicit PlainDecoder(ModelConfig config)
      : config_(std::move(config)), keys_(config_.layers.size()), values_(keys_.size()) {}

  /// The log-prob of `next` after this token and those before it.
  double logprob(Token token, Token next) {
    const Vector table = tensor("model.embed_tokens.weight", {config_.vocabulary, config_.hidden});
    Vector x(table.begin() + token * config_.hidden, table.begin() + (token + 1) * config_.hidden);
    for (std::size_t i = 0; i < config_.layers.size(); ++i) {
      const LayerSpec& layer = config_.layers[i];
      const std::string stem = concat("model.layers.", i, '.');
      add(x, attend(std::get<AttentionSpec>(layer.mixer), stem + "self_attn.",
                    norm(stem + layer.mixer_norm, x, config_.hidden), keys_[i], values_[i]));
      add(x, mlp(std::get<GatedMlpSpec>(layer.mlp), stem + "mlp.",
                 norm(stem + layer.mlp_norm, x, config_.hidden)));
    }
    const Vector logits =
        linear("model.embed_tokens", norm("model.norm", x, config_.hidden), config_.vocabulary);
    double sum = 0;
    for (const double logit : logits) {
      sum += std::exp(capped(logit, config_.logit_softcap));
    }
    return capped(logits[next], config_.logit_softcap) - std::log(sum);
  }

 private:
  static Vector tensor(const std::string& name, const std::vector<Index>& shape) {
    return detail::widen<double>(random_tensors()(name, shape));
  }

  static double capped(double x, double cap) { return cap > 0 ? cap * std::tanh(x / cap) : x; }

  static void add(Vector& x, const Vector& y) {
    std::ranges::transform(x, y, x.begin(), std::plus());
  }

  static Vector linear(const std::string& name, const Vector& x, Index outputs, bool bias = false) {
    const Vector weights = tensor(name + ".weight", {outputs, std::ssize(x)});
    Vector y = bias ? tensor(name + ".bias", {outputs}) : Vector(outputs);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      y[i / x.size()] += weights[i] * x[i % x.size()];
    }
    return y;
  }

  Vector norm(const std::string& name, Vector x, Index size) const {
    const Vector weights = tensor(name + ".weight", {size});
    for (auto run = x.begin(); run != x.end(); run += size) {
      const double square = std::inner_product(run, run + size, run, 0.0) / size;
      for (Index i = 0; i < size; ++i) {
        run[i] *= weights[i] / std::sqrt(square + config_.norm_epsilon);
      }
    }
    return x;
  }

  Vector attend(const AttentionSpec& spec, const std::string& stem, const Vector& x,
                std::vector<Vector>& keys, std::vector<Vector>& values) const {
    const Index size = spec.head_size;
    const Index position = std::ssize(keys);
    const auto rotated = [&](const std::string& name, Index heads) {
      Vector y = linear(name + "_proj", x, heads * size, spec.qkv_bias);
      y = spec.qk_norm ? norm(name + "_norm", y, size) : y;
      const auto half = static_cast<Index>(spec.rope_fraction * size / 2);
      for (Index i = 0; i < heads * half; ++i) {
        double* pair = &y[i / half * size + i % half];
        const double angle = position * std::pow(spec.rope.theta, -1.0 * (i % half) / half);
        const std::complex turned = std::complex(pair[0], pair[half]) * std::polar(1.0, angle);
        pair[0] = turned.real();
        pair[half] = turned.imag();
      }
      return y;
    };
    const Vector queries = rotated(stem + "q", spec.heads);
    keys.push_back(rotated(stem + "k", spec.key_heads));
    values.push_back(linear(stem + "v_proj", x, spec.key_heads * size, spec.qkv_bias));

    const double scale = spec.scale > 0 ? spec.scale : 1 / std::sqrt(size);
    const Index first = spec.window > 0 ? std::max<Index>(0, position + 1 - spec.window) : 0;
    Vector out(queries.size());
    for (Index head = 0; head < spec.heads; ++head) {
      const double* query = &queries[head * size];
      const Index shared = head / (spec.heads / spec.key_heads) * size;
      Vector weights;
      for (Index seen = first; seen <= position; ++seen) {
        const double dot = std::inner_product(query, query + size, &keys[seen][shared], 0.0);
        weights.push_back(std::exp(capped(scale * dot, spec.softcap)));
      }
      const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (Index i = 0; i < std::ssize(weights) * size; ++i) {
        out[head * size + i % size] +=
            weights[i / size] / sum * values[first + i / size][shared + i % size];
      }
    }
    return linear(stem + "o_proj", out, config_.hidden, spec.output_bias);
  }

  Vector mlp(const GatedMlpSpec& spec, const std::string& stem, const Vector& x) const {
    const Vector gate = linear(stem + "gate_proj", x, spec.intermediate, spec.bias);
    Vector up = linear(stem + "up_proj", x, spec.intermediate, spec.bias);
    for (std::size_t i = 0; i < up.size(); ++i) {
      const double g = gate[i];
      const double inner = std::sqrt(2 / std::numbers::pi) * (g + 0.044715 * g * g * g);
      up[i] *= spec.activation == ops::Activation::silu ? g / (1 + std::exp(-g))
                                                        : g * (1 + std::tanh(inner)) / 2;
    }
    return linear(stem + "down_proj", up, config_.hidden, spec.bias);
  }

  ModelConfig config_;
  std::vector<std::vector<Vector>> keys_;  // by layer, then by position
  std::vector<std::vector<Vector>> values_;
};

TEST_CASE("a model computes what its description says") {
  const ModelConfig config = GENERATE(small_config(), varied_config());
  const std::vector<Token> tokens = random_tokens(RandomStream(3), 10);
  PlainDecoder plain(config);
  std::vector<double> expected;
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    expected.push_back(plain.logprob(tokens[i - 1], tokens[i]));
  }
  Cpu cpu;
  const std::vector<float> found = logprobs_of(cpu, random_model(cpu, config), {{view(tokens)}});
  CHECK(relative_error(found, expected) < 2e-6);
}

TEST_CASE("sites keep the order on which stored adapters depend") {
  std::string names;
  for (const detail::Site& site : detail::sites_of(small_config(1))) {
    names += concat(site.index, ' ', detail::module_name(site), ' ');
  }
  CHECK(names ==
        "0 model.layers.0.self_attn.q_proj 1 model.layers.0.self_attn.k_proj "
        "2 model.layers.0.self_attn.v_proj 3 model.layers.0.self_attn.o_proj "
        "4 model.layers.0.mlp.gate_proj 5 model.layers.0.mlp.up_proj "
        "6 model.layers.0.mlp.down_proj 7 lm_head ");
}

TEST_CASE("an adapter on layers that differ is saved and loaded") {
  const Scratch scratch;
  Cpu cpu;
  const Model<> model = random_model(cpu, varied_config());
  const LoraConfig lora{.rank = 2, .targets = {"k_proj", "model.layers.1.mlp.up_proj"}};
  const Adapter<> adapter = random_adapter(cpu, model, 1, lora);
  CHECK(adapter.parameters().size() == 2 * (4 * 22 + 8 + 20 + 8 + 64));
  save_adapter(cpu, model, adapter, scratch / "adapter");
  const Adapter<> loaded = load_adapter(cpu, model, scratch / "adapter");
  CHECK(loaded.config().targets == lora.targets);
  CHECK(download(cpu, loaded.parameters()) == download(cpu, adapter.parameters()));
  CHECK_THAT(
      error_of([&] { save_gguf_adapter(model.config(), snapshot(cpu, adapter), scratch / "a"); }),
      contains("names no architecture"));
}

TEST_CASE("a description that cannot be computed is refused") {
  const auto refusal = [](const auto& change) {
    ModelConfig config = varied_config();
    change(std::get<AttentionSpec>(config.layers[2].mixer));
    return error_of([&] { detail::check_config(config); });
  };
  CHECK_THAT(refusal([](auto& spec) { spec.window = -1; }), contains("window is -1"));
  CHECK_THAT(refusal([](auto& spec) { spec.scale = NAN; }), contains("scale is"));
  CHECK_THAT(refusal([](auto& spec) { spec.rope_fraction = 2; }), contains("rope_fraction is 2"));
  CHECK_THAT(refusal([](auto& spec) { spec.rope_fraction = 0.75; }), contains("rotate 3 values"));
  CHECK_THAT(error_of([] { detail::check_config(small_config(0)); }), contains("layers is 0"));
}

}  // namespace cohort::test
