// Loads a model, its tokenizer and an adapter from local folders, and prints why it cannot.
#include <cohort/backend/serial.hpp>
#include <cohort/io/model_folder.hpp>
#include <cohort/io/peft.hpp>
#include <cohort/text/folder.hpp>
#include <iostream>

int main() try {
  cohort::Serial backend;
  const auto model = cohort::load_weights(backend, "model", cohort::read_model_config("model"));
  const cohort::Tokenizer tokenizer = cohort::load_tokenizer("model");
  const auto adapter = cohort::load_adapter(backend, model, "adapter");
  std::cout << tokenizer.encode("Hello").size() << ' ' << adapter.version();
  return 0;
} catch (const cohort::InputError& error) {
  std::cout << error.what();
  return 0;
}
