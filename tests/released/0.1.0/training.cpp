// A user's program for 0.1.0: training MODEL_FOLDER DATA OUT_FOLDER, with their own reward.
#include <cstdio>
#include <filesystem>
#include <string_view>
#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/serial.hpp"
#include "cohort/data/load.hpp"
#include "cohort/data/loader.hpp"
#include "cohort/data/prompts.hpp"
#include "cohort/io/experiences.hpp"
#include "cohort/io/model.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/optim/schedule.hpp"
#include "cohort/rollout/evaluate.hpp"
#include "cohort/rollout/task.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/train/checkpoint.hpp"
#include "cohort/train/score.hpp"
#include "cohort/train/update.hpp"

int main(int argc, char** argv) {
  using cohort::require;
  require(argc == 4, "usage: training MODEL_FOLDER DATA OUT_FOLDER");
  const std::filesystem::path out = argv[3];
  cohort::Serial backend;
  const cohort::Model<> model =
      cohort::load_model(backend, argv[1], {.mode = cohort::ModelMode::fp32, .hub = {}});
  const cohort::Tokenizer tokenizer = cohort::load_tokenizer(argv[1]);
  cohort::Adapter<> adapter =
      cohort::make_lora(backend, model, {.rank = 2, .alpha = 4, .targets = {"v_proj"}});
  cohort::AdamW optimizer({.learning_rate = 0.01 * cohort::schedule_by_name("constant")(0)});
  cohort::BatchingSampler sampler(backend, model, {.max_sequences = 8});

  const auto reward = [](const cohort::Json&, std::string_view response) {
    return cohort::RewardResult{.value = std::hash<std::string_view>()(response) % 100};
  };
  cohort::Loader loader(cohort::load_dataset(argv[2]), {.batch_size = 2, .seed = 1});
  std::vector<cohort::EnvironmentGroup> tasks;
  for (const cohort::Row& row : loader.next()) {
    tasks.emplace_back(
        cohort::Task{.messages = cohort::messages_of(row), .row = row.fields, .reward = reward});
  }
  const cohort::EpisodeOptions options{
      .context = model.config().context,
      .chat = cohort::load_chat_renderer(argv[1], tokenizer, "chatml"),
      .sampling = {.max_tokens = 4, .temperature = 1, .ignore_eos = true, .seed = 1},
      .runs = 3};
  std::vector<cohort::Experience> rows =
      cohort::experiences_of(cohort::run_episodes(sampler, &adapter, tokenizer, tasks, options));
  require(cohort::advantages(backend, cohort::Grpo{}, rows).rows == 6, "rows were lost");
  const cohort::UpdateStats stats = cohort::update(
      backend, model, adapter, optimizer, cohort::ClippedPolicy{}, rows, {.temperature = 1});
  require(stats.optimizer.applied && adapter.version() == 1, "there was no update");
  require(stats.compared_tokens == 24 && stats.logprob_gap_max == 0, "the log-probs differ");
  require(cohort::evaluate(sampler, &adapter, tokenizer, tasks, options).stats.count == 2,
          "problems were lost");

  cohort::write_experiences(out / "rows", rows, cohort::ExperienceFormat::binary);
  require(cohort::read_experiences(out / "rows") == rows, "the stored rows differ");
  cohort::save_adapter(backend, model, adapter, out / "adapter");
  cohort::save_checkpoint(backend, out / "checkpoint", adapter, optimizer.state, loader.state());
  cohort::Checkpoint<> checkpoint = cohort::load_checkpoint(backend, model, out / "checkpoint");
  loader.restore(checkpoint.state);
  cohort::Adapter<> loaded = cohort::load_adapter(backend, model, out / "adapter");

  const cohort::Request<> request{
      .prompt = tokenizer.encode("Hello"), .options = {.max_tokens = 3}, .adapter = &loaded};
  const cohort::Completion reply = cohort::sample(sampler, {request}).at(0);
  cohort::Experience row{.tokens = request.prompt, .prompt_length = std::ssize(request.prompt)};
  row.tokens.insert(row.tokens.end(), reply.tokens.begin(), reply.tokens.end());
  const auto scores = cohort::response_logprobs(backend, model, &checkpoint.adapter, {&row, 1});
  require(scores[0].back() == reply.logprobs.back(), "the stored adapters differ");
  std::puts("done");
}
