#include "tinker/losses.hpp"

#include "cohort/loss/clipped.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort::server {
namespace {

/// One datum's inputs, as long as its targets.
struct Terms {
  std::vector<float> weights{};  // or the advantages
  std::vector<float> old_logprobs{};
  std::vector<float> ratio_mask{};

  // stable_reinforce scores more tokens beside each target.
  std::vector<bool> sampled{};
  std::vector<float> sampler_logprobs{};  // [positions, columns]
};

using TermsLoss = std::function<double(const Terms&, View<const float>, View<float>)>;

struct LossKind {
  std::string_view name;
  std::vector<std::string> inputs;  // after target_tokens
  Json defaults;
  TermsLoss (*make)(const Json& settings);
};

double setting(const Json& settings, const char* key) {
  const auto value = field<double>(settings, key, "loss_fn_config");
  require(value >= 0, "loss_fn_config: ", key, " is ", value, "; it must not be negative");
  return value;
}

/// Tinker gives the ratio's bounds, and the library their distances from 1.
template <class L>
L clipped_to(const Json& settings) {
  const double low = setting(settings, "clip_low_threshold");
  const double high = setting(settings, "clip_high_threshold");
  require(low <= high, "loss_fn_config: clip_low_threshold, ", low,
          ", is above clip_high_threshold, ", high);
  return {1 - low, high - 1};
}

double cross_entropy(const Terms& terms, View<const float> logprobs, View<float> slopes) {
  double sum = 0;
  for (Index i = 0; i < logprobs.size(); ++i) {
    slopes[i] = -terms.weights[i];
    sum += double{slopes[i]} * logprobs[i];
  }
  return sum;
}

template <PolicyLoss<double> L>
TermsLoss over_tokens(L policy) {
  return [policy](const Terms& terms, View<const float> logprobs, View<float> slopes) {
    const auto log_ratio = [&](Index i) { return double{logprobs[i]} - terms.old_logprobs[i]; };
    double masked_sum = 0;
    double masked = 0;
    for (Index i = 0; i < std::ssize(terms.ratio_mask); ++i) {
      masked_sum += terms.ratio_mask[i] != 0 ? log_ratio(i) : 0;
      masked += terms.ratio_mask[i] != 0 ? 1 : 0;
    }
    double sum = 0;
    for (Index i = 0; i < logprobs.size(); ++i) {
      const TokenLoss<double> token = policy(PolicyToken<double>{
          logprobs[i], log_ratio(i), terms.weights[i], masked_sum / std::max(masked, 1.0)});
      slopes[i] = static_cast<float>(token.slope);
      sum += token.value;
    }
    return sum;
  };
}

/// E log p(v) for v from the sampler, with the unrecorded tokens as one outcome. Where sampler and
/// trainer agree, every slope is exactly 0.
double expected_logprob(View<const float> sampler, View<const float> trainer, double weight,
                        View<float> slopes) {
  constexpr double kLeastTail = 1e-6;
  const auto tail = [&](View<const float> logprobs) {
    double rest = 1;
    for (const double logprob : logprobs) {
      rest -= std::exp(logprob);
    }
    return std::max(rest, 0.0) + kLeastTail;
  };
  const double sampler_tail = tail(sampler);
  const double trainer_tail = tail(trainer);
  double sum = sampler_tail * std::log(trainer_tail);
  for (Index i = 0; i < sampler.size(); ++i) {
    const double chance = std::exp(double{sampler[i]});
    const double pull = sampler_tail / trainer_tail * std::exp(double{trainer[i]});
    slopes[i] = static_cast<float>(weight * (chance - pull));
    sum += chance * trainer[i];
  }
  return weight * sum;
}

TermsLoss stable_reinforce(const Json& settings) {
  const double coefficient = setting(settings, "kl_coeff");
  const auto estimator = field<std::string>(settings, "kl_estimator", "loss_fn_config");
  require(estimator == "k1" || estimator == "k3", "loss_fn_config: kl_estimator is ",
          quote(estimator), "; it must be k1 or k3");
  return [coefficient, k3 = estimator == "k3"](const Terms& terms, View<const float> logprobs,
                                               View<float> slopes) {
    const Index columns = logprobs.size() / std::ssize(terms.sampled);
    double sum = 0;
    for (Index i = 0; i < std::ssize(terms.sampled); ++i) {
      if (!terms.sampled[i]) {
        continue;
      }
      const Index own = i * columns;
      const double advantage = terms.weights[i];
      const double log_ratio = double{logprobs[own]} - terms.old_logprobs[i];
      const TokenLoss<double> ratio = k3 ? bounded_exp(log_ratio) : TokenLoss<double>{1, 0};
      slopes[own] = static_cast<float>(coefficient * (ratio.slope - 1) - advantage);
      sum += coefficient * (ratio.value - 1 - log_ratio) - advantage * logprobs[own];
      sum += expected_logprob(view(terms.sampler_logprobs).slice(own + 1, columns - 1),
                              logprobs.slice(own + 1, columns - 1), advantage,
                              slopes.slice(own + 1, columns - 1));
    }
    return sum;
  };
}

const LossKind& find_loss(const std::string& name) {
  const auto clip = [](double low, double high) {
    return Json{{"clip_low_threshold", low}, {"clip_high_threshold", high}};
  };
  static const std::vector<std::string> kPolicy{"logprobs", "advantages"};
  static const std::vector<LossKind> kLosses{
      {"cross_entropy",
       {"weights"},
       Json::object(),
       [](const Json&) { return TermsLoss(cross_entropy); }},
      {"importance_sampling", kPolicy, Json::object(),
       [](const Json&) { return over_tokens(ImportanceSampling{}); }},
      {"ppo", kPolicy, clip(0.8, 1.2),
       [](const Json& given) { return over_tokens(clipped_to<ClippedPolicy>(given)); }},
      {"cispo", kPolicy, clip(0, 4),
       [](const Json& given) { return over_tokens(clipped_to<Cispo>(given)); }},
      {"dro",
       kPolicy,
       {{"beta", 0.05}},
       [](const Json& given) { return over_tokens(Dro{setting(given, "beta")}); }},
      {"gspo",
       {"logprobs", "advantages", "sequence_ratio_mask"},
       clip(0.9997, 1.0004),
       [](const Json& given) { return over_tokens(clipped_to<Gspo>(given)); }},
      {"stable_reinforce",
       kPolicy,
       {{"kl_coeff", 0.01}, {"kl_estimator", "k1"}},
       stable_reinforce}};
  std::vector<std::string_view> names;
  for (const LossKind& kind : kLosses) {
    if (kind.name == name) {
      return kind;
    }
    names.push_back(kind.name);
  }
  fail("the loss ", quote(name), " is not served; choose from ", join_names(names),
       ", or use forward_backward_custom");
}

Json settings_of(const LossKind& kind, const Json& given) {
  Json settings = kind.defaults;
  for (const auto& item : given.items()) {
    require(settings.contains(item.key()), kind.name, " has no setting ", quote(item.key()),
            "; its settings and their defaults are ", kind.defaults.dump());
    settings[item.key()] = item.value();
  }
  return settings;
}

/// Checks the inputs' names and shapes, and returns the targets.
const WireTensor& check_inputs(const LossKind& kind, const WireDatum& given, bool forward_only,
                               const std::string& what) {
  require(given.inputs.contains("target_tokens"), what, ": target_tokens is missing");
  const WireTensor& targets = given.inputs.at("target_tokens");
  const bool supervised = kind.name == "cross_entropy";
  require(targets.shape[0] == std::ssize(given.tokens) && targets.columns() > 0 &&
              (supervised || targets.shape.size() == 1),
          targets.what, " has the shape [", join_names(targets.shape), "], but the input has ",
          given.tokens.size(), " tokens");
  for (const std::string& name : kind.inputs) {
    require(given.inputs.contains(name) || (supervised && forward_only), what, ": ", kind.name,
            " needs the input ", name);
  }
  for (const auto& [name, tensor] : given.inputs) {
    require(name == "target_tokens" || std::ranges::count(kind.inputs, name) > 0, tensor.what,
            " is no input of ", kind.name, ", which takes target_tokens, ",
            join_names(kind.inputs));
    require(tensor.shape == targets.shape, tensor.what, " has the shape [",
            join_names(tensor.shape), "], but target_tokens has [", join_names(targets.shape), "]");
  }
  return targets;
}

Terms terms_of(const WireDatum& given, Index cells) {
  Terms terms{.weights = std::vector<float>(cells)};
  for (const auto& [name, tensor] : given.inputs) {
    if (name != "target_tokens") {
      (name == "logprobs"              ? terms.old_logprobs
       : name == "sequence_ratio_mask" ? terms.ratio_mask
                                       : terms.weights) = tensor.dense();
    }
  }
  return terms;
}

/// Puts the sampler's likeliest tokens beside each sampled target.
void add_records(const WireDatum& given, const std::string& what, Records& records,
                 const std::string& session, Datum& datum, Terms& terms) {
  const Index length = std::ssize(datum.tokens);
  const Index columns = datum.columns = 1 + Records::kColumns;
  const std::vector<Token> own =
      std::exchange(datum.targets, std::vector<Token>(length * columns, -1));
  terms.sampler_logprobs.resize(length * columns);
  for (const WireSpan& span : given.target_spans) {
    const Index first = std::ssize(terms.sampled);
    require(span.length >= 0 && span.length <= length - first, what,
            ": the spans are longer than its ", length, " tokens");
    terms.sampled.resize(first + span.length, span.sampled);
    if (!span.sampled || span.length == 0) {
      continue;
    }
    const Records::Record record = records.find(session, span.sequence);
    require(span.offset >= 0 && span.offset <= std::ssize(record.tokens) - span.length &&
                std::ranges::equal(view(own).slice(first, span.length),
                                   view(record.tokens).slice(span.offset, span.length)),
            what, ": the targets from position ", first, " are not the tokens of the sequence ",
            quote(span.sequence));
    for (Index i = 0; i < span.length * Records::kColumns; ++i) {
      const Index cell = first * columns + i + i / Records::kColumns + 1;
      const ScoredToken& scored = record.top[span.offset * Records::kColumns + i];
      datum.targets[cell] = scored.token;
      terms.sampler_logprobs[cell] = static_cast<float>(scored.logprob);
    }
  }
  require(std::ssize(terms.sampled) == length, what, ": stable_reinforce needs provenance spans ",
          "that cover all ", length, " tokens; see Datum.with_provenance");
  for (Index i = 0; i < length; ++i) {
    datum.targets[i * columns] = own[i];
    require(terms.sampled[i] || terms.weights[i] == 0, what, ": position ", i,
            " has an advantage, but lies in no sampled span");
  }
}

}  // namespace

