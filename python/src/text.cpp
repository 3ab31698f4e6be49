// A model's tokenizer and chat template.
#include <vector>

#include "binding.hpp"
#include "cohort/text/model_text.hpp"

namespace cohort::python {
namespace {

using Tokens = std::vector<Token>;

/// From the arguments of transformers' `apply_chat_template`.
RenderOptions render_options_of(const std::string& text) {
  OrderedJson given = json_of(text);
  RenderOptions options{.add_generation_prompt = given.value("add_generation_prompt", false)};
  if (!given.value("tools", OrderedJson()).is_null()) {
    options.tools = tools_from_json(given.at("tools"));
  }
  given.erase("add_generation_prompt");
  given.erase("tools");
  options.kwargs = std::move(given);
  return options;
}

std::vector<Message> messages_of(const std::string& text) {
  return messages_from_json(json_of(text));
}

// A call that could not be read has an `error`.
std::string read_reply(ModelText& text, const Tokens& prompt, const Tokens& reply,
                       const std::string& options) {
  const RenderOptions render = render_options_of(options);
  const Message message = ReplyReader(text.renderer().reply_syntax(render), text.tokenizer(),
                                      view(prompt), {.tools = render.tools})
                              .message(view(reply));
  OrderedJson written = messages_to_json({message})[0];
  for (std::size_t i = 0; i < message.tool_calls.size(); ++i) {
    if (!message.tool_calls[i].error.empty()) {
      written["tool_calls"][i]["error"] = message.tool_calls[i].error;
    }
  }
  return text_of(written);
}

// As `cohort sample` gives it.
std::string reply_text(ModelText& text, const Tokens& prompt, const Tokens& reply, bool of_chat) {
  if (!of_chat) {
    return text.tokenizer().decode(view(reply),
                                   {.skip_special = true, .keep_tags = true, .continues = true});
  }
  return ReplyReader(text.renderer().reply_syntax(), text.tokenizer(), view(prompt), {})
      .text(view(reply))
      .written();
}

Tokens render_after(ModelText& text, Token last, const std::string& conversation, Index answers,
                    const std::string& options) {
  const std::vector<Message> all = messages_of(conversation);
  const auto first = all.end() - std::min(answers, std::ssize(all));
  return text.renderer().render_after(last, {first, all.end()}, render_options_of(options),
                                      {all.begin(), first});
}

}  // namespace

// These keep the GIL, which guards the parts that a ModelText loads on demand.
void bind_text(nb::module_& module) {
  nb::class_<ModelText>(module, "Text")
      .def("__init__",
           [](ModelText* self, const Path& folder, const std::string& renderer,
              const std::string& adapter) {
             new (self) ModelText(folder, {renderer, adapter});
           })
      .def("encode",
           [](ModelText& text, const std::string& given, bool add_special) {
             return text.tokenizer().encode(given, {.add_special = add_special});
           })
      .def("decode",
           [](ModelText& text, const Tokens& tokens, bool skip_special) {
             return text.tokenizer().decode(view(tokens), {.skip_special = skip_special});
           })
      .def("render",
           [](ModelText& text, const std::string& messages, const std::string& options) {
             return text.renderer().render(messages_of(messages), render_options_of(options));
           })
      .def("render_masked",
           [](ModelText& text, const std::string& messages, const std::string& options) {
             const MaskedTokens found =
                 text.renderer().render_masked(messages_of(messages), render_options_of(options));
             return std::tuple(found.tokens, found.mask);
           })
      .def("render_after", &render_after)
      .def("read_reply", &read_reply)
      .def("reply_text", &reply_text)
      .def("end_of_text", &ModelText::end_of_text)
      .def("end_tokens",
           [](ModelText& text, bool of_chat) {
             if (of_chat) {
               text.renderer();
             }
             return text.end_tokens();
           })
      .def("save", &ModelText::save_with_adapter);
}

}  // namespace cohort::python
