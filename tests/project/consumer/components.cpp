// Calls into the dependencies of each optional component, so that a missing one fails to link.
#include <cstdio>

#include "cohort/interop/dlpack.hpp"
#include "cohort/interop/eigen.hpp"
#include "cohort/io/hub.hpp"
#include "cohort/text/folder.hpp"

int main(int argc, char** argv) {
  if (argc > 1) {
    cohort::load_tokenizer(cohort::fetch_model(argv[1])).encode("text");
  }
  const Eigen::Vector3f vector(1, 2, 3);
  std::printf("%g", cohort::view(vector)[2]);
  return 0;
}
