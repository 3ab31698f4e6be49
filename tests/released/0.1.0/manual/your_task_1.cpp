#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/cpu.hpp"
#include "cohort/data/load.hpp"
#include "cohort/data/loader.hpp"
#include "cohort/data/prompts.hpp"
#include "cohort/io/model.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/episodes.hpp"
#include "cohort/rollout/task.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/update.hpp"

cohort::RewardResult ends_with_word(const cohort::Json& row, std::string_view reply) {
  const std::string word = row.at("word");
  reply = reply.substr(0, reply.find_last_not_of(" .!\n") + 1);
  return {.value = (reply.find(word) != reply.npos) * 0.5 + reply.ends_with(word) * 0.5};
}

int main() {
  const std::string id = "HuggingFaceTB/SmolLM2-135M-Instruct";
  cohort::Cpu backend;
  const auto model = cohort::load_model(backend, id);
  const auto folder = cohort::fetch_model(id);
  const auto tokenizer = cohort::load_tokenizer(folder);
  auto adapter = cohort::make_lora(backend, model, {.rank = 16});
  cohort::AdamW optimizer({.learning_rate = 3e-4});
  cohort::BatchingSampler sampler(backend, model);
  cohort::Loader loader(cohort::load_dataset("rows.jsonl"), {.batch_size = 2});
  cohort::EpisodeOptions options{.context = model.config().context,
                                 .chat = cohort::load_chat_renderer(folder, tokenizer),
                                 .sampling = {.max_tokens = 24},
                                 .runs = 8};

  for (options.batch = 0; options.batch < 10; ++options.batch) {  // each draws other replies
    std::vector<cohort::EnvironmentGroup> tasks;
    for (const cohort::Row& row : loader.next()) {
      tasks.push_back(cohort::Task{
          .messages = cohort::messages_of(row), .row = row.fields, .reward = ends_with_word});
    }
    const auto episodes = cohort::run_episodes(sampler, &adapter, tokenizer, tasks, options);
    auto rows = cohort::experiences_of(episodes);
    cohort::advantages(backend, cohort::Grpo{}, rows);
    cohort::update(backend, model, adapter, optimizer, cohort::ClippedPolicy{}, rows);
    std::cout << "reward " << cohort::summarize(episodes).reward_mean.value() << std::endl;
  }
  cohort::save_adapter(backend, model, adapter, "run/adapter");
}
