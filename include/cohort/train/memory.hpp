// From one figure in bytes to the limits of the sampler and of the update.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "cohort/sample/batching_sampler.hpp"
#include "cohort/sample/cache_size.hpp"
#include "cohort/train/update.hpp"

namespace cohort {

/// The prompt tokens in one step of a sampler, which keep a GPU busy.
inline constexpr Index kGpuPrefillTokens = 4096;

/// What a budget must hold, on one rank.
struct MemoryJob {
  Index sequence_tokens = 0;  ///< the longest prompt with its reply; 0 is the model's context
  Index sequences = 64;       ///< the most to draw at once; 0 for a job that does not sample
  Index rollout_tokens = SamplerOptions().cache_tokens;  ///< distinct ones between two updates
  LoraConfig lora{};
  bool pairs = false;            ///< rows come as preference pairs
  Index micro_batch_tokens = 0;  ///< 0 lets the budget choose; a resumed run gives the saved one
  Index stored_bytes = 2;        ///< of one weight in the model's files
  Index tensor_parallel = 1;

  /// The program itself, the allocator's unfilled room, and whatever else the caller holds.
  Index other_bytes = 64 * kMegabyte;

  /// The requests' `max_tokens`, or the least of them. A model with sliding windows then sets aside
  /// windows only for as many sequences as can run at once.
  Index reply_tokens = 1;

  /// For a backend such as `Cuda`, which has other temporaries and wants larger batches.
  bool gpu = false;

  /// The distinct tokens of a group of replies with their prompt. On a CPU, micro-batches grow to
  /// that where the budget allows, so that the prompt goes backward once.
  Index group_tokens = 0;
};

/// A job's `group_tokens`. A micro-batch always has room for one row, so a prompt that is longer
/// than its replies counts only for as much as they do.
inline Index group_tokens(Index prompt, Index replies) {
  return replies + std::min(replies, prompt);
}

/// Of all these limits, only `update.micro_batch_tokens` moves a result, by rounding.
struct MemoryPlan {
  SamplerOptions sampler{};
  UpdateOptions update{};
};

/// The bytes of the frozen matrices in the config's mode, on the rank that has the most.
inline Index weight_bytes(const ModelConfig& config, Index stored_bytes = 2,
                          Index tensor_parallel = 1, bool gpu = false) {
  const auto matrix = [&](const detail::Site& site, bool by_token) {
    const ModelMode mode = detail::mode_of(config, site, by_token);
    const Index rows = site.part().rows.count;
    const Index columns = site.part().columns.count;
    if (site.mxfp4) {
      return round_up(rows, 16) * divide_up(columns, Mxfp4::kBlock) * (Mxfp4::kBlock / 2 + 1);
    }
    if (mode == ModelMode::fp32 || (mode == ModelMode::int16 && gpu)) {
      return rows * columns * stored_bytes;
    }
    if (mode == ModelMode::bf16) {
      return rows * columns * Index{sizeof(bf16)};
    }
    const Index in_block = mode == ModelMode::int16  ? 128
                           : mode == ModelMode::int4 ? 36
                           : gpu                     ? 68
                                                     : 64;
    return round_up(rows, 16) * (divide_up(columns, 64) * in_block + (gpu ? 0 : 4));
  };
  Index bytes = 0;
  for (const detail::Site& site : detail::sites_of(config, {0, tensor_parallel})) {
    const Index count = site.experts > 0                      ? site.own.count
                        : site.is_head() && !config.tied_head ? 2
                                                              : 1;
    bytes += count * matrix(site, site.is_head());
  }
  for (const detail::LayerInventory& layer : detail::inventories(config, {0, tensor_parallel})) {
    for (const detail::Inventory* part : layer.parts()) {
      bytes += part->table ? matrix(*part->table, true) : 0;
    }
  }
  return bytes;
}

/// About what a sampler keeps of each token for backward, while `kept_bytes` has room.
template <class T = float>
Index kept_token_bytes(const ModelConfig& config) {
  Index width = config.hidden;  // the head's Jacobian
  for (const detail::LayerInventory& layer : detail::inventories(config)) {
    width += config.hidden * std::ssize(layer.mlps) + config.hidden;
    width += layer.mixer.window > 0 ? detail::width_of(layer.mixer.state) : 0;
    for (const detail::Inventory* part : layer.parts()) {
      width += detail::width_of(part->saved);
    }
  }
  return width * Index{sizeof(T)};
}

namespace detail {

/// What a job takes if every block keeps only its input.
template <class T>
struct MemoryUse {
  const ModelConfig& config;
  const MemoryJob& job;
  Index longest = job.sequence_tokens > 0 ? job.sequence_tokens : config.context;

