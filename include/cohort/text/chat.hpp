// Turns a conversation into the token ids that a model's chat template would give.
#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/text/chat/message.hpp"
#include "cohort/text/chat/named_templates.hpp"
#include "cohort/text/chat/transcript.hpp"
#include "cohort/text/end_tokens.hpp"
#include "cohort/text/replies/built_in.hpp"
#include "cohort/text/tokenizer.hpp"

namespace cohort {

inline std::vector<std::string_view> renderer_names() {
  std::vector<std::string_view> names;
  for (const detail::NamedTemplate& named : detail::kNamedTemplates) {
    names.push_back(named.name);
  }
  return names;
}

/// A Jinja template, and what it needs to know of its model.
struct ChatTemplate {
  std::string text{};
  std::string tool_use{};                  ///< Another, for conversations with tools.
  std::string name = "the chat template";  ///< For errors.
  OrderedJson special_tokens{};            ///< Such as {"bos_token": "<s>"}.
  std::vector<Token> end_tokens{};         ///< Where the model's files say that it stops.
  Json response_template{};                ///< How its replies are read, if its files say.
};

/// Cheap to copy, and any number of threads may use one renderer at once.
class ChatRenderer {
 public:
  /// A template that does not parse is an error that names its line.
  ChatRenderer(Tokenizer tokenizer, const ChatTemplate& given) : tokenizer_(std::move(tokenizer)) {
    const detail::UnwrappedTemplate plain = detail::unwrapped_template(given.text);
    const detail::UnwrappedTemplate tools = detail::unwrapped_template(given.tool_use);
    auto kept = std::make_shared<ChatTemplate>(given);
    kept->text = plain.source;
    kept->tool_use = tools.source;
    for (const detail::NamedTemplate& named : detail::kNamedTemplates) {
      kept->name = named.text() == plain.source ? named.name : kept->name;
    }
    template_ = kept;
    plain_ = layout_of(plain, given.name);
    tools_ = given.tool_use.empty() ? plain_ : layout_of(tools, given.name + " for tools");
    if (!plain.new_end.empty()) {
      const std::optional<Token> end = tokenizer_.find(plain.new_end);
      require(end.has_value(), given.name, " ends replies with ", plain.new_end,
              ", which the tokenizer lacks");
      *this = ending_replies_with(*end);
    }
  }

  /// Our own template called `name`, such as "qwen2.5". An unknown name is an error that lists the
  /// known ones. The tokenizer must have the template's special tokens.
  ChatRenderer(const Tokenizer& tokenizer, std::string_view name)
      : ChatRenderer(tokenizer, template_named(tokenizer, name)) {}

  /// The same, but the assistant's turns end with `token`. A base model has never seen the
  /// template's end of turn, and can only learn to write it through an adapter on its head.
  ChatRenderer ending_replies_with(Token token) const {
    require(!tokenizer_.bytes(token).empty(), "the end token ", token, " is not in the tokenizer");
    ChatRenderer changed = *this;
    changed.other_end_ = token == plain_->ends().reply ? std::nullopt : std::optional(token);
    require(
        !changed.other_end_ || (!plain_->ends().header.empty() && !tools_->ends().header.empty()),
        "replies cannot end with ", tokenizer_.bytes(token), ", since ", name(),
        " has no one start and end for them; keep the template's own end of turn");
    return changed;
  }

  /// The ids of transformers' `apply_chat_template`, except that the text of a special token
  /// inside a message stays text, so that no message can end its turn or forge another.
  std::vector<Token> render(const std::vector<Message>& messages,
                            const RenderOptions& options = {}) const {
    require(!messages.empty(), "a conversation needs at least one message");
    std::vector<Message> turns = checked(messages);
    detail::ChatTranscript transcript = transcript_for(options);
    if (options.add_generation_prompt && is_begun(turns.back())) {
      turns.pop_back();
      require(!turns.empty(), "a reply that is only begun needs a message before it");
    }
    transcript.add_opening(turns);
    if (turns.size() < messages.size()) {
      transcript.add_begun(turns, messages.back());
    }
    return std::move(transcript).result().tokens;
  }

  /// The ids to append to a sampled reply whose last token is `last`: an end of turn unless `last`
  /// is one, the `messages` of tools and users, and the generation prompt. So the reply itself is
  /// never encoded again, and no earlier turn is rewritten. `history` is the conversation up to and
  /// with that reply. Without it, a template that repeats a call's name in its answer is an error.
  std::vector<Token> render_after(Token last, const std::vector<Message>& messages,
                                  const RenderOptions& options = {},
                                  std::span<const Message> history = {}) const {
    require(std::ranges::none_of(messages, detail::is_reply),
            "only the model writes as the assistant; use the role user, tool or system");
    require(history.empty() || detail::is_reply(history.back()),
            "the history must end with the reply");
    std::vector<Message> before = detail::with_call_ids({history.begin(), history.end()});
    if (before.empty()) {
      Message& reply = before.emplace_back(Message{"assistant"});
      for (std::size_t i = 0; i < messages.size() && messages[i].role == "tool"; ++i) {
        reply.tool_calls.push_back({.id = std::string(detail::ChatLayout::kUnknownId)});
      }
    }
    detail::ChatTranscript transcript = transcript_for(options);
    transcript.add_following(last, before, checked(messages));
    return std::move(transcript).result().tokens;
  }

