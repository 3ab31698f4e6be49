// Reads token ids, with the columns that say which are padding and which are trained.
#pragma once

#include <charconv>
#include <string>
#include <vector>

#include "cohort/data/columns/cells.hpp"
#include "cohort/text/chat.hpp"

namespace cohort::detail {

/// A list of whole numbers, which may be written as strings or as true and false.
inline std::vector<Token> whole_numbers(const Cells& cells, const Cell& cell) {
  Json list = cells.list_of(cell);
  for (Json& item : list) {
    const std::string digits = item.is_string() ? item.get<std::string>() : "";
    Token token = item == true ? 1 : 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), token);
    if (item.is_boolean() || (error == std::errc() && end == digits.data() + digits.size())) {
      item = token;
    }
  }
  return convert_json<std::vector<Token>>(list, [&] { return cells.place_of(cell); });
}

/// Each label is its token, as in transformers, or the next one, as in Twinkle; or it is −100.
inline void apply_labels(std::vector<Token> labels, MaskedTokens& row, const std::string& place) {
  constexpr Token kNoLabel = -100;
  const auto fit = [&] {
    return std::equal(row.tokens.begin(), row.tokens.end(), labels.begin(),
                      [](Token token, Token label) { return label == token || label == kNoLabel; });
  };
  if (!fit()) {
    labels.insert(labels.begin(), kNoLabel);
    if (labels.back() != kNoLabel) {
      row.tokens.push_back(labels.back());
      row.mask.push_back(1);
    }
    require(fit(), place, " must hold each token's own id, or the next one's, or -100");
  }
  for (std::size_t i = 0; i < row.tokens.size(); ++i) {
    row.mask[i] &= labels[i] != kNoLabel ? 1 : 0;
  }
}

/// The ids without padding. The mask is empty if no column gives one.
inline MaskedTokens read_tokens(Cells& cells, const Cell& ids) {
  MaskedTokens row{whole_numbers(cells, ids)};
  const std::size_t count = row.tokens.size();
  const auto column = [&](std::string_view name, std::string_view part) {
    const Cell cell = cells.spare(name);
    if (!cell.filled() || !cells.structure_of(cell).is_array()) {
      return std::vector<Token>();
    }
    std::vector<Token> values = whole_numbers(cells, cell);
    require(values.size() == count, cells.place_of(cell), " has ", values.size(), " values, but '",
            ids.name, "' has ", count);
    require(part != "mask" ||
                std::ranges::all_of(values, [](Token mark) { return mark == 0 || mark == 1; }),
            cells.place_of(cell), " must hold only 0 and 1");
    cells.use(cell, part);
    return values;
  };
  for (const char* name : kMaskColumns) {
    const std::vector<Token> marks = column(name, "mask");
    row.mask.resize(std::max(row.mask.size(), marks.size()), 1);
    for (std::size_t i = 0; i < marks.size(); ++i) {
      row.mask[i] &= marks[i];
    }
  }
  if (std::vector<Token> labels = column("labels", "labels"); !labels.empty()) {
    row.mask.resize(count, 1);
    apply_labels(std::move(labels), row, concat(cells.row().where(), ": 'labels'"));
  }
  const std::vector<Token> real = column("attention_mask", "mask");
  const std::vector<Token> positions = column("position_ids", "positions");
  const bool is_packed = cells.spare("seq_lengths").value.size() > 1;
  MaskedTokens kept;
  for (std::size_t i = 0; i < row.tokens.size(); ++i) {
    if (i >= real.size() || real[i] != 0) {
      const bool restarts = i < positions.size() && positions[i] == 0 && !kept.tokens.empty();
      require(!restarts && !is_packed, cells.row().where(),
              ": the row packs several sequences, which would see one another; give each a row");
      kept.tokens.push_back(row.tokens[i]);
      if (!row.mask.empty()) {
        kept.mask.push_back(row.mask[i]);
      }
    }
  }
  return kept;
}

}  // namespace cohort::detail
