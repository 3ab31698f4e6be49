#include "tinker/records.hpp"

#include "tinker/tensor.hpp"

namespace cohort::server {
namespace {

Json blob(const std::string& bytes) {
  return Json::binary(std::vector<std::uint8_t>(bytes.begin(), bytes.end()));
}

template <class T>
std::vector<T> from_blob(const Json& value) {
  const auto& bytes = value.get_binary();
  return unpack<T>({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, "a record");
}

}  // namespace

Records::Records(const State& state)
    : folder_(state.make_scratch()), database_(folder_->path() / "records.sqlite") {
  database_.script(R"(
    PRAGMA journal_mode = MEMORY;
    PRAGMA synchronous = OFF;
    CREATE TABLE records (sequence TEXT PRIMARY KEY, session TEXT, made REAL, tokens BLOB,
                          top BLOB, logprobs BLOB);
    CREATE INDEX records_by_age ON records (made);
  )");
}

void Records::add(const std::string& session, const std::string& sequence, const Record& record) {
  database_.query("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?)",
                  {sequence, session, steady_time(), blob(pack<Token>(record.tokens)),
                   blob(pack<Token>(record.top, &ScoredToken::token)),
                   blob(pack<float>(record.top, &ScoredToken::logprob))});
}

Records::Record Records::find(const std::string& session, const std::string& sequence) {
  const std::vector<Json> rows = database_.query(
      "SELECT * FROM records WHERE sequence = ? AND session = ?", {sequence, session});
  require(!rows.empty(), "stable_reinforce has no record of the sequence ", quote(sequence),
          "; sample it in this session, with record_stability_info, at most a day before");
  Record record{from_blob<Token>(rows[0]["tokens"]), {}};
  const std::vector<float> logprobs = from_blob<float>(rows[0]["logprobs"]);
  for (const Token token : from_blob<Token>(rows[0]["top"])) {
    record.top.push_back({token, logprobs[record.top.size()]});
  }
  return record;
}

void Records::sweep() {
  constexpr double kDay = 86400;
  database_.query("DELETE FROM records WHERE made < ?", {steady_time() - kDay});
}

}  // namespace cohort::server
