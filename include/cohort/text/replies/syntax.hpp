// How a model marks its thinking and its tool calls: transformers' `response_template`.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/replies/field.hpp"

namespace cohort {
namespace detail {

/// The stretch of a turn that one field has. Its marks lie before `begin` and from `end` on.
struct ReplyRegion {
  const ReplyField* field = nullptr;
  std::size_t outer_begin = 0;
  std::size_t begin = 0;
  std::size_t end = 0;
  std::size_t outer_end = 0;
  std::vector<ToolCall> calls{};
};

struct ScanOptions {
  bool finished = true;  ///< If not, only what no more text can change is given, and no call.
  bool calls = true;     ///< If not, the marks of calls are text.

  /// Where the text ends without its end of turn, which is no part of a call.
  std::size_t written = std::string_view::npos;
};

/// Cuts a turn into regions.
class ReplyScanner {
 public:
  ReplyScanner(const std::vector<ReplyField>& fields, std::string_view text, ScanOptions options)
      : fields_(fields), text_(text), options_(options), budget_(text.size()) {
    for (const ReplyField& field : fields) {
      outside_ = field.open ? outside_ : &field;
      next_.push_back(find_boundary(field));
    }
  }

  std::vector<ReplyRegion> regions() && {
    while (at_ < text_.size() && read_region()) {
    }
    return std::move(regions_);
  }

 private:
  using Found = std::optional<Mark::Match>;

  std::uint32_t flags() const { return options_.finished ? 0 : PCRE2_PARTIAL_HARD; }

  // Where a field next ends the unmarked text: by opening, or by closing that text.
  Found find_boundary(const ReplyField& field) {
    if (field.part == ReplyPart::calls && !options_.calls) {
      return std::nullopt;
    }
    if (field.open) {
      return field.open->find(text_, at_, budget_, flags());
    }
    return field.close ? field.close->find(text_, at_, budget_, flags() | PCRE2_NOTEMPTY)
                       : std::nullopt;
  }

  // The field whose boundary comes first, and of those the longest. One that is pending may win.
  std::optional<std::size_t> nearest() {
    std::optional<std::size_t> best;
    const auto rank = [&](std::size_t i) {
      return std::pair(next_[i]->begin, next_[i]->pending ? 0 : text_.size() + 1 - next_[i]->end);
    };
    for (std::size_t i = 0; i < fields_.size(); ++i) {
      if (next_[i] && next_[i]->begin < at_) {
        next_[i] = find_boundary(fields_[i]);
      }
      best = next_[i] && (!best || rank(i) < rank(*best)) ? i : best;
    }
    return best;
  }

  // Returns whether more can be read.
  bool read_region() {
    const std::optional<std::size_t> index = nearest();
    const std::size_t begin = index ? next_[*index]->begin : text_.size();
    if (outside_ != nullptr && begin > at_) {
      regions_.push_back({outside_, at_, at_, begin, begin});
    }
    if (!index || next_[*index]->pending) {
      return false;
    }
    const ReplyField& field = fields_[*index];
    const Mark::Match& mark = *next_[*index];
    at_ = mark.end;
    if (!field.open) {
      return true;
    }
    if (field.part == ReplyPart::calls && !options_.finished) {
      return false;
    }
    const Found close = find_close(field, at_);
    regions_.push_back(field.part == ReplyPart::calls ? read_calls(field, mark)
                                                      : region(field, mark, close));
    at_ = regions_.back().outer_end;
    require(at_ > begin || !options_.finished, "the response template's marks match no text");
    return at_ > begin && close && !close->pending;
  }

  Found find_close(const ReplyField& field, std::size_t from) {
    return field.close ? field.close->find(text_, from, budget_, flags()) : std::nullopt;
  }

  ReplyRegion region(const ReplyField& field, const Mark::Match& open, const Found& close) const {
    const std::size_t end = close ? close->begin : text_.size();
    return {&field, open.begin, open.end, end, close && !close->pending ? close->end : end};
  }

  // A closing mark may stand inside an argument. So a call ends at the first with which it can be
  // read, or else is malformed, and ends at the very first.
  ReplyRegion read_calls(const ReplyField& field, const Mark::Match& open) {
    constexpr int kMostMarks = 32;
    std::optional<ReplyRegion> malformed;
    std::size_t from = open.end;
    for (int tried = 0; tried < kMostMarks; ++tried) {
      const Found close = find_close(field, from);
      ReplyRegion found = region(field, open, close);
      OrderedJson scope = OrderedJson::object();
      field.capture(*field.open, open, scope);
      if (close) {
        field.capture(*field.close, *close, scope);
      }
      const std::size_t end = std::max(found.begin, std::min(found.end, options_.written));
      try {
        found.calls = field.calls(text_.substr(found.begin, end - found.begin), scope, budget_);
        return found;
      } catch (const InputError& error) {
        found.calls = {{.error = error.what()}};
        malformed = malformed ? malformed : found;
      }
      if (found.end == text_.size()) {
        break;
      }
      from = found.end + character_at(text_, found.end).size;
    }
    return *malformed;
  }

