#include "native/encoding.hpp"

#include <numeric>

#include "api/conform.hpp"
#include "cohort/data/conversation.hpp"

namespace cohort::server::native {
namespace {

constexpr const char* kTokenFields[] = {"input_ids", "labels", "attention_mask", "position_ids"};

Json default_template() {
  Json options = Json::object();
  conform(options, openapi()["components"]["schemas"]["TemplateOptions"], "a template");
  return options;
}

/// Each field of `kTokenFields`, checked, and made if the row lacks it.
Json token_fields(const Json& row, const std::string& what) {
  Json fields = Encoded::read(row, what).into({});
  for (const char* key : {"attention_mask", "position_ids"}) {
    if (find_field(row, key, what) != nullptr) {
      fields[key] = field<std::vector<Token>>(row, key, what);
      require(fields[key].size() == fields["input_ids"].size(), what, ": ", key,
              " must be as long as input_ids");
    }
  }
  return fields;
}

}  // namespace

Encoded Encoded::read(const Json& row, const std::string& what) {
  require(find_field(row, "input_ids", what) != nullptr, what,
          " has no input_ids; call encode first");
  const auto ids = field<std::vector<Token>>(row, "input_ids", what);
  require(!ids.empty(), what, ": input_ids is empty");
  Encoded encoded;
  for (const Token id : ids) {
    encoded.append(id, true);
  }
  encoded.labels = field<std::vector<Token>>(row, "labels", what, encoded.labels);
  require(encoded.labels.size() == ids.size(), what, " has ", ids.size(), " input_ids but ",
          encoded.labels.size(), " labels");
  for (const Token label : encoded.labels) {
    require(label >= 0 || label == kNoLabel, what, " has the label ", label,
            "; a label is a token's id, or ", kNoLabel);
  }
  return encoded;
}

Encoded Encoded::slice(Index begin, Index end) const {
  return {{ids.begin() + begin, ids.begin() + end}, {labels.begin() + begin, labels.begin() + end}};
}

void Encoded::append(Token token, bool trained) {
  if (!labels.empty()) {
    labels.back() = trained ? token : kNoLabel;
  }
  ids.push_back(token);
  labels.push_back(kNoLabel);
}

Json Encoded::into(Json row) const {
  std::vector<Token> positions(ids.size());
  std::iota(positions.begin(), positions.end(), 0);
  row["input_ids"] = ids;
  row["labels"] = labels;
  row["attention_mask"] = std::vector<Token>(ids.size(), 1);
  row["position_ids"] = positions;
  row["length"] = ids.size();
  return row;
}

Template::Template(const BaseModel& model) : Template(model, default_template()) {}

Template::Template(const BaseModel& model, const Json& options)
    : model_(&model),
      max_length_(options.at("max_length")),
      truncation_(options.at("truncation_strategy")),
      system_(options.value("default_system", "")),
      thinking_(options.at("enable_thinking")) {}

Encoded Template::encode(const Json& row, bool prompt, const std::string& what) const {
  for (const char* key : {"images", "videos", "audios"}) {
    const Json* media = find_field(row, key, what);
    require(media == nullptr || media->empty(), what, " has ", key, ", and only text is served");
  }
  if (find_field(row, "input_ids", what) != nullptr) {
    Encoded given = Encoded::read(row, what);
    if (prompt && find_field(row, "labels", what) == nullptr) {
      std::ranges::fill(given.labels, kNoLabel);
    }
    return given;
  }

  MaskedTokens masked;
  if (const Json* list = find_field(row, "messages", what)) {
    std::vector<Message> messages = messages_from_json(canonical_messages(*list, what));
    if (!system_.empty() && messages[0].role != "system") {
      messages.insert(messages.begin(), Message{"system", system_});
    }
    RenderOptions options{.add_generation_prompt = prompt, .enable_thinking = thinking_};
    if (const Json* tools = find_field(row, "tools", what)) {
      options.tools = tools_from_json(*tools);
    }
    const bool has_reply = std::ranges::count(messages, "assistant", &Message::role) > 0;
    if (has_reply && !prompt) {
      masked = model_->chat().render_masked(messages, options);
    } else {
      masked.tokens = model_->chat().render(messages, options);
    }
  } else {
    const char* key = prompt && !row.contains("text") ? "prompt" : "text";
    require(row.contains(key), what,
            " has no messages, text or input_ids; map it with a preprocessor first");
    masked.tokens =
        model_->tokenizer().encode(field<std::string>(row, key, what), {.add_special = true});
    masked.mask.resize(masked.tokens.size(), prompt ? 0 : 1);
  }
  require(!masked.tokens.empty(), what, " is empty");
  masked.mask.resize(masked.tokens.size());
  Encoded encoded;
  for (std::size_t i = 0; i < masked.tokens.size(); ++i) {
    encoded.append(masked.tokens[i], masked.mask[i] != 0);
  }
  return encoded;
}

std::vector<Encoded> Template::fit(const Encoded& whole, const std::string& what) const {
  const Index length = std::ssize(whole.ids);
  if (length <= max_length_) {
    return {whole};
  }
  require(truncation_ != "raise", what, " has ", length, " tokens, but max_length is ", max_length_,
          "; raise it, or choose a truncation_strategy");
  std::vector<Encoded> pieces;
  const Index first = truncation_ == "left" ? length - max_length_ : 0;
  const Index end = truncation_ == "delete" ? 0 : truncation_ == "right" ? max_length_ : length;
  for (Index begin = first; begin < end; begin += max_length_) {
    pieces.push_back(whole.slice(begin, std::min(begin + max_length_, end)));
    pieces.back().labels.back() = kNoLabel;
  }
  return pieces;
}

Encoded Template::fit_one(const Encoded& whole, const std::string& what) const {
  const std::vector<Encoded> pieces = fit(whole, what);
  require(pieces.size() == 1, what, " has ", whole.ids.size(), " tokens, but max_length is ",
          max_length_, ", and only a dataset can ", truncation_, " a row");
  return pieces[0];
}

Template read_template(const Call& call) {
  const BaseModel& model = call.model();
  require(!call.body.contains("model_id") ||
              &model_named(call.service, call.body["model_id"]) == &model,
          "model_id must be ", model.names()[0], ", the model that the template is for");
  return {model, call.body};
}

Json join_rows(const std::vector<Json>& rows) {
  Json joined;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Json fields = token_fields(rows[i], concat("row ", i));
    for (const char* key : kTokenFields) {
      for (const Json& value : fields[key]) {
        joined[key].push_back(value);
      }
    }
  }
  return joined;
}

