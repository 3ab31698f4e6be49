// The register-tiled product of integers. `Dot` is an instruction set's way to take a step:
//
//   kBits                   16 or 8
//   kRows, kSums            the rows of a tile, and how many of its Vectors fit in registers
//   kBiased                 whether it leaves the bias of 8-bit weights in the sums
//   right(words)            prepares a register of weights for all the rows
//   step(sum, left, right)  adds to each lane the dot product of its two words

// Adds one block to a tile of sums.
template <class Dot, int kRows, int kRegisters>
COHORT_KERNEL_INLINE void add_block(Register (&sums)[kRows][kRegisters],
                                    const IntegerBlock<Dot::kBits>* a, const std::int32_t* b,
                                    Index b_panel, Prefetcher& ahead) {
  constexpr int kPanels = kRegisters / kParts;
  constexpr Index kSteps = kBlock * Dot::kBits / 32;
  Ints dots[kRows][kRegisters];
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kRegisters; ++i) {
    dots[i / kRegisters][i % kRegisters] = Ints{} + (Dot::kBiased ? a[i / kRegisters].offset : 0);
  }
  _Pragma("GCC unroll 1") for (Index first = 0; first < kSteps; first += 4) {
    ahead.advance<(kRows > 3 ? 4 : 8)>();
    COHORT_UNROLL for (Index j = 0; j < 4; ++j) {
      const std::int32_t* const words = b + (first + j) * kLanes;
      decltype(Dot::right(Ints{})) right[kRegisters];
      COHORT_UNROLL for (Index i = 0; i < kRegisters; ++i) {
        right[i] = Dot::right(load_ints(words + i / kParts * b_panel + i % kParts * kWidth));
      }
      COHORT_UNROLL for (Index panel = 0; panel < (kRows <= kFewRows ? kPanels : 0); ++panel) {
        __builtin_prefetch(words + panel * b_panel + 1024 / kPanels);
      }
      COHORT_UNROLL for (Index row = 0; row < kRows; ++row) {
        const Ints left = Ints{} + a[row].words[first + j];
        COHORT_UNROLL for (Index i = 0; i < kRegisters; ++i) {
          dots[row][i] = Dot::step(dots[row][i], left, right[i]);
        }
      }
    }
  }
  COHORT_UNROLL for (Index row = 0; row < kRows; ++row) {
    const Register scale = a[row].scale - Register{};
    COHORT_UNROLL for (Index i = 0; i < kRegisters; ++i) {
      const auto dot = __builtin_convertvector(dots[row][i], Register);
      sums[row][i] = fused_register(dot, scale, sums[row][i]);
    }
  }
}

template <class Dot, int kRows, int kPanels>
__attribute__((noinline)) void multiply_integer_tile(const IntegerProduct<Dot::kBits>& product,
                                                     Index first_row, Index column,
                                                     Prefetcher& prefetcher) {
  constexpr int kRegisters = kPanels * kParts;
  const Index c_row = product.c.row_stride;
  float* const c = product.c.row(first_row) + column;
  Register sums[kRows][kRegisters];
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kRegisters; ++i) {
    sums[i / kRegisters][i % kRegisters] = Register{};
    __builtin_prefetch(c + i / kRegisters * c_row + i % kRegisters / kParts * kLanes, 1);
  }
  if (product.start.data != nullptr) {
    COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kRegisters; ++i) {
      sums[i / kRegisters][i % kRegisters] = load_register(
          product.start.row(first_row + i / kRegisters) + column + i % kRegisters * kWidth);
    }
  }
  Prefetcher ahead = prefetcher;
  const IntegerBlock<Dot::kBits>* a = product.a.data + first_row;
  const std::int32_t* b = product.b.data + column / kLanes * product.b.panel;
  for (Index block = 0; block < product.a.rows; ++block) {
    add_block<Dot>(sums, a, b, product.b.panel, ahead);
    a += product.a.row_stride;
    b += kBlock * Dot::kBits / 32 * kLanes;
  }
  prefetcher.done = ahead.done;
  const bool accumulate = product.accumulate;
  COHORT_UNROLL for (Index i = 0; i < kRegisters; ++i) {
    const Register scales = product.scales == nullptr
                                ? 1 - Register{}
                                : load_register(product.scales + column + i * kWidth);
    COHORT_UNROLL for (Index row = 0; row < kRows; ++row) {
      float* const to = c + row * c_row + i * kWidth;
      store_value(
          to, fused_register(sums[row][i], scales, accumulate ? load_register(to) : Register{}));
    }
  }
}

