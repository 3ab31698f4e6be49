// Counts the arithmetic and the bytes that a pass through a model needs.
#pragma once

#include "cohort/model/listing.hpp"
#include "figures.hpp"

namespace cohort::bench {

/// The size of a pass, with shared tokens counted once.
struct PassSize {
  Index tokens = 0;
  Index scored = 0;  ///< tokens that go through the head
  Index pairs = 0;   ///< of a query and a key
};

/// The keys that `tokens` queries see, after `before` earlier tokens.
inline Index causal_pairs(Index before, Index tokens) {
  return tokens * before + tokens * (tokens + 1) / 2;
}

class Costs {
 public:
  Costs(const ModelConfig& config, double bytes_per_weight)
      : head_(static_cast<double>(config.vocabulary * config.hidden)),
        bytes_per_weight_(bytes_per_weight) {
    for (const LayerSpec& layer : config.layers) {
      if (const auto* net = std::get_if<DeltaNetSpec>(&layer.mixer)) {
        states_ += static_cast<double>(net->heads * net->key_size * net->value_size);
      } else if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
        attention_ += static_cast<double>(attention->heads * attention->head_size);
        keys_ += static_cast<double>(attention->key_heads * attention->head_size);
      }
    }
    for (const detail::Site& site : detail::sites_of(config)) {
      if (!site.is_head() && site.opens_module()) {
        const Index used =
            site.experts > 0 ? std::get<ExpertsSpec>(config.layers[site.layer].mlp).chosen : 1;
        stored_ += static_cast<double>(site.matrices() * site.outputs * site.inputs);
        blocks_ += static_cast<double>(used * site.outputs * site.inputs);
        lora_ += static_cast<double>(used * kRank * (site.outputs + site.inputs));
      }
    }
  }

  /// Of the base model.
  double forward_flops(PassSize size) const {
    return flops(size, 2 * blocks_ + 6 * states_, 2 * head_, 4);
  }

  /// Forward and backward under an adapter. Frozen weights need no gradient of their own.
  double training_flops(PassSize size) const {
    return flops(size, 4 * blocks_ + 6 * lora_ + 18 * states_, 4 * head_, 12);
  }

  double weight_bytes() const { return (stored_ + head_) * bytes_per_weight_; }

  /// Of the keys and values, in float, that so many pairs read.
  double cache_bytes(Index pairs) const { return 8 * keys_ * static_cast<double>(pairs); }

  static constexpr Index kRank = 16;

 private:
  double flops(PassSize size, double per_token, double per_scored, double per_pair) const {
    return per_token * static_cast<double>(size.tokens) +
           per_scored * static_cast<double>(size.scored) +
           per_pair * attention_ * static_cast<double>(size.pairs);
  }

  double stored_ = 0;
  double blocks_ = 0;  // the weights that one token goes through
  double lora_ = 0;
  double head_;
  double attention_ = 0;
  double keys_ = 0;
  double states_ = 0;  // a token reads each value twice and writes it once
  double bytes_per_weight_;
};

}  // namespace cohort::bench
