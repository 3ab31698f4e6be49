#include "cohort/data/load.hpp"
#include "cohort/data/loader.hpp"

int main() {
  const auto rows = cohort::load_dataset("train.csv", {.columns = {.prompt = "task"}});
  cohort::Loader loader(rows, {.batch_size = 16, .seed = 1});
  const std::vector<cohort::Row> batch = loader.next();
  const cohort::Json state = loader.state();  // for a checkpoint
  loader.restore(state);
}
