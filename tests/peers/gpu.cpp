// The sections of test-gpu on the emulation, to try them out without a GPU.
#include "kernels/emulated.hpp"

#include "gpu/sections.hpp"

int main(int count, char** arguments) {
  using namespace cohort::test;
  Sections sections = common_sections<Emulated>();
  sections["step"] = [](Verdict& verdict, const std::string& size) {
    Emulated gpu;
    time_workload(verdict, gpu, size, 0);
  };
  return run_section(sections, count, arguments);
}
