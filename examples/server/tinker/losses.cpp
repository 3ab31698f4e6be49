#include "tinker/losses.hpp"

#include "cohort/loss/stable_reinforce.hpp"
#include "cohort/loss/weighted.hpp"

namespace cohort::server {
namespace {

struct LossKind {
  std::string_view name;
  std::vector<std::string> inputs;  // after target_tokens
  Json defaults;
  AnyLoss (*make)(const Json& settings);
};

double setting(const Json& settings, const char* key) {
  const auto value = field<double>(settings, key, "loss_fn_config");
  require(value >= 0, "loss_fn_config: ", key, " is ", value, "; it must not be negative");
  return value;
}

/// Tinker takes settings that the library would refuse, such as bounds that leave out 1.
template <class L>
struct Unchecked : L {
  void check() const {}
};

/// Tinker gives the ratio's bounds, and the library their distances from 1.
template <class L>
AnyLoss clipped_to(const Json& settings) {
  const double low = setting(settings, "clip_low_threshold");
  const double high = setting(settings, "clip_high_threshold");
  require(low <= high, "loss_fn_config: clip_low_threshold, ", low,
          ", is above clip_high_threshold, ", high);
  return Unchecked<L>{{1 - low, high - 1}};
}

AnyLoss dro(const Json& settings) {
  return Unchecked<Dro>{{setting(settings, "beta")}};
}

AnyLoss stable_reinforce(const Json& settings) {
  const auto estimator = field<std::string>(settings, "kl_estimator", "loss_fn_config");
  require(estimator == "k1" || estimator == "k3", "loss_fn_config: kl_estimator is ",
          quote(estimator), "; it must be k1 or k3");
  return StableReinforce{setting(settings, "kl_coeff"),
                         estimator == "k3" ? KlEstimator::k3 : KlEstimator::k1};
}

template <class L>
AnyLoss plain(const Json&) {
  return L{};
}

const LossKind& find_loss(const std::string& name) {
  const auto clip = [](double low, double high) {
    return Json{{"clip_low_threshold", low}, {"clip_high_threshold", high}};
  };
  static const std::vector<std::string> kPolicy{"logprobs", "advantages"};
  static const std::vector<LossKind> kLosses{
      {"cross_entropy", {"weights"}, Json::object(), plain<PolicyGradient>},  // −weight·ℓ
      {"importance_sampling", kPolicy, Json::object(), plain<ImportanceSampling>},
      {"ppo", kPolicy, clip(0.8, 1.2), clipped_to<ClippedPolicy>},
      {"cispo", kPolicy, clip(0, 4), clipped_to<Cispo>},
      {"dro", kPolicy, {{"beta", 0.05}}, dro},
      {"gspo",
       {"logprobs", "advantages", "sequence_ratio_mask"},
       clip(0.9997, 1.0004),
       clipped_to<Gspo>},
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

RowLoss row_loss(const AnyLoss& loss, const WireDatum& given, Index cells) {
  RowLoss row{.loss = loss,
              .options = {.aggregation = Aggregation::token_sum},
              .advantages = std::vector<double>(cells)};
  for (const auto& [name, tensor] : given.inputs) {
    if (name == "sequence_ratio_mask") {
      for (const float value : tensor.dense()) {
        row.ratio_mask.push_back(value != 0 ? 1 : 0);
      }
    } else if (name != "target_tokens") {
      const std::vector<float> values = tensor.dense();
      (name == "logprobs" ? row.old_logprobs : row.advantages).assign(values.begin(), values.end());
    }
  }
  return row;
}

/// Puts the sampler's likeliest tokens beside each sampled target.
void add_records(const WireDatum& given, const std::string& what, Records& records,
                 const std::string& session, Datum& datum, RowLoss& row) {
  const Index length = std::ssize(datum.tokens);
  const Index columns = datum.columns = 1 + Records::kColumns;
  const std::vector<Token> own =
      std::exchange(datum.targets, std::vector<Token>(length * columns, -1));
  row.top = Records::kColumns;
  row.top_logprobs.resize(length * row.top);
  for (const WireSpan& span : given.target_spans) {
    const Index first = std::ssize(row.mask);
    require(span.length >= 0 && span.length <= length - first, what,
            ": the spans are longer than its ", length, " tokens");
    row.mask.resize(first + span.length, span.sampled ? 1 : 0);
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
      row.top_logprobs[first * row.top + i] = static_cast<float>(scored.logprob);
    }
  }
  require(std::ssize(row.mask) == length, what, ": stable_reinforce needs provenance spans ",
          "that cover all ", length, " tokens; see Datum.with_provenance");
  for (Index i = 0; i < length; ++i) {
    datum.targets[i * columns] = own[i];
    require(row.mask[i] != 0 || row.advantages[i] == 0, what, ": position ", i,
            " has an advantage, but lies in no sampled span");
  }
}

}  // namespace

PreparedPass prepare_pass(const PassInput& input, Records& records, const std::string& session) {
  const LossKind& kind = find_loss(input.loss);
  const AnyLoss loss = kind.make(settings_of(kind, input.settings));
  const bool recorded = kind.name == "stable_reinforce";
  std::vector<std::optional<Index>> columns;
  PassJob job{.backward = !input.forward_only};
  Index cells = 0;
  for (const WireDatum& given : input.data) {
    const std::string what = concat("datum ", job.data.size());
    require(!given.tokens.empty(), what, ": there are no tokens");
    const WireTensor& targets = check_inputs(kind, given, input.forward_only, what);
    check_cells(cells += targets.shape[0] * (recorded ? 1 + Records::kColumns : targets.columns()));
    job.data.push_back({given.tokens, 1, targets.dense_tokens(0), targets.columns()});
    job.losses.push_back(row_loss(loss, given, job.data.back().cells()));
    columns.push_back(targets.shape.size() == 2 ? std::optional(targets.columns()) : std::nullopt);
    if (recorded) {
      add_records(given, what, records, session, job.data.back(), job.losses.back());
    }
  }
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
