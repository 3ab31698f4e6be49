// The register-tiled matrix product.

// How a step is added to a sum.
template <class W>
struct Arithmetic {
  static constexpr Index kSteps = kChain;

  static COHORT_KERNEL_INLINE Vector step(const Vector& a, const Vector& b, const Vector& sum) {
    return fused(a, b, sum);
  }
};

// Adds one step of the shared axis to a tile of sums.
template <class W, int kRows, int kPanels>
COHORT_KERNEL_INLINE void add_step(Vector (&sums)[kRows][kPanels], const float* a, Index a_row,
                                   const Vector (&b)[kPanels]) {
  COHORT_UNROLL for (Index row = 0; row < kRows; ++row) {
    const Vector factor = splat(a[row * a_row]);
    COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
      sums[row][panel] = Arithmetic<W>::step(factor, b[panel], sums[row][panel]);
    }
  }
}

// The same, with weights that need no widening.
template <class W, int kRows, int kPanels>
COHORT_KERNEL_INLINE void load_step(Vector (&sums)[kRows][kPanels], const float* a, Index a_row,
                                    const W* b, Index b_panel) {
  Vector weights[kPanels];
  COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
    weights[panel] = load_bits(b + panel * b_panel);
  }
  add_step<W>(sums, a, a_row, weights);
}

// Walks through the memory that comes next, a few bytes for each step of a tile.
struct Prefetcher {
  const char* data;
  Index gap;
  Index stride;
  int run_bits = 0;
  Index done = 0;

  template <int kFetches>
  COHORT_KERNEL_INLINE void advance() {
    const Index run = done >> run_bits;
    COHORT_UNROLL for (Index i = 0; i < kFetches; ++i) {
      __builtin_prefetch(data + done + run * gap + i * stride, 0, 2);
    }
    done += kFetches * stride;
  }
};

// A tile of so few rows takes in weights faster than memory sends them unasked.
inline constexpr int kFewRows = 4;

// What a step fetches. With few rows, that is twice as much, and its own panels a little further
// on.
template <int kRows, int kPanels, class W>
COHORT_KERNEL_INLINE void prefetch_step(Prefetcher& ahead, const W* b, Index b_panel) {
  if constexpr (kRows > kFewRows || std::is_same_v<W, float>) {
    ahead.advance<1>();
  } else {
    ahead.advance<2>();
    COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
      __builtin_prefetch(b + panel * b_panel + 4096 / kPanels / sizeof(W), 0, 3);
    }
  }
}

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
  [[maybe_unused]] Vector weights[kPanels];
  Prefetcher ahead = prefetcher;
  if constexpr (std::is_same_v<W, bf16>) {  // `a` has contiguous rows, of even length above 0
    const float* end = a + steps;
    const std::uint32_t* mask = kHighHalves;
    do {
      prefetch_step<kRows, kPanels>(ahead, b, b_panel);
      COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
        weights[panel] = load_even(b + panel * b_panel);
      }
      add_step<W>(sums, a, a_row, weights);
      // Without this the compiler keeps the pairs and the mask in registers that the sums need.
      asm volatile("" : "+r"(a), "+r"(b), "+r"(mask));
      COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
        weights[panel] = load_odd(b + panel * b_panel, mask);
      }
      add_step<W>(sums, a + 1, a_row, weights);
      a += 2;
      b += 2 * kLanes;
    } while (a != end);
  } else {
    constexpr bool kDense = std::is_same_v<W, Bf16Pair>;
    const Index a_step = kDense ? 1 : product.a.column_stride;
    const Index b_step = kDense ? kLanes : product.b.step;
    Index k = 0;
    if constexpr (kRows > kFewRows) {  // fewer instructions a step, which tells on a shared core
      for (; k + 4 <= steps; k += 4) {
        ahead.advance<4>();
        COHORT_UNROLL for (Index j = 0; j < 4; ++j) {
          load_step<W>(sums, a + (k + j) * a_step, a_row, b + (k + j) * b_step, b_panel);
        }
      }
    }
    for (; k < steps; ++k) {
      prefetch_step<kRows, kPanels>(ahead, b + k * b_step, b_panel);
      load_step<W>(sums, a + k * a_step, a_row, b + k * b_step, b_panel);
    }
  }
  prefetcher.done = ahead.done;
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
    float* to = c + i / kPanels * c_row + i % kPanels * kLanes;
    const Vector& sum = sums[i / kPanels][i % kPanels];
    store(to, accumulate ? add(load(to), sum) : sum);
  }
}

template <int kRows, int kPanels, class W>
void multiply_tile(const Product<W>& product, const float* a, const W* b, float* c, Index c_row,
                   Prefetcher& ahead) {
  constexpr Index kSteps = Arithmetic<W>::kSteps;
  if (product.a.columns > kChain) {  // time enough for the outputs' memory to arrive
    COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
      __builtin_prefetch(c + i / kPanels * c_row + i % kPanels * kLanes, 1);
    }
  }
  Index step = 0;
  do {
    const Index left = product.a.columns - step;
    multiply_chain<kRows, kPanels>(product, a + step * product.a.column_stride,
                                   b + step * product.b.step, left < kSteps ? left : kSteps, c,
                                   c_row, product.accumulate || step > 0, ahead);
    step += kSteps;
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
constexpr int panels_for(Index rows, int sums = kTileVectors) {
  return sums / rows >= 4 ? 4 : sums / rows >= 2 ? 2 : 1;
}

template <int kRows, class W>
void multiply_rows(const Product<W>& product, Index first_row, Index rows, Prefetcher& ahead) {
  if (rows == kRows) {
    // One row of dot products waits only for memory, which is fastest as a single stream.
    constexpr bool kStreams = kRows == 1 && std::is_same_v<W, Bf16Pair>;
    multiply_strip<kRows, kStreams ? 1 : panels_for(kRows)>(product, first_row, 0, ahead);
  } else if constexpr (kRows > 1) {
    multiply_rows<kRows - 1>(product, first_row, rows, ahead);
  }
}

template <class W>
void multiply(const Product<W>& product) {
  const Index rows = product.c.rows;
  const Index strips = divide_up(rows, kTileRows);
  const Upcoming& upcoming = product.b.upcoming;
  Prefetcher ahead{reinterpret_cast<const char*>(product.b.data), 0, 0};
  if (upcoming.bytes > 0 && strips > 1 && product.a.columns > 0) {
    const Index tile_rows = divide_up(rows, strips);
    const Index tiles = strips * divide_up(product.c.columns, kLanes * panels_for(tile_rows));
    const Index steps = tiles * product.a.columns / (std::is_same_v<W, bf16> ? 2 : 1);
    const Index fetches = steps * (tile_rows <= kFewRows && !std::is_same_v<W, float> ? 2 : 1);
    ahead = {static_cast<const char*>(upcoming.data), upcoming.gap,
             divide_up(upcoming.bytes, fetches), upcoming.run_bits};
  }
  for (Index strip = 0, first = 0; strip < strips; ++strip) {
    const Index count = divide_up(rows - first, strips - strip);
    multiply_rows<kTileRows>(product, first, count, ahead);
    first += count;
  }
}
