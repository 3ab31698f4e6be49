// Between ragged rows and the padded matrices that other frameworks use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "cohort/core/buffer.hpp"
#include "cohort/core/ragged.hpp"
#include "cohort/experience/experience.hpp"

namespace cohort {

/// Where the padding goes.
enum class Side { left, right };

/// A row-major matrix in host memory.
template <class T>
struct Padded {
  std::vector<T> values{};
  Index rows = 0;
  Index columns = 0;

  bool operator==(const Padded&) const = default;
};

template <class T>
MatrixView<const T> view(const Padded<T>& matrix) {
  return {matrix.values.data(), matrix.rows, matrix.columns, matrix.columns, 1};
}

namespace detail {

template <class T>
struct PadRow {
  RaggedView<const T> from;
  MatrixView<T> to;
  Side side;
  T fill;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const View<const T> values = from[row];
    const Index first = side == Side::left ? to.columns - values.size() : 0;
    for (Index column = 0; column < to.columns; ++column) {
      const Index t = column - first;
      to(row, column) = t >= 0 && t < values.size() ? values[t] : fill;
    }
  }
};

template <class T>
struct UnpadRow {
  MatrixView<const T> from;
  RaggedView<T> to;
  Side side;

  COHORT_HOST_DEVICE void operator()(Index row) const {
    const View<T> values = to[row];
    const Index first = side == Side::left ? from.columns - values.size() : 0;
    for (Index t = 0; t < values.size(); ++t) {
      values[t] = from(row, first + t);
    }
  }
};

/// `offsets` are in host memory.
inline void check_fit(View<const Index> offsets, Index values, Index rows, Index columns) {
  check_offsets("padding", offsets, values);
  require(offsets.size() - 1 == rows, "padding: there are ", offsets.size() - 1,
          " ragged rows, but the matrix has ", rows);
  for (Index row = 0; row < rows; ++row) {
    require(offsets[row + 1] - offsets[row] <= columns, "row ", row, ": its length is ",
            offsets[row + 1] - offsets[row], ", but the matrix has ", columns, " columns");
  }
}

}  // namespace detail

/// Copies ragged rows into a matrix of any storage order, both in the backend's memory.
template <Backend B, class T>
void pad(B& backend, std::type_identity_t<RaggedView<const T>> from, MatrixView<T> to, Side side,
         std::type_identity_t<T> fill = {}) {
  const std::vector<Index> offsets = download(backend, from.offsets);
  detail::check_fit(view(offsets), from.values.size(), to.rows, to.columns);
  if (!to.empty()) {
    backend.for_each(to.rows, detail::PadRow<T>{from, to, side, fill});
  }
}

/// The inverse. The offsets of `to` give the lengths.
template <Backend B, class T>
void unpad(B& backend, std::type_identity_t<MatrixView<const T>> from, RaggedView<T> to,
           Side side) {
  const std::vector<Index> offsets = download(backend, to.offsets);
  detail::check_fit(view(offsets), to.values.size(), from.rows, from.columns);
  if (!from.empty()) {
    backend.for_each(from.rows, detail::UnpadRow<T>{from, to, side});
  }
}

/// Pads on the host, to the longest row. With `gather`, this pads any field of experiences.
template <class T>
Padded<T> pad(const Ragged<T>& from, Side side, std::type_identity_t<T> fill = {}) {
  Padded<T> to{.rows = from.rows()};
  for (Index row = 0; row < to.rows; ++row) {
    to.columns = std::max(to.columns, from[row].size());
  }
  to.values.resize(static_cast<std::size_t>(to.rows * to.columns));
  for (Index row = 0; row < to.rows; ++row) {
    detail::PadRow<T>{view(from), as_matrix(view(to.values), to.columns), side, fill}(row);
  }
  return to;
}