Json collate(const std::vector<Json>& rows, bool padding_free) {
  require(!rows.empty(), "there are no rows");
  std::vector<Json> lines;
  std::size_t longest = 0;
  for (const Json& row : padding_free ? std::vector<Json>(1, join_rows(rows)) : rows) {
    lines.push_back(token_fields(row, concat("row ", lines.size())));
    longest = std::max(longest, lines.back()["input_ids"].size());
  }
  constexpr std::size_t kMostCells = std::size_t{1} << 22;
  require(longest * lines.size() <= kMostCells, "the batch has ", longest * lines.size(),
          " tokens with its padding, but the limit is ", kMostCells);
  const Json padding{
      {"input_ids", 0}, {"labels", kNoLabel}, {"attention_mask", 0}, {"position_ids", -1}};
  Json batch;
  for (Json& line : lines) {
    for (const char* key : kTokenFields) {
      line[key].get_ref<Json::array_t&>().resize(longest, padding[key]);
      batch[key].push_back(std::move(line[key]));
    }
  }
  return batch;
}

std::vector<Json> rows_of(const Json& inputs) {
  if (inputs.is_array()) {
    return inputs;
  }
  const Json* ids = find_field(inputs, "input_ids", "inputs");
  if (ids == nullptr || !ids->is_array() || ids->empty() || !ids->front().is_array()) {
    return std::vector<Json>(1, inputs);
  }
  std::vector<Json> rows(ids->size());
  for (const char* key : kTokenFields) {
    if (const Json* lines = find_field(inputs, key, "inputs")) {
      require(lines->is_array() && lines->size() == rows.size(), "inputs: ", key,
              " must have as many rows as input_ids");
      for (std::size_t i = 0; i < rows.size(); ++i) {
        rows[i][key] = (*lines)[i];
      }
    }
  }
  return rows;
}

}  // namespace cohort::server::native
