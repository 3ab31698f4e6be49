// The kernels around an integer product: rounding activations, and unpacking and turning weights.

inline constexpr Index kBlock = Integers<8>::kBlock;
inline constexpr int kBlockRegisters = kBlock / kWidth;

COHORT_KERNEL_INLINE Ints load_ints(const void* from) {
  return reinterpret_cast<Ints>(load_register(from));
}

template <class Value>
COHORT_KERNEL_INLINE void store_value(void* to, const Value& value) {
  __builtin_memcpy(to, &value, sizeof(value));
}

// Lane i takes lane i ^ kApart.
template <int kApart, class Lanes, int... kLane>
COHORT_KERNEL_INLINE Lanes partners(Lanes value, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(value, value, (kLane ^ kApart)...);
}

template <int kApart, int... kLane>
COHORT_KERNEL_INLINE Register butterfly(Register value,
                                        std::integer_sequence<int, kLane...> lanes) {
  const Register signs{((kLane & kApart) != 0 ? -1.0F : 1.0F)...};
  return fused_register(value, signs, partners<kApart>(value, lanes));
}

// As mix_block, with the same bits.
template <int kApart = 1>
COHORT_KERNEL_INLINE void mix(Register (&block)[kBlockRegisters]) {
  COHORT_UNROLL for (int i = 0; i < kBlockRegisters; ++i) {
    if constexpr (kApart < kWidth) {
      block[i] = butterfly<kApart>(block[i], std::make_integer_sequence<int, kWidth>());
    } else if ((i & (kApart / kWidth)) == 0) {
      const Register other = block[i + kApart / kWidth];
      block[i + kApart / kWidth] = block[i] - other;
      block[i] += other;
    }
  }
  if constexpr (2 * kApart < kBlock) {
    mix<2 * kApart>(block);
  } else {
    COHORT_UNROLL for (Register& part : block) {
      part *= 0.125F;
    }
  }
}

inline void mix_rows(MatrixView<const float> blocks, MatrixView<float> out, bool accumulate) {
  for (Index row = 0; row < out.rows; ++row) {
    Register block[kBlockRegisters];
    COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; ++i) {
      block[i] = load_register(blocks.row(row) + i * kWidth);
      __builtin_prefetch(out.row(row + 8 < out.rows ? row + 8 : row) + i * kWidth, 1);
    }
    mix(block);
    COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; ++i) {
      float* const to = out.row(row) + i * kWidth;
      store_value(to, accumulate ? load_register(to) + block[i] : block[i]);
    }
  }
}

// The largest lane, or the sum of the lanes.
template <bool kLargest, int kApart = kWidth / 2>
COHORT_KERNEL_INLINE std::int32_t fold(Ints value) {
  const Ints other = partners<kApart>(value, std::make_integer_sequence<int, kWidth>());
  value = kLargest ? (value > other ? value : other) : value + other;
  if constexpr (kApart > 1) {
    return fold<kLargest, kApart / 2>(value);
  } else {
    return value[0];
  }
}

// Scales a block into `values`, and returns its largest magnitude.
template <int kBits>
COHORT_KERNEL_INLINE float prepare_block(const float* x, const float* factors, bool whole,
                                         float* values) {
  Register block[kBlockRegisters];
  COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; ++i) {
    block[i] = load_register(x + i * kWidth);
  }
  if (factors != nullptr) {
    COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; ++i) {
      block[i] *= load_register(factors + i * kWidth);
    }
  } else if (Integers<kBits>::kMixed && whole) {
    mix(block);
  }
  Ints largest = Ints{} + kLeastMagnitude;
  COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; ++i) {
    const Ints magnitude = reinterpret_cast<Ints>(block[i]) & 0x7FFFFFFF;
    largest = largest > magnitude ? largest : magnitude;
    store_value(values + i * kWidth, block[i]);
  }
  return bit_cast<float>(fold<true>(largest));
}

template <int kBits>
COHORT_KERNEL_INLINE void round_block(const float* values, float largest,
                                      IntegerBlock<kBits>& out) {
  constexpr float kLimit = Integers<kBits>::kLargestActivation;
  constexpr int kTogether = 32 / kBits;
  const float inverse = kLimit / largest;
  Words sum{};  // a NaN rounds to anything, so this may wrap
  COHORT_UNROLL for (Index i = 0; i < kBlockRegisters; i += kTogether) {
    Ints rounded[kTogether];
    COHORT_UNROLL for (Index j = 0; j < kTogether; ++j) {
      rounded[j] = nearest_integers(load_register(values + (i + j) * kWidth) * inverse);
      sum += reinterpret_cast<Words>(rounded[j]);
    }
    store_value(out.words + i / kTogether * kWidth, narrow_integers(rounded));
  }
  out.scale = largest / kLimit;
  out.offset = 0;
  if constexpr (Integers<kBits>::kBias != 0) {
    out.offset = fold<false>(reinterpret_cast<Ints>(sum << 16) >> 16) * -Integers<kBits>::kBias;
  }
}

