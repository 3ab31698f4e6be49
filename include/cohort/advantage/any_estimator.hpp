// An estimator of any type, the library's or your own, for a choice at run time.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/distill.hpp"
#include "cohort/advantage/returns.hpp"
#include "cohort/advantage/step_wise.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {
namespace detail {

/// Runs an estimator where experiences are: in the host's memory.
struct InPlace {
  using space = Host;

  static Allocation allocate(std::size_t bytes) { return Allocation::host(bytes); }

  static void copy(void* to, const void* from, std::size_t bytes, Direction) {
    std::memcpy(to, from, bytes);
  }

  static void for_each(Index n, auto f) {
    for (Index i = 0; i < n; ++i) {
      f(i);
    }
  }
};

template <class E>
concept HostEstimator = Estimator<E, InPlace>;

}  // namespace detail

/// Holds any estimator of experiences. It works on the host, whatever the backend.
class AnyEstimator {
 public:
  template <detail::HostEstimator E>
  AnyEstimator(E estimator) : needs_(needs_of(estimator)) {
    if constexpr (std::is_constructible_v<decltype(chosen), std::in_place_type_t<E>, E>) {
      chosen = estimator;
    }
    assign_ = [estimator = std::move(estimator)](std::vector<Experience>& rows) {
      detail::InPlace host;
      return advantages(host, estimator, rows);
    };
  }

  const Needs& needs() const { return needs_; }

  template <Backend B>
  AdvantageStats assign(B&, std::vector<Experience>& rows) const {
    return assign_(rows);
  }

  std::variant<std::monostate, Gae, Gigpo, OnPolicyDistill, Remax> chosen;

 private:
  Needs needs_;
  std::function<AdvantageStats(std::vector<Experience>&)> assign_;
};

}  // namespace cohort
