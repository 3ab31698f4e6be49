// A tool that does arithmetic exactly.
#pragma once

#include <string>

#include "cohort/core/error.hpp"
#include "cohort/rollout/maths/arithmetic.hpp"
#include "cohort/rollout/tool.hpp"

namespace cohort {

/// Takes {"expression": "(2 + 3) * 4"}, of up to 1,000 bytes, and gives "20". A result whose
/// decimals never end reads "10/3 = 3.333333...". The description is short because every prompt
/// holds it.
inline Tool calculator() {
  const OrderedJson parameters = {{"type", "object"},
                                  {"properties", {{"expression", {{"type", "string"}}}}},
                                  {"required", OrderedJson::array({"expression"})}};
  return {{"calculator", "Does arithmetic.", parameters}, [](const Json& arguments) {
            const auto found = arguments.find("expression");
            require(found != arguments.end() && found->is_string(), "expression must be a string");
            return detail::Arithmetic(found->get_ref<const std::string&>()).value().text();
          }};
}

}  // namespace cohort
