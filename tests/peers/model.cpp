// peer-model MODEL ADAPTER ROWS OUT: writes the gradient of the clipped loss with an entropy term
// to OUT/gradient, and the adapter after three AdamW steps to OUT/trained, both in PEFT's format.
#include <cstdio>

#include "cohort/backend/cpu.hpp"
#include "cohort/data/read.hpp"
#include "cohort/io/model.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/train/update.hpp"

int main(int argc, char** argv) try {
  using namespace cohort;
  require(argc == 5, "usage: peer-model MODEL ADAPTER ROWS OUT");
  Cpu cpu;
  const Model<> model = load_model(cpu, argv[1]);
  Adapter<> adapter = load_adapter(cpu, model, argv[2]);
  const std::filesystem::path out = argv[4];
  std::vector<Experience> rows;
  for (const Row& row : read_rows(argv[3])) {
    rows.push_back({.tokens = row.fields.at("tokens").get<std::vector<Token>>(),
                    .prompt_length = row.fields.at("prompt_length").get<Index>(),
                    .logprobs = row.fields.at("logprobs").get<std::vector<float>>(),
                    .advantages = row.fields.at("advantages").get<std::vector<float>>()});
  }
  const ClippedPolicy objective{.low = 0.2, .high = 0.28};
  const UpdateOptions options{
      .loss = {.entropy = 0.01}, .temperature = 0.8, .micro_batch_tokens = 40};

  accumulate_gradient(cpu, model, adapter, objective, rows, options);
  Adapter<> gradient = make_lora(cpu, model, adapter.config());
  copy(cpu, gradient.edit_parameters(), adapter.gradient(), Direction::within_backend);
  save_adapter(cpu, model, gradient, out / "gradient");

  adapter.clear_gradient();
  AdamW optimizer(
      {.learning_rate = 1e-3, .epsilon = 1e-5, .weight_decay = 0.1, .max_gradient_norm = 0.1});
  for (int step = 0; step < 3; ++step) {
    update(cpu, model, adapter, optimizer, objective, rows, options);
  }
  save_adapter(cpu, model, adapter, out / "trained");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
