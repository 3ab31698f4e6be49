#include "cohort/dist/share.hpp"
#include "cohort/io/model.hpp"
#include "cohort/loss/clipped.hpp"
#include "cohort/train/data_parallel.hpp"

// In pairs: tensor = world.split(world.rank() / 2), and replicas = world.split(world.rank() % 2).
template <cohort::Backend B, cohort::Communicator C>
void learn(B& backend, const C& tensor, const C& replicas, const std::vector<cohort::Experience>& rows) {
  const auto model = cohort::load_model(backend, tensor, "HuggingFaceTB/SmolLM2-135M-Instruct");
  auto adapter = cohort::make_lora(backend, model);
  cohort::AdamW<> optimizer;
  const auto mine = cohort::share_rows(rows, replicas.size())[replicas.rank()];
  cohort::update(backend, replicas, model, adapter, optimizer, cohort::ClippedPolicy{}, mine);
}
