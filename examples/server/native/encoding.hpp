// Rows as Twinkle encodes them: `input_ids`, and `labels`, which are the tokens that follow.
#pragma once

#include "api/api.hpp"

namespace cohort::server::native {

inline constexpr Token kNoLabel = -100;

struct Encoded {
  std::vector<Token> ids{};
  std::vector<Token> labels{};  ///< one for each id

  /// Without `labels` in the row, every token is trained.
  static Encoded read(const Json& row, const std::string& what);

  Encoded slice(Index begin, Index end) const;

  /// Adds a token, which is the label of the last one if it is trained.
  void append(Token, bool trained);

  /// The row, with the fields that Twinkle's template gives it.
  Json into(Json row) const;
};

class Template {
 public:
  /// With the description's defaults.
  explicit Template(const BaseModel&);
  Template(const BaseModel&, const Json& options);

  /// A row's own ids, or those of its messages or text, whatever their length. A prompt has no
  /// labels but its own, and ends with the opening of a reply.
  Encoded encode(const Json& row, bool prompt, const std::string& what) const;

  /// What the truncation strategy leaves: none, one or several.
  std::vector<Encoded> fit(const Encoded&, const std::string& what) const;

  /// For where a row can be neither dropped nor split.
  Encoded fit_one(const Encoded&, const std::string& what) const;

  bool keeps_count() const { return truncation_ != "split" && truncation_ != "delete"; }
  Index max_length() const { return max_length_; }

 private:
  const BaseModel* model_;
  Index max_length_;
  std::string truncation_;
  std::string system_;
  bool thinking_;
};

/// The template of a `set_template` call to this model.
Template read_template(const Call&);

/// Puts encoded rows end to end. `position_ids` starts again at each.
Json join_rows(const std::vector<Json>& rows);

/// One batch, whose fields are lists of rows: padded on the right, or all joined in one.
Json collate(const std::vector<Json>& rows, bool padding_free);

/// The rows of `inputs`, which is a list of them, one of them, or a collated batch.
std::vector<Json> rows_of(const Json& inputs);

}  // namespace cohort::server::native