  const std::vector<ReplyField>& fields_;
  std::string_view text_;
  ScanOptions options_;
  ReadingBudget budget_;
  const ReplyField* outside_ = nullptr;
  std::vector<Found> next_;  // for each field
  std::size_t at_ = 0;
  std::vector<ReplyRegion> regions_;
};

}  // namespace detail

/// Cheap to copy, and any number of threads may use one at once. `ReplyReader` reads with it.
class ReplySyntax {
 public:
  /// A reply is nothing but text.
  ReplySyntax() : ReplySyntax(Json{{"fields", Json::object()}}) {}

  /// From a `response_template`, which `what` names in errors. A setting that we do not implement
  /// is refused by name.
  explicit ReplySyntax(const Json& settings, const std::string& what = "response_template") {
    constexpr std::size_t kLargest = 65536;
    detail::check_settings(
        settings, {"version", "defaults", "fields", "start_anchor", "start_anchor_pattern"}, what);
    require(json_line(settings).size() <= kLargest, what, " is longer than ", kLargest, " bytes");
    require(field<Index>(settings, "version", what, 1) == 1, what, ": only version 1 is supported");
    const Json defaults = settings.value("defaults", Json::object());
    for (const auto& item : defaults.items()) {
      require(item.key() == "role" ? item.value() == "assistant" : detail::is_empty(item.value()),
              what, ": the default of ", excerpt(item.key()), " is not supported");
    }
    Json fields = field<Json>(settings, "fields", what);
    require(fields.is_object(), what, ": 'fields' must be a JSON object");
    fields.emplace("content", Json{{"content_args", {{"strip", false}}}});
    auto rules = std::make_shared<Rules>();
    for (const auto& item : fields.items()) {
      rules->fields.emplace_back(item.key(), item.value(),
                                 concat(what, ": the field ", excerpt(item.key())));
    }
    if (const auto source = detail::mark_source(settings, "start_anchor", what)) {
      rules->anchor.emplace(*source, what + ": 'start_anchor_pattern'");
    }
    rules_ = std::move(rules);
  }

  /// The same, but it also reads the calls that `other` does.
  ReplySyntax with_calls_of(const ReplySyntax& other) const {
    auto rules = std::make_shared<Rules>(*rules_);
    for (const detail::ReplyField& field : other.rules_->fields) {
      if (field.part == detail::ReplyPart::calls) {
        rules->fields.push_back(field);
      }
    }
    ReplySyntax joined = *this;
    joined.rules_ = std::move(rules);
    return joined;
  }

  bool reads_calls() const {
    return std::ranges::count(rules_->fields, detail::ReplyPart::calls, &detail::ReplyField::part) >
           0;
  }

  /// The regions of valid UTF-8, which live as long as any copy of this.
  std::vector<detail::ReplyRegion> regions(std::string_view turn,
                                           const detail::ScanOptions& options = {}) const {
    return detail::ReplyScanner(rules_->fields, turn, options).regions();
  }

  /// The end of a prompt, from the mark of a field that it opens and does not close.
  std::string_view left_open(std::string_view prompt) const {
    if (detail::trim_right(prompt, detail::is_space).ends_with("<think>")) {
      return prompt.substr(prompt.rfind("<think>"));
    }
    detail::ReadingBudget budget(prompt.size());
    std::size_t start = 0;
    while (const auto anchor = rules_->anchor
                                   ? rules_->anchor->find(prompt, start, budget, PCRE2_NOTEMPTY)
                                   : std::nullopt) {
      start = anchor->end;
    }
    const std::string_view turn = start == 0 ? "" : prompt.substr(start);
    const std::vector<detail::ReplyRegion> found = regions(turn);
    const bool open = !found.empty() && found.back().field->open && found.back().end == turn.size();
    return open ? turn.substr(found.back().outer_begin) : "";
  }

 private:
  struct Rules {
    std::vector<detail::ReplyField> fields;
    std::optional<detail::Mark> anchor;  // where a turn starts in a prompt
  };

  std::shared_ptr<const Rules> rules_;
};

}  // namespace cohort
