// An estimator of any type, the library's or your own, for a choice at run time.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/core/in_place.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {
namespace detail {

template <class E>
concept HostEstimator = Estimator<E, InPlace>;

}  // namespace detail

/// Holds any estimator of experiences. It works on the host, whatever the backend.
class AnyEstimator {
 public:
  template <detail::HostEstimator E>
  AnyEstimator(E estimator) : needs_(needs_of(estimator)) {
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

 private:
  Needs needs_;
  std::function<AdvantageStats(std::vector<Experience>&)> assign_;
};

}  // namespace cohort
