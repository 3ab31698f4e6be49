// A chat template as llama.cpp's own Jinja needs it, to give the text that transformers would.
#pragma once

#include <string>

#include "cohort/core/ascii.hpp"
#include "cohort/text/chat/other_end.hpp"

namespace cohort::detail {

inline std::string template_for_llama_cpp(std::string text) {
  if (!unwrapped_template(text).new_end.empty()) {  // its replace takes no count
    text = replaced(text, "piece.replace(old_end, new_end, 1)",
                    "(piece.split(old_end, 1) | join(new_end))");
  }
  const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
  if (has("tools is none") || has("tools is not none")) {  // it leaves them undefined
    text.insert(0, R"({%- if tools is undefined %}{% set tools = none %}{% endif %}{{ "" }})");
  }
  return text;
}

}  // namespace cohort::detail
