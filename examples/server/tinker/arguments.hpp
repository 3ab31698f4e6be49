// Arguments that several of Tinker's routes take.
#pragma once

#include "cohort/model/config.hpp"
#include "http/message.hpp"
#include "service/checkpoints.hpp"

namespace cohort::server {

/// A field of a request's body.
template <class T, class... Fallback>
T argument(const Json& body, std::string_view key, const Fallback&... fallback) {
  return field<T>(body, key, "the request", fallback...);
}

/// "tinker://RUN/KIND/NAME"
std::string tinker_path(const CheckpointId&);
CheckpointId parse_tinker_path(const std::string& path);

inline constexpr const char* kCheckpointRoute =
    "/api/v1/training_runs/{run}/checkpoints/{kind}/{name}";

inline CheckpointId checkpoint_of(const HttpRequest& request) {
  return {request.parts.at("run"), request.parts.at("kind"), request.parts.at("name")};
}

/// The layers that each flag of a LoRA configuration stands for.
inline const std::map<std::string, std::vector<std::string>> kLoraFlags{
    {"train_attn", linear_names(AttentionSpec{})},
    {"train_mlp", linear_names(GatedMlpSpec{})},
    {"train_unembed", {"lm_head"}}};

/// `ttl_seconds`, if the body has it.
std::optional<double> read_lifetime(const Json& body);

/// `user_metadata`, or null. The SDK reads back only strings, so other values become their JSON.
Json read_metadata(const Json& body);

}  // namespace cohort::server
