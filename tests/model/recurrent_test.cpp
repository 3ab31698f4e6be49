// A layer with one state for a whole sequence fits the prefix tree and the sampler's trie. The
// layer is a gated delta rule (Yang et al., 2024), as in Qwen3.5:
//
//     S ← decay · S;    S ← S + rate · k (v − Sᵀk)ᵀ;    out = Sᵀq
#include <array>
#include <map>

#include "cohort/cache/slot_trie.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"

namespace cohort::test::delta {

constexpr Index kSize = 3;
constexpr Index kEvery = 4;  // positions between two states that are kept

using Vector = std::array<double, kSize>;
using State = std::array<Vector, kSize>;  // [key][value]
using Plan = detail::RowPlan<float>;

/// A token's inputs are its row of a table: q, k and v, then the decay and the rate.
enum Column : Index { kQuery = 0, kKey = kSize, kValue = 2 * kSize, kDecay = 3 * kSize, kRate };
using Inputs = std::array<double, kRate + 1>;
using Table = std::map<Token, Inputs>;

inline Vector miss_of(const State& before, const Inputs& x) {  // v − Sᵀk, after the decay
  Vector miss{};
  for (Index j = 0; j < kSize; ++j) {
    miss[j] = x[kValue + j];
    for (Index i = 0; i < kSize; ++i) {
      miss[j] -= x[kDecay] * before[i][j] * x[kKey + i];
    }
  }
  return miss;
}

/// The one form, for decoding, prefill and training.
inline Vector step(State& state, const Inputs& x) {
  const Vector miss = miss_of(state, x);
  Vector out{};
  for (Index i = 0; i < kSize; ++i) {
    for (Index j = 0; j < kSize; ++j) {
      state[i][j] = x[kDecay] * state[i][j] + x[kRate] * x[kKey + i] * miss[j];
      out[j] += state[i][j] * x[kQuery + i];
    }
  }
  return out;
}

/// Turns `d_state` from that after the token into that before it, and adds to `d_x`.
inline void step_back(const State& before, const Inputs& x, const Vector& d_out, State& d_state,
                      Inputs& d_x) {
  State after = before;
  step(after, x);
  const Vector miss = miss_of(before, x);
  for (Index j = 0; j < kSize; ++j) {
    double d_miss = 0;
    for (Index i = 0; i < kSize; ++i) {
      d_x[kQuery + i] += d_out[j] * after[i][j];
      d_state[i][j] += d_out[j] * x[kQuery + i];
      d_x[kRate] += d_state[i][j] * x[kKey + i] * miss[j];
      d_miss += d_state[i][j] * x[kRate] * x[kKey + i];
    }
    d_x[kValue + j] += d_miss;
    for (Index i = 0; i < kSize; ++i) {
      d_x[kKey + i] += d_state[i][j] * x[kRate] * miss[j] - d_miss * x[kDecay] * before[i][j];
      const double d_decayed = d_state[i][j] - d_miss * x[kKey + i];
      d_x[kDecay] += d_decayed * before[i][j];
      d_state[i][j] = d_decayed * x[kDecay];
    }
  }
}

struct Layer {
  Table table;
  std::map<detail::Slot, State> kept{};  // the state after that slot's token

  State before(const Plan& plan, Index row) const {
    return plan.positions[row] == 0 ? State{} : kept.at(plan.slot_before(row));
  }

  /// A span starts from a copy of the state before it. States are kept at fixed positions, and
  /// where a span ends, which in a tree is a branch or a leaf.
  std::vector<Vector> forward(const Plan& plan) {
    std::vector<Vector> out;
    for (const ops::AttentionSpan& span : plan.spans) {
      State state = before(plan, span.first_row);
      for (Index row = span.first_row, end = row + span.rows; row < end; ++row) {
        out.push_back(step(state, table.at(plan.tokens[row])));
        if (row + 1 == end || (plan.positions[row] + 1) % kEvery == 0) {
          kept[plan.own_slots[row]] = state;
        }
      }
    }
    return out;
  }

  /// Children come after their parent, so in reverse a branch has their summed gradients when it is
  /// reached. A token's state is computed again from the last one kept, and held for one step.
  Table backward(const Plan& tree, const std::vector<Vector>& d_out) const {
    Table gradient;
    std::map<Index, State> d_branches;  // by row
    for (auto span = tree.spans.rbegin(); span != tree.spans.rend(); ++span) {
      const Index last = span->first_row + span->rows - 1;
      State d_state = d_branches[last];
      d_branches.erase(last);
      for (Index row = last; row >= span->first_row; --row) {
        const Index start = std::max(span->first_row, row - tree.positions[row] % kEvery);
        State state = before(tree, start);
        for (Index earlier = start; earlier < row; ++earlier) {
          step(state, table.at(tree.tokens[earlier]));
        }
        const Token token = tree.tokens[row];
        step_back(state, table.at(token), d_out[row], d_state, gradient[token]);
      }
      for (Index i = 0; span->first_position > 0 && i < kSize * kSize; ++i) {
        d_branches[tree.slot_before(span->first_row)][i / kSize][i % kSize] +=
            d_state[i / kSize][i % kSize];
      }
    }
    return gradient;
  }
};

struct Fixture {
  std::vector<std::vector<Token>> tokens = branching_tokens(GENERATE(1, 2, 3), 9, 30);
  Table table;

