// Estimators, losses and placeholder padding over Python's arrays, which are read in place.
#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "binding.hpp"
#include "cohort/advantage/by_name.hpp"
#include "cohort/experience/placeholders.hpp"
#include "cohort/loss/by_name.hpp"

namespace cohort::python {
namespace {

using Host = detail::InPlace;

template <class T>
View<T> view_of(const Array<T>& array) {
  return {array.data(), static_cast<Index>(array.size())};
}

/// The array of that name, or nothing. The dictionary keeps it alive.
template <class T>
View<const T> view_at(const nb::dict& arrays, const char* name) {
  return arrays.contains(name) ? view_of(nb::cast<Array<const T>>(arrays[name], false))
                               : View<const T>();
}

template <class T>
BatchView<T> batch_of(const nb::dict& arrays) {
  return {.layout = {view_at<Index>(arrays, "offsets"), view_at<std::uint8_t>(arrays, "mask"),
                     view_at<std::uint8_t>(arrays, "placeholders")},
          .token_rewards = view_at<T>(arrays, "token_rewards"),
          .logprobs = view_at<T>(arrays, "sampler_logprobs"),
          .old_logprobs = view_at<T>(arrays, "old_logprobs"),
          .reference_logprobs = view_at<T>(arrays, "reference_logprobs"),
          .teacher_logprobs = view_at<T>(arrays, "teacher_logprobs"),
          .values = view_at<T>(arrays, "values"),
          .advantages = view_at<T>(arrays, "advantages")};
}

struct AnyGroupEstimator {
  template <GroupEstimator E>
  explicit AnyGroupEstimator(const E& estimator) : estimate(estimator) {
    detail::check_options(estimator);
    if constexpr (requires { estimator.keep_lone; }) {
      keep_lone = estimator.keep_lone;
    }
  }

  void operator()(const Group& group, View<double> out) const { estimate(group, out); }

  std::function<void(const Group&, View<double>)> estimate;
  bool keep_lone = false;
};

AnyGroupEstimator group_estimator(const nb::object& given) {
  if (!nb::isinstance<nb::str>(given)) {
    return AnyGroupEstimator(PythonEstimator{hold(given)});
  }
  return Registry<AnyGroupEstimator>("estimator of groups")
      .add("grpo", Grpo{})
      .add("rloo", Rloo{})
      .add("reinforce", Reinforce{})
      .add("opo", Opo{})
      .add("pass_at_k", PassAtK{})
      .add("opmd", Opmd{})
      .make(nb::cast<std::string>(given));
}

template <class T>
struct AnyTokenEstimator {
  template <TokenEstimator<Host, T> E>
  explicit AnyTokenEstimator(const E& estimator)
      : estimate([estimator](const BatchView<T>& batch, View<T> out, View<T> returns) {
          Host host;
          advantages(host, estimator, batch, out, returns);
        }) {}

  std::function<void(const BatchView<T>&, View<T>, View<T>)> estimate;
};

template <class T>
void group_advantages(const Array<T>& out, const nb::object& estimator, const nb::dict& arrays) {
  const AnyGroupEstimator chosen = group_estimator(estimator);
  const auto rewards = view_at<T>(arrays, "rewards");
  const auto group_ids = view_at<Index>(arrays, "group_ids");
  const RowFacts facts{view_at<std::uint8_t>(arrays, "placeholders"),
                       view_at<std::uint8_t>(arrays, "missing"), view_at<Index>(arrays, "lengths")};
  const nb::gil_scoped_release released;
  Host host;
  advantages(host, chosen, rewards, group_ids, view_of(out), facts);
}

template <class T>
void token_advantages(const Array<T>& out, const Array<T>& returns, const std::string& estimator,
                      const nb::dict& arrays) {
  const BatchView<T> batch = batch_of<T>(arrays);
  const nb::gil_scoped_release released;
  Registry<AnyTokenEstimator<T>>("estimator of tokens")
      .add("gae", Gae{})
      .add("reinforce_plus_plus", ReinforcePlusPlus{})
      .add("on_policy_distill", OnPolicyDistill{})
      .make(estimator)
      .estimate(batch, view_of(out), view_of(returns));
}

template <class T>
nb::tuple array_loss(const Array<const T>& logprobs, const nb::object& objective,
                     const nb::dict& arrays, const std::string& options) {
  const AnyLoss chosen = nb::isinstance<nb::str>(objective)
                             ? loss_by_name(nb::cast<std::string>(objective))
                             : python_loss(hold(objective));
  BatchView<T> batch = batch_of<T>(arrays);
  batch.paired = chosen.traits().uses_pairs;
  const auto entropies = view_at<T>(arrays, "entropies");
  auto result = [&] {
    const nb::gil_scoped_release released;
    Host host;
    return std::make_unique<LossResult<T>>(
        loss(host, chosen, view_of(logprobs), batch, loss_options_of(json_of(options)), entropies));
  }();
  const LossResult<T>& kept = *result;
  const nb::capsule owner(result.release(),
                          [](void* own) noexcept { delete static_cast<LossResult<T>*>(own); });
  const auto lent = [&](View<const T> values) {
    return nb::ndarray<nb::numpy, T>(const_cast<T*>(values.data()),
                                     {static_cast<std::size_t>(values.size())}, owner);
  };
  const LossStats& stats = kept.stats();
  return nb::make_tuple(stats.loss, lent(kept.gradient()), lent(kept.entropy_gradient()),
                        stats.tokens, stats.clip_fraction(), stats.reference_kl());
}

/// For each row after padding, the row that it is or stands beside, and whether it is a
/// placeholder.
std::tuple<std::vector<Index>, std::vector<bool>> pad_steps(const std::vector<Index>& runs,
                                                            const std::vector<Index>& steps,
                                                            const std::string& options) {
  std::vector<Experience> rows;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    rows.push_back({.id = {.run = runs[i], .step = steps.at(i)},
                    .tokens = {0, 0},
                    .policy_version = static_cast<Index>(i)});  // a placeholder copies it
  }
  Registry<PadSteps>("operator").add("pad_steps", PadSteps{}).make(options)(rows);
  std::vector<Index> sources;
  std::vector<bool> placeholders;
  for (const Experience& row : rows) {
    sources.push_back(row.policy_version);
    placeholders.push_back(row.placeholder);
  }
  return {sources, placeholders};
}

/// Each token's loss and slope, which Python has already worked out.
template <class T>
struct GivenTerms {
  const double* losses;
  const double* slopes;

