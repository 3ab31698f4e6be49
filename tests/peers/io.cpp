// Lets test_io.py call the library.
//
//     peer-io fetch ID        prints the model's folder
//     peer-io widen FROM TO   copies a folder's float tensors to a file, as they are and in double
#include <cstdio>
#include <string>
#include <vector>

#include "cohort/io/hub.hpp"
#include "cohort/io/safetensors.hpp"

namespace {

template <class T>
cohort::SafetensorsEntry read_as(const cohort::Safetensors& from, const std::string& name,
                                 const char* suffix = "") {
  return cohort::safetensors_entry(name + suffix, from.info(name).shape,
                                   [&from, name] { return from.read<T>(name); });
}

void widen(const std::string& folder, const std::string& to) {
  const auto from = cohort::Safetensors::open_folder(folder);
  std::vector<cohort::SafetensorsEntry> entries;
  for (const std::string& name : from.names()) {
    const cohort::DType dtype = from.info(name).dtype;
    if (dtype == cohort::DType::bf16) {
      entries.push_back(read_as<cohort::bf16>(from, name));
    } else if (dtype == cohort::DType::f16) {
      entries.push_back(read_as<cohort::f16>(from, name));
    } else if (dtype == cohort::DType::f32) {
      entries.push_back(read_as<float>(from, name));
    }
    if (dtype != cohort::DType::other) {
      entries.push_back(read_as<double>(from, name, ".wide"));
    }
  }
  cohort::write_safetensors(to, entries, from.metadata());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "fetch") {
    std::puts(cohort::fetch_model(words.at(1)).c_str());
  } else {
    widen(words.at(1), words.at(2));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
