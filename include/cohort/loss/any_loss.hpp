// A value that holds any loss, so that the code which trains is compiled once for all of them.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <typeindex>
#include <vector>

#include "cohort/core/in_place.hpp"
#include "cohort/core/members.hpp"
#include "cohort/loss/clipped.hpp"

namespace cohort {

/// Holds a loss of the library or your own, and is a loss itself. It runs on the host whatever the
/// backend, so the held loss must not point into a device's memory. By default it holds PPO.
class AnyLoss {
 public:
  AnyLoss() : AnyLoss(ClippedPolicy{}) {}

  /// Checks the loss's options at once.
  template <class L>
  requires(!std::same_as<L, AnyLoss> && Loss<L, detail::InPlace>) AnyLoss(L held)
      : type_(typeid(L)),
        traits_(loss_traits(held)),
        forms_(form<float>(held), form<double>(held)) {
    detail::check_options(held);
    if constexpr (requires { L::name; }) {
      name_ = L::name;
      spec_ = spec_of(held);
    }
  }

  LossTraits traits() const { return traits_; }
  std::type_index type() const { return type_; }

  /// The held type's static member `name`, or "custom" if it has none.
  const std::string& name() const { return name_; }

  /// Such as `ppo:low=0.2,high=0.28,dual_clip=inf`, from which a registry makes the loss again. It
  /// is empty unless the type has a `name`, and `fields` lists every member as a number, an enum or
  /// a text.
  const std::string& spec() const { return spec_; }

  template <Backend B, class T>
  LossResult<T> evaluate(B& backend, View<const T> logprobs, const BatchView<T>& batch,
                         const LossOptions& options, View<const T> entropies) const {
    const Form<T>& on_host = std::get<Form<T>>(forms_);
    if constexpr (std::same_as<B, detail::InPlace>) {
      return on_host(logprobs, batch, options, entropies);
    } else {
      std::vector<std::shared_ptr<void>> copies;
      const auto fetch = [&]<class... V>(View<const V>&... values) {
        const auto one = [&]<class U>(View<const U>& own) {
          const auto host = std::make_shared<std::vector<U>>(download(backend, own));
          copies.push_back(host);
          own = view(*host);
        };
        (one(values), ...);
      };
      BatchView<T> fetched = batch;
      fetch(logprobs, entropies);
      fetched.visit_views(fetch);
      const LossResult<T> result = on_host(logprobs, fetched, options, entropies);
      return {result.stats(), upload(backend, result.gradient()),
              upload(backend, result.entropy_gradient())};
    }
  }

 private:
  template <class T>
  using Form = std::function<LossResult<T>(View<const T>, const BatchView<T>&, const LossOptions&,
                                           View<const T>)>;

  template <class T, class L>
  static Form<T> form(const L& held) {
    if constexpr (Loss<L, detail::InPlace, T>) {
      return [held](View<const T> logprobs, const BatchView<T>& batch, const LossOptions& options,
                    View<const T> entropies) {
        detail::InPlace host;
        return cohort::loss(host, held, logprobs, batch, options, entropies);
      };
    } else {
      return [](const auto&...) -> LossResult<T> { fail("this loss is written for float alone"); };
    }
  }

  template <class L>
  static std::string spec_of(L& held) {
    std::string keys;
    bool whole = detail::fields_are_whole(held);
    const auto add = [&]<class V>(const auto& key, const V& value) {
      if constexpr (std::is_arithmetic_v<V> || std::same_as<V, std::string>) {
        keys += concat(keys.empty() ? ':' : ',', key, '=', value);
      } else if constexpr (std::is_enum_v<V>) {
        for (const auto& [word, choice] : choices_of(value)) {
          keys += choice == value ? concat(keys.empty() ? ':' : ',', key, '=', word) : "";
        }
      } else {
        whole = false;
      }
    };
    if constexpr (requires { held.fields(add); }) {
      held.fields(add);
    }
    return whole ? concat(L::name, keys) : std::string();
  }

  std::type_index type_;
  LossTraits traits_;
  std::tuple<Form<float>, Form<double>> forms_;
  std::string name_ = "custom";
  std::string spec_;
};

}  // namespace cohort
