// What must hold for any backend and communicator. Every rank calls each check, which throws an
// Error if it fails.
#pragma once

#include <numeric>
#include <string>
#include <vector>

#include "cohort/dist/share.hpp"
#include "cohort/dist/tensor_parallel.hpp"
#include "cohort/loss/weighted.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/data_parallel.hpp"
#include "small_model.hpp"

namespace cohort::test {

template <class... Parts>
void expect(bool holds, const Parts&... parts) {
  if (!holds) {
    fail<Error>("failed: ", parts...);
  }
}

template <class T>
void expect_close(const std::vector<T>& found, const std::vector<T>& wanted, double tolerance,
                  const std::string& what) {
  const double error = relative_error(found, wanted);
  expect(error <= tolerance, what, " is off by ", error, ", not ", tolerance);
}

template <class B, class C>
void expect_same_on_all(B& backend, const C& ranks, const std::vector<float>& values,
                        const char* what) {
  Buffer<float> first = upload(backend, values);
  broadcast(backend, ranks, view(first));
  expect(download(backend, first) == values, what, " differs between ranks");
}

/// The communicator's own three functions, on whole numbers, whose sums are exact.
template <class B, class C>
void check_collectives(B& backend, const C& ranks) {
  const auto on_each = [&]<class T>(std::vector<T> values, const auto& collective) {
    if constexpr (std::is_same_v<typename C::space, Host>) {
      collective(view(values));
      return values;
    } else {
      Buffer<T> buffer = upload(backend, values);
      collective(view(buffer));
      return download(backend, buffer);
    }
  };
  const auto check_sum = [&]<class T>(T, Index count) {
    std::vector<T> own(count);
    std::vector<T> wanted(count);
    for (Index i = 0; i < count; ++i) {
      own[i] = static_cast<T>(i % 1001 * (ranks.rank() + 1));
      wanted[i] = static_cast<T>(i % 1001 * (ranks.size() * (ranks.size() + 1) >> 1));
    }
    expect(on_each(own, [&](View<T> values) { ranks.all_reduce(values); }) == wanted, "a sum of ",
           count);
    Buffer<T> buffer = upload(backend, own);
    all_reduce(backend, ranks, view(buffer));
    expect(download(backend, buffer) == wanted, "a sum of ", count, " in the backend's memory");
  };
  for (const Index count : {2, 1000, (1 << 20) + 7}) {
    check_sum(0.0F, count);
    check_sum(0.0, count);
  }
  std::vector<int> numbers(ranks.size());
  std::iota(numbers.begin(), numbers.end(), 5);
  expect(on_each(std::vector<int>(ranks.size(), 5 + ranks.rank()),
                 [&](View<int> all) { ranks.all_gather(raw_bytes(all)); }) == numbers,
         "all_gather");
  expect(all_gather(backend, ranks, 5 + ranks.rank()) == numbers, "all_gather of a value");
  expect(on_each(std::vector<int>(300'000, 5 + ranks.rank()),
                 [&](View<int> all) { ranks.broadcast(raw_bytes(all)); }) ==
             std::vector<int>(300'000, 5),
         "broadcast");
}

/// Groups of three replies, of unlike lengths, with advantages.
inline std::vector<Experience> rows_in_groups(Index groups, Index vocabulary) {
  std::vector<Experience> rows;
  for (Index i = 0; i < 3 * groups; ++i) {
    Experience row{.id = {.task = i / 3, .run = i % 3},
                   .tokens = random_tokens(RandomStream(i / 3), 4 + i / 3, vocabulary),
                   .prompt_length = 4 + i / 3};
    for (const Token token : random_tokens(RandomStream(99).fork(i), 2 + i * 5 % 11, vocabulary)) {
      row.tokens.push_back(token);
    }
    row.advantages.assign(row.response_length(), static_cast<float>(i % 3) - 0.8F);
    rows.push_back(row);
  }
  return rows;
}

/// Rows dealt to the ranks give the gradient and the statistics of all rows on one. With more ranks
/// than groups, some hold only placeholders.
template <class B, class C>
void check_data_parallel(B& backend, const C& ranks, const Model<>& model, double tolerance) {
  for (const Index groups : {7, std::max(1, ranks.size() - 1)}) {
    const std::vector<Experience> rows = rows_in_groups(groups, model.config().vocabulary);
    const std::vector<Experience> mine = share_rows(rows, ranks.size())[ranks.rank()];
    expect(!mine.empty() && (ranks.rank() < groups) == takes_part(mine[0]), "the share of rows");
    for (const Aggregation mode : {Aggregation::token_mean, Aggregation::seq_mean_token_mean}) {
      const UpdateOptions options{.loss = {.aggregation = mode, .entropy = 0.01},
                                  .micro_batch_tokens = 40};
      Adapter<> alone = random_adapter(backend, model, 1);
      Adapter<> shared = random_adapter(backend, model, 1);
      for (int call = 0; call < 2; ++call) {  // the second adds to the first
        const LossStats wanted =
            accumulate_gradient(backend, model, alone, PolicyGradient{}, rows, options).loss;
        const LossStats found =
            accumulate_gradient(backend, ranks, model, shared, PolicyGradient{}, mine, options)
                .loss;
        expect_close(download(backend, shared.gradient()), download(backend, alone.gradient()),
                     tolerance, "the data-parallel gradient");
        expect(found.rows == wanted.rows && found.tokens == wanted.tokens, "the counts");
        expect_close<double>({found.loss, found.mean_entropy()},
                             {wanted.loss, wanted.mean_entropy()}, tolerance, "the statistics");
      }
      AdamW<> optimizer;
      expect(update(backend, ranks, model, shared, optimizer, PolicyGradient{}, mine, options)
                 .optimizer.applied,
             "the update");
      expect_same_on_all(backend, ranks, download(backend, shared.parameters()), "the adapter");
    }
  }
}

/// A split model gives the log-probs and the gradients of the whole one, for two adapters in one
/// batch, with and without recomputing. Returns the gap from its sampler to its trainer.
template <class B, class C>
double check_tensor_parallel(B& backend, const C& ranks, const ModelConfig& config,
                             double tolerance) {
  const Model<> whole = random_model(backend, config);
  const Model<> split = split_model(backend, ranks, config, random_tensors());
  const auto tokens = branching_tokens(3, 9, 30);
  const auto results = [&](const Model<>& model) {
    // Their addresses are in another order on odd ranks, which must not matter.
    std::vector<Adapter<>> adapters;
    const int odd = ranks.rank() % 2;
    adapters.push_back(random_adapter(backend, model, odd, with_head(3 + odd)));
    adapters.push_back(random_adapter(backend, model, 1 - odd, with_head(4 - odd)));
    std::vector<Sequence<>> sequences;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      sequences.push_back({view(tokens[i]), 1, i % 3 == 2 ? nullptr : &adapters[(i + odd) % 2]});
    }
    std::vector<std::vector<float>> all;
    for (const Index bytes : {0, 60'000, 90'000, 1 << 30}) {
      Pass<> pass = forward(backend, model, sequences, {.activation_bytes = bytes});
      all.push_back(download(backend, pass.logprobs()));
      const Buffer<float> weights = upload(backend, std::vector<float>(all.back().size(), 0.1F));
      backward(backend, pass, view(weights));
      all.push_back(download(backend, adapters[odd].gradient()));
      all.push_back(download(backend, adapters[1 - odd].gradient()));
    }
    return all;
  };
  const auto wanted = results(whole);
  const auto found = results(split);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const char* what = i % 3 == 0 ? "a split model's log-prob" : "a split model's gradient";
    expect_close(found[i], wanted[i], tolerance, what);
    expect_same_on_all(backend, ranks, found[i], what);
  }

  Adapter<> adapter = random_adapter(backend, split, 2);
  BatchingSampler<B> sampler(backend, split);
  std::vector<Experience> rows;
  for (const Completion& reply : sample(sampler, {{tokens[0], 5, {.max_tokens = 9}, &adapter}})) {
    rows.push_back(make_experience({.run = reply.sample}, tokens[0], reply));
    rows.back().advantages.assign(reply.tokens.size(), 1);
  }
  return accumulate_gradient(backend, split, adapter, PolicyGradient{}, rows).logprob_gap_max;
}

}  // namespace cohort::test
