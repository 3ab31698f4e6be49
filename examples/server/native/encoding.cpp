#include "native/encoding.hpp"

#include <numeric>

#include "api/conform.hpp"
#include "api/drawing.hpp"
#include "cohort/data/columns.hpp"

namespace cohort::server::native {
namespace {

Json default_template() {
  Json options = Json::object();
  conform_to(resolved_openapi()["components"]["schemas"]["TemplateOptions"])(options, "a template");
  return options;
}

/// Each field of `kTokenFields`, checked, and made if the row lacks it.
Json token_fields(const Row& given) {
  const Json row = with_next_labels(given).fields;
  const std::string what = given.where();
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

bool has_field(const Row& row, const char* key) {
  return find_field(row.fields, key, row.where()) != nullptr;
}

std::vector<Token> token_column(const Row& row, const char* key) {
  return field<std::vector<Token>>(row.fields, key, row.where(), {});
}

/// Whether each label is the id `shift` places on, or none. Labels that fit both ways are
/// Twinkle's.
bool labels_fit(const std::vector<Token>& ids, const std::vector<Token>& labels,
                std::size_t shift) {
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (labels[i] != kNoLabel && (i + shift >= ids.size() || labels[i] != ids[i + shift])) {
      return false;
    }
  }
  return true;
}

/// A mask that only repeats where the labels are says nothing more.
bool has_mask(const Row& row, const std::vector<Token>& labels) {
  return std::ranges::any_of(kMaskColumns, [&](const char* key) {
    const auto repeats = [](const Json& mark, Token label) {
      return mark == (label == kNoLabel ? 0 : 1);
    };
    const Json* mask = find_field(row.fields, key, row.where());
    return mask != nullptr &&
           !std::equal(mask->begin(), mask->end(), labels.begin(), labels.end(), repeats);
  });
}

/// The library's reading of the token fields: one sequence, without padding.
Encoded read_sequence(Row row) {
  Json fields = Json::object();
  for (const auto& keys : {kTokenFields, kMaskColumns}) {
    for (const char* key : keys) {
      fields[key] = row.fields.value(key, Json());
    }
  }
  row.fields = std::move(fields);
  return Encoded::of_tokens(Columns{.tokens = "input_ids"}(std::move(row)));
}

Encoded read_encoded(const Row& given, bool prompt) {
  const Row row = with_next_labels(given);
  const bool padded_or_packed = std::ranges::count(token_column(row, "attention_mask"), 0) > 0 ||
                                std::ranges::count(token_column(row, "position_ids"), 0) > 1;
  Encoded encoded = padded_or_packed ? read_sequence(row) : Encoded::read(row.fields, row.where());
  if (prompt && !has_field(row, "labels")) {
    std::ranges::fill(encoded.labels, kNoLabel);
  }
  return encoded;
}

Encoded without_labels(const std::vector<Token>& tokens) {
  return {tokens, std::vector<Token>(tokens.size(), kNoLabel)};
}

}  // namespace

void refuse_media(const Row& row) {
  for (const char* key : {"images", "videos", "audios"}) {
    const Json* media = find_field(row.fields, key, row.where());
    require(media == nullptr || media->empty(), row.where(), " has ", key,
            ", and only text is served");
  }
}

bool is_encoded(const Row& row) {
  return has_field(row, "input_ids") &&
         (has_field(row, "labels") ||
          !(has_field(row, "response") || has_field(row, "completion")));
}

Row with_next_labels(Row row) {
  if (has_field(row, "input_ids")) {
    const std::vector<Token> ids = token_column(row, "input_ids");
    const std::vector<Token> labels = token_column(row, "labels");
    const bool own =
        labels.size() == ids.size() && labels_fit(ids, labels, 0) && !labels_fit(ids, labels, 1);
    if (own || has_mask(row, labels)) {
      row.fields = read_sequence(row).into(row.fields);
    }
  }
  return row;
}

Encoded Encoded::of_tokens(const Row& row) {
  const std::vector<Token> tokens = token_column(row, "tokens");
  const std::vector<Token> mask = token_column(row, "loss_mask");
  require(!tokens.empty(), row.where(), " has nothing but padding");
  Encoded encoded;
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    encoded.append(tokens[i], mask.empty() || mask.at(i) != 0);
  }
  return encoded;
}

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
  for (const char* key : kMaskColumns) {  // the labels hold them now
    row.erase(key);
  }
  return row;
}

Template::Template(const BaseModel& model) : Template(model, default_template()) {}

Template::Template(const BaseModel& model, const Json& options)
    : model_(&model),
      max_length_(options.at("max_length")),
      truncation_(options.at("truncation_strategy")),
      system_(options.value("default_system", "")),
      render_(read_rendering(options, model)),
      shared_(std::make_shared<Shared>(model.tuned_text(), render_)) {}

Template Template::for_policy(const Policy& policy) const {
  Template changed = *this;
  changed.shared_ = std::make_shared<Shared>(policy.text(), render_);
  return changed;
}

Encoded Template::encode(const Row& row, bool prompt) const {
  refuse_media(row);
  if (is_encoded(row)) {
    return read_encoded(row, prompt);
  }
  Row canonical = as_canonical(row);
  if (!system_.empty()) {
    const std::vector<Message> messages = messages_of(canonical);
    if (!messages.empty() && messages[0].role != "system") {
      canonical = with_prefix(std::move(canonical), messages_to_json({{"system", system_}}));
    }
  }
  Encoded encoded = encode_canonical(canonical, prompt);
  require(!encoded.ids.empty(), row.where(), " is empty");
  return encoded;
}

Encoded Template::encode_canonical(const Row& row, bool prompt) const {
  const std::lock_guard lock(shared_->mutex);
  RowEncoder& encoder = shared_->encoder;
  const std::vector<Message> messages = messages_of(row);
  // The model refuses what it lacks in the server's own words.
  if (messages.empty()) {
    model_->tokenizer();
  } else {
    model_->chat(encoder.text());
  }
  if (prompt) {
    require(messages.empty() || messages.back().role != "assistant" || messages.back().prefix,
            row.where(),
            " ends with the assistant's reply; take that off, or give it "
            "\"prefix\": true to go on with it");
    return without_labels(encoder.prompt(row));
  }
  if (!has_field(row, "response")) {
    require(!has_field(row, "chosen") && !has_field(row, "rejected"), row.where(),
            " is a pair of replies, and no loss here learns from one; name the reply to train as "
            "ColumnsProcessor's response");
    if (!messages.empty() && std::ranges::count(messages, "assistant", &Message::role) == 0) {
      return without_labels(encoder.transcript(row));
    }
  }
  const Experience example = encoder.example(row);
  Encoded encoded;
  for (Index i = 0; i < std::ssize(example.tokens); ++i) {
    const Index at = i - example.prompt_length;
    encoded.append(example.tokens[i],
                   at >= 0 && (example.action_mask.empty() || example.action_mask[at] != 0));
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

Json join_rows(const std::vector<Row>& rows) {
  Json joined;
  for (const Row& row : rows) {
    const Json fields = token_fields(row);
    for (const char* key : kTokenFields) {
      for (const Json& value : fields[key]) {
        joined[key].push_back(value);
      }
    }
  }
  return joined;
}

Json collate(const std::vector<Row>& rows, bool padding_free) {
  require(!rows.empty(), "there are no rows");
  std::vector<Json> lines;
  std::size_t longest = 0;
  for (std::size_t i = 0; i < (padding_free ? 1 : rows.size()); ++i) {
    lines.push_back(padding_free ? join_rows(rows) : token_fields(rows[i]));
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

}  // namespace cohort::server::native
