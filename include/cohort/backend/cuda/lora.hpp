// LoRA's forward products for many adapters in one launch. The table of adapters travels in the
// kernel's arguments, so nothing is uploaded, and a row's result depends on no other row.
#pragma once

#include <span>

#include "cohort/backend/cuda/thread.hpp"
#include "cohort/ops/lora.hpp"

namespace cohort::detail::gpu {

struct LoraEntry {
  MatrixView<const float> x{};
  MatrixView<const float> weights{};
  MatrixView<float> out{};
  double scale = 0;
  Index end_block = 0;  // the entry has the blocks from the last one's end to here
};

/// The sum is long and the outputs are few, so each output has a thread for each of kParts parts.
struct DownPatch {
  static constexpr int kRows = 4;
  static constexpr int kColumns = 8;
  static constexpr int kParts = kBlockThreads / kColumns;

  struct Shared {
    float parts[kParts][kRows * kColumns];
  };

  template <class Thread>
  COHORT_DEVICE static void compute(Thread thread, Shared& shared, const LoraEntry& entry,
                                    Index first_row, Index first_column) {
    const int part = thread.id() / kColumns;
    const Index column = first_column + thread.id() % kColumns;
    const Index depth = column < entry.out.columns ? entry.x.columns : 0;
    float sums[kRows] = {};
    COHORT_UNROLL_8
    for (Index k = part; k < depth; k += kParts) {
      const float weight = entry.weights.row(k)[column];
      COHORT_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const float x = entry.x.row(least(first_row + i, entry.x.rows - 1))[k];
        sums[i] = multiply_add(x, weight, sums[i]);
      }
    }
    COHORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      shared.parts[part][i * kColumns + thread.id() % kColumns] = sums[i];
    }
    thread.sync();
    if (part < kRows && first_row + part < entry.out.rows && column < entry.out.columns) {
      float sum = 0;
      for (int i = 0; i < kParts; ++i) {
        sum += shared.parts[i][thread.id()];
      }
      entry.out.row(first_row + part)[column] = sum * static_cast<float>(entry.scale);
    }
  }
};

/// The sum is short, so a thread takes a column, and uses each weight for several rows.
struct UpPatch {
  static constexpr int kRows = 8;
  static constexpr int kColumns = kBlockThreads;

  struct Shared {};

  template <class Thread>
  COHORT_DEVICE static void compute(Thread thread, Shared&, const LoraEntry& entry, Index first_row,
                                    Index first_column) {
    const Index column = first_column + thread.id();
    if (column >= entry.out.columns) {
      return;
    }
    float sums[kRows];
    COHORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      sums[i] = entry.out.row(least(first_row + i, entry.out.rows - 1))[column];
    }
    COHORT_UNROLL_8
    for (Index k = 0; k < entry.x.columns; ++k) {
      const float weight = entry.weights.row(k)[column];
      COHORT_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const float x = entry.x.row(least(first_row + i, entry.x.rows - 1))[k];
        sums[i] = multiply_add(x, weight, sums[i]);
      }
    }
    COHORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if (first_row + i < entry.out.rows) {
        entry.out.row(first_row + i)[column] = sums[i];
      }
    }
  }
};

/// A block for each patch of each adapter's output.
template <class Patch, int kEntries>
struct LoraKernel {
  using Shared = typename Patch::Shared;
  LoraEntry entries[kEntries];

  explicit LoraKernel(std::span<const ops::LoraSegment<float>> segments) {
    Index end = 0;
    for (std::size_t i = 0; i < kEntries; ++i) {
      if (i < segments.size()) {
        const auto& [x, weights, out, scale] = segments[i];
        end += divide_up(out.rows, Patch::kRows) * divide_up(out.columns, Patch::kColumns);
        entries[i] = {x, weights, out, scale};
      }
      entries[i].end_block = end;
    }
  }

  Index blocks() const { return entries[kEntries - 1].end_block; }

  template <class Thread>
  COHORT_DEVICE void operator()(Thread thread, Shared& shared) const {
    Index patch = thread.block();
    int i = 0;
    for (; i + 1 < kEntries && thread.block() >= entries[i].end_block; ++i) {
      patch = thread.block() - entries[i].end_block;
    }
    const LoraEntry entry = entries[i];
    const Index across = divide_up(entry.out.columns, Patch::kColumns);
    Patch::compute(thread, shared, entry, patch / across * Patch::kRows,
                   patch % across * Patch::kColumns);
  }
};

template <class Patch, class B>
void launch_lora(B& backend, std::span<const ops::LoraSegment<float>> segments) {
  constexpr Index kMost = 16;
  if (segments.size() == 1) {
    queue_of(backend).launch(LoraKernel<Patch, 1>(segments));
    return;
  }
  for (Index first = 0; first < std::ssize(segments); first += kMost) {
    queue_of(backend).launch(LoraKernel<Patch, kMost>(segments.subspan(first)));
  }
}

template <class B>
void run_kernels(B& backend, const ops::LoraDown<float>& op) {
  launch_lora<DownPatch>(backend, op.segments);
}

template <class B>
void run_kernels(B& backend, const ops::LoraUp<float>& op) {
  launch_lora<UpPatch>(backend, op.segments);
}

}  // namespace cohort::detail::gpu
