// What the trainer and the server both need to put an engine on each rank.
#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "cohort/text/folder.hpp"
#include "ranks/job.hpp"

namespace cohort::ranks {

/// Completes rank 0's engine options for this rank. Every rank must call it.
template <class Options>
Options for_this_rank(Options options, Index tensor_parallel, bool with_tokenizer) {
  options.grid = make_grid(tensor_parallel);
  options.threads = threads_for(options.threads);
  try {
    require(std::filesystem::is_directory(options.folder), "there is no folder ",
            options.folder.string(), "; every machine needs the model at the same path");
    if (with_tokenizer) {
      options.sampler.token_bytes = [tokenizer = load_tokenizer(options.folder)](Token token) {
        return tokenizer.bytes(token);
      };
    }
  } catch (const InputError& error) {
    end_job_if_shared(error);
  }
  return options;
}

inline std::string describe(const std::string& engine, Index tensor_parallel) {
  return concat(job_size(), " ranks (", job_size() / tensor_parallel, " data x ", tensor_parallel,
                " tensor), each ", engine);
}

/// Cuts sequences into consecutive pieces of about equally many tokens, and gives each one's piece.
/// A prefix shared with the sequence before counts once.
inline std::vector<int> cut_evenly(const std::vector<View<const Token>>& sequences, int pieces) {
  std::vector<Index> costs;
  View<const Token> before;
  for (const View<const Token> tokens : sequences) {
    costs.push_back(1 + (tokens.end() - std::ranges::mismatch(tokens, before).in1));
    before = tokens;
  }
  const Index total = std::accumulate(costs.begin(), costs.end(), Index{0});
  std::vector<int> owners;
  Index done = 0;
  for (const Index cost : costs) {
    owners.push_back(static_cast<int>((2 * done + cost) * pieces / (2 * total)));
    done += cost;
  }
  return owners;
}

}  // namespace cohort::ranks
