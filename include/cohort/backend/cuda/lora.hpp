// LoRA's forward products for many adapters in one launch. The table of adapters travels in the
// kernel's arguments, so nothing is uploaded, and a row's result depends on no other row.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cohort/backend/cuda/matmul.hpp"
#include "cohort/ops/lora.hpp"

namespace cohort::detail::gpu {

struct LoraEntry {
  MatrixView<const float> x{};
  MatrixView<const float> weights{};
  MatrixView<float> out{};
  double scale = 0;
  MatrixView<const float> base{};  // for UpPatch: what x·B is added to
  Index low_rows = 0;              // if not 0, so are the rows that lie this far below `base`
  Index end_block = 0;             // the entry has the blocks from the last one's end to here
};

/// The sum is long and the outputs are few, so each output has a thread for each of kParts parts.
struct DownPatch {
  static constexpr int kRows = 2;
  static constexpr int kColumns = 8;
  static constexpr int kParts = kBlockThreads / kColumns;

  struct Shared {
    float parts[kParts][kRows * kColumns];
  };

  struct Terms {
    float weight;
    float x[kRows];
  };

  template <class Thread>
  COHORT_DEVICE static void compute(Thread thread, Shared& shared, const LoraEntry& entry,
                                    Index first_row, Index first_column) {
    const int part = thread.id() / kColumns;
    const Index column = first_column + thread.id() % kColumns;
    const float* weights = entry.weights.data + least(column, entry.out.columns - 1);
    const int stride = static_cast<int>(entry.weights.row_stride);
    const auto load = [&](int k) {
      Terms terms{weights[Index{k} * stride], {}};
      COHORT_UNROLL
      for (int i = 0; i < kRows; ++i) {
        terms.x[i] = entry.x.row(least(first_row + i, entry.x.rows - 1))[k];
      }
      return terms;
    };
    float sums[kRows] = {};
    in_batches<28>(part, static_cast<int>(entry.x.columns), kParts, load, [&](int, Terms terms) {
      COHORT_UNROLL
      for (int i = 0; i < kRows; ++i) {
        sums[i] = multiply_add(terms.x[i], terms.weight, sums[i]);
      }
    });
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
  static constexpr int kRows = 16;
  static constexpr int kColumns = kBlockThreads;
  static constexpr int kTerms = kBlockThreads / kRows;

  struct Shared {
    Quad x[kRows][kTerms / 4];
  };

  template <class Thread>
  COHORT_DEVICE static void compute(Thread thread, Shared& shared, const LoraEntry& entry,
                                    Index first_row, Index first_column) {
    const int rank = static_cast<int>(entry.x.columns);
    const int rows = static_cast<int>(least(entry.out.rows - first_row, kRows));
    const Index column = least(first_column + thread.id(), entry.out.columns - 1);
    const int inside = first_column + thread.id() == column ? rows : 0;
    float* out = entry.out.row(first_row) + column;
    const float* high = entry.base.row(first_row) + column;
    const float* low = high + entry.low_rows * entry.base.row_stride;
    float sums[kRows];
    COHORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      const Index place = i * entry.base.row_stride;
      sums[i] = (i < inside ? high[place] : 0) + (i < inside && low != high ? low[place] : 0);
    }
    for (int first = 0; first < rank; first += kTerms) {
      float weights[kTerms];
      COHORT_UNROLL
      for (int k = 0; k < kTerms; ++k) {
        weights[k] = first + k < rank ? entry.weights.row(first + k)[column] : 0;
      }
      const int row = thread.id() / kTerms;
      const int term = thread.id() % kTerms;
      const float x =
          row < rows && first + term < rank ? entry.x.row(first_row + row)[first + term] : 0;
      thread.sync();
      shared.x[row][term / 4].at[term % 4] = x;
      thread.sync();
      COHORT_UNROLL
      for (int i = 0; i < kRows; ++i) {
        COHORT_UNROLL
        for (int k = 0; k < kTerms; ++k) {
          sums[i] = multiply_add(shared.x[i][k / 4].at[k % 4], weights[k], sums[i]);
        }
      }
    }
    COHORT_UNROLL
    for (int i = 0; i < kRows; ++i) {
      if (i < inside) {
        out[i * entry.out.row_stride] = sums[i];
      }
    }
  }
};

/// A block for each patch of each adapter's output.
template <class Patch, int kEntries>
struct LoraKernel {
  using Shared = typename Patch::Shared;
  LoraEntry entries[kEntries];

  explicit LoraKernel(std::span<const LoraEntry> given) {
    Index end = 0;
    for (std::size_t i = 0; i < kEntries; ++i) {
      entries[i] = i < given.size() ? given[i] : LoraEntry{};
      const MatrixView<float> out = entries[i].out;
      end += divide_up(out.rows, Patch::kRows) * divide_up(out.columns, Patch::kColumns);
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

inline std::vector<LoraEntry> entries_of(std::span<const ops::LoraSegment<float>> segments) {
  std::vector<LoraEntry> entries;
  for (const auto& [x, weights, out, scale] : segments) {
    entries.push_back({x, weights, out, scale, out});
  }
  return entries;
}

template <class Patch, class B>
void launch_lora(B& backend, std::span<const LoraEntry> entries) {
  constexpr Index kMost = 16;
  if (entries.size() == 1) {
    queue_of(backend).launch(LoraKernel<Patch, 1>(entries));
    return;
  }
  for (Index first = 0; first < std::ssize(entries); first += kMost) {
    queue_of(backend).launch(LoraKernel<Patch, kMost>(entries.subspan(first)));
  }
}

template <class B>
void run_kernels(B& backend, const ops::LoraDown<float>& op) {
  // Each patch reads all of its weights, which pays only while there are few patches.
  if (std::ranges::all_of(op.segments, [](const auto& one) { return one.x.rows > kFewRows; })) {
    run_generic(backend, op);
  } else {
    launch_lora<DownPatch>(backend, entries_of(op.segments));
  }
}

template <class B>
void run_kernels(B& backend, const ops::LoraUp<float>& op) {
  launch_lora<UpPatch>(backend, entries_of(op.segments));
}

/// Where every row has an adapter, its kernel also joins the products of the two terms.
template <class B>
void run_kernels(B& backend, const ops::Matmul<float, bf16>& op) {
  Index adapted = 0;
  for (const ops::LoraSegment<float>& term : op.terms) {
    adapted += term.out.rows;
  }
  if (op.features() != kLoraTerms || adapted < op.x.rows || !stacks_terms(backend, op.x, op.out)) {
    multiply_either(backend, op, op.x, true, op.out, false);
    return;
  }
  const Matrix<float> products =
      stacked_products(backend, op.x, plain_matrix(op.weights).transposed());
  std::vector<LoraEntry> entries = entries_of(op.terms);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    entries[i].base = products.view().slice_rows(op.first_row(op.terms[i]), entries[i].out.rows);
    entries[i].low_rows = op.x.rows;
  }
  launch_lora<UpPatch>(backend, entries);
}

}  // namespace cohort::detail::gpu
