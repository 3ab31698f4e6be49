// Gives libFuzzer the target that COHORT_FUZZ names. Without that, it lists the targets.
//
//     COHORT_FUZZ=NAME fuzz [-LIBFUZZER_FLAG...] CORPUS_FOLDER | INPUT_FILE
#include <cstdint>
#include <filesystem>

#include "cohort/core/file.hpp"
#include "fuzz/target.hpp"

namespace {

cohort::fuzz::Target chosen;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  const char* name = std::getenv("COHORT_FUZZ");
  for (const auto& targets : {cohort::fuzz::library_targets(), cohort::fuzz::server_targets()}) {
    for (const cohort::fuzz::Target& target : targets) {
      if (name == nullptr) {
        std::puts(std::string(target.name).c_str());
      } else if (target.name == name) {
        chosen = target;
      }
    }
  }
  if (name == nullptr) {
    std::exit(0);
  }
  cohort::fuzz::expect(chosen.run != nullptr, "COHORT_FUZZ must name a target");
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  int number = 0;
  for (const std::string& seed : chosen.seeds()) {
    chosen.run(seed);
    if (std::filesystem::is_directory(corpus)) {
      cohort::write_file_atomically(corpus / ("seed-" + std::to_string(++number)), seed);
    }
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen.run({reinterpret_cast<const char*>(data), size});
  } catch (const cohort::InputError& error) {
    const std::string_view message = error.what();
    cohort::fuzz::expect(!message.empty() && message.find('\n') == std::string_view::npos,
                         "an error is one line");
  }
  return 0;
}
