// What the sampler predicted at each token, kept for stable_reinforce.
#pragma once

#include "cohort/sample/sampler.hpp"
#include "service/state.hpp"

namespace cohort::server {

/// Records are on the disk, and last a day, or as long as the process.
class Records {
 public:
  /// How many of the likeliest tokens a record has at each position.
  static constexpr Index kColumns = 16;

  struct Record {
    std::vector<Token> tokens;
    std::vector<ScoredToken> top;  ///< [tokens, kColumns]
  };

  explicit Records(const State&);

  void add(const std::string& session, const std::string& sequence, const Record&);
  Record find(const std::string& session, const std::string& sequence);
  void sweep();

 private:
  Scratch folder_;
  Database database_;
};

}  // namespace cohort::server
