// Ends the assistant's turns with another token than the template's: here, and for other programs.
#pragma once

#include <string>
#include <string_view>

#include "cohort/text/chat/origins.hpp"
#include "cohort/text/chat/tool_text.hpp"
#include "cohort/text/jinja/lexer.hpp"

namespace cohort::detail {

/// After each `header`, the first `old_end` becomes `new_end`.
struct OtherEnd {
  std::string_view new_end;
  std::string_view old_end;
  std::string_view header;

  /// Only what the template wrote itself counts, so no message can move an end.
  jinja::Text applied_to(const jinja::Text& text) const {
    jinja::Text out;
    bool in_reply = false;
    for (const jinja::Text::Run& run : text.runs()) {
      std::string_view rest = text.bytes(run);
      for (std::size_t at = 0;
           run.origin == jinja::kOwn && (at = rest.find(in_reply ? old_end : header)) != kNowhere;
           in_reply = !in_reply) {
        out.add(rest.substr(0, at));
        out.add(in_reply ? new_end : header);
        rest.remove_prefix(at + (in_reply ? old_end : header).size());
      }
      out.add(rest, run.origin);
    }
    return out;
  }
};

inline constexpr std::string_view kWrapperStart = "{%- set new_end, old_end, reply_start = ";
inline constexpr std::string_view kWrapperMiddle = " %}\n{%- set laid_out %}\n";
inline constexpr std::string_view kWrapperEnd = R"jinja({{ "" }}{% endset %}
{%- for piece in laid_out.split(reply_start) %}
  {{- piece if loop.first else reply_start + piece.replace(old_end, new_end, 1) }}
{%- endfor %})jinja";

/// A template that does so to the output of `source`.
inline std::string wrapped_template(std::string_view source, const OtherEnd& change) {
  const OrderedJson texts = OrderedJson::array({change.new_end, change.old_end, change.header});
  return concat(kWrapperStart, template_json(texts), kWrapperMiddle,
                jinja::with_plain_newlines(source), kWrapperEnd, '\n');
}

struct UnwrappedTemplate {
  std::string source{};
  std::string new_end{};  ///< It is empty for a template that was not wrapped.
  int first_line = 1;
};

inline UnwrappedTemplate unwrapped_template(const std::string& text) {
  const std::string plain = jinja::with_plain_newlines(text);
  const std::size_t middle = plain.find(kWrapperMiddle);
  if (!plain.starts_with(kWrapperStart) || !plain.ends_with(kWrapperEnd) || middle == kNowhere) {
    return {text};
  }
  const Json texts =
      Json::parse(plain.substr(0, middle).substr(kWrapperStart.size()), nullptr, false);
  if (!texts.is_array() || texts.empty() || !texts[0].is_string()) {
    return {text};
  }
  const std::size_t begin = middle + kWrapperMiddle.size();
  return {plain.substr(begin, plain.size() - kWrapperEnd.size() - begin) + '\n',
          texts[0].get<std::string>(), 3};
}

}  // namespace cohort::detail
