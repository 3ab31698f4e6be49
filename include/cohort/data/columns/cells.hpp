// Looks up the cells of a row by name, and keeps account of what each was used for.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/data/conversation.hpp"

namespace cohort::detail {

/// A value, and the name under which it was found. Without a name, there is none.
struct Cell {
  std::string name{};
  OrderedJson value{};

  bool filled() const { return !is_empty(value); }
  std::string key() const { return column_key(name); }
};

[[noreturn]] inline void fail_without(const Row& row, std::string_view what) {
  Json names = Json::array();
  for (const auto& member : row.fields.items()) {
    names.push_back(member.key());
  }
  fail(row.where(), ": the row has no ", what, "; its columns are ",
       names.dump(-1, ' ', false, Json::error_handler_t::replace).substr(0, 300));
}

class Cells {
 public:
  /// Both must outlive this. What `ignore` names is found only by a `given` name.
  Cells(const Row& row, const std::vector<std::string>& ignore) : row_(row), ignore_(ignore) {
    for (auto member = row.fields.begin(); member != row.fields.end(); ++member) {
      columns_.push_back({member.key(), column_key(member.key()), !is_empty(*member)});
    }
  }

  const Row& row() const { return row_; }
  std::string place_of(const Cell& cell) const {
    return concat(row_.where(), ": '", cell.name, "'");
  }

  /// The column of that name, unless it is ignored or has been used for something else.
  Cell spare(std::string_view name) const {
    Cell cell = named(name);
    if (!cell.name.empty() &&
        (std::ranges::count(used_, cell.name) > 0 || is_listed(cell.key(), ignore_))) {
      cell = {};
    }
    return cell;
  }

  /// The cell for a canonical column: the one `given`, or else the one with a usual name.
  Cell find(std::string_view column, const std::string& given) const {
    if (given == "-") {
      return {};
    }
    if (!given.empty()) {
      Cell cell = named(given);
      if (cell.name.empty()) {
        fail_without(row_, concat("column '", given, "', which is named as its ", column));
      }
      return cell;
    }
    // An empty answer is missing; it is not for another column to fill.
    Cell cell = is_listed(column, ignore_) ? Cell() : named(column);
    for (const Names& rank : usual_names(column)) {
      if (cell.name.empty()) {
        cell = one_of(rank, column);
      }
    }
    return cell;
  }

  /// The spare column with one of these names. Two that differ are an error.
  Cell one_of(const Names& names, std::string_view column) const {
    Cell cell;
    for (const std::string_view name : names) {
      Cell other = spare(name);
      if (!other.name.empty() && (cell.name.empty() || other.filled())) {
        if (cell.filled() && cell.value != other.value) {
          fail_between(cell, other, column);
        }
        cell = std::move(other);
      }
    }
    return cell;
  }

  [[noreturn]] void fail_between(const Cell& one, const Cell& other,
                                 std::string_view column) const {
    fail(row_.where(), ": either '", one.name, "' or '", other.name, "' could be the ", column,
         "; name its column as columns.", column);
  }

  /// A spreadsheet turns a prompt of digits into a number, so numbers are text here.
  std::string text_of(const Cell& cell) const {
    return cell.value.is_number()
               ? cell.value.dump()
               : convert_json<std::string>(cell.value, [&] { return place_of(cell); });
  }

  /// A list, or a string that holds one.
  OrderedJson list_of(const Cell& cell) const {
    OrderedJson list = structure_of(cell);
    if (!list.is_array()) {
      fail(place_of(cell), " must be a list in JSON, not ", excerpt(cell.value));
    }
    return list;
  }

