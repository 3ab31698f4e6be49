// Doubles some values on the GPU, or says why it cannot.
#include <cstdio>
#include <vector>

#include "cohort/backend/cuda.hpp"
#include "cohort/core/buffer.hpp"

int main() {
  try {
    cohort::Cuda cuda({.device = 0});
    cohort::Buffer<float> values = cohort::upload(cuda, std::vector<float>{1, 2});
    cohort::run(cuda, cohort::ops::Scale<float>{cohort::view(values), 2});
    std::printf("%g\n", cohort::download(cuda, values)[1]);
  } catch (const cohort::Error& error) {
    std::puts(error.what());
  }
}