// A block's steps wait for each other, so it takes several blocks through each.
template <int kBits>
void round_blocks(const float* x, const float* factors, Index n, IntegerBlock<kBits>* out,
                  Index stride) {
  constexpr Index kAtOnce = 16;
  alignas(64) float values[kAtOnce][kBlock];
  float largest[kAtOnce];
  for (Index first = 0; first < n;) {
    Index count = 0;
    for (; count < kAtOnce && first < n; ++count, first += kBlock) {
      const float* own = x + first;
      const float* own_factors = factors == nullptr ? nullptr : factors + first;
      if (n - first < kBlock) {
        for (Index i = 0; i < kBlock; ++i) {
          values[count][i] = first + i >= n       ? 0
                             : factors == nullptr ? own[i]
                                                  : own[i] * own_factors[i];
        }
        own = values[count];
        own_factors = nullptr;
      }
      largest[count] = prepare_block<kBits>(own, own_factors, n - first >= kBlock, values[count]);
    }
    for (Index i = 0; i < count; ++i, out += stride) {
      round_block(values[i], largest[i], *out);
    }
  }
}

using Bytes = std::uint8_t __attribute__((vector_size(sizeof(Register))));

// Transposes each 4 by 4 bytes.
template <int... kByte>
COHORT_KERNEL_INLINE Register turn_bytes(Register value, std::integer_sequence<int, kByte...>) {
  const auto bytes = reinterpret_cast<Bytes>(value);
  return reinterpret_cast<Register>(__builtin_shufflevector(
      bytes, bytes, ((kByte & ~15) | (kByte & 3) << 2 | (kByte & 12) >> 2)...));
}

inline void turn_int16(const std::int32_t* block, std::int32_t* out, Index stride) {
  turn_bf16(reinterpret_cast<const bf16*>(block), kBlock, reinterpret_cast<bf16*>(out), 2 * stride);
}

inline void turn_int8(const std::int32_t* block, std::int32_t* out, Index stride) {
  for (Index panel = 0; panel < kBlock / kLanes; ++panel) {
    Vector square[4];
    COHORT_UNROLL for (Index i = 0; i < 4; ++i) {
      square[i] = load_bits(block + (4 * panel + i) * kLanes);
    }
    transpose_cells(square);
    COHORT_UNROLL for (Index i = 0; i < 4; ++i) {
      COHORT_UNROLL for (Register& part : square[i].part) {
        part = turn_bytes(part, std::make_integer_sequence<int, 4 * kWidth>());
      }
      store(out + panel * stride + i * kLanes, square[i]);
    }
  }
}

// Fills each lane with its byte kGrid.
template <int kGrid, int... kByte>
COHORT_KERNEL_INLINE Words spread_byte(Words value, std::integer_sequence<int, kByte...>) {
  const auto bytes = reinterpret_cast<Bytes>(value);
  return reinterpret_cast<Words>(__builtin_shufflevector(bytes, bytes, ((kByte & ~3) | kGrid)...));
}

// No product or sum passes 255, so wider lanes can work on several bytes at once.
template <int kGrid = 0>
COHORT_KERNEL_INLINE void unpack_grids(const std::uint8_t* nibbles, Words grids,
                                       Ints (&out)[kBlock / 4]) {
  using Halves = std::uint16_t __attribute__((vector_size(sizeof(Register))));
  const Words grid = spread_byte<kGrid>(grids, std::make_integer_sequence<int, 4 * kWidth>());
  const auto step = reinterpret_cast<Halves>((grid & 0x000F000FU) + 0x00010001U);
  const Words start = grid >> 1 & 0x78787878U;
  COHORT_UNROLL for (Index i = 4 * kGrid; i < 4 * kGrid + 4; ++i) {
    const Words own = bits_of(load_register(nibbles + i / 2 * 4 * kLanes)) >> (i % 2 * 4);
    const Halves product = reinterpret_cast<Halves>(own & 0x0F0F0F0FU) * step;
    out[i] = reinterpret_cast<Ints>(reinterpret_cast<Words>(product) + start);
  }
  if constexpr (kGrid < 3) {
    unpack_grids<kGrid + 1>(nibbles, grids, out);
  }
}

inline constexpr Index kNibbleBytes = kBlock * kLanes / 2;  // in a block of a panel

COHORT_KERNEL_INLINE void fetch_later_nibbles(const std::uint8_t* nibbles,
                                              const std::uint8_t* grids) {
  constexpr Index kBlocksAhead = 8;
  COHORT_UNROLL for (Index i = 0; i < kNibbleBytes; i += 64) {
    __builtin_prefetch(nibbles + kBlocksAhead * kNibbleBytes + i);
  }
  __builtin_prefetch(grids + kBlocksAhead * 4 * kLanes);
}

inline void unpack(const std::uint8_t* nibbles, const std::uint8_t* grids, Index blocks,
                   std::int32_t* out) {
  for (Index block = 0; block < blocks; ++block) {
    if (blocks > 1) {
      fetch_later_nibbles(nibbles, grids);
    }
    COHORT_UNROLL for (Index lane = 0; lane < kLanes; lane += kWidth) {
      Ints words[kBlock / 4];
      unpack_grids(nibbles + 4 * lane, bits_of(load_register(grids + 4 * lane)), words);
      COHORT_UNROLL for (Index i = 0; i < kBlock / 4; ++i) {
        store_value(out + i * kLanes + lane, words[i]);
      }
    }
    nibbles += kNibbleBytes;
    grids += 4 * kLanes;
    out += kBlock * kLanes / 4;
  }
}
