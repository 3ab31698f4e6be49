// test-gpu: checks and times the backends on a real GPU, one section in each process. ./run calls
// them all. With no GPU it exits with 77.
//
//     test-gpu SECTION [ARGUMENT]
#include <cstdio>
#include <string>
#include <vector>

#include "cohort/backend/cuda.hpp"
#include "gpu/nccl_check.hpp"
#include "gpu/overrides.hpp"
#include "gpu/sections.hpp"

namespace cohort::test {

void thrust_section(Verdict& verdict, const std::string&);  // in thrust.cu

namespace {

static_assert(has_every_kernel<Cuda>() && batch_invariant<Cuda>);

using detail::gpu::check;

void device_section(Verdict& verdict, const std::string&) {
  const cudaDeviceProp properties = detail::gpu::properties_of(0);
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  std::printf(
      "GPU: %s, compute capability %d.%d, %d multiprocessors, %.0f GiB, the first of %d; the "
      "driver is for CUDA %d.%d, and nvcc was %d.%d\n",
      properties.name, properties.major, properties.minor, properties.multiProcessorCount,
      static_cast<double>(properties.totalGlobalMem) / (1 << 30), cuda_devices(), driver / 1000,
      driver % 1000 / 10, __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__);
  Cuda cuda;
  Buffer<float> values = upload(cuda, std::vector<float>{1, 2});
  run(cuda, ops::Scale<float>{view(values), 2});
  verdict.expect(download(cuda, values) == std::vector<float>{2, 4}, "a kernel runs");
}

void memory_section(Verdict& verdict, const std::string&) {
  Cuda cuda;
  std::string message = "no error";
  try {
    cuda.allocate(static_cast<std::size_t>(cuda.device_bytes()) + (std::size_t{4} << 30));
  } catch (const Error& error) {
    message = error.what();
  }
  verdict.expect(message.find("out of memory") != std::string::npos, message);
  const std::vector<float> values{1, 2};
  verdict.expect(download(cuda, upload(cuda, values)) == values, "the backend goes on");
}

/// Another library's kernel, which takes about a tenth of a second.
__global__ void write_late(float* value) {
  for (const long long start = clock64(); clock64() - start < 200'000'000;) {
  }
  *value = 1;
}

void streams_section(Verdict& verdict, const std::string&) {
  Cuda cuda;
  const auto sees_a_write_on = [&](cudaStream_t stream, bool follows) {
    Buffer<float> value = upload(cuda, std::vector<float>{0});
    write_late<<<1, 1, 0, stream>>>(value.data());
    if (follows) {
      cuda.follow(stream);
    }
    const bool seen = download(cuda, value)[0] == 1;
    check(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
    return seen;
  };
  verdict.expect(sees_a_write_on(nullptr, false), "the backend follows the default stream");
  cudaStream_t other = nullptr;
  check(cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking), "cudaStreamCreate");
  verdict.expect(sees_a_write_on(other, true), "it follows another when it is told to");
  check(cudaStreamDestroy(other), "cudaStreamDestroy");
}

void nccl_section(Verdict& verdict, const std::string&) {
  try {
    detail::NcclLibrary();
  } catch (const Error& error) {
    throw Skipped(error.what());
  }
  // A sum of two values has only one order.
  const int devices = cuda_devices();
  verdict.at_most(concat("the gap of a model split over ", devices, " GPUs"),
                  check_nccl<Cuda>(devices), devices <= 2 ? 0 : 1e-3);
}

void step_section(Verdict& verdict, const std::string& size) {
  Cuda cuda;
  time_workload(verdict, cuda, size, cuda.device_bytes());
  std::printf("the peak of memory was %.1f GB\n", static_cast<double>(cuda.peak_bytes()) / 1e9);
}

Sections cuda_sections() {
  Sections sections = common_sections<Cuda>();
  sections.insert({{"device", device_section},
                   {"memory", memory_section},
                   {"streams", streams_section},
                   {"nccl", nccl_section},
                   {"step", step_section},
                   {"thrust", thrust_section}});
  for (auto& [name, section] : sections) {
    section = [work = section](Verdict& verdict, const std::string& argument) {
      try {
        cuda_devices();
      } catch (const InputError& error) {
        throw Skipped(error.what());
      }
      work(verdict, argument);
    };
  }
  return sections;
}

}  // namespace
}  // namespace cohort::test

int main(int count, char** arguments) {
  return cohort::test::run_section(cohort::test::cuda_sections(), count, arguments);
}
