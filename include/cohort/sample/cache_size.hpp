// From a sampler's limits to the bytes of its KV cache, and back.
#pragma once

#include <algorithm>
#include <map>

#include "cohort/nn/state.hpp"
#include "cohort/sample/cache_room.hpp"

namespace cohort {
namespace detail {

/// The largest of `least` to `most` that `fits`, or else `least`.
template <class F>
Index largest_that(Index least, Index most, const F& fits) {
  while (least < most) {
    const Index middle = most - (most - least) / 2;
    fits(middle) ? least = middle : most = middle - 1;
  }
  return least;
}

}  // namespace detail

/// A model's KV cache, on the rank that has the most. Each token takes its last hidden state, and
/// its keys and values in the layers without a window. A layer with one holds few of the tokens,
/// and recurrent layers hold two states for each sequence.
template <class T = float>
class CacheSize {
 public:
  explicit CacheSize(const ModelConfig& config, Index tensor_parallel = 1)
      : context_(config.context),
        state_bytes_(detail::carried_width(config, {0, tensor_parallel}) * Index{sizeof(T)}),
        row_bytes_{{0, config.hidden * Index{sizeof(T)}}} {
    const Index value = detail::rounds_state<T>(config) ? sizeof(f16) : sizeof(T);
    for (const detail::LayerInventory& layer : detail::inventories(config, {0, tensor_parallel})) {
      row_bytes_[layer.mixer.window] += detail::width_of(layer.mixer.state) * value;
    }
  }

  /// The most that it takes under these limits, if no sequence has more than `longest` tokens.
  Index bytes(const SamplerOptions& limits, Index longest = 0) const {
    const Index tokens = std::max(limits.cache_tokens, longest);
    Index total = state_bytes_ * detail::state_rows(limits);
    for (const auto& [window, row] : row_bytes_) {
      const Index rows = window > 0 ? detail::window_rows(limits, window) : tokens;
      total += row * std::min(rows, tokens);
    }
    return total;
  }

  /// The longest sequence that fits in `budget`, as far as the model's context and with the
  /// windows that these limits ask for.
  Index longest(Index budget, SamplerOptions limits) const {
    limits.cache_tokens = 0;
    return detail::largest_that(0, context_,
                                [&](Index tokens) { return bytes(limits, tokens) <= budget; });
  }

  /// Lowers `cache_tokens` and `window_sequences` to fit in `budget`, but not below what a sequence
  /// of `longest` tokens takes anyway. If every request's `max_tokens` is at least `reply`, only so
  /// many sequences run at once, and the room for further windows goes to tokens.
  SamplerOptions fit(Index budget, SamplerOptions limits, Index longest, Index reply = 1) const {
    detail::check_at_least("cache size: reply", reply, 1);
    const Index sequences = detail::window_sequences(limits);
    const auto fits = [&](Index tokens, Index windows) {
      limits.cache_tokens = tokens;
      limits.window_sequences = windows;
      return bytes(limits, longest) <= budget;
    };
    const auto running = [&](Index tokens) {
      return std::min(sequences, divide_up(tokens, reply));
    };
    const Index least = std::min(std::max<Index>(longest, 1), limits.cache_tokens);
    const Index most = std::min(limits.cache_tokens, budget / row_bytes_.at(0));
    const Index tokens =
        detail::largest_that(least, most, [&](Index count) { return fits(count, running(count)); });
    limits.window_sequences =
        detail::largest_that(1, running(tokens), [&](Index count) { return fits(tokens, count); });
    limits.cache_tokens = tokens;
    return limits;
  }

 private:
  Index context_;
  Index state_bytes_;
  std::map<Index, Index> row_bytes_;  // by window
};

}  // namespace cohort
