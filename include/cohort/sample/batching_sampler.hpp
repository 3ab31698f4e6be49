// The built-in sampler: continuous batching over a KV cache that stores each prefix once.
#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <memory>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/cache/activations.hpp"
#include "cohort/sample/cache_room.hpp"
#include "cohort/sample/generation.hpp"

namespace cohort {

/// Sequences join and leave the batch at every step, under any mix of adapters. On Serial and Cpu a
/// completion depends only on its own request. If an adapter changes between steps, its sequences
/// go on under the new parameters. For one thread at a time; the backend must outlive it.
template <Backend B, class T = float>
class BatchingSampler {
 public:
  using scalar = T;

  BatchingSampler(B& backend, const Model<T>& model, SamplerOptions options = {})
      : backend_(&backend),
        options_(std::move(options)),
        room_(model.config(), options_),
        store_(std::make_unique<detail::TokenStore<T>>(model, empty_index(model.config()),
                                                       options_.kept_bytes)) {
    detail::check_at_least("sampler: kept_bytes", options_.kept_bytes, 0);
    detail::check_at_least("sampler: max_sequences", options_.max_sequences, 1);
    detail::check_at_least("sampler: cache_tokens", options_.cache_tokens, 1);
    detail::check_at_least("sampler: prefill_tokens", options_.prefill_tokens, 1);
    detail::check_at_least("sampler: window_sequences", options_.window_sequences, 0);
  }

  Index submit(Request<T> request) {
    check_request(model().config(), request);
    require(request.options.stop_strings.empty() || options_.token_bytes != nullptr,
            "sample: stop strings need SamplerOptions::token_bytes");
    waiting_.push_back({std::make_shared<const Request<T>>(std::move(request)), next_ticket_, 0});
    return next_ticket_++;
  }

  /// Gives up what is left of a request.
  void cancel(Index ticket) {
    std::erase_if(waiting_, [&](const Waiting& waiting) { return waiting.ticket == ticket; });
    for (Generation& generation : active_) {
      if (generation.completion.ticket == ticket) {
        store_->index.release(generation.path);
      }
    }
    std::erase_if(active_, [&](const Generation& one) { return one.completion.ticket == ticket; });
  }

  bool idle() const { return waiting_.empty() && active_.empty(); }

  /// One pass through the model, and a token for each sequence whose prompt is computed. A request
  /// whose logits are not finite is cancelled with a RequestError, and the others go on.
  std::vector<Completion> step() {
    admit();
    attach_roots();
    try {
      extend_paths();
    } catch (...) {
      forget_cache();  // the trie may list slots that were never filled
      throw;
    }
    draw_tokens();
    std::vector<Completion> ended;
    for (Generation& generation : active_) {
      if (generation.finished) {
        store_->index.release(generation.path);
        ended.push_back(std::move(generation.completion));
      }
    }
    std::erase_if(active_, [](const Generation& generation) { return generation.finished; });
    return ended;
  }

  /// The completions that are being drawn, as far as they have come. Valid until the next call.
  std::vector<const Completion*> under_way() const {
    std::vector<const Completion*> completions;
    for (const Generation& generation : active_) {
      completions.push_back(&generation.completion);
    }
    return completions;
  }

  /// How many tokens have gone through the decoder so far.
  Index computed_tokens() const { return computed_tokens_; }

  /// For `UpdateOptions::activations`. Valid for as long as the sampler lives.
  Activations* activations() { return store_.get(); }

 private:
  using Generation = detail::Generation<T>;

  const Model<T>& model() const { return store_->model; }

  detail::CacheIndex empty_index(const ModelConfig& config) const {
    return {options_.cache_tokens, detail::window_rows(options_, config)};
  }

  struct Waiting {
    std::shared_ptr<const Request<T>> request;
    Index ticket;
    Index next_sample;
  };

  // First come, first served, while the cache could hold every sequence at its longest.
  void admit() {
    if (waiting_.empty()) {
      return;
    }
    std::set<std::tuple<const Adapter<T>* const&, const std::vector<Token>&>> prompts;
    CacheRoom room = room_;
    const auto promise = [&](const Request<T>& request) {
      room.promise(request, prompts.emplace(request.adapter, request.prompt).second);
    };
    for (const Generation& generation : active_) {
      promise(*generation.request);
    }
    while (!waiting_.empty() && std::ssize(active_) < options_.max_sequences) {
      Waiting& next = waiting_.front();
      promise(*next.request);
      if (room.overdrawn() && !active_.empty()) {
        break;
      }
      active_.emplace_back(next.request, next.ticket, next.next_sample);
      if (++next.next_sample == next.request->samples) {
        waiting_.pop_front();
      }
    }
  }