  /// A conversation for SFT or DPO, with the ids that an episode with these replies would have:
  /// from the first that is trained on, each reply is encoded alone after its generation prompt,
  /// and keeps its thinking. The ids end with the last reply, and `add_generation_prompt` is not
  /// read. A token that reaches into an untrained span is not trained.
  MaskedTokens render_masked(const std::vector<Message>& messages,
                             RenderOptions options = {}) const {
    const std::vector<Message> turns = checked(messages);
    auto reply = std::ranges::find_if(turns, [](const Message& message) {
      return detail::is_reply(message) && (message.trained || message.prefix);
    });
    require(reply != turns.end() && reply != turns.begin(),
            "a conversation to train on needs an assistant message that is not masked, after "
            "another message");
    options.add_generation_prompt = true;
    detail::ChatTranscript transcript = transcript_for(options);
    transcript.add_opening({turns.begin(), reply});
    while (reply != turns.end()) {
      const std::span<const Message> history(turns.begin(), reply);
      const bool goes_on =
          is_begun(*reply) && reply + 1 != turns.end() && detail::is_reply(reply[1]);
      if (goes_on) {
        transcript.add_begun(history, *reply++);
      }
      const auto next = std::find_if(reply + 1, turns.end(), detail::is_reply);
      transcript.add_reply(history, *reply, goes_on, next == turns.end());
      if (next != turns.end()) {
        transcript.add_following(transcript.last(), {turns.begin(), reply + 1}, {reply + 1, next});
      }
      reply = next;
    }
    return std::move(transcript).result();
  }

  /// What the template writes after a user's message, up to where the model's reply starts.
  std::string generation_prompt(const RenderOptions& options = {}) const {
    return layout_for(options)->writer({}, options).prompt();
  }

  /// What a model writes after that to give `message`, with the token at which it stops.
  std::string reply_text(const Message& message, const RenderOptions& options = {}) const {
    const auto layout = layout_for(options);
    detail::ReplyWriter writer = layout->writer({}, options);
    const auto [text, end] = layout->reply(writer, checked({message})[0]);
    return concat(text.bytes(),
                  tokenizer_.bytes(end == plain_->ends().reply ? end_of_turn() : end));
  }

  /// How replies mark their thinking and their calls, for a `ReplyReader`. If `options` has tools,
  /// it is an error that no syntax reads the calls that the template writes.
  ReplySyntax reply_syntax(const RenderOptions& options = {}) const {
    OrderedJson kwargs = options.kwargs;
    if (kwargs.is_object()) {
      kwargs.erase("enable_thinking");  // The marks are the same either way.
    }
    ReplySyntax syntax = kwargs.empty() ? usual_syntax() : find_syntax(kwargs);
    require(options.tools.empty() || syntax.reads_calls(), name(),
            " has no tool calls that cohort can read; give the model a response_template in its "
            "tokenizer_config.json, or choose another renderer");
    return syntax;
  }

  /// A model's reply as a message, with its thinking and its tool calls taken out of the text. A
  /// malformed call is kept, with an `error`. Calls inside thinking are not calls. The text must
  /// have its special tokens, which may be marks.
  Message parse_reply(std::string_view text, const RenderOptions& options = {}) const {
    RenderOptions calling = options;
    calling.tools = options.tools.empty() ? detail::sample_tools() : options.tools;
    Token end = end_of_turn();
    for (const Token token : end_tokens()) {
      end = text.ends_with(tokenizer_.bytes(token)) ? token : end;
    }
    const std::vector<Token> prompt = tokenizer_.encode(generation_prompt(options));
    return ReplyReader(reply_syntax(calling), tokenizer_, view(prompt), {.tools = options.tools})
        .message(text, end);
  }

  /// The name of our own template, or where another is from.
  std::string_view name() const { return template_->name; }

  /// Whether the template has a place of its own for `reasoning_content`.
  bool thinks() const { return plain_->habits().thinks; }

  /// Whether the generation prompt ends inside a <think> block.
  bool opens_thinking(const RenderOptions& options = {}) const {
    return detail::ends_with_tag(generation_prompt(options), detail::kThinkOpen);
  }

  /// Whether `render_masked` leaves out the replies' thinking, since `options` turn it off.
  bool skips_thinking(const RenderOptions& options) const {
    return detail::forbids_thinking(options) &&
           layout_for(options)->writer({}, options).skips_thinking();
  }

  /// The token with which the model ends its turn. If the template has none, it is the model's.
  Token end_of_turn() const {
    const std::vector<Token> ends = end_tokens();
    require(!ends.empty(), plain_->ends().problem);
    return ends[0];
  }