  Index adapter = 4 * LoraLayout(config, job.lora).size * Index{sizeof(T)};  // with AdamW's state
  Index fixed = job.other_bytes +
                weight_bytes(config, job.stored_bytes, job.tensor_parallel, job.gpu) + adapter;

  CacheSize<T> cache{config, job.tensor_parallel};
  Index row = widest_row();

  Index row_inputs = lasting_row();
  Index branch_state = widest_carried(inventories(config, {0, job.tensor_parallel}));

  // Each block's input, its adapters' inner values, and any state that later blocks read.
  Index lasting_row() const {
    Index width = std::ssize(config.layers) * config.hidden;
    for (const LoraPlace& place : LoraLayout(config, job.lora).places) {
      width += place.rank;
    }
    const std::vector<LayerInventory> layers = inventories(config, {0, job.tensor_parallel});
    for (Index layer = 0; layer < std::ssize(layers); ++layer) {
      const bool is_read = std::ranges::any_of(
          layers, [&](const LayerInventory& later) { return later.mixer.state_from == layer; });
      width += is_read ? 2 * width_of(layers[layer].mixer.state) : 0;  // and its gradient
    }
    return width;
  }

  // The most values that a token needs while one block, or the head, works on it.
  Index widest_row() const {
    const Index tiles = config.logit_softcap > 0 ? 2 : 1;  // its slopes need a copy of the tile
    const Index head = 2 * config.hidden + tiles * ops::kVocabularyTile + config.vocabulary / 256;
    Index widest = 0;
    for (const LayerInventory& layer : inventories(config, {0, job.tensor_parallel})) {
      for (const Inventory& mlp : layer.mlps) {
        const Index gradient = mlp.output_norm.empty() && mlp.output_scale == 1 ? 0 : config.hidden;
        widest = std::max(widest, block_values(config, layer) + layer.mixer.scratch + gradient +
                                      std::max(mlp.scratch, head) + temporaries(layer.mixer, mlp));
      }
    }
    return widest + 4 * config.hidden;
  }

  // A GPU copies the operands of a product and of attention as bf16 terms, and attention's
  // backward has two more values for each query. Adapters have a sum for each 256 inputs.
  Index temporaries(const Inventory& mixer, const Inventory& mlp) const {
    if (!job.gpu) {
      return 0;
    }
    const auto widest_of = [](const Inventory& part) {
      Index widest = 0;
      for (const Site& site : part.sites) {
        widest = std::max({widest, site.part().rows.count, site.part().columns.count});
      }
      return widest;
    };
    const Index terms = config.mode == ModelMode::fp32 || config.mode == ModelMode::int16 ? 2 : 1;
    const Index attention = 2 * widest_of(mixer) + width_of(mixer.state);
    return std::max(2 * widest_of(mixer) + attention * terms / 2, widest_of(mlp) * terms / 2) +
           divide_up(widest_of(mlp), 256) * job.lora.rank;
  }

  // A GPU's graphs keep the scratch of the largest decoding step for good.
  Index graphs(Index sequences) const {
    return job.gpu ? sequences * (row + 4 * config.vocabulary) : 0;
  }

