#include "native/rows.hpp"

#include "cohort/data/columns.hpp"
#include "native/encoding.hpp"

namespace cohort::server::native {
namespace {

// It says which column gave what.
constexpr const char* kMapped = "cohort_columns";

std::vector<OrderedJson> split_inputs(const OrderedJson& inputs) {
  if (inputs.is_array()) {
    return {inputs.begin(), inputs.end()};
  }
  const OrderedJson ids = inputs.value("input_ids", OrderedJson());
  if (!ids.is_array() || ids.empty() || !ids.front().is_array()) {
    return std::vector<OrderedJson>(1, inputs);
  }
  std::vector<OrderedJson> rows(ids.size());
  for (const auto& keys : {kTokenFields, kMaskColumns}) {
    for (const char* key : keys) {
      if (const auto lines = inputs.find(key); lines != inputs.end() && !lines->is_null()) {
        require(lines->is_array() && lines->size() == rows.size(), "inputs: ", key,
                " must have as many rows as input_ids");
        for (std::size_t i = 0; i < rows.size(); ++i) {
          rows[i][key] = (*lines)[i];
        }
      }
    }
  }
  return rows;
}

}  // namespace

Row with_fields(Row row, const OrderedJson& fields) {
  row.fields = Json::object();
  for (const auto& item : fields.items()) {
    row.set(item.key(), item.value());
  }
  return row;
}

OrderedJson fields_of(const Row& row) {
  OrderedJson fields(row.fields);
  for (const auto& item : row.written.items()) {
    if (row.fields.contains(item.key())) {
      fields[item.key()] = row.in_order(item.key());
    }
  }
  return fields;
}

std::vector<Row> input_rows(const Call& call) {
  std::vector<Row> rows;
  for (const OrderedJson& fields : split_inputs(call.in_order().at("inputs"))) {
    rows.push_back(with_fields({.line = std::ssize(rows), .unit = "row"}, fields));
  }
  return rows;
}

Row as_conversation(Row row) {
  if (row.fields.contains("tokens") && !row.fields.contains("response")) {
    row.fields = Encoded::of_tokens(row).into(row.fields);
  } else {
    for (const char* key : {"input_ids", "labels"}) {  // they would stand for the whole row
      if (row.fields.contains(key)) {
        row.fields[concat("original_", key)] = row.fields[key];
        row.fields.erase(key);
      }
    }
  }
  if (std::vector<Message> messages = messages_of(row); !messages.empty()) {
    std::ranges::move(RowEncoder::reply_of(row, "response"), std::back_inserter(messages));
    row.set("messages", messages_to_json(messages));
  }
  row.fields[kMapped] = row.columns;
  return row;
}

Row as_canonical(Row row) {
  if (!row.fields.contains(kMapped)) {
    return Columns{}(std::move(row));
  }
  if (row.fields.contains("messages")) {
    row.fields.erase("prompt");
    std::vector<Message> messages = messages_of(row);
    const std::vector<Message> response = RowEncoder::reply_of(row, "response");
    if (messages.size() > response.size() &&
        std::equal(response.rbegin(), response.rend(), messages.rbegin())) {
      messages.resize(messages.size() - response.size());
      row.set("messages", messages_to_json(messages));
    } else {  // the client has changed the conversation
      row.fields.erase("response");
    }
  }
  return row;
}

OrderedJson messages_before_reply(const Row& row) {
  if (!row.fields.contains(kMapped)) {
    if (OrderedJson own = row.in_order("messages"); own.is_array()) {
      return own;
    }
    if (is_encoded(row)) {
      return OrderedJson::array();
    }
  }
  return messages_to_json(messages_of(as_canonical(row)));
}

}  // namespace cohort::server::native
