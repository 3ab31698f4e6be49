// The built-in sampler: continuous batching over a KV cache that stores each prefix once.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/sample/admission.hpp"
#include "cohort/sample/prefill_shares.hpp"
#include "cohort/sample/step.hpp"

namespace cohort {

/// Sequences join and leave the batch at every step, under any mix of adapters. On a backend that
/// is `batch_invariant`, a completion depends only on its own request. If an adapter changes
/// between steps, its sequences go on under the new parameters. For one thread at a time; the
/// backend must outlive it.
template <Backend B, class T = float>
class BatchingSampler {
 public:
  using scalar = T;

  BatchingSampler(B& backend, const Model<T>& model, SamplerOptions options = {})
      : backend_(&backend),
        options_(std::move(options)),
        admission_(model.config(), options_),
        store_(std::make_unique<detail::TokenStore<T>>(model, empty_index(model.config()),
                                                       options_.kept_bytes, kPageRows)) {
    detail::check_at_least("sampler: kept_bytes", options_.kept_bytes, 0);
    detail::check_at_least("sampler: max_sequences", options_.max_sequences, 1);
    detail::check_at_least("sampler: cache_tokens", options_.cache_tokens, 1);
    detail::check_at_least("sampler: prefill_tokens", options_.prefill_tokens, 1);
    detail::check_at_least("sampler: window_sequences", options_.window_sequences, 0);
    detail::check_at_least("sampler: state_interval", options_.state_interval, 1);
    detail::check_at_least("sampler: mixed_prefill_tokens", options_.mixed_prefill_tokens, 0);
  }

  Index submit(Request<T> request) {
    check_request(model().config(), request);
    require(request.options.stop_strings.empty() || options_.token_bytes != nullptr,
            "sample: stop strings need SamplerOptions::token_bytes");
    return admission_.submit(std::move(request));
  }

  /// Gives up what is left of a request.
  void cancel(Index ticket) { admission_.cancel(ticket, store_->index); }

  bool idle() const { return admission_.idle(); }

  /// One pass through the model, and a token for each sequence whose prompt is computed. A request
  /// whose logits are not finite is cancelled with a RequestError, and the others go on. If
  /// `between_blocks` throws, the step has drawn nothing. It must not call the sampler.
  std::vector<Completion> step(const std::function<void()>& between_blocks = {}) {
    admission_.update(store_->index);
    attach_roots();
    detail::StepPlan<T> plan;
    std::vector<Generation*> ready;
    detail::StepDraws<T> result;
    try {
      const std::vector<Index> to_score = extend_paths(plan);
      ready = plan_draws(plan, to_score);
      const Index rows = plan.rows.rows();
      result = runner_.run(*backend_, *store_, plan, between_blocks);
      computed_tokens_ += rows;
      score_prompts(to_score);
    } catch (...) {
      forget_cache();  // the trie may list slots that were never filled
      throw;
    }
    for (Generation& generation : admission_.running) {
      store_->index.slide(generation.path);
    }
    take_draws(ready, plan, result);
    std::vector<Completion> ended;
    for (Generation& generation : admission_.running) {
      if (generation.finished) {
        store_->index.release(generation.path);
        ended.push_back(std::move(generation.completion));
      }
    }
    std::erase_if(admission_.running,
                  [](const Generation& generation) { return generation.finished; });
    return ended;
  }

  /// The completions that are being drawn, as far as they have come. Valid until the next call.
  std::vector<const Completion*> under_way() const { return admission_.under_way(); }

  /// How many tokens have gone through the decoder so far.
  Index computed_tokens() const { return computed_tokens_; }

  /// For `UpdateOptions::activations`. Valid for as long as the sampler lives.
  Activations* activations() { return store_.get(); }

 private:
  using Generation = detail::Generation<T>;

  // Of the kept activations. On a GPU, a page is an allocation for the driver to make.
  static constexpr Index kPageRows = detail::Replays<B> ? 256 : 32;

  const Model<T>& model() const { return store_->model; }

  detail::CacheIndex empty_index(const ModelConfig& config) const {
    return {options_.cache_tokens, detail::window_rows(options_, config),
            detail::is_recurrent(config) ? detail::state_rows(options_) : 0,
            options_.state_interval};
  }

  bool keeps(const Request<T>& request) const {
    return may_reuse_activations<B> && options_.kept_bytes > 0 && request.options.for_training &&
           request.adapter != nullptr && weights_of(model()).shard.ranks == 1;
  }

  void attach_roots() {
    for (Generation& generation : admission_.running) {
      const Request<T>& request = *generation.request;
      const detail::Root root = store_->root_for(request.adapter, keeps(request));
      if (std::exchange(generation.path.root, root) != root) {
        store_->index.release(generation.path);
        generation.scores = {};
      }
    }
    store_->drop_expired();
    std::ranges::sort(admission_.running, {}, [](const Generation& one) {
      return std::tuple(one.path.root, one.completion.ticket, one.completion.sample);
    });
  }

