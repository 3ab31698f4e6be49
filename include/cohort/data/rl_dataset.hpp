// Builds the training and test sets of an RL run from rows of any source.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/data/conversation.hpp"
#include "cohort/data/loader.hpp"
#include "cohort/data/split.hpp"

namespace cohort {

/// What a converter returns for a row that it leaves out.
struct Skip {
  std::string reason{};
};

/// What a converter is asked to make of a row.
struct GroupRequest {
  Index size = 1;  ///< episodes in the group
  bool test = false;
  Index index = 0;  ///< of the row in its source, from 0
};

template <class Group>
using Converter = std::function<std::variant<Group, Skip>(const Row&, const GroupRequest&)>;

/// The rows that a converter left out. Each counts once, however many epochs read it.
struct SkippedRows {
  struct Entry {
    std::string where{};
    std::string reason{};
  };
  static constexpr std::size_t kKept = 100;

  Index read = 0;  ///< rows given to the converter
  Index count = 0;
  std::vector<Entry> first{};  ///< up to `kKept`

  /// One line, with the first `shown` rows. Empty if none was skipped.
  std::string summary(std::size_t shown = 3) const {
    std::string text = count == 0 ? "" : concat("skipped ", count, " of ", read, " rows");
    for (std::size_t i = 0; i < std::min(shown, first.size()); ++i) {
      text += concat(i == 0 ? ": " : "; ", first[i].where, " (", first[i].reason, ")");
    }
    return text;
  }
};

struct RlDatasetOptions {
  LoaderOptions loader{};  ///< its batch size counts groups, and its seed also makes the split
  Index group_size = 8;
  Index max_rows = kAllRows;  ///< the first rows for training, counted before any is skipped
  Index max_test_rows = kAllRows;
  std::optional<Dataset<Row>> test_rows{};
  double test_fraction = 0;  ///< of the rows, held out at random if there are no `test_rows`
  Json prefix{};             ///< messages to put before each row's, as `with_prefix` does
  SplitBy split = SplitBy::prompt;
};

template <class Group>
struct RlDatasets {
  Loader<Group> train;
  std::optional<Index> train_size;                   ///< in groups; nothing for a stream
  std::vector<Group> test;                           ///< groups of one, in their source's order
  std::shared_ptr<const SkippedRows> train_skipped;  ///< for a stream, it grows as rows are read
  SkippedRows test_skipped;
};

namespace detail {

/// The groups of the first `limit` rows that are `wanted`.
template <class Group>
Dataset<Group> convert_rows(const Dataset<Row>& rows, const Converter<Group>& convert,
                            const HeldOut& wanted, Index limit, GroupRequest request,
                            const std::shared_ptr<SkippedRows>& skipped) {
  return Dataset<Group>::stream([=]() -> Cursor<Group> {
    return [=, next = rows.open(), index = Index{0},
            taken = Index{0}]() mutable -> std::optional<Group> {
      while (const std::optional<Row> row = taken < limit ? next() : std::nullopt) {
        request.index = index++;
        if (!wanted(*row, request.index)) {
          continue;
        }
        std::variant<Group, Skip> result = convert(*row, request);
        const bool is_new = ++taken > skipped->read;
        skipped->read = std::max(skipped->read, taken);
        if (Group* group = std::get_if<Group>(&result)) {
          return std::move(*group);
        }
        skipped->count += is_new ? 1 : 0;
        if (is_new && skipped->first.size() < SkippedRows::kKept) {
          skipped->first.push_back({row->where(), std::get<Skip>(result).reason});
        }
      }
      require(taken == 0 || skipped->count < taken, "no rows are left to ",
              request.test ? "test" : "train", " on; ", skipped->summary());
      return std::nullopt;
    };
  });
}

}  // namespace detail

/// `convert` turns a row into a group, of any copyable type, or skips it. Indexed rows are
/// converted now, and a stream as it is read. Test rows are always converted now.
template <class Group>
RlDatasets<Group> make_rl_datasets(const Dataset<Row>& rows,
                                   const std::type_identity_t<Converter<Group>>& convert,
                                   const RlDatasetOptions& options = {}) {
  detail::check_at_least("group_size", options.group_size, 1);
  detail::check_at_least("max_rows", options.max_rows, 1);
  detail::check_at_least("max_test_rows", options.max_test_rows, 1);
  require(options.test_fraction >= 0 && options.test_fraction < 1, "test_fraction is ",
          options.test_fraction, "; it must be at least 0 and less than 1");
  const bool split = options.test_fraction > 0;
  require(!split || !options.test_rows, "give test rows or test_fraction, not both");
  const auto choose =
      options.split == SplitBy::prompt ? detail::split_by_prompt : detail::split_by_position;
  const RandomStream random = RandomStream(options.loader.seed).fork(kAllRows);  // no epoch's label
  const detail::HeldOut held_out =
      split ? choose(rows, random, options.test_fraction, options.max_test_rows) : nullptr;
  const Converter<Group> prefixed = [convert, prefix = options.prefix](
                                        const Row& row, const GroupRequest& request) {
    return convert(with_prefix(row, prefix), request);
  };

  const auto train_skipped = std::make_shared<SkippedRows>();
  Dataset<Group> train = detail::convert_rows<Group>(
      rows, prefixed,
      [held_out](const Row& row, Index index) { return !held_out || !held_out(row, index); },
      options.max_rows, {.size = options.group_size}, train_skipped);
  if (rows.size()) {
    train = train.in_memory();
  }
  const auto test_skipped = std::make_shared<SkippedRows>();
  std::vector<Group> test =
      detail::convert_rows<Group>(
          split ? rows : options.test_rows.value_or(Dataset<Row>()), prefixed,
          [&](const Row& row, Index index) { return !split || held_out(row, index); },
          options.max_test_rows, {.test = true}, test_skipped)
          .to_vector();
  require(!options.test_rows || !test.empty(), "there are no rows to test on");
  return {Loader<Group>(train, options.loader), train.size(), std::move(test), train_skipped,
          *test_skipped};
}

}  // namespace cohort
