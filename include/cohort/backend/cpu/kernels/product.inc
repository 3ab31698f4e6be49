// The register-tiled matrix product, and the kernels that prepare its panels.

// Adds one step of the shared axis to a tile of sums.
template <int kRows, int kPanels>
COHORT_KERNEL_INLINE void add_step(Vector (&sums)[kRows][kPanels], const float* a, Index a_row,
                                   const Vector (&b)[kPanels]) {
  COHORT_UNROLL for (Index row = 0; row < kRows; ++row) {
    const Vector factor = splat(a[row * a_row]);
    COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
      sums[row][panel] = fused(factor, b[panel], sums[row][panel]);
    }
  }
}

// Walks through the weights that come next, a few bytes for each step of a tile.
struct Prefetcher {
  const char* next;
  Index stride;
};

// Sums `steps` steps from 0 in registers, then stores the tile or adds it to what is there.
template <int kRows, int kPanels, class W>
__attribute__((noinline)) void multiply_chain(const Product<W>& product, const float* a, const W* b,
                                              Index steps, float* c, Index c_row, bool accumulate,
                                              Prefetcher& prefetcher) {
  const Index a_row = product.a.row_stride;
  const Index b_panel = product.b.panel;
  Vector sums[kRows][kPanels];
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
    sums[i / kPanels][i % kPanels] = splat(0);
  }
  Vector weights[kPanels];
  if constexpr (std::is_same_v<W, bf16>) {  // `a` has contiguous rows, of even length above 0
    Prefetcher ahead = prefetcher;
    const float* end = a + steps;
    const std::uint32_t* mask = kHighHalves;
    do {
      __builtin_prefetch(ahead.next, 0, 2);
      ahead.next += ahead.stride;
      COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
        weights[panel] = load_even(b + panel * b_panel);
      }
      add_step(sums, a, a_row, weights);
      // Without this the compiler keeps the pairs and the mask in registers that the sums need.
      asm volatile("" : "+r"(a), "+r"(b), "+r"(mask));
      COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
        weights[panel] = load_odd(b + panel * b_panel, mask);
      }
      add_step(sums, a + 1, a_row, weights);
      a += 2;
      b += 2 * kLanes;
    } while (a != end);
    prefetcher = ahead;
  } else {
    const Index a_step = product.a.column_stride;
    const Index b_step = product.b.step;
    for (Index k = 0; k < steps; ++k) {
      COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
        weights[panel] = load(b + k * b_step + panel * b_panel);
      }
      add_step(sums, a + k * a_step, a_row, weights);
    }
  }
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
    float* to = c + i / kPanels * c_row + i % kPanels * kLanes;
    const Vector& sum = sums[i / kPanels][i % kPanels];
    store(to, accumulate ? add(load(to), sum) : sum);
  }
}

template <int kRows, int kPanels, class W>
void multiply_tile(const Product<W>& product, const float* a, const W* b, float* c, Index c_row,
                   Prefetcher& ahead) {
  Index step = 0;
  do {
    const Index left = product.a.columns - step;
    multiply_chain<kRows, kPanels>(product, a + step * product.a.column_stride,
                                   b + step * product.b.step, left < kChain ? left : kChain, c,
                                   c_row, product.accumulate || step > 0, ahead);
    step += kChain;
  } while (step < product.a.columns);
}

// Covers kRows rows from `column` on: with the widest tiles first, then with narrower ones.
template <int kRows, int kPanels, class W>
void multiply_strip(const Product<W>& product, Index first_row, Index column, Prefetcher& ahead) {
  const float* a = product.a.row(first_row);
  const MatrixView<float> c = product.c.slice_rows(first_row, kRows);
  for (; column + kPanels * kLanes <= c.columns; column += kPanels * kLanes) {
    const W* b = product.b.data + column / kLanes * product.b.panel;
    multiply_tile<kRows, kPanels>(product, a, b, c.data + column, c.row_stride, ahead);
  }
  if constexpr (kPanels > 1) {
    multiply_strip<kRows, kPanels / 2>(product, first_row, column, ahead);
  } else if (column < c.columns) {
    const auto bytes = static_cast<std::size_t>(c.columns - column) * sizeof(float);
    float edge[kRows * kLanes] = {};
    for (Index row = 0; row < kRows && product.accumulate; ++row) {
      __builtin_memcpy(edge + row * kLanes, c.row(row) + column, bytes);
    }
    const W* b = product.b.data + column / kLanes * product.b.panel;
    multiply_tile<kRows, 1>(product, a, b, edge, kLanes, ahead);
    for (Index row = 0; row < kRows; ++row) {
      __builtin_memcpy(c.row(row) + column, edge + row * kLanes, bytes);
    }
  }
}

