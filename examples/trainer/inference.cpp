// The commands that change no weights.
#include <map>

#include "cohort/data/json_lines.hpp"
#include "cohort/rollout/make_reward.hpp"
#include "commands.hpp"
#include "evaluation.hpp"

namespace cohort::cli {

void score(const Config& config) {
  constexpr std::size_t kBatchTokens = 2048;
  Workspace workspace(config);
  const std::vector<std::vector<Token>> rows = workspace.transcripts(config.data);
  const auto engine = workspace.load_engine();
  ProgressBar bar;
  for (std::size_t first = 0, end = 0; first < rows.size(); first = end) {
    for (std::size_t tokens = 0; end < rows.size() && tokens < kBatchTokens; ++end) {
      tokens += rows[end].size();
    }
    const std::vector<float> logprobs = engine->score({&rows[first], end - first});
    auto next = logprobs.begin();
    for (std::size_t row = first; row < end; ++row) {
      const std::vector<double> own(next, next + std::ssize(rows[row]) - 1);
      next += std::ssize(own);
      detail::require(std::ranges::all_of(own, [](double one) { return std::isfinite(one); }),
                      "row ", row, ": the log-probs are not finite; the weights are damaged");
      print_result({{"tokens", rows[row]}, {"logprobs", own}});
    }
    bar.show("scoring", static_cast<Index>(end), std::ssize(rows));
  }
}

void sample(const Config& config, Index samples) {
  Workspace workspace(config);
  const std::vector<Problem> problems = workspace.problems(config.data);
  const Tokenizer* tokenizer = workspace.has_tokenizer() ? &workspace.tokenizer() : nullptr;
  const auto engine = workspace.load_engine();
  const AttemptOptions<> options = attempt_options(config, *engine);
  Watched sampler(*engine, "sampling", std::ssize(problems) * samples);
  std::map<Index, Index> rows;  // by ticket
  for (Index row = 0; row < std::ssize(problems); ++row) {
    rows[sampler.submit({problems[row].prompt, samples, options.sampling, options.adapter,
                         static_cast<std::uint64_t>(row)})] = row;
  }

  // Completions end in any order, and each is printed once all before it are.
  std::map<Index, Completion> ended;
  for (Index printed = 0; !sampler.idle();) {
    for (Completion& completion : sampler.step()) {
      const Index place = rows[completion.ticket] * samples + completion.sample;
      ended[place] = std::move(completion);
    }
    for (; ended.contains(printed); ended.erase(printed++)) {
      const Completion& one = ended[printed];
      print_result({{"row", printed / samples},
                    {"prompt_tokens", problems[printed / samples].prompt},
                    {"tokens", one.tokens},
                    {"logprobs", one.logprobs},
                    {"text", tokenizer != nullptr ? Record(tokenizer->decode(
                                                        view(one.tokens), {.skip_special = true}))
                                                  : Record()},
                    {"stop_reason", name_of(one.stop_reason)}});
    }
  }
}

void grade(const Config& config) {
  AnyReward reward = make_reward(config.reward);
  for (const Row& row : read_json_lines(config.data)) {
    const std::string where = fmt::format("{}, line {}", config.data, row.line);
    const RewardResult result =
        reward(row.fields, detail::field<std::string>(row.fields, "response", where));
    print_result(result.value ? Record{{"reward", *result.value}}
                              : Record{{"reward", nullptr}, {"failure", result.failure}});
  }
}

void evaluate(const Config& config) {
  AnyReward reward = make_reward(config.reward);
  Workspace workspace(config);
  const std::vector<Problem> problems = workspace.problems(config.data);
  detail::require(!problems.empty(), config.data, " has no rows");
  const auto engine = workspace.load_engine();
  print_result(
      accuracy_record(attempt_greedily(config, *engine, workspace.tokenizer(), reward, problems)));
}

void merge(const Config& config, const std::filesystem::path& out, const std::string& dtype) {
  detail::require(!config.adapter.empty(), "no adapter was given; pass --adapter a PEFT folder");
  const DType type = dtype == "bf16" ? DType::bf16 : dtype == "f16" ? DType::f16 : DType::f32;
  Workspace(config).load_engine()->save_merged(out, type);
  say("wrote {}", out.string());
}

}  // namespace cohort::cli