/// Strips the padding from a host matrix, by each row's length.
template <class T>
auto unpad(MatrixView<T> from, View<const Index> lengths, Side side) {
  using Value = std::remove_const_t<T>;
  std::vector<Index> offsets{0};
  for (Index row = 0; row < lengths.size(); ++row) {
    require(lengths[row] >= 0 && lengths[row] <= from.columns, "row ", row, ": its length is ",
            lengths[row], ", but the matrix has ", from.columns, " columns");
    offsets.push_back(offsets.back() + lengths[row]);
  }
  detail::check_fit(view(offsets), offsets.back(), from.rows, from.columns);
  Ragged<Value> to(std::vector<Value>(static_cast<std::size_t>(offsets.back())), offsets);
  for (Index row = 0; row < from.rows; ++row) {
    detail::UnpadRow<Value>{from, view(to), side}(row);
  }
  return to;
}

/// Strips the padding from a host matrix, on either side: keeps what `attention` marks.
template <class T, class Mask>
auto unpad(MatrixView<T> from, MatrixView<Mask> attention) {
  require(from.rows == attention.rows && from.columns == attention.columns, "unpad: the mask is ",
          attention.rows, " by ", attention.columns, ", but the matrix is ", from.rows, " by ",
          from.columns);
  std::vector<std::remove_const_t<T>> values;
  std::vector<Index> offsets{0};
  for (Index row = 0; row < from.rows; ++row) {
    for (Index column = 0; column < from.columns; ++column) {
      if (attention(row, column) != 0) {
        values.push_back(from(row, column));
      }
    }
    offsets.push_back(std::ssize(values));
  }
  return Ragged(std::move(values), std::move(offsets));
}

/// Prompts padded on the left, then responses padded on the right. Each is [rows, columns].
struct PaddedTokens {
  Padded<Token> tokens{};
  Padded<std::uint8_t> attention{};  ///< From the lengths, so the pad id may be a real token's.
  Padded<Index> positions{};         ///< max(the attended tokens so far − 1, 0)
  Index prompt_columns = 0;
};

inline PaddedTokens pad_tokens(const std::vector<Experience>& rows, Token pad_id) {
  check(rows);
  Index prompts = 0;
  Index responses = 0;
  for (const Experience& row : rows) {
    prompts = std::max(prompts, row.prompt_length);
    responses = std::max(responses, row.response_length());
  }
  const Index count = std::ssize(rows);
  const Index columns = prompts + responses;
  PaddedTokens out{{{}, count, columns}, {{}, count, columns}, {{}, count, columns}, prompts};
  for (const Experience& row : rows) {
    for (Index column = 0; column < columns; ++column) {
      const Index t = column - (prompts - row.prompt_length);
      const bool attended = t >= 0 && t < std::ssize(row.tokens);
      out.tokens.values.push_back(attended ? row.tokens[t] : pad_id);
      out.attention.values.push_back(attended ? 1 : 0);
      out.positions.values.push_back(std::clamp<Index>(t, 0, std::ssize(row.tokens) - 1));
    }
  }
  return out;
}

/// The inverse, from host matrices of any integer type: rows with tokens and a prompt length.
template <class Id, class Mask>
std::vector<Experience> unpad_tokens(MatrixView<Id> tokens, MatrixView<Mask> attention,
                                     Index prompt_columns) {
  require(prompt_columns >= 0 && prompt_columns <= tokens.columns,
          "unpad_tokens: prompt_columns is ", prompt_columns, ", but there are ", tokens.columns,
          " columns");
  const auto whole = unpad(tokens, attention);
  const auto prompts =
      unpad(tokens.slice_columns(0, prompt_columns), attention.slice_columns(0, prompt_columns));
  std::vector<Experience> rows;
  for (Index i = 0; i < whole.rows(); ++i) {
    rows.push_back({.id = {.run = i},
                    .tokens = {whole[i].begin(), whole[i].end()},
                    .prompt_length = prompts[i].size()});
  }
  check(rows);
  return rows;
}

}  // namespace cohort
