// Lays sequences out as a tree, so that each distinct prefix under an adapter is computed once.
#pragma once

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/nn/head.hpp"
#include "cohort/nn/token_rows.hpp"
#include "cohort/tree/sequence.hpp"

namespace cohort::detail {

/// Rows are in depth-first order with children sorted by token. So an adapter's rows, and the order
/// of every sum over them, depend on no placeholder and on no other adapter's sequences.
template <class T>
class PrefixTree {
 public:
  RowPlan<T> rows;
  HeadPlan<T> head;            // one row for each distinct prediction
  std::vector<Token> targets;  // by head row; −1 where it has a list
  Ragged<Token> lists;         // by head row
  std::vector<Index> outputs;  // the head row of each scored token, or −1 where none is computed
  std::vector<Index> values;   // its place among the head's log-probs, or −1

  PrefixTree(const ModelConfig& config, std::span<const Sequence<T>> sequences) {
    std::vector<Entry> entries = enter(config, sequences);
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      if (a.adapter_rank != b.adapter_rank) {
        return a.adapter_rank < b.adapter_rank;
      }
      const auto order = std::lexicographical_compare_three_way(a.inputs.begin(), a.inputs.end(),
                                                                b.inputs.begin(), b.inputs.end());
      return order == 0 ? a.sequence < b.sequence : order < 0;
    });
    for (std::size_t i = 0; i < entries.size(); ++i) {
      insert(entries[i], i > 0 ? &entries[i - 1] : nullptr);
    }
    close_path(0);
    cut_into_spans();
    join_predictions();
  }

 private:
  struct Entry {
    const Sequence<T>* sequence;
    View<const Token> inputs;  // the last token predicts nothing
    Index adapter_rank;
    Index first_output;
    T inverse_temperature;
  };

  struct Node {
    const Adapter<T>* adapter;
    Index parent;
    Index subtree_end;
  };

  struct Prediction {
    Index node;
    Token target;
    T inverse_temperature;
    Index output;
    MatrixView<const Token> list{};  // one row of several targets
    std::size_t arrival = 0;

    auto key() const { return std::tie(node, target, inverse_temperature); }
  };

  std::vector<Entry> enter(const ModelConfig& config, std::span<const Sequence<T>> sequences) {
    std::vector<Entry> entries;
    std::vector<const Adapter<T>*> adapters;
    for (const Sequence<T>& sequence : sequences) {
      const std::string what = concat("row ", &sequence - sequences.data());
      const Index length = sequence.tokens.size();
      require(sequence.prompt_length >= (sequence.placeholder ? 0 : 1) &&
                  sequence.prompt_length <= length,
              what, ": prompt_length is ", sequence.prompt_length, " with ", length,
              " tokens; the first token has no log-prob, so it must be 1 to the length");
      const Index first_output = std::ssize(outputs);
      const MatrixView<const Token> given = sequence.targets;
      const Index positions = length - sequence.prompt_length + (given.empty() ? 0 : 1);
      require(given.empty() || given.rows == positions, what, ": targets has ", given.rows,
              " rows, but ", positions, " positions are scored");
      outputs.resize(first_output + positions * (given.empty() ? 1 : given.columns), -1);
      if (sequence.placeholder) {
        continue;
      }
      check_sequence(config, what, sequence.tokens);
      for (Index i = 0; i < given.rows * given.columns; ++i) {
        const Token target = given(i / given.columns, i % given.columns);
        require(target >= -1 && target < config.vocabulary, what, ": target ", target,
                " is outside the vocabulary of ", config.vocabulary);
      }
      const Index rank =
          std::find(adapters.begin(), adapters.end(), sequence.adapter) - adapters.begin();
      if (rank == std::ssize(adapters)) {
        adapters.push_back(sequence.adapter);
        if (sequence.adapter != nullptr) {
          layout_of(*sequence.adapter).check_fits(config);
        }
      }
      const T inverse = inverse_temperature<T>(what, sequence.temperature);
      if (positions > 0) {
        const View<const Token> inputs =
            sequence.tokens.slice(0, sequence.prompt_length + positions - 1);
        entries.push_back({&sequence, inputs, rank, first_output, inverse});
      }
    }
    return entries;
  }

  // In sorted order, a sequence shares more with the one before it than with any other.
  void insert(const Entry& entry, const Entry* previous) {
    const View<const Token> inputs = entry.inputs;
    Index shared = 0;
    if (previous != nullptr && previous->adapter_rank == entry.adapter_rank) {
      const View<const Token> before = previous->inputs;
      shared = std::mismatch(inputs.begin(), inputs.end(), before.begin(), before.end()).first -
               inputs.begin();
    }
    close_path(shared);
    for (Index position = shared; position < inputs.size(); ++position) {
      nodes_.push_back({entry.sequence->adapter, path_.empty() ? -1 : path_.back(), 0});
      tokens_.push_back(inputs[position]);
      path_.push_back(std::ssize(nodes_) - 1);
    }
    const Sequence<T>& sequence = *entry.sequence;
    const MatrixView<const Token> given =
        sequence.targets.empty()
            ? as_matrix(sequence.tokens, 1)
                  .slice_rows(sequence.prompt_length, inputs.size() + 1 - sequence.prompt_length)
            : sequence.targets;
    for (Index i = 0; i < given.rows; ++i) {
      Prediction prediction{path_[sequence.prompt_length + i - 1], -1, entry.inverse_temperature,
                            entry.first_output + i * given.columns};
      Index used = given.columns;
      while (used > 1 && given(i, used - 1) < 0) {
        --used;
      }
      if (used == 1) {  // it may be shared with other sequences
        prediction.target = given(i, 0);
      } else {
        prediction.list = given.slice_rows(i, 1);
      }
      prediction.arrival = predictions_.size();
      predictions_.push_back(prediction);
    }
  }

  void close_path(Index keep) {
    for (; std::ssize(path_) > keep; path_.pop_back()) {
      nodes_[path_.back()].subtree_end = std::ssize(nodes_);
    }
  }

  // A span ends where the tree branches.
  void cut_into_spans() {
    for (Index first = 0, last = 0; first < std::ssize(nodes_); first = ++last) {
      const Node& node = nodes_[first];
      while (last + 1 < node.subtree_end && nodes_[last + 1].subtree_end == node.subtree_end &&
             nodes_[last + 1].parent == last) {
        ++last;
      }
      path_.clear();
      for (Index step = last; step >= 0; step = nodes_[step].parent) {
        path_.push_back(step);
      }
      std::reverse(path_.begin(), path_.end());
      rows.add_span(node.adapter, view(tokens_).slice(first, last + 1 - first), view(path_),
                    node.subtree_end);
    }
  }

  void join_predictions() {
    std::ranges::sort(predictions_, {},
                      [](const Prediction& one) { return std::pair(one.key(), one.arrival); });
    values = outputs;
    std::vector<Index> listed_outputs;
    for (std::size_t i = 0; i < predictions_.size(); ++i) {
      const Prediction& prediction = predictions_[i];
      std::vector<Token> list;
      for (Index column = 0; column < prediction.list.columns; ++column) {
        if (prediction.list(0, column) >= 0) {
          list.push_back(prediction.list(0, column));
          listed_outputs.push_back(prediction.output + column);
          outputs[listed_outputs.back()] = head.rows();
        }
      }
      const bool single = prediction.target >= 0;
      if (single ? i == 0 || prediction.key() != predictions_[i - 1].key() : !list.empty()) {
        head.add(nodes_[prediction.node].adapter, prediction.node, prediction.inverse_temperature);
        targets.push_back(prediction.target);
        lists.push_back(list);
      }
      if (single) {
        outputs[prediction.output] = head.rows() - 1;
        values[prediction.output] = head.rows() - 1;
      }
    }
    for (Index i = 0; i < std::ssize(listed_outputs); ++i) {
      values[listed_outputs[i]] = head.rows() + i;
    }
  }

  std::vector<Node> nodes_;
  std::vector<Token> tokens_;
  std::vector<Index> path_;
  std::vector<Prediction> predictions_;
};

}  // namespace cohort::detail
