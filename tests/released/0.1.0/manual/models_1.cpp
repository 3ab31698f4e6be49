#include <vector>

#include "cohort/advantage/assign.hpp"
#include "cohort/advantage/grpo.hpp"
#include "cohort/backend/cpu.hpp"
#include "cohort/io/model.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/rollout/experiences.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/text/folder.hpp"
#include "cohort/train/update.hpp"

int main() {
  cohort::Cpu cpu;
  const auto folder = cohort::fetch_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  const auto model = cohort::load_model(cpu, folder);
  const auto chat = cohort::load_chat_renderer(folder, cohort::load_tokenizer(folder));
  auto adapter = cohort::make_lora(cpu, model, {.rank = 16});
  cohort::AdamW optimizer({.learning_rate = 3e-4});
  cohort::BatchingSampler sampler(cpu, model);

  const cohort::Request<> request{.prompt = chat.render({{"user", "Name a colour."}}),
                                  .samples = 8,
                                  .options = {.max_tokens = 32},
                                  .adapter = &adapter};
  std::vector<cohort::Experience> rows;
  for (const cohort::Completion& reply : cohort::sample(sampler, {request})) {
    rows.push_back(cohort::make_experience({.run = reply.sample}, request.prompt, reply));
    rows.back().reward = -static_cast<double>(reply.tokens.size());  // be brief
  }
  cohort::advantages(cpu, cohort::Grpo{}, rows);
  cohort::update(cpu, model, adapter, optimizer, cohort::ClippedPolicy{.high = 0.28}, rows);
  cohort::save_adapter(cpu, model, adapter, "brief");
}
