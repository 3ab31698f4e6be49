// A frozen matrix, kept in the type it was stored in and in the layout its backend wants.
#pragma once

#include <memory>
#include <variant>

#include "cohort/core/buffer.hpp"
#include "cohort/ops/weights.hpp"

namespace cohort::detail {

/// Copies share their memory, which is how a head is tied to the embeddings.
class Frozen {
 public:
  Frozen() = default;

  /// Packs a row-major matrix in host memory.
  template <Backend B, class W>
  Frozen(B& backend, const std::vector<W>& values, Index columns) {
    const Index rows = std::ssize(values) / columns;
    constexpr Packing kPacking = packing_of<B, W>();
    auto packed = std::make_shared<Buffer<W>>(
        backend, kPacking.padded_rows(rows) * kPacking.padded_columns(columns));
    Buffer<W> staged;
    View<const W> from = view(values);
    if constexpr (!std::is_same_v<typename B::space, Host>) {
      staged = upload(backend, values);
      from = view(staged);
    }
    run(backend, ops::Pack<W>{as_matrix(from, columns), kPacking, view(*packed)});
    weights_ = WeightView<W>{packed->data(), rows, columns, kPacking};
    memory_ = std::move(packed);
  }

  /// Calls `f` with the WeightView.
  template <class F>
  void visit(const F& f) const {
    std::visit(f, weights_);
  }

 private:
  std::shared_ptr<const void> memory_;
  std::variant<WeightView<bf16>, WeightView<f16>, WeightView<float>> weights_;
};

}  // namespace cohort::detail
