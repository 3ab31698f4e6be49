#include "tasks.hpp"

#include <algorithm>
#include <charconv>

#include "cohort/rollout/reward_by_name.hpp"
#include "cohort/rollout/tools_by_name.hpp"
#include "cohort/sys/secrets.hpp"
#include "ranks/job.hpp"

namespace cohort::cli {
namespace {

ExecOptions exec_options(const Config& config, const std::shared_ptr<ExecWatch>& watch) {
  return {
      .timeout_seconds = config.timeout_seconds, .processes = config.concurrency, .watch = watch};
}

HttpOptions http_options(const Config& config) {
  return {.timeout_seconds = config.timeout_seconds, .connections = config.concurrency};
}

/// "0.2 * format", or a name alone for weight 1.
WeightedName weighted_name(const std::string& text) {
  WeightedName term;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), term.weight).ptr;
  const std::size_t star = text.find_first_not_of(' ', end - text.data());
  if (end == text.data()) {
    return {1, text};
  }
  const std::size_t name = text.find_first_not_of(' ', star + 1);
  require(star != std::string::npos && text[star] == '*' && name != std::string::npos,
          "rewards: write '", without_secrets(text), "' as WEIGHT * NAME");
  term.name = text.substr(name);
  return term;
}

std::vector<Tool> tools_of(const Config& config, const std::shared_ptr<ExecWatch>& watch) {
  std::vector<Tool> tools;
  for (const std::string& name : config.tools) {
    std::ranges::move(tools_by_name(name, exec_options(config, watch), http_options(config)),
                      std::back_inserter(tools));
  }
  return tools;
}

std::vector<ToolSpec> specs_of(const std::vector<Tool>& tools) {
  std::vector<ToolSpec> specs(tools.size());
  std::ranges::transform(tools, specs.begin(), &Tool::spec);
  return specs;
}

std::vector<EnvironmentGroup> groups_of(const std::vector<Item>& items) {
  std::vector<EnvironmentGroup> groups;
  for (const Item& item : items) {
    if (item.task) {
      groups.emplace_back(*item.task);
    }
  }
  return groups;
}

template <class Check>
void as_bad_input(const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    fail(error.what());
  }
}

}  // namespace

AnyReward reward_of(const Config& config, const std::shared_ptr<ExecWatch>& watch) {
  if (config.rewards.empty()) {
    return reward_by_name(config.reward, exec_options(config, watch), http_options(config));
  }
  require(config.reward == Config().reward, "both reward and rewards are set; keep one");
  std::vector<WeightedName> terms(config.rewards.size());
  std::ranges::transform(config.rewards, terms.begin(), weighted_name);
  return weighted_sum_by_name(terms, exec_options(config, watch), http_options(config));
}

void finish_programs(const ExecWatch& watch) {
  as_bad_input([&] { watch.finish(); });
}

Tasks::Tasks(const Config& config)
    : config_(config),
      reward_(reward_of(config, programs_)),
      turn_reward_(config.turn_reward.empty()
                       ? AnyReward()
                       : reward_by_name(config.turn_reward, exec_options(config, programs_),
                                        http_options(config))),
      tools_(tools_of(config, programs_)),
      workspace_(config, specs_of(tools_)) {}

void Tasks::save_text(const std::filesystem::path& folder) {
  const std::lock_guard lock(encoder_mutex_);
  workspace_.encoder().text().save_with_adapter(folder);
}

Converter<Item> Tasks::converter() {
  return [this](const Row& row, const GroupRequest& request) { return convert(row, request.test); };
}

// In SFT and DPO, a test row gives a held-out loss if it has a reply, and an accuracy if it has an
// answer or no reply.
std::variant<Item, Skip> Tasks::convert(const Row& row, bool test) {
  const std::lock_guard lock(encoder_mutex_);
  RowEncoder& encoder = workspace_.encoder();
  std::vector<Message> messages = encoder.messages(row);
  const bool answered =
      !messages.empty() && messages.back().role == "assistant" && !messages.back().prefix;
  const bool has_reply =
      answered || row.fields.contains("response") || row.fields.contains("chosen");
  const bool supervised =
      config_.mode != "rl" && (!test || has_reply || !row.fields.contains("answer"));

  Item item{.where = row.where()};
  std::vector<Token> prompt;
  if (supervised && config_.mode == "dpo") {
    std::ranges::move(encoder.pair(row), std::back_inserter(item.example));
  } else if (supervised) {
    item.example.push_back(encoder.example(row));
  }
  if (!supervised || (test && !answered && row.fields.contains("answer"))) {
    prompt = encoder.prompt(row);
    require(!row.fields.contains("tools"), item.where,
            ": the row lists tools, which nothing would run; name the tools in the "
            "configuration, and set columns.tools to -");
    item.task = {.tokens = messages.empty() ? prompt : std::vector<Token>(),
                 .row = row.fields,
                 .tools = tools_,
                 .reward = reward_,
                 .turn_reward = turn_reward_,
                 .render = encoder.render_options(row)};
    item.task->messages = std::move(messages);
  }

  const Index length = item.task ? std::ssize(prompt) : item.example.front().prompt_length;
  const Index context = workspace_.model().context;
  const bool skips = config_.max_prompt_tokens > 0;
  if (skips && length > std::min(config_.max_prompt_tokens, context - 1)) {
    return Skip{fmt::format("its prompt has {} tokens", length)};
  }
  for (const Experience& example : item.example) {
    if (skips && std::ssize(example.tokens) > context) {
      return Skip{
          fmt::format("it has {} tokens, and the context {}", example.tokens.size(), context)};
    }
    check_sequence(workspace_.model(), item.where, view(example.tokens));
  }
  if (item.task) {
    check_prompt(workspace_.model(), item.where, view(prompt));
  }
  if (test) {
    preview_.add_columns(row);
  } else if (supervised) {
    preview_.add(row, item.example, workspace_);
  } else {
    preview_.add(row, prompt, workspace_);
  }
  return item;
}