template <class Dot, int kRows, int kPanels = panels_for(kRows, Dot::kSums)>
void multiply_integer_strip(const IntegerProduct<Dot::kBits>& product, Index first_row, Index rows,
                            Prefetcher& ahead, Index column = 0) {
  if constexpr (kRows > 1 && kPanels == panels_for(kRows, Dot::kSums)) {
    if (rows < kRows) {
      return multiply_integer_strip<Dot, kRows - 1>(product, first_row, rows, ahead);
    }
  }
  for (; column + kPanels * kLanes <= product.c.columns; column += kPanels * kLanes) {
    multiply_integer_tile<Dot, kRows, kPanels>(product, first_row, column, ahead);
  }
  if constexpr (kPanels > 1) {
    multiply_integer_strip<Dot, kRows, kPanels / 2>(product, first_row, rows, ahead, column);
  }
}

template <class Dot>
void multiply_integers(const IntegerProduct<Dot::kBits>& product) {
  const Index rows = product.c.rows;
  const Index strips = divide_up(rows, Dot::kRows);
  const Upcoming& upcoming = product.b.upcoming;
  Prefetcher ahead{reinterpret_cast<const char*>(product.b.data), 0, 0};
  if (upcoming.bytes > 0 && rows > 3) {
    const Index tile_rows = divide_up(rows, strips);
    const Index tiles =
        strips * divide_up(product.c.columns, kLanes * panels_for(tile_rows, Dot::kSums));
    const Index fetches =
        tiles * product.a.rows * kBlock * Dot::kBits / 32 * (tile_rows > 3 ? 1 : 2);
    const Index stride = divide_up(upcoming.bytes, fetches);
    ahead = {static_cast<const char*>(upcoming.data), upcoming.gap, stride < 64 ? stride : 64,
             upcoming.run_bits};
  }
  for (Index strip = 0, first = 0; strip < strips; ++strip) {
    const Index count = divide_up(rows - first, strips - strip);
    multiply_integer_strip<Dot, Dot::kRows>(product, first, count, ahead);
    first += count;
  }
}

template <class Dot>
void multiply_nibbles(MatrixView<const IntegerBlock<8>> a, const WeightView<Integers<4>>& weights,
                      float* out) {
  const std::uint8_t* nibbles = weights.values.data;
  const std::uint8_t* grids = weights.grids.data;
  for (Index column = 0; column < weights.rows; column += kLanes) {
    Vector sums = splat(0);
    for (Index block = 0; block < a.rows; ++block, nibbles += kNibbleBytes, grids += 4 * kLanes) {
      const IntegerBlock<8>& left = *a.row(block);
      fetch_later_nibbles(nibbles, grids);
      COHORT_UNROLL for (Index part = 0; part < kParts; ++part) {
        Ints words[kBlock / 4];
        unpack_grids(nibbles + 4 * part * kWidth, bits_of(load_register(grids + 4 * part * kWidth)),
                     words);
        Ints dots[2] = {Ints{} + (Dot::kBiased ? left.offset : 0), Ints{}};
        COHORT_UNROLL for (Index i = 0; i < kBlock / 4; ++i) {
          dots[i % 2] = Dot::step(dots[i % 2], Ints{} + left.words[i], Dot::right(words[i]));
        }
        sums.part[part] = fused_register(__builtin_convertvector(dots[0] + dots[1], Register),
                                         left.scale - Register{}, sums.part[part]);
      }
    }
    store(out + column, fused(sums, load(weights.scales + column), splat(0)));
  }
}