  /// Whether that is another than the template's.
  bool replaces_end_of_turn() const { return other_end_.has_value(); }

  /// That token first, and then any others with which the template ends a reply or a tool call.
  std::vector<Token> end_tokens() const {
    std::vector<Token> tokens;
    for (const auto& end :
         {other_end_, plain_->ends().reply, tools_->ends().reply, tools_->ends().call}) {
      detail::add_tokens(tokens, end ? std::vector{*end} : std::vector<Token>());
    }
    return tokens.empty() ? template_->end_tokens : tokens;
  }

  /// The Jinja template that gives the same text, end of turn and all.
  std::string chat_template() const { return exported(template_->text, *plain_); }

  /// The same for conversations with tools, if they have their own. If not, it is empty.
  std::string tool_use_template() const {
    return template_->tool_use.empty() ? "" : exported(template_->tool_use, *tools_);
  }

 private:
  using Layout = std::shared_ptr<const detail::ChatLayout>;

  static ChatTemplate template_named(const Tokenizer& tokenizer, std::string_view name) {
    const detail::NamedTemplate* named = detail::find_named_template(name);
    if (named == nullptr) {
      fail("unknown chat renderer '", name,
           "'; give a template's file, or choose one of: ", join_names(renderer_names()));
    }
    for (const std::string_view marker : named->markers()) {
      const std::optional<Token> token = tokenizer.find(marker);
      require(token && tokenizer.is_special(*token), "the chat renderer '", name,
              "' needs the special token ", marker,
              ", which the tokenizer lacks; choose the renderer of this model's family");
    }
    return {.text = named->text(), .name = concat("the chat renderer '", name, "'")};
  }

  static bool is_begun(const Message& message) {
    return detail::is_reply(message) && message.prefix;
  }

  static std::vector<Message> checked(const std::vector<Message>& messages) {
    for (std::size_t i = 0; i < messages.size(); ++i) {
      const std::string& role = messages[i].role;
      const std::string what = concat("message ", i + 1);
      require(role == "system" || role == "user" || role == "assistant" || role == "tool", what,
              " has the role '", role, "'; use system, user, assistant or tool");
      detail::require_utf8(messages[i].content, what);
      detail::require_utf8(messages[i].reasoning_content.value_or(""), what);
      for (const ToolCall& call : messages[i].tool_calls) {
        require(role == "assistant", what, " has tool_calls, but is not the assistant's");
        require(call.error.empty(), what, " has a malformed tool call: ", call.error);
      }
    }
    return detail::with_call_ids(messages);
  }

  Layout layout_of(const detail::UnwrappedTemplate& text, const std::string& name) const {
    const OrderedJson& tokens = template_->special_tokens;
    require(tokens.is_null() || tokens.is_object(), "special_tokens must be an object");
    detail::BoundTemplate bound{{text.source, name, text.first_line}};
    if (tokens.is_object()) {
      bound.special_tokens = *detail::jinja::from_json(tokens, detail::jinja::kOwn).contents;
    }
    return std::make_shared<const detail::ChatLayout>(std::move(bound), tokenizer_,
                                                      template_->end_tokens);
  }

  Layout layout_for(const RenderOptions& options) const {
    const Layout& layout = options.tools.empty() ? plain_ : tools_;
    return layout->ends().reply || options.kwargs.empty()
               ? layout
               : std::make_shared<const detail::ChatLayout>(layout->with_kwargs(options.kwargs));
  }

  detail::ChatTranscript transcript_for(const RenderOptions& options) const {
    return {tokenizer_, layout_for(options), other_end_, options};
  }

  struct FoundSyntax {
    std::mutex mutex;
    std::optional<ReplySyntax> syntax;
  };

  // It is found when it is first needed, since training on given replies reads none.
  ReplySyntax usual_syntax() const {
    const std::lock_guard lock(found_->mutex);
    if (!found_->syntax) {
      found_->syntax = find_syntax({});
    }
    return *found_->syntax;
  }

  ReplySyntax find_syntax(const OrderedJson& kwargs) const {
    const auto write = [&](const Message& reply, const RenderOptions& options) {
      return detail::SampleTurn{generation_prompt(options), reply_text(reply, options)};
    };
    return detail::choose_syntax(template_->response_template,
                                 detail::sample_replies(write, kwargs, thinks()), tokenizer_);
  }

  std::string exported(const std::string& text, const detail::ChatLayout& layout) const {
    if (!other_end_) {
      return text;
    }
    return detail::wrapped_template(
        text, {tokenizer_.bytes(*other_end_), tokenizer_.bytes(*layout.ends().reply),
               layout.ends().header});
  }

  Tokenizer tokenizer_;
  std::shared_ptr<const ChatTemplate> template_;
  Layout plain_;
  Layout tools_;
  std::optional<Token> other_end_;
  std::shared_ptr<FoundSyntax> found_ = std::make_shared<FoundSyntax>();
};

}  // namespace cohort
