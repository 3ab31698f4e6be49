// CUDA's statuses as errors, and the search for a driver and a device.
#pragma once

#include <cuda_runtime_api.h>

#include "cohort/core/error.hpp"

namespace cohort::detail::gpu {

inline void check(cudaError_t status, const char* call) {
  if (status != cudaSuccess) {
    fail<Error>("cuda: ", call, " failed: ", cudaGetErrorString(status), " (",
                cudaGetErrorName(status), ')');
  }
}

/// At least 1. Otherwise it throws an InputError that says what is missing.
inline int count_devices() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  require(driver != 0 && status != cudaErrorStubLibrary,
          "cuda: no NVIDIA driver was found on this machine; install one, or use the cpu backend");
  require(status != cudaErrorInsufficientDriver, "cuda: the NVIDIA driver is for CUDA ",
          driver / 1000, '.', driver % 1000 / 10, ", but this program was built with CUDA ",
          CUDART_VERSION / 1000, "; update the driver, or build with an older toolkit");
  require(status != cudaErrorNoDevice && (status != cudaSuccess || count > 0),
          "cuda: the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or use "
          "the cpu backend");
  check(status, "cudaGetDeviceCount");
  return count;
}

inline cudaDeviceProp properties_of(int device) {
  const int devices = count_devices();
  require(device >= 0 && device < devices, "cuda: device is ", device, ", but there are ", devices,
          "; give 0 to ", devices - 1);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
  return properties;
}

}  // namespace cohort::detail::gpu
