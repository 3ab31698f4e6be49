// What a model is told about a tool, and how it asks for one.
#pragma once

#include <string>

#include "cohort/text/json.hpp"

namespace cohort {

/// JSON that keeps the order of its keys, which a model sees in its prompt.
using OrderedJson = nlohmann::ordered_json;

struct ToolSpec {
  std::string name{};
  std::string description{};
  OrderedJson parameters{};  ///< The JSON schema of the arguments, or null.
};

struct ToolCall {
  std::string name{};
  OrderedJson arguments = OrderedJson::object();

  /// Why a model's call could not be read. It is empty for a sound call.
  std::string error{};
};

}  // namespace cohort