// Few rows take more panels, so that there are enough chains to hide the latency of each.
template <int kRows, class W>
void multiply_rows(const Product<W>& product, Index first_row, Index rows, Prefetcher& ahead) {
  if (rows == kRows) {
    constexpr int kFit = kTileVectors / kRows;
    multiply_strip<kRows, (kFit >= 4 ? 4 : kFit >= 2 ? 2 : 1)>(product, first_row, 0, ahead);
  } else if constexpr (kRows > 1) {
    multiply_rows<kRows - 1>(product, first_row, rows, ahead);
  }
}

template <class W>
void multiply(const Product<W>& product) {
  const Index rows = product.c.rows;
  const Index strips = divide_up(rows, kTileRows);
  const Index panels = divide_up(product.c.columns, kLanes);
  Prefetcher ahead{reinterpret_cast<const char*>(product.b.data), 0};
  if (product.b.prefetch_bytes > 0) {
    const Index panels_a_tile = kTileVectors / kTileRows;
    const Index steps = strips * panels * divide_up(product.a.columns, 2);
    ahead = {reinterpret_cast<const char*>(product.b.data + panels * product.b.panel),
             product.b.prefetch_bytes / steps * (panels % panels_a_tile == 0 ? panels_a_tile : 1)};
  }
  for (Index strip = 0, first = 0; strip < strips; ++strip) {
    const Index count = divide_up(rows - first, strips - strip);
    multiply_rows<kTileRows>(product, first, count, ahead);
    first += count;
  }
}

inline void widen_bf16(const bf16* panel, Index depth, float* out) {
  for (Index k = 0; k < depth; k += 2) {
    store(out + k * kLanes, load_even(panel + k * kLanes));
    if (k + 1 < depth) {
      store(out + (k + 1) * kLanes, load_odd(panel + k * kLanes, kHighHalves));
    }
  }
}

inline void widen_f16(const f16* panel, Index depth, float* out) {
  for (Index k = 0; k < depth; ++k) {
    store(out + k * kLanes, load(panel + k * kLanes));
  }
}

inline void transpose(const float* const* rows, Index depth, float* out) {
  using Four = float __attribute__((vector_size(16)));
  const Index whole = depth / 4 * 4;
  for (Index lane = 0; lane < kLanes; lane += 4) {
    const float* from[4] = {rows[lane], rows[lane + 1], rows[lane + 2], rows[lane + 3]};
    for (Index k = 0; k < whole; k += 4) {
      Four in[4];
      COHORT_UNROLL for (int i = 0; i < 4; ++i) {
        __builtin_memcpy(&in[i], from[i] + k, sizeof(Four));
      }
      const Four low01 = __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5);
      const Four low23 = __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5);
      const Four high01 = __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7);
      const Four high23 = __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7);
      const Four turned[4] = {__builtin_shufflevector(low01, low23, 0, 1, 4, 5),
                              __builtin_shufflevector(low01, low23, 2, 3, 6, 7),
                              __builtin_shufflevector(high01, high23, 0, 1, 4, 5),
                              __builtin_shufflevector(high01, high23, 2, 3, 6, 7)};
      COHORT_UNROLL for (int i = 0; i < 4; ++i) {
        __builtin_memcpy(out + (k + i) * kLanes + lane, &turned[i], sizeof(Four));
      }
    }
  }
  for (Index k = whole; k < depth; ++k) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      out[k * kLanes + lane] = rows[lane][k];
    }
  }
}
