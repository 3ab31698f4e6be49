// One row of a forward pass.
#pragma once

#include "cohort/lora/adapter.hpp"

namespace cohort {

template <class T = float>
struct Sequence {
  View<const Token> tokens{};     ///< in host memory
  Index prompt_length = 1;        ///< the tokens from here on get log-probs
  Adapter<T>* adapter = nullptr;  ///< null for the base model
  double temperature = 1;         ///< that of sampling; 0, for greedy, scores as 1
  bool placeholder = false;       ///< its tokens are not read, and its log-probs are 0

  /// Tokens to score in place of those that follow, in host memory. Row i holds any number of them
  /// to come after the first `prompt_length + i` tokens, and the last row comes after them all.
  /// There is a log-prob for each cell, row after row: 0 for a cell of −1, which is not computed.
  MatrixView<const Token> targets{};
};

}  // namespace cohort