  // A sequence may follow slots that another fills in this same pass: every block stores all its
  // keys before it attends. But it must wait a step for a recurrent state. Returns how many
  // positions of each sequence's prompt the step is to score.
  std::vector<Index> extend_paths(detail::StepPlan<T>& plan) {
    constexpr Index kLikelyReply = 512;
    std::vector<detail::Keeping> kept;
    std::vector<detail::CacheIndex::Carry> carries;
    std::vector<Index> to_score;
    detail::PrefillShares prefill(options_, admission_.running);
    for (Generation& generation : admission_.running) {
      prefill.turn_to(to_score.size());
      const bool starts = generation.path.size() == 0 && generation.completion.tokens.empty();
      store_->index.catch_up(generation.path, view(generation.tokens));
      if (starts) {
        generation.completion.cached_tokens = generation.path.size();
      }
      Index count = generation.uncomputed();
      if (std::ranges::count(carries, generation.path.state, &detail::CacheIndex::Carry::to) > 0) {
        count = 0;
      } else if (count > 1) {
        count = store_->index.reach(generation.path, std::min(count, prefill.available()));
        prefill.take(count);
      }
      if (count > 0) {
        add_span(generation, count, plan.rows, kept);
        if (store_->index.carries()) {
          carries.push_back(store_->index.carry(generation.path));
        }
      }
      const Index scorable = generation.uncomputed() == 0 ? generation.unscored() : 0;
      prefill.take(to_score.emplace_back(std::min(scorable, prefill.available())));
    }
    if (store_->cache.reserve(*backend_, model(), store_->index,
                              admission_.tokens_to_come(kLikelyReply),
                              options_.preallocate_cache)) {
      runner_.forget_recordings();
    }
    for (std::size_t i = 0; i < carries.size(); ++i) {
      const ops::AttentionSpan& span = plan.rows.spans[i];
      plan.rows.walk.add_lane({{span.first_row, span.rows, store_->cache.carried(carries[i].from),
                                store_->cache.carried(carries[i].to)}});
    }
    plan.records = store_->kept.renew(*backend_, plan.rows.own_slots, kept);
    if (std::ranges::none_of(admission_.running, [&](auto& one) { return keeps(*one.request); })) {
      plan.records.clear();
    }
    return to_score;
  }

  void add_span(Generation& generation, Index count, detail::RowPlan<T>& plan,
                std::vector<detail::Keeping>& kept) {
    using detail::Keeping;
    detail::CachePath& path = generation.path;
    const View<const Token> tokens = view(generation.tokens).slice(path.size(), count);
    const Keeping if_new = keeps(*generation.request) ? Keeping::record : Keeping::nothing;
    for (const Token token : tokens) {
      kept.push_back(store_->index.append(path, token) ? if_new : Keeping::as_before);
    }
    plan.add_span(generation.request->adapter, tokens, view(path.slots));
    for (const auto& [window, rows] : path.rows) {
      plan.add_window(window, view(rows));
    }
  }

  // Returns the sequences that draw, which are those that the step leaves nothing else to do.
  std::vector<Generation*> plan_draws(detail::StepPlan<T>& plan,
                                      const std::vector<Index>& to_score) {
    std::vector<Generation*> ready;
    for (std::size_t i = 0; i < to_score.size(); ++i) {
      Generation& generation = admission_.running[i];
      if (generation.uncomputed() == 0 && generation.unscored() == to_score[i]) {
        const Request<T>& request = *generation.request;
        ready.push_back(&generation);
        plan.inputs.push_back(generation.tokens.back());
        plan.draws.push_back(generation.next_draw());
        generation.list_penalties(plan.penalties);
        plan.penalty_offsets.push_back(std::ssize(plan.penalties));
        plan.top_counts.push_back(request.options.top_logprobs);
        plan.head.add(request.adapter, generation.path.slots.back(),
                      detail::inverse_temperature<T>("sample", request.options.temperature));
      }
    }
    return ready;
  }

  void score_prompts(const std::vector<Index>& counts) {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (Generation& one = admission_.running[i]; counts[i] > 0) {
        detail::score_prompt(*backend_, model(), *one.request, store_->cache.hidden(),
                             one.path.slots, counts[i], one.prompt_stream(), one.scores);
      }
    }
  }

  void take_draws(const std::vector<Generation*>& ready, const detail::StepPlan<T>& plan,
                  detail::StepDraws<T>& result) {
    for (std::size_t i = 0; i < ready.size(); ++i) {
      if (!std::isfinite(result.predictions[i].logprob)) {
        const Index ticket = ready[i]->completion.ticket;
        cancel(ticket);
        throw RequestError(ticket, concat("sample: the logits of request ", ticket,
                                          " are not finite; the weights or the adapter are "
                                          "damaged or diverged"));
      }
    }
    store_->kept.keep_draws(*backend_, plan.head.sources, result.predictions, result.head.get());
    Index listed = 0;
    for (std::size_t i = 0; i < ready.size(); ++i) {
      detail::append_scored<T>(ready[i]->completion.top,
                               view(result.top).slice(listed, plan.top_counts[i]),
                               result.top_logprobs.data() + listed);
      listed += plan.top_counts[i];
      const detail::Prediction<T>& drawn = result.predictions[i];
      ready[i]->append(model().config(), drawn.target, drawn.logprob, options_.token_bytes);
    }
  }

  void forget_cache() {
    for (Generation& generation : admission_.running) {
      generation.path = {.prompt = generation.path.prompt};
    }
    store_->index = empty_index(model().config());
  }

  B* backend_;
  SamplerOptions options_;
  detail::Admission<T> admission_;
  std::unique_ptr<detail::TokenStore<T>> store_;
  detail::StepRunner<T> runner_;
  Index computed_tokens_ = 0;
};

}  // namespace cohort
