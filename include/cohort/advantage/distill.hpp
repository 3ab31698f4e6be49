// On-policy distillation: a teacher's log-probs in place of a reward (Agarwal et al., 2024).
#pragma once

#include "cohort/advantage/token.hpp"
#include "cohort/experience/needs.hpp"

namespace cohort {
namespace detail {

template <class T>
struct TeacherGap {
  Layout layout;
  double coefficient;
  View<const T> teacher;
  View<const T> student;
  View<T> advantages;
  View<T> returns;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    for (Index t = layout.offsets[row], end = layout.offsets[row + 1]; t < end; ++t) {
      const bool trained = layout.real(row) && layout.acted(t);
      advantages[t] = trained ? T(coefficient) * (teacher[t] - student[t]) : T(0);
      returns[t] = advantages[t];
    }
  }
};

}  // namespace detail

/// A = coefficient·(ℓ_teacher − ℓ_old), with `old_logprobs`, or else `logprobs`.
struct OnPolicyDistill {
  static constexpr bool kNeedsReward = false;

  double coefficient = 1;

  void fields(auto& visit) { visit("coefficient", coefficient); }

  Needs needs() const { return {.teacher_logprobs = true}; }

  void check() const { detail::check_finite("on_policy_distill: coefficient", coefficient); }

  template <Backend B, class T>
  void operator()(B& backend, const BatchView<T>& batch, View<T> out, View<T> returns) const {
    detail::check_size("teacher_logprobs", batch.teacher_logprobs.size(), out.size());
    const View<const T> student = detail::sampled_logprobs(batch, out.size());
    detail::for_each_row(backend, batch.layout,
                         detail::TeacherGap<T>{batch.layout, coefficient, batch.teacher_logprobs,
                                               student, out, returns});
  }
};

}  // namespace cohort