  Index rows(Index micro_batch) const {
    return std::max(micro_batch_limit(micro_batch, longest), longest) + (job.pairs ? longest : 0);
  }

  // Of a micro-batch that is computed again.
  Index inputs(Index micro_batch) const {
    return rows(micro_batch) * row_inputs * Index{sizeof(T)};
  }

  // All but the cache, once the model is loaded.
  Index working(Index micro_batch, Index sequences) const {
    const Index work =
        std::max(rows(micro_batch) * row + most_branch_states(rows(micro_batch)) * branch_state,
                 prefill(micro_batch) * row + sequences * (row + config.vocabulary));
    return fixed + (work + graphs(sequences)) * Index{sizeof(T)} + inputs(micro_batch);
  }

  // The arrays of a large micro-batch fill Cpu's chunks of memory poorly. `other_bytes` covers
  // that for one of the usual size.
  Index gaps(Index micro_batch) const {
    return job.gpu || micro_batch <= kMicroBatchTokens
               ? 0
               : rows(micro_batch) * row * Index{sizeof(T)} / 2;
  }

  // Loading holds the embeddings twice more, as read and as converted. A GPU gets one of those.
  // There is no adapter yet.
  Index loading() const {
    const Index converted = job.gpu ? 0 : mode_of_tables(config.mode) == ModelMode::int8 ? 1 : 2;
    return fixed - adapter + config.vocabulary * config.hidden * (job.stored_bytes + converted);
  }

  // On a GPU the shares go by the work alone, which loading would hide where room is short.
  Index total(Index micro_batch, Index sequences, Index cache_bytes) const {
    return std::max(job.gpu ? 0 : loading(), working(micro_batch, sequences) + cache_bytes);
  }

  // With a cache for just one sequence.
  Index least(Index micro_batch, Index sequences) const {
    const SamplerOptions alone{
        .max_sequences = 1, .cache_tokens = longest, .prefill_tokens = prefill(micro_batch)};
    return total(micro_batch, sequences, sequences > 0 ? cache.bytes(alone) : 0);
  }

  // A GPU gains more from its KV cache than from micro-batches that take over a third of the room.
  Index most_micro_batch(Index bytes) const {
    const Index third = (bytes - fixed) / 3 / ((row + row_inputs) * Index{sizeof(T)});
    return job.gpu ? std::clamp<Index>(third, 1, kGpuMicroBatchTokens)
                   : std::max(kMicroBatchTokens, job.group_tokens);
  }