  /// The value, or for a string the list or object that it holds in JSON, or else null.
  OrderedJson structure_of(const Cell& cell) const {
    if (!cell.value.is_string()) {
      return cell.value;
    }
    const auto& text = cell.value.get_ref<const std::string&>();
    const std::string_view start = trim_left(text, is_space);
    const auto has = [&](const char* key) { return text.find(key) != std::string::npos; };
    if ((start.starts_with("[{'") || start.starts_with("{'")) &&
        ((has("'role':") && has("'content':")) || (has("'from':") && has("'value':")))) {
      fail(place_of(cell), " holds messages as Python prints them, which is not JSON; save the ",
           "table with to_json('rows.jsonl', orient='records', lines=True)");
    }
    // Each key has a colon, so few texts need the first parse.
    const bool fits =
        std::ranges::count(text, ':') <= kMostKeysInOrder || fits_in_order(embedded_json(text));
    return fits ? embedded_json<OrderedJson>(text) : OrderedJson();
  }

  std::vector<Message> messages_of(const Cell& cell, const OrderedJson& list) const {
    return read_messages(list, place_of(cell), ignore_);
  }

  /// Notes that the cell gave `part`, such as "prompt".
  void use(const Cell& cell, std::string_view part) {
    if (!cell.name.empty() && std::ranges::count(used_, cell.name) == 0) {
      used_.push_back(cell.name);
      uses_ += concat(uses_.empty() ? "" : ", ", cell.name,
                      cell.key() == part ? "" : concat(" (", part, ")"));
    }
  }

  /// The columns that hold something, and have not been used.
  std::vector<std::string> unused() const {
    std::vector<std::string> names;
    for (const Column& column : columns_) {
      const auto is_it = [&](const std::string& used) {
        return used == column.name || used.starts_with(column.name + ".");
      };
      if (column.filled && std::ranges::none_of(used_, is_it)) {
        names.push_back(column.name);
      }
    }
    return names;
  }

  /// Such as "question (prompt), answer; left for rewards to read: id".
  std::string account() const {
    const std::vector<std::string> rest = unused();
    return rest.empty() ? uses_ : concat(uses_, "; left for rewards to read: ", join_names(rest));
  }

 private:
  struct Column {
    std::string name;
    std::string key;
    bool filled;
  };

  /// Case does not matter, and a name may reach into an object, as "reward_model.ground_truth"
  /// does.
  Cell named(std::string_view name) const {
    if (const Column* column = match(columns_, name)) {
      return {column->name, row_.in_order(column->name)};
    }
    const std::size_t dot = name.rfind('.');
    if (dot == std::string_view::npos) {
      return {};
    }
    const Cell outer = named(name.substr(0, dot));
    std::vector<Column> members;
    for (auto member = outer.value.begin(); outer.value.is_object() && member != outer.value.end();
         ++member) {
      members.push_back({member.key(), column_key(member.key()), true});
    }
    const Column* inner = match(members, name.substr(dot + 1));
    return inner == nullptr ? Cell()
                            : Cell{outer.name + "." + inner->name, outer.value.at(inner->name)};
  }

  const Column* match(const std::vector<Column>& columns, std::string_view name) const {
    if (const auto exact = std::ranges::find(columns, name, &Column::name);
        exact != columns.end()) {
      return &*exact;
    }
    const std::string key = column_key(name);
    if (std::ranges::count(columns, key, &Column::key) > 1) {
      fail(row_.where(), ": two columns are called '", name, "', but for case; rename one");
    }
    const auto found = std::ranges::find(columns, key, &Column::key);
    return found == columns.end() ? nullptr : &*found;
  }

  const Row& row_;
  const std::vector<std::string>& ignore_;
  std::vector<Column> columns_;
  std::vector<std::string> used_;
  std::string uses_;
};

/// Sets a canonical field, or with null removes it. A field that differs from it only in case is
/// renamed.
inline void put_field(Row& row, const std::string& key, OrderedJson value) {
  Json& fields = row.fields;
  for (auto member = fields.contains(key) ? fields.end() : fields.begin(); member != fields.end();
       ++member) {
    if (column_key(member.key()) == key) {
      fields[key] = std::move(*member);
      fields.erase(member);
      break;
    }
  }
  if (const auto found = fields.find(key); found != fields.end() && *found != Json(value)) {
    set_aside(fields, key);
  }
  if (value.is_null()) {
    fields.erase(key);
  } else {
    row.set(key, std::move(value));
  }
}

}  // namespace cohort::detail
