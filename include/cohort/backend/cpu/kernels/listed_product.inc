// The product of attention's weights with values that stay where the cache has them.

template <int kRows, int kPanels, class K>
void weigh_tile(MatrixView<const float> weights, ListedRows<K> values, Index column,
                MatrixView<float> out) {
  Vector sums[kRows][kPanels];
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
    sums[i / kPanels][i % kPanels] = splat(0);
  }
  for (Index k = 0; k < weights.columns; ++k) {
    Vector own[kPanels];
    COHORT_UNROLL for (Index panel = 0; panel < kPanels; ++panel) {
      own[panel] = load(values.rows[k] + values.column + column + panel * kLanes);
      if (panel * kLanes * sizeof(K) % 64 == 0) {
        __builtin_prefetch(values.ahead[k] + column + panel * kLanes, 0, 2);
      }
    }
    add_step<float>(sums, weights.data + k, weights.row_stride, own);
  }
  COHORT_UNROLL for (Index i = 0; i < Index{kRows} * kPanels; ++i) {
    store(out.row(i / kPanels) + column + i % kPanels * kLanes, sums[i / kPanels][i % kPanels]);
  }
}

template <int kRows, class K>
void weigh_strip(MatrixView<const float> weights, ListedRows<K> values, MatrixView<float> out) {
  if constexpr (kRows > 1) {
    if (out.rows < kRows) {
      return weigh_strip<kRows - 1>(weights, values, out);
    }
  }
  constexpr int kPanels = panels_for(kRows);
  Index column = 0;
  for (; column + kPanels * kLanes <= out.columns; column += kPanels * kLanes) {
    weigh_tile<kRows, kPanels>(weights, values, column, out);
  }
  for (; column < out.columns; column += kLanes) {
    weigh_tile<kRows, 1>(weights, values, column, out);
  }
}

template <class K>
void weigh_listed(MatrixView<const float> weights, ListedRows<K> values, MatrixView<float> out) {
  constexpr int kRows = kTileRows < 4 ? kTileRows : 4;
  const Index strips = divide_up(out.rows, kRows);
  for (Index strip = 0, first = 0; strip < strips; ++strip) {
    const Index count = divide_up(out.rows - first, strips - strip);
    weigh_strip<kRows>(weights.slice_rows(first, count), values, out.slice_rows(first, count));
    first += count;
  }
}
