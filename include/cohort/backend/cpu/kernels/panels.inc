// The kernels that prepare a product's panels, by widening and by transposing.

inline void widen_bf16(const bf16* panel, Index depth, float* out) {
  for (Index k = 0; k < depth; k += 2) {
    store(out + k * kLanes, load_even(panel + k * kLanes));
    if (k + 1 < depth) {
      store(out + (k + 1) * kLanes, load_odd(panel + k * kLanes, kHighHalves));
    }
  }
}

// Mxfp4::value for each lane, whose word has the codes of eight steps.
inline void widen_mxfp4(const std::uint8_t* codes, const std::uint8_t* scales, Index depth,
                        float* out) {
  float factors[kLanes];
  for (Index k = 0; k < depth; k += 8, codes += 4 * kLanes) {
    for (Index lane = 0; lane < kLanes && k % Mxfp4::kBlock == 0; ++lane) {
      factors[lane] = Mxfp4::scale(scales[k / Mxfp4::kBlock * kLanes + lane]);
    }
    COHORT_UNROLL for (Index part = 0; part < kLanes; part += kWidth) {
      const Words word = bits_of(load_register(codes + 4 * part));
      const Register factor = load_register(factors + part);
      COHORT_UNROLL for (int step = 0; step < 8; ++step) {
        // The bits make 0.5 and 0.75 of the codes 0 and 1, and the right sizes of the others.
        const Words code = word << (28 - 4 * step);
        const Register size = from_bits((code >> 6 & 7U << 22) + (126U << 23));
        const Register lower = size + size - 1;
        const Words exact = bits_of(lower < size ? lower : size);
        const Register weight = from_bits(exact | (code & 1U << 31)) * factor;
        if (k + step < depth) {
          __builtin_memcpy(out + (k + step) * kLanes + part, &weight, sizeof(weight));
        }
      }
    }
  }
}

template <class K>
void widen_row(const K* x, Index n, float* out) {
  Index i = 0;
  for (; i + kLanes <= n; i += kLanes) {
    store(out + i, load(x + i));
  }
  for (; i < n; ++i) {
    out[i] = x[i];
  }
}

inline void round_row(const float* x, Index n, f16* out) {
  Index i = 0;
  for (; i + kWidth <= n; i += kWidth) {
    narrow_register(load_register(x + i), out + i);
  }
  for (; i < n; ++i) {
    out[i] = f16::nearest(x[i]);
  }
}

template <int kRun, int... kLane>
COHORT_KERNEL_INLINE void exchange_runs(Register& a, Register& b,
                                        std::integer_sequence<int, kLane...>) {
  const Register first =
      __builtin_shufflevector(a, b, ((kLane & kRun) != 0 ? kWidth + kLane - kRun : kLane)...);
  b = __builtin_shufflevector(a, b, ((kLane & kRun) != 0 ? kWidth + kLane : kLane + kRun)...);
  a = first;
}

// Transposes a square of kCount by kCount cells, each of kLanes / kCount lanes. A round swaps the
// odd runs of lanes of one vector with the even runs of another.
template <int kCount, int kApart = kCount / 2>
COHORT_KERNEL_INLINE void transpose_cells(Vector (&square)[kCount]) {
  constexpr int kRun = kApart * kLanes / kCount;
  COHORT_UNROLL for (int i = 0; i < kCount; ++i) {
    if ((i & kApart) != 0) {
      continue;
    }
    COHORT_UNROLL for (int part = 0; part < kParts; ++part) {
      Register& a = square[i].part[part];
      if constexpr (kRun < kWidth) {
        exchange_runs<kRun>(a, square[i + kApart].part[part],
                            std::make_integer_sequence<int, kWidth>());
      } else if ((part & (kRun / kWidth)) != 0) {
        const Register odd = a;
        a = square[i + kApart].part[part - kRun / kWidth];
        square[i + kApart].part[part - kRun / kWidth] = odd;
      }
    }
  }
  if constexpr (kApart > 1) {
    transpose_cells<kCount, kApart / 2>(square);
  }
}

template <class K>
void transpose(ListedRows<K> listed, Index depth, float* out) {
  const K* const* const rows = listed.rows;
  const Index whole = depth / kLanes * kLanes;
  for (Index k = 0; k < whole; k += kLanes) {
    Vector square[kLanes];
    COHORT_UNROLL for (Index i = 0; i < kLanes; ++i) {
      square[i] = load(rows[i] + listed.column + k);
    }
    if (listed.ahead != rows) {  // a line of f16 is two squares wide
      constexpr Index kSquares = sizeof(float) / sizeof(K);
      const Index part = k / kLanes % kSquares;
      COHORT_UNROLL for (Index i = 0; i < kLanes / kSquares; ++i) {
        __builtin_prefetch(listed.ahead[part * kLanes / kSquares + i] + k, 0, 2);
      }
    }
    transpose_cells(square);
    COHORT_UNROLL for (Index i = 0; i < kLanes; ++i) {
      store(out + (k + i) * kLanes, square[i]);
    }
  }
  for (Index k = whole; k < depth; ++k) {
    for (Index lane = 0; lane < kLanes; ++lane) {
      out[k * kLanes + lane] = rows[lane][listed.column + k];
    }
  }
}

// Transposes each 2 by 2 values, which two lanes hold.
template <int... kHalf>
COHORT_KERNEL_INLINE Register swap_middles(Register value, std::integer_sequence<int, kHalf...>) {
  using Halves = std::uint16_t __attribute__((vector_size(sizeof(Register))));
  const auto halves = reinterpret_cast<Halves>(value);
  return reinterpret_cast<Register>(__builtin_shufflevector(
      halves, halves, ((kHalf & ~3) | (kHalf & 1) << 1 | (kHalf & 2) >> 1)...));
}

inline void turn_bf16(const bf16* panel, Index depth, bf16* out, Index stride) {
  constexpr Index kPairs = kLanes / 2;
  for (Index k = 0; k < depth; k += kLanes, out += stride) {
    Vector square[kPairs];
    COHORT_UNROLL for (Index i = 0; i < kPairs; ++i) {
      square[i] = k + 2 * i < depth ? load_bits(panel + (k + 2 * i) * kLanes) : splat(0);
    }
    transpose_cells(square);
    COHORT_UNROLL for (Index i = 0; i < kPairs; ++i) {
      COHORT_UNROLL for (Register& part : square[i].part) {
        part = swap_middles(part, std::make_integer_sequence<int, 2 * kWidth>());
      }
      store(out + 2 * i * kLanes, square[i]);
    }
  }
}
