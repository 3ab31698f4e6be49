// The kernels of the recurrent layers.

inline void convolve_row(const float* const* taps, const float* const* rows, Index count, Index n,
                         float* out) {
  for (Index i = 0; i < n; i += kLanes) {
    Vector sum = splat(0);
    for (Index d = 0; d < count; ++d) {
      sum = fused(load_some(taps[d] + i, n - i), load_some(rows[d] + i, n - i), sum);
    }
    store_some(out + i, n - i, sum);
  }
}

inline constexpr Index kSlabVectors = ops::kSlab / kLanes;

// One value for each column of a slab. Those past the last real one are zeros.
struct SlabRow {
  Vector at[kSlabVectors];
};

COHORT_KERNEL_INLINE SlabRow load_slab(const float* from, Index columns, float factor = 1) {
  SlabRow row;
  COHORT_UNROLL for (Index j = 0; j < kSlabVectors; ++j) {
    const Index left = columns - j * kLanes;
    row.at[j] = left > 0 ? times(load_some(from + j * kLanes, left), splat(factor)) : splat(0);
  }
  return row;
}

COHORT_KERNEL_INLINE void store_slab(float* to, Index columns, const SlabRow& row,
                                     float factor = 1) {
  COHORT_UNROLL for (Index j = 0; j < kSlabVectors; ++j) {
    if (const Index left = columns - j * kLanes; left > 0) {
      store_some(to + j * kLanes, left, times(row.at[j], splat(factor)));
    }
  }
}

// start + factor · stateᵀ · key
COHORT_KERNEL_INLINE SlabRow read_slab(const SlabStep& slab, const float* key, float factor,
                                       SlabRow start) {
  SlabRow even{};
  SlabRow odd{};  // two chains, so that neither waits
  for (Index i = 0; i < slab.depth; i += 2) {
    const float* const row = slab.from + i * ops::kSlab;
    COHORT_UNROLL for (Index j = 0; j < kSlabVectors; ++j) {
      even.at[j] = fused(load(row + j * kLanes), splat(key[i]), even.at[j]);
      if (i + 1 < slab.depth) {
        odd.at[j] = fused(load(row + ops::kSlab + j * kLanes), splat(key[i + 1]), odd.at[j]);
      }
    }
  }
  COHORT_UNROLL for (Index j = 0; j < kSlabVectors; ++j) {
    start.at[j] = fused(add(even.at[j], odd.at[j]), splat(factor), start.at[j]);
  }
  return start;
}

template <ops::Sweep kSweep>
void sweep_slab(const ops::DeltaToken<float>& given, const SlabStep& step) {
  using ops::Sweep;
  const ops::DeltaToken<float> x = given;  // copies, which the stores below cannot alias
  const SlabStep slab = step;
  const Index at = slab.first_column;
  const Index n = slab.columns;

  // The new state is decay · state + along · first + beside · second.
  const float* const along = kSweep == Sweep::forward || kSweep == Sweep::writes ? x.key
                             : kSweep == Sweep::later                            ? x.d_write
                                                                                 : x.miss;
  const float* const beside = kSweep == Sweep::writes ? x.query : x.d_out;
  SlabRow first;
  SlabRow second{};
  if constexpr (kSweep == Sweep::forward) {
    store_slab(x.miss + at, n, read_slab(slab, x.key, -x.decay, load_slab(x.value + at, n)));
    first = load_slab(x.miss + at, n, x.rate);
  } else if constexpr (kSweep == Sweep::writes) {
    const SlabRow own = load_slab(x.d_out + at, n, dot(x.query, x.key, slab.depth));
    store_slab(x.d_write + at, n, read_slab(slab, x.key, 1, own));
    first = load_slab(x.d_write + at, n, -x.decay * x.rate);
    second = load_slab(x.d_out + at, n, x.decay);
  } else if constexpr (kSweep == Sweep::later) {
    first = load_slab(x.key + at, n, -x.decay * x.rate);
    second = load_slab(x.query + at, n, x.decay);
  } else {
    first = load_slab(x.key + at, n, x.rate);
  }

  SlabRow out{};
  SlabRow other{};
  for (Index i = 0; i < slab.depth; ++i) {
    COHORT_UNROLL for (Index j = 0; j < kSlabVectors; ++j) {
      const Index place = i * ops::kSlab + j * kLanes;
      const Vector old = load(slab.from + place);
      Vector value = fused(splat(along[i]), first.at[j], times(old, splat(x.decay)));
      if constexpr (kSweep == Sweep::forward) {
        __builtin_prefetch(slab.ahead + place, 1, 2);
        out.at[j] = fused(value, splat(x.query[i]), out.at[j]);
      } else if constexpr (kSweep == Sweep::earlier) {
        out.at[j] = fused(old, splat(x.d_out[i]), out.at[j]);
        other.at[j] = fused(old, splat(x.d_write[i]), other.at[j]);
      } else {
        value = fused(splat(beside[i]), second.at[j], value);
      }
      if constexpr (kSweep == Sweep::later) {
        out.at[j] = fused(old, splat(x.miss[i]), out.at[j]);
      }
      store(slab.to + place, value);
    }
  }
  if constexpr (kSweep == Sweep::earlier) {
    store_slab(x.out + at, n, out, x.decay);
    store_slab(x.second + at, n, other, x.decay);
  } else if constexpr (kSweep != Sweep::writes) {
    store_slab(x.out + at, n, out);
  }
}
