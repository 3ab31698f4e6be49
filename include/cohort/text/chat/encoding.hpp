// Encodes what a template has written, so that no message's text becomes a special token.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cohort/text/chat/message.hpp"
#include "cohort/text/chat/origins.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort::detail {

inline std::vector<TextPart> text_parts(const jinja::Text& text) {
  std::vector<TextPart> parts;
  for (const jinja::Text::Run& run : text.runs()) {
    parts.push_back({std::string(text.bytes(run)), run.origin != jinja::kOwn});
  }
  return parts;
}

/// A model writes tags such as <think> as their tokens, so in a reply's content they are. Those of
/// the `frame`, which would open another's turn, stay text.
inline std::vector<TextPart> reply_parts(const Tokenizer& tokenizer, const jinja::Text& text,
                                         const std::vector<Token>& frame) {
  std::vector<TextPart> parts;
  for (const jinja::Text::Run& run : text.runs()) {
    std::string_view rest = text.bytes(run);
    const bool has_tags = is_content(run.origin) && rest.find_first_of("<[|") != kNowhere;
    for (const Token token : has_tags ? tokenizer.encode(rest) : std::vector<Token>()) {
      const std::string_view tag = tokenizer.bytes(token);
      const bool is_own = tokenizer.is_tag(token) && std::ranges::count(frame, token) == 0;
      if (const std::size_t at = is_own ? rest.find(tag) : kNowhere; at != kNowhere) {
        parts.push_back({std::string(rest.substr(0, at)), true});
        parts.push_back({std::string(tag), false});
        rest.remove_prefix(at + tag.size());
      }
    }
    parts.push_back({std::string(rest), run.origin != jinja::kOwn});
  }
  return parts;
}

/// Clears the `mask` of the `tokens` that reach into an untrained span of `reply`. They spell
/// `text`, in which the reply's content has this origin.
inline void mask_untrained(const Tokenizer& tokenizer, const Message& reply,
                           const jinja::Text& text, jinja::Origin origin,
                           const std::vector<Token>& tokens, std::span<std::uint8_t> mask) {
  const std::string_view core = trim(reply.content, is_space);
  const std::size_t found = text.bytes().substr(0, end_of(text, origin)).rfind(core);
  // A tokenizer may add or strip a space at the start.
  const std::string spelt = tokenizer.decode(view(tokens), {.continues = true});
  require(found != kNowhere && trim_left(spelt, is_space) == trim_left(text.bytes(), is_space),
          "a reply has parts that are not trained, but the template or the tokenizer rewrites it; "
          "give its thinking as reasoning_content, and its text in normal form");
  Index at = (core.data() - reply.content.data()) - static_cast<Index>(found) +  // in the content
             std::ssize(text.bytes()) - std::ssize(spelt);
  auto span = reply.untrained.begin();
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    while (span != reply.untrained.end() && std::cmp_less_equal(span->end, at)) {
      ++span;
    }
    at += std::ssize(tokenizer.bytes(tokens[i]));
    if (span != reply.untrained.end() && std::cmp_less(span->begin, at)) {
      mask[i] = 0;
    }
  }
}

}  // namespace cohort::detail
