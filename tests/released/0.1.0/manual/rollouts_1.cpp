#include <cohort/backend/cpu.hpp>
#include <cohort/io/hub.hpp>
#include <cohort/io/model.hpp>
#include <cohort/rollout/calculator.hpp>
#include <cohort/rollout/evaluate.hpp>
#include <cohort/rollout/math_reward.hpp>
#include <cohort/sample/batching_sampler.hpp>
#include <cohort/text/folder.hpp>
#include <iostream>

int main() {
  cohort::Cpu cpu;
  const auto folder = cohort::fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  const auto model = cohort::load_model(cpu, folder.string());
  const cohort::Tokenizer tokenizer = cohort::load_tokenizer(folder);
  cohort::BatchingSampler sampler(cpu, model);

  const std::vector<cohort::EnvironmentGroup> tasks = {
      cohort::Task{.messages = {{"user", "What is 317 * 46?"}},
                   .row = {{"answer", "14582"}},
                   .tools = {cohort::calculator()},
                   .reward = cohort::MathReward{}}};
  const cohort::EpisodeOptions options{.context = model.config().context,
                                       .chat = cohort::load_chat_renderer(folder, tokenizer),
                                       .runs = 8,
                                       .max_turns = 3};

  // Pass &adapter in the place of nullptr to sample under an adapter.
  const auto episodes = cohort::run_episodes(sampler, nullptr, tokenizer, tasks, options);
  std::cout << cohort::experiences_of(episodes).size() << " rows to train on\n";

  const auto result = cohort::evaluate(sampler, nullptr, tokenizer, tasks, options);
  std::cout << "accuracy " << result.accuracy.value().mean << '\n';
}