PreparedPass prepare_pass(const PassInput& input, Records& records, const std::string& session) {
  const LossKind& kind = find_loss(input.loss);
  const TermsLoss loss = kind.make(settings_of(kind, input.settings));
  const bool recorded = kind.name == "stable_reinforce";
  const auto terms = std::make_shared<std::vector<Terms>>();
  std::vector<std::optional<Index>> columns;
  PassJob job{.backward = !input.forward_only};
  Index cells = 0;
  for (const WireDatum& given : input.data) {
    const std::string what = concat("datum ", job.data.size());
    require(!given.tokens.empty(), what, ": there are no tokens");
    const WireTensor& targets = check_inputs(kind, given, input.forward_only, what);
    check_cells(cells += targets.shape[0] * (recorded ? 1 + Records::kColumns : targets.columns()));
    job.data.push_back({given.tokens, 1, targets.dense_tokens(0), targets.columns()});
    terms->push_back(terms_of(given, job.data.back().cells()));
    columns.push_back(targets.shape.size() == 2 ? std::optional(targets.columns()) : std::nullopt);
    if (recorded) {
      add_records(given, what, records, session, job.data.back(), terms->back());
    }
  }
  job.loss = [loss, terms](Index datum, View<const float> logprobs, View<float> slopes) {
    return loss((*terms)[datum], logprobs, slopes);
  };
  const auto output = [columns, recorded](PassResult result) {
    for (std::vector<float>& logprobs : result.logprobs) {
      if (recorded) {
        logprobs = first_columns(logprobs, 1 + Records::kColumns, 1);
      }
    }
    return PassOutput{std::move(result.logprobs), columns, result.loss};
  };
  return {std::move(job), output};
}

}  // namespace cohort::server
