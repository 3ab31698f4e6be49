// Turns the arguments and results of calls into bytes and back. Every rank runs the same program,
// so the bytes need no version, and are never stored.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "cohort/core/members.hpp"
#include "cohort/engine/engine.hpp"

namespace cohort::detail {

/// The members that travel, of a type that has no `fields`. `Home` more stay where they are. A
/// member that is added to the type and not to its list stops the build.
template <int Home = 0, class T, class... M>
auto listed(T&, M&... members) {
  static_assert(sizeof...(M) + Home == count_members<T>(), "a member is missing from this list");
  return std::tie(members...);
}

inline auto members(ExperienceId& id) {
  return listed(id, id.batch, id.task, id.run, id.step);
}

/// No loss reads `info`, `metrics` or `fields`.
inline auto members(Experience& row) {
  return listed<3>(row, row.id, row.tokens, row.prompt_length, row.reward, row.token_rewards,
                   row.action_mask, row.logprobs, row.old_logprobs, row.reference_logprobs,
                   row.teacher_logprobs, row.values, row.advantages, row.returns,
                   row.policy_version, row.truncated, row.placeholder, row.preference,
                   row.temperature);
}

/// The adapter goes beside it, as an id.
inline auto members(Request<>& it) {
  return listed<1>(it, it.prompt, it.samples, it.options, it.id, it.prompt_scoring, it.client);
}

inline auto members(PromptScoring& it) {
  return listed(it, it.from, it.top, it.draws, it.targets);
}

inline auto members(PromptScores& it) {
  return listed(it, it.logprobs, it.top, it.drawn, it.targets);
}

inline auto members(Completion& it) {
  return listed(it, it.ticket, it.sample, it.tokens, it.logprobs, it.stop_reason, it.policy_version,
                it.top, it.prompt, it.cached_tokens, it.temperature);
}

/// Each rank's engine has its own `activations` and `between_blocks`.
inline auto members(UpdateOptions& it) {
  return listed<2>(it, it.loss, it.temperature, it.micro_batch_tokens, it.activation_bytes,
                   it.dropout, it.with_gradient, it.with_scores);
}

inline auto members(UpdateStats& it) {
  return listed(it, it.loss, it.optimizer, it.logprob_gap_max, it.computed_tokens, it.reused_tokens,
                it.compared_tokens, it.faulty, it.faulty_rows, it.recomputed_tokens, it.scores);
}

inline auto members(Datum& it) {
  return listed(it, it.tokens, it.prompt_length, it.targets, it.columns, it.temperature);
}

inline auto members(AdapterState& it) {
  return listed(it, it.config, it.version, it.parameters, it.steps, it.mean, it.variance);
}

/// What a program chooses. Each rank reads the rest from the model's folder.
inline auto members(ModelConfig& it) {
  return std::tie(it.name, it.mode, it.context, it.end_tokens, it.commit, it.fingerprint);
}

/// `token_bytes` goes beside it, as a table.
inline auto members(SamplerOptions& it) {
  return listed<1>(it, it.max_sequences, it.cache_tokens, it.prefill_tokens, it.kept_bytes,
                   it.window_sequences, it.state_interval, it.mixed_prefill_tokens,
                   it.preallocate_cache);
}

/// Each rank makes its own `grid`, and the functions stay at home.
inline auto members(EngineOptions& it) {
  return listed<3>(it, it.config, it.folder, it.threads, it.sampler, it.tensor_parallel,
                   it.budgeted, it.scoring_tokens, it.activation_bytes);
}

/// Appends values to its bytes, or else takes them off the front. One description of each type
/// serves both ways.
class Wire {
 public:
  Wire() = default;
  explicit Wire(std::string_view received) : unread_(received), reading_(true) {}

  std::string take() { return std::move(written_); }

  template <class T>
  void carry(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      carry_bytes(&value, sizeof(T));
    } else if constexpr (requires { value.resize(0); }) {
      const std::size_t size = carried(value.size());
      check_unread(size);  // each item takes a byte or more
      value.resize(size);
      if constexpr (std::is_trivially_copyable_v<typename T::value_type>) {
        carry_bytes(value.data(), value.size() * sizeof(value[0]));
      } else {
        for (auto& item : value) {
          carry(item);
        }
      }
    } else if constexpr (requires { members(value); }) {
      auto parts = members(value);
      carry(parts);
    } else {
      if (!fields_are_whole(value)) {
        throw Error("the `fields` of some options leave a member out, so they cannot travel");
      }
      const auto one = [this](const auto&, auto& field) { this->carry(field); };
      value.fields(one);
    }
  }

  template <class... T>
  void carry(std::tuple<T...>& parts) {
    std::apply([&](auto&... part) { (this->carry(part), ...); }, parts);
  }

  template <class T, class U>
  void carry(std::pair<T, U>& pair) {
    carry(pair.first);
    carry(pair.second);
  }

  template <class T>
  void carry(std::optional<T>& value) {
    if (carried(value.has_value())) {
      carry(reading_ ? value.emplace() : *value);
    } else if (reading_) {
      value.reset();
    }
  }

  template <class T>
  void carry(Ragged<T>& rows) {
    auto [values, offsets] = carried(std::tuple(rows.values(), rows.offsets()));
    if (reading_) {
      rows = {std::move(values), std::move(offsets)};
    }
  }

  void carry(Label& label) {
    const Label read = carried(label.is_text())
                           ? Label(carried(label.text()))
                           : Label(carried(label.is_text() ? 0 : label.number()));
    if (reading_) {
      label = read;
    }
  }

  void carry(std::filesystem::path& path) {
    const std::string read = carried(path.string());
    if (reading_) {
      path = read;
    }
  }

 private:
  void check_unread(std::size_t size) const {
    if (reading_ && size > unread_.size()) {
      throw Error("a message between ranks is cut short; all must run the same program");
    }
  }

  void carry_bytes(void* data, std::size_t size) {
    check_unread(size);
    if (!reading_) {
      written_.append(static_cast<const char*>(data), size);
    } else {
      unread_.remove_prefix(unread_.copy(static_cast<char*>(data), size));
    }
  }

  template <class T>
  T carried(T value) {
    carry(value);
    return value;
  }

  std::string written_;
  std::string_view unread_;
  bool reading_ = false;
};

template <class... T>
std::string pack(const T&... values) {
  Wire wire;
  (wire.carry(const_cast<T&>(values)), ...);  // writing changes none of them
  return wire.take();
}

template <class T>
T unpack(std::string_view bytes) {
  T value{};
  Wire(bytes).carry(value);
  return value;
}

}  // namespace cohort::detail