  Index prefill(Index micro_batch) const {
    return std::min(micro_batch, job.gpu ? kGpuPrefillTokens : SamplerOptions().prefill_tokens);
  }
};

}  // namespace detail

/// What a micro-batch of the job's size, or a step of its sequences, takes while it runs. That is
/// apart from the weights, the adapter, the KV cache and any activations that are kept.
template <class T = float>
Index pass_bytes(const ModelConfig& config, const MemoryJob& job) {
  const detail::MemoryUse<T> use{config, job};
  return use.working(job.micro_batch_tokens, job.sequences) - use.fixed;
}

/// Limits under which a model, one adapter, its optimiser, a sampler and `update` together take at
/// most `bytes`. Micro-batches may take half of what the smallest job leaves, the KV cache half of
/// the rest, or on a GPU three quarters, and activations all that remains. A job that cannot fit is
/// an InputError that names the least budget, in MB. It needs only the config, so it can come
/// before any loading.
template <class T = float>
MemoryPlan plan_memory(Index bytes, const ModelConfig& config, const MemoryJob& job = {}) {
  constexpr Index kMost = Index{1} << 24;
  detail::check_config(config);
  detail::check_range("memory budget: sequence_tokens", job.sequence_tokens, 0, config.context);
  detail::check_range("memory budget: sequences", job.sequences, 0, kMost);
  detail::check_range("memory budget: rollout_tokens", job.rollout_tokens, 0, kMost);
  detail::check_range("memory budget: micro_batch_tokens", job.micro_batch_tokens, 0, kMost);
  detail::check_range("memory budget: stored_bytes", job.stored_bytes, 1, 4);
  detail::check_range("memory budget: tensor_parallel", job.tensor_parallel, 1, kMost);
  detail::check_range("memory budget: other_bytes", job.other_bytes, 0, kMost * kMegabyte);
  detail::check_at_least("memory budget: reply_tokens", job.reply_tokens, 1);
  const detail::MemoryUse<T> use{config, job};
  const bool samples = job.sequences > 0;
  Index micro_batch = std::max<Index>(job.micro_batch_tokens, 1);
  Index sequences = samples ? 1 : 0;
  const Index least = use.least(micro_batch, sequences);
  const Index needed = std::max(least + use.gaps(micro_batch), use.loading());
  require(bytes >= needed, "the memory budget is ", bytes / kMegabyte, " MB, but this job needs ",
          divide_up(needed, kMegabyte), " MB at the least, with sequences of up to ", use.longest,
          " tokens; raise the budget, or shorten them");

  Index limit = bytes - (bytes - least) / 2;
  if (job.micro_batch_tokens == 0) {
    micro_batch = detail::largest_that(1, use.most_micro_batch(bytes), [&](Index tokens) {
      return use.least(tokens, sequences) <= limit;
    });
    if (job.gpu) {  // two GPUs of one model may differ by a few MB, and should give the same bits
      micro_batch = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(micro_batch)));
    }
  }
  const Index rest = bytes - use.least(micro_batch, sequences);
  limit = bytes - std::max(rest / (job.gpu ? 4 : 2), use.gaps(micro_batch));
  // The graphs of many sequences must not crowd out the cache that those need.
  const Index for_sequences = job.gpu ? bytes - rest + rest / 8 : limit;
  sequences = detail::largest_that(sequences, job.sequences, [&](Index count) {
    return use.least(micro_batch, count) <= for_sequences;
  });
  SamplerOptions sampler{.max_sequences = std::max<Index>(sequences, 1),
                         .cache_tokens = samples ? std::max(job.rollout_tokens, use.longest) : 1,
                         .prefill_tokens = use.prefill(micro_batch),
                         .preallocate_cache = !job.gpu};
  sampler = use.cache.fit(limit - use.working(micro_batch, sequences), sampler, use.longest,
                          std::min(job.reply_tokens, use.longest));
  const Index left =
      bytes - use.total(micro_batch, sequences, samples ? use.cache.bytes(sampler) : 0);
  const Index spare = left - std::min(left, use.gaps(micro_batch));
  // An update that needs the room for inputs takes it back from the sampler.
  sampler.kept_bytes = samples ? spare + use.inputs(micro_batch) : 0;
  return {sampler, {.micro_batch_tokens = micro_batch, .activation_bytes = spare}};
}

/// The limits on a CPU where the user has set no budget. Activations may take three quarters of
/// what the job leaves of `free_bytes`, or 256 MB. No job is refused, and no result depends on that
/// figure: micro-batches grow towards `group_tokens` only while one works within 2 GiB.
template <class T = float>
MemoryPlan plan_free_memory(Index free_bytes, const ModelConfig& config, const MemoryJob& job) {
  detail::check_config(config);
  const detail::MemoryUse<T> use{config, job};
  const Index within = (Index{2} << 30) / ((use.row + use.row_inputs) * Index{sizeof(T)});
  const Index micro_batch = job.micro_batch_tokens > 0
                                ? job.micro_batch_tokens
                                : std::max(kMicroBatchTokens, std::min(job.group_tokens, within));
  const Index taken = use.total(std::min<Index>(micro_batch, 1 << 24), job.sequences,
                                use.cache.bytes(SamplerOptions(), use.longest));
  const Index spare = std::max((free_bytes - taken) / 4 * 3, 256 * kMegabyte);
  return {{.kept_bytes = spare}, {.micro_batch_tokens = micro_batch, .activation_bytes = spare}};
}

}  // namespace cohort