  static LossTraits traits() { return {.uses_advantages = false, .uses_ratio = false}; }

  TokenLoss<T> operator()(const PolicyToken<T>& token) const {
    return {static_cast<T>(losses[token.index]), static_cast<T>(slopes[token.index])};
  }
};

struct PythonLoss {
  Function function;
  bool uses_advantages;

  LossTraits traits() const { return {.uses_advantages = uses_advantages, .uses_ratio = false}; }

  template <class T>
  LossResult<T> evaluate(Host& host, View<const T> logprobs, const BatchView<T>& batch,
                         const LossOptions& options, View<const T> entropies) const {
    const nb::gil_scoped_acquire gil;
    nb::dict arrays;
    const auto give = [&](const char* name, auto values) {
      if (!values.empty()) {
        arrays[name] = copy_to_numpy(values);
      }
    };
    arrays["logprobs"] = copy_to_numpy(logprobs);
    give("offsets", batch.layout.offsets);
    give("mask", batch.layout.mask);
    give("old_logprobs", batch.old_logprobs.empty() ? batch.logprobs : batch.old_logprobs);
    give("reference_logprobs", batch.reference_logprobs);
    give("advantages", batch.advantages);
    const auto [losses, slopes] =
        nb::cast<std::tuple<Array<const double>, Array<const double>>>((*function)(arrays));
    detail::check_size("the loss", view_of(losses).size(), logprobs.size());
    detail::check_size("the slope", view_of(slopes).size(), logprobs.size());
    return loss(host, GivenTerms<T>{losses.data(), slopes.data()}, logprobs, batch, options,
                entropies);
  }
};

template <class T>
void bind_for(nb::module_& module) {
  const auto exact = nb::arg().noconvert();
  module.def("advantages", &group_advantages<T>, exact, nb::arg(), nb::arg());
  module.def("token_advantages", &token_advantages<T>, exact, exact, nb::arg(), nb::arg());
  module.def("loss", &array_loss<T>, exact, nb::arg(), nb::arg(), nb::arg());
}

}  // namespace

LossOptions loss_options_of(const OrderedJson& given) {
  LossOptions options{.max_length = given.value("max_length", Index{0}),
                      .entropy = given.value("entropy", 0.0),
                      .scale = given.value("scale", 1.0)};
  const auto read = [&](const char* key, auto& member, const auto& by_name) {
    if (given.contains(key)) {
      member = by_name(given.at(key).get<std::string>());
    }
  };
  read("aggregation", options.aggregation, aggregation_by_name);
  read("entropy_aggregation", options.entropy_aggregation, aggregation_by_name);
  read("kl", options.kl, kl_by_name);
  read("correction", options.correction, correction_by_name);
  if (given.contains("denominators")) {
    const auto [tokens, rows] = given.at("denominators").get<std::pair<Index, Index>>();
    options.denominators = {tokens, rows};
  }
  return options;
}

AnyLoss python_loss(const Function& function) {
  return PythonLoss{function, nb::cast<bool>(function->attr("uses_advantages"))};
}

void PythonEstimator::operator()(const Group& group, View<double> out) const {
  const nb::gil_scoped_acquire gil;
  const auto found = nb::cast<Array<const double>>((*function)(copy_to_numpy(group.rewards)));
  require(view_of(found).size() == out.size(), "the estimator gave ", found.size(),
          " advantages for a group of ", out.size());
  std::ranges::copy(view_of(found), out.begin());
}

void bind_arrays(nb::module_& module) {
  bind_for<float>(module);
  bind_for<double>(module);
  module.def("pad_steps", &pad_steps, WithoutGil());
}

}  // namespace cohort::python