  Fixture() {
    for (const std::vector<Token>& row : tokens) {
      for (const Token token : row) {
        for (Index i = 0; i <= kRate; ++i) {
          table[token][i] = RandomStream(token).uniform(i) - (i < kDecay ? 0.5 : 0);
        }
      }
    }
  }

  /// The tree of the sequences from `first` to `end`.
  detail::PrefixTree<float> tree_of(Index first, Index end) const {
    std::vector<Sequence<>> sequences;
    for (Index i = first; i < end; ++i) {
      sequences.push_back({view(tokens[i])});
    }
    return {small_config(), sequences};
  }

  /// The output at each token but the last, sequence after sequence.
  std::vector<Vector> outputs(Index first, Index end) const {
    const detail::PrefixTree<float> tree = tree_of(first, end);
    const std::vector<Vector> rows = Layer{table}.forward(tree.rows);
    std::vector<Vector> out;
    for (const Index prediction : tree.outputs) {
      out.push_back(rows[tree.head.sources[prediction]]);
    }
    return out;
  }
};

TEST_CASE_METHOD(Fixture, "a recurrent layer has the same bits alone, in a tree and decoded") {
  Layer sampler{table};
  detail::SlotTrie trie(1000);
  std::vector<Vector> all;
  Index resumed = 0;
  for (Index i = 0; i < std::ssize(tokens); ++i) {
    const std::vector<Vector> alone = outputs(i, i + 1);
    all.insert(all.end(), alone.begin(), alone.end());

    // The trie knows a prefix to the token, but a sequence resumes at the last fixed position in
    // it.
    const View<const Token> inputs = view(std::as_const(tokens[i])).slice(0, std::ssize(alone));
    std::vector<detail::Slot> path;
    Index done = 0;
    for (const Token token : inputs) {
      if (!trie.follow(detail::Root::base, path, token)) {
        trie.grow(detail::Root::base, path, token);
      } else if (path.size() % kEvery == 0) {
        done = std::ssize(path);
      }
    }
    resumed += done;
    for (Index count = std::min<Index>(6, inputs.size() - done); done < inputs.size(); count = 1) {
      Plan plan;  // a prefill, and then one token at a time
      plan.add_span(nullptr, inputs.slice(done, count), view(path).slice(0, done + count));
      for (const Vector& out : sampler.forward(plan)) {
        CHECK(out == alone[done++]);
      }
    }
    for (Index position = 0; position < inputs.size(); ++position) {
      if ((position + 1) % kEvery != 0) {
        sampler.kept.erase(path[position]);
      }
    }
  }
  CHECK(resumed > 0);
  CHECK(outputs(0, std::ssize(tokens)) == all);
}

TEST_CASE_METHOD(Fixture, "a recurrent layer's gradient over a tree matches finite differences") {
  const Plan tree = tree_of(0, std::ssize(tokens)).rows;
  std::vector<Vector> slopes;
  for (Index row = 0; row < tree.rows(); ++row) {
    slopes.push_back({1, RandomStream(row).uniform(0), -RandomStream(row).uniform(1)});
  }
  const auto loss_at = [&](Token token, Index column, double shift) {
    Layer shifted{table};
    shifted.table[token][column] += shift;
    const std::vector<Vector> out = shifted.forward(tree);
    double sum = 0;
    for (Index i = 0; i < tree.rows() * kSize; ++i) {
      sum += out[i / kSize][i % kSize] * slopes[i / kSize][i % kSize];
    }
    return sum;
  };
  Layer layer{table};
  layer.forward(tree);
  CHECK(std::ssize(layer.kept) < tree.rows() / 2);
  Table gradient = layer.backward(tree, slopes);
  double worst = 0;
  for (const Token token : tree.tokens) {
    for (Index column = 0; column <= kRate; ++column) {
      const double slope = (loss_at(token, column, 1e-5) - loss_at(token, column, -1e-5)) / 2e-5;
      worst = std::max(worst, std::abs(gradient[token][column] - slope));
    }
  }
  CHECK(worst < 1e-8);
}

}  // namespace cohort::test::delta
