// Shows how the data was read, so that a mistake is seen before it costs a run.
#pragma once

#include <set>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "cohort/trainer/run/workspace.hpp"

namespace cohort::detail {

/// The columns of each file, and the first row as the model sees it.
class Preview {
 public:
  void want(Index rows) { wanted_ = rows; }

  /// For a prompt or a transcript, of which nothing is trained.
  void add(const Row& row, const std::vector<Token>& tokens, Workspace& workspace) {
    add_columns(row);
    if (wanted_-- > 0) {
      lines_.push_back(row.where() + ", as the model sees it:");
      add_text(shown_tokens(view(tokens), tokenizer_for(row, workspace)));
    }
  }

  /// For an example, or the two of a pair.
  void add(const Row& row, const std::vector<Experience>& example, Workspace& workspace) {
    add_columns(row);
    if (wanted_-- > 0) {
      lines_.push_back(row.where() +
                       ", as the model sees it, with what is trained in \u27E6 \u27E7:");
      for (const Experience& one : example) {
        if (example.size() > 1) {
          lines_.emplace_back(one.preference == Preference::chosen ? "  chosen" : "  rejected");
        }
        add_text(marked_text(one, tokenizer_for(row, workspace)));
      }
    }
  }

  void add_columns(const Row& row) {
    constexpr std::size_t kMostAlike = 4;  // of a dataset's many shards
    if (!row.file.empty() && files_.insert(row.file).second &&
        (columns_.insert(row.columns).second || files_.size() <= kMostAlike)) {
      lines_.push_back(concat("columns of ", row.file, ": ", row.columns));
    }
  }

  /// Says what was added since it last did.
  void show(const Settings& settings) {
    for (const std::string& line : std::exchange(lines_, {})) {
      settings.say(line);
    }
  }

 private:
  // Null for a row of ids, which must not fail for want of a tokenizer.
  static const Tokenizer* tokenizer_for(const Row& row, Workspace& workspace) {
    return row.fields.contains("tokens") ? nullptr : &workspace.encoder().tokenizer();
  }

  // A long stretch loses its middle.
  static std::string shown_tokens(View<const Token> tokens, const Tokenizer* tokenizer) {
    constexpr Index kEach = 150;
    if (tokens.size() > 3 * kEach) {
      return concat(shown_tokens(tokens.slice(0, kEach), tokenizer), " [... ",
                    tokens.size() - 2 * kEach, " tokens ...] ",
                    shown_tokens(tokens.slice(tokens.size() - kEach, kEach), tokenizer));
    }
    if (tokenizer != nullptr) {
      return tokenizer->decode(tokens, {.continues = true});
    }
    std::string ids = " ";
    for (const Token token : tokens) {
      ids += concat(token, ' ');
    }
    return ids;
  }

  static std::string marked_text(const Experience& row, const Tokenizer* tokenizer) {
    const auto trained = [&](Index at) {
      return at >= row.prompt_length && row.acted(at - row.prompt_length);
    };
    std::string text;
    for (Index begin = 0, end = 0; begin < std::ssize(row.tokens); begin = end) {
      while (end < std::ssize(row.tokens) && trained(end) == trained(begin)) {
        ++end;
      }
      const std::string part = shown_tokens(view(row.tokens).slice(begin, end - begin), tokenizer);
      text += trained(begin) ? concat("\u27E6", part, "\u27E7") : part;
    }
    return text;
  }

  void add_text(const std::string& text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      lines_.push_back(concat("  | ", line));
    }
  }

  std::set<std::string> files_;
  std::set<std::string> columns_;
  Index wanted_ = 1;
  std::vector<std::string> lines_;
};

}  // namespace cohort::detail