  bool keeps(const Request<T>& request) const {
    return batch_invariant<B> && options_.kept_bytes > 0 && request.options.for_training &&
           request.adapter != nullptr && weights_of(model()).shard.ranks == 1;
  }

  void attach_roots() {
    for (Generation& generation : active_) {
      const Request<T>& request = *generation.request;
      const detail::Root root = store_->root_for(request.adapter, keeps(request));
      if (std::exchange(generation.path.root, root) != root) {
        store_->index.release(generation.path);
      }
    }
    store_->drop_expired();
    std::ranges::sort(active_, {}, [](const Generation& one) {
      return std::tuple(one.path.root, one.completion.ticket, one.completion.sample);
    });
  }

  // A sequence may follow slots that another fills in this same pass: every block stores all its
  // keys before it attends.
  void extend_paths() {
    detail::RowPlan<T> plan;
    std::vector<detail::Keeping> kept;
    Index prefill = options_.prefill_tokens;
    for (Generation& generation : active_) {
      const bool starts = generation.path.size() == 0 && generation.completion.tokens.empty();
      store_->index.catch_up(generation.path, view(generation.tokens));
      if (starts) {
        generation.completion.cached_tokens = generation.path.size();
      }
      Index count = std::ssize(generation.tokens) - generation.path.size();
      if (count > 1) {
        count = std::min(count, prefill);
        prefill -= count;
      }
      if (count > 0) {
        add_span(generation, count, plan, kept);
      }
    }
    if (plan.rows() > 0) {
      store_->cache.reserve(*backend_, model(), store_->index);
      const Buffer<detail::Record> records = store_->kept.renew(*backend_, plan.own_slots, kept);
      const auto compute = [&] {
        store_->cache.compute(*backend_, model(), plan, store_->kept, view(records));
      };
      if (plan.rows() == std::ssize(plan.spans)) {  // one token for each sequence
        detail::run_repeated(*backend_, compute);
      } else {
        compute();
      }
      computed_tokens_ += plan.rows();
    }
    for (Generation& generation : active_) {
      store_->index.slide(generation.path);
    }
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

  void draw_tokens() {
    std::vector<Generation*> ready;
    std::vector<ops::Draw> draws;
    std::vector<Index> top_counts;
    std::vector<Token> inputs;
    detail::HeadPlan<T> plan;
    for (Generation& generation : active_) {
      if (generation.path.size() == std::ssize(generation.tokens)) {
        const Request<T>& request = *generation.request;
        ready.push_back(&generation);
        inputs.push_back(generation.tokens.back());
        draws.push_back(generation.next_draw());
        top_counts.push_back(request.options.top_logprobs);
        plan.add(request.adapter, generation.path.slots.back(),
                 detail::inverse_temperature<T>("sample", request.options.temperature));
      }
    }
    if (ready.empty()) {
      return;
    }
    detail::HeadPass<T> head =
        detail::ReadoutPass<T>(*backend_, model(), plan, store_->cache.hidden(), inputs)
            .head(*backend_);
    head.hold_logits(*backend_);
    head.draw(*backend_, draws);
    const std::vector<Token> tokens = download(*backend_, head.targets());
    const std::vector<T> logprobs = download(*backend_, head.logprobs());
    for (std::size_t i = 0; i < ready.size(); ++i) {
      if (!std::isfinite(logprobs[i])) {
        const Index ticket = ready[i]->completion.ticket;
        cancel(ticket);
        throw RequestError(ticket, concat("sample: the logits of request ", ticket,
                                          " are not finite; the weights or the adapter are "
                                          "damaged or diverged"));
      }
    }
    const Ragged<Token> top = head.top(*backend_, top_counts);
    const std::vector<T> top_logprobs = head.look_up(*backend_, top);
    store_->kept.keep_draws(*backend_, plan, head);
    for (Generation* generation : ready) {
      if (generation->wants_prompt_scores()) {
        generation->completion.prompt =
            detail::score_prompt(*backend_, model(), *generation->request, store_->cache.hidden(),
                                 generation->path.slots, generation->prompt_stream());
      }
    }
    for (Index i = 0; i < std::ssize(ready); ++i) {
      detail::append_scored(ready[i]->completion.top, top[i],
                            top_logprobs.data() + top.offsets()[i]);
      ready[i]->append(model().config(), tokens[i], logprobs[i], options_.token_bytes);
    }
  }

  void forget_cache() {
    for (Generation& generation : active_) {
      generation.path = {.prompt = generation.path.prompt};
    }
    store_->index = empty_index(model().config());
  }

  B* backend_;
  SamplerOptions options_;
  CacheRoom room_;  // with nothing promised
  std::unique_ptr<detail::TokenStore<T>> store_;
  std::deque<Waiting> waiting_;
  std::vector<Generation> active_;
  Index next_ticket_ = 0;
  Index computed_tokens_ = 0;
};

}  // namespace cohort
