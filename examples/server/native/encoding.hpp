// Rows as Twinkle encodes them: `input_ids`, and `labels`, which are the tokens that follow.
#pragma once

#include "cohort/data/prompts.hpp"
#include "native/rows.hpp"

namespace cohort::server::native {

inline constexpr Token kNoLabel = -100;

inline constexpr std::array kTokenFields{"input_ids", "labels", "attention_mask", "position_ids"};

/// Throws if it has images, videos or audio.
void refuse_media(const Row&);

/// Whether its `input_ids` stand for the whole row.
bool is_encoded(const Row&);

/// The row in Twinkle's form, if it has a mask, or labels that are the tokens themselves as in
/// transformers. Such a row loses its padding.
Row with_next_labels(Row);

struct Encoded {
  std::vector<Token> ids{};
  std::vector<Token> labels{};  ///< one for each id

  /// Without `labels` in the row, every token is trained.
  static Encoded read(const Json& row, const std::string& what);

  /// Of a canonical row's `tokens` and `loss_mask`.
  static Encoded of_tokens(const Row&);

  Encoded slice(Index begin, Index end) const;

  /// Adds a token, which is the label of the last one if it is trained.
  void append(Token, bool trained);

  /// The row, with the fields that Twinkle's template gives it.
  Json into(Json row) const;
};

class Template {
 public:
  /// For training, with the description's defaults.
  explicit Template(const BaseModel&);
  Template(const BaseModel&, const Json& options);

  /// The same options, with the chat template of the policy.
  Template for_policy(const Policy&) const;

  /// A row's own ids, or what the library's RowEncoder gives, whatever their length. A prompt has
  /// no labels but its own, and ends with the opening of a reply.
  Encoded encode(const Row&, bool prompt) const;

  /// What the truncation strategy leaves: none, one or several.
  std::vector<Encoded> fit(const Encoded&, const std::string& what) const;

  /// For where a row can be neither dropped nor split.
  Encoded fit_one(const Encoded&, const std::string& what) const;

  bool keeps_count() const { return truncation_ != "split" && truncation_ != "delete"; }
  Index max_length() const { return max_length_; }

 private:
  /// Copies share it, and a RowEncoder is for one thread at a time.
  struct Shared {
    Shared(const ModelText& text, const RenderOptions& render) : encoder(text, render) {}

    std::mutex mutex;
    RowEncoder encoder;
  };

  Encoded encode_canonical(const Row&, bool prompt) const;

  const BaseModel* model_;
  Index max_length_;
  std::string truncation_;
  std::string system_;
  RenderOptions render_;
  std::shared_ptr<Shared> shared_;
};

/// The template of a `set_template` call to this model.
Template read_template(const Call&);

/// Puts encoded rows end to end. `position_ids` starts again at each.
Json join_rows(const std::vector<Row>& rows);

/// One batch, whose fields are lists of rows: padded on the right, or all joined in one.
Json collate(const std::vector<Row>& rows, bool padding_free);

}  // namespace cohort::server::native
