// Where a batch's tokens go among the experts, and the experts' linear maps with the adapters on
// top. A pair is a token with one of its experts. The maps take the pairs sorted by expert.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "cohort/nn/part.hpp"
#include "cohort/ops/grouped.hpp"
#include "cohort/ops/routing.hpp"

namespace cohort::detail {

/// The names are those of ops::SortPairs.
template <class T>
struct Routing {
  Matrix<Index> chosen;  // [tokens, the experts of each]
  Matrix<T> weights;
  Buffer<ops::RowGroup> groups;
  Buffer<Index> pairs;
  Buffer<Index> tokens;
  Buffer<Index> places;
  Buffer<Index> offsets;
  std::vector<Buffer<ops::RowGroup>> adapted;  // for each range of adapters that needs its own

  Routing() = default;

  /// From the part's logits.
  template <Backend B>
  Routing(B& backend, const ExpertsSpec& spec, PartPass<T>& part)
      : chosen(backend, part["logits"].rows(), spec.chosen),
        weights(backend, chosen.rows(), spec.chosen),
        groups(backend, part.projection("experts.down_proj").site.own.count),
        pairs(backend, chosen.flat().size()),
        tokens(backend, pairs.size()),
        places(backend, pairs.size()),
        offsets(backend, chosen.rows() + 1) {
    if (pairs.empty()) {
      return;
    }
    const Site& down = part.projection("experts.down_proj").site;
    run(backend, ops::ChooseExperts<T>{part["logits"].view(), chosen.view()});
    run(backend, ops::WeighExperts<T>{router(spec, part), weights.view()});
    run(backend, ops::SortPairs{chosen.flat(), down.own.first, view(groups), view(pairs),
                                view(tokens), view(places), view(offsets)});
    for (const AdapterRows<T>& range : part.adapters()) {
      const LoraLayout& layout = layout_of(*range.adapter);
      Buffer<ops::RowGroup>& own = adapted.emplace_back();
      if (range.rows < chosen.rows() &&
          (layout.adapts(down) || layout.adapts(part.projection("experts.gate_up_proj").site))) {
        own = {backend, groups.size()};
        run(backend,
            ops::NarrowGroups{view(groups), view(tokens), {range.first, range.rows}, view(own)});
      }
    }
  }

  ops::RouterInput<T> router(const ExpertsSpec& spec, PartPass<T>& part) {
    const bool scales = spec.form == ExpertsSpec::Form::gemma;
    return {part["logits"].view(), chosen.view(), scales ? part.tensor("scales") : View<const T>(),
            spec.normalised};
  }

  /// The sum of each token's rows, in the order of its experts.
  template <Backend B>
  Matrix<T> sum(B& backend, const Matrix<T>& sorted) const {
    Matrix<T> out(backend, chosen.rows(), sorted.columns());
    if (!out.empty()) {
      run(backend, ops::SumRows<T>{sorted.view(), {view(places), view(offsets)}, out.view()});
    }
    return out;
  }
};

/// One site's maps over sorted pairs, without any bias. Another rank's experts give zeros.
template <class T>
class ExpertsPass {
 public:
  ExpertsPass(const PartPass<T>& part, const Routing<T>& routing, std::string_view site)
      : part_(&part), routing_(&routing), projection_(&part.projection(site)) {}

  template <Backend B>
  Matrix<T> forward(B& backend, const Matrix<T>& x) const {
    Matrix<T> out = frozen(backend, x, false);
    for_each_branch(backend, x, [&](const Branch& branch) {
      run(backend,
          ops::GroupedGemm<T>{branch.groups, branch.inner.view(), branch.b, out.view(), true});
    });
    return out;
  }

  /// Adds to the adapters' gradients, and gives that of `x`.
  template <Backend B>
  Matrix<T> backward(B& backend, const Matrix<T>& x, const Matrix<T>& d_out) const {
    Matrix<T> d_x = frozen(backend, d_out, true);
    for_each_branch(backend, x, [&](Branch& branch) {
      const auto groups = branch.groups;
      const auto [d_a, d_b] = stacks(*branch.range, branch.range->gradient);
      Matrix<T>& inner = branch.inner;  // and then its gradient
      run(backend, ops::GroupedGemmBackward<T>{groups, inner.view(), d_out.view(), d_b});
      run(backend, ops::GroupedGemm<T>{groups, d_out.view(), branch.b.transposed(), inner.view()});
      scale_values(backend, inner, place(*branch.range).scale);
      run(backend, ops::GroupedGemmBackward<T>{groups, x.view(), inner.view(), d_a});
      run(backend,
          ops::GroupedGemm<T>{groups, inner.view(), branch.a.transposed(), d_x.view(), true});
    });
    return d_x;
  }

 private:
  struct Branch {
    const AdapterRows<T>* range;
    View<const ops::RowGroup> groups;
    ops::MatrixStack<const T> a;
    ops::MatrixStack<const T> b;
    Matrix<T> inner;  // scale · x·A, in those groups' rows
  };

  const LoraPlace& place(const AdapterRows<T>& range) const {
    return layout_of(*range.adapter).places[projection_->site.index];
  }

  // The As and the Bs of this rank's experts.
  template <class U>
  std::pair<ops::MatrixStack<U>, ops::MatrixStack<U>> stacks(const AdapterRows<T>& range,
                                                             View<U> values) const {
    const Site& site = projection_->site;
    const LoraPair<U> first = layout_of(*range.adapter).pair(values, site, site.own.first);
    return {{first.a, place(range).pair_size()}, {first.b, place(range).pair_size()}};
  }

  template <Backend B>
  Matrix<T> frozen(B& backend, const Matrix<T>& x, bool backward) const {
    const Site& site = projection_->site;
    Matrix<T> out(backend, x.rows(), backward ? site.inputs : site.outputs);
    if (site.own.count < site.experts) {
      run(backend, ops::Fill<T>{out.flat(), 0});
    }
    if (!out.empty()) {
      projection_->experts.multiply(backend, view(routing_->groups), x.view(), out.view(),
                                    backward);
    }
    return out;
  }

  template <Backend B, class F>
  void for_each_branch(B& backend, const Matrix<T>& x, const F& f) const {
    for (std::size_t i = 0; i < routing_->adapted.size(); ++i) {
      const AdapterRows<T>& range = part_->adapters()[i];
      if (layout_of(*range.adapter).adapts(projection_->site)) {
        const Buffer<ops::RowGroup>& own = routing_->adapted[i];
        const auto [a, b] = stacks(range, range.adapter->parameters());
        Branch branch{&range, view(own.empty() ? routing_->groups : own), a, b,
                      Matrix<T>(backend, x.rows(), place(range).rank)};
        run(backend, ops::GroupedGemm<T>{branch.groups, x.view(), a, branch.inner.view()});
        scale_values(backend, branch.inner, place(range).scale);
        f(branch);
      }
    }
  }

  const PartPass<T>* part_;
  const Routing<T>* routing_;
  const Projection<T>* projection_;
};

}  // namespace cohort::detail