EpisodeOptions Tasks::episode_options(const Progress& progress) {
  const std::lock_guard lock(encoder_mutex_);
  RowEncoder& encoder = workspace_.encoder();
  EpisodeOptions options{
      .context = workspace_.model().context,
      .chat = tools_.empty() ? encoder.renderer_in_use() : encoder.renderer(),
      .sampling = config_.sampling,
      .runs = config_.group_size,
      .max_turns = config_.max_turns > 0 ? std::optional(config_.max_turns) : std::nullopt,
      .step_wise = config_.step_wise,
      .truncated_reward = config_.truncated_reward,
      .workers = std::max(EpisodeOptions().workers, config_.concurrency),
      .progress = progress};
  encoder.tokenizer();  // under the lock, so that later calls only read
  options.sampling.seed = config_.seed;
  options.max_active *= ranks::job_size() / config_.tensor_parallel;
  // Processes and endpoints keep their own time. This limit must outlast the wait for one of them.
  options.timeout_seconds = config_.timeout_seconds * static_cast<double>(options.workers + 1) *
                            static_cast<double>(config_.rewards.size() + 1);
  return options;
}

std::vector<Episode> Tasks::play(Sampling& sampler, const std::vector<Item>& items, Index batch,
                                 const Progress& progress) {
  EpisodeOptions options = episode_options(progress);
  options.batch = batch;
  std::vector<Episode> episodes = run_episodes(
      sampler, sampler.adapter(), workspace_.encoder().tokenizer(), groups_of(items), options);
  check_programs(progress);
  return episodes;
}

Evaluation Tasks::evaluate(Sampling& sampler, const std::vector<Item>& items,
                           const EvaluationOptions& options, const Progress& progress) {
  const EpisodeOptions playing = episode_options(progress);
  Evaluation result = cohort::evaluate(sampler, sampler.adapter(), workspace_.encoder().tokenizer(),
                                       groups_of(items), playing, options);
  check_programs(progress);
  return result;
}

void Tasks::check_programs(const Progress& progress) const {
  progress(0, 0);  // a signal that stops the run may have reached the programs too
  as_bad_input([&] { programs_->check(); });
}

std::optional<std::string> report_failures(const std::vector<Episode>& episodes) {
  const auto failed = [](const Episode& episode) { return !episode.reward; };
  const auto count = std::ranges::count_if(episodes, failed);
  if (count == 0) {
    return std::nullopt;
  }
  const std::string& cause = std::ranges::find_if(episodes, failed)->failure;
  if (count == std::ssize(episodes)) {
    return cause;
  }
  say("warning: {} of {} episodes have no reward, and are left out; the first: {}", count,
      episodes.size(), cause);
  return std::nullopt;
}

Record record_of(const Evaluation& evaluation) {
  constexpr double kRounding = 1e-9;  // of a sum of weights
  bool in_range = true;
  bool binary = true;
  for (const Episode& episode : evaluation.episodes) {
    const double distance = std::abs(episode.outcome.value_or(0) - 0.5);
    in_range &= distance <= 0.5 + kRounding;
    binary &= std::abs(distance - 0.5) <= kRounding;
  }
  const auto mean = [&](double Estimate::*member) {
    return evaluation.accuracy ? Record((*evaluation.accuracy).*member) : Record();
  };
  const auto part = [&](double Estimate::*member) { return in_range ? mean(member) : Record(); };
  Record record{{"accuracy", part(&Estimate::mean)},
                {"count", std::ranges::count_if(evaluation.problems, &ProblemResult::graded)},
                {"accuracy_low", part(&Estimate::low)},
                {"accuracy_high", part(&Estimate::high)},
                {"reward_mean", mean(&Estimate::mean)},
                {"reward_mean_low", mean(&Estimate::low)},
                {"reward_mean_high", mean(&Estimate::high)},
                {"binary", binary},
                {"missing_rewards", evaluation.stats.missing_rewards},
                {"truncated_fraction", evaluation.stats.truncated_fraction}};
  if (evaluation.pass_at.size() > 1) {
    for (const auto& [k, chance] : evaluation.pass_at) {
      record[fmt::format("pass@{}", k)] = chance;
    }
  }
  return record;
}

}  // namespace cohort::cli
