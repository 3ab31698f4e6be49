// cuBLAS, loaded when it is first needed. Linked in the usual way, it would add 200 MB to every run
// of a program, on any backend, and the program would not start on a machine without it.
#pragma once

#include <cublas_v2.h>
#include <dlfcn.h>

#include <cstddef>
#include <string>

#include "cohort/backend/cuda/product.hpp"

namespace cohort::detail::gpu {

/// Each function has the type of its declaration in cublas_v2.h.
class CublasLibrary {
  using GemmEx = cublasStatus_t (*)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                    int, const void*, const void*, cudaDataType, int, const void*,
                                    cudaDataType, int, const void*, void*, cudaDataType, int,
                                    cublasComputeType_t, cublasGemmAlgo_t);

  template <class Function>
  Function find(const char* name) const {
    void* symbol = dlsym(library_, name);
    if (symbol == nullptr) {
      fail<Error>("cuda: this cuBLAS has no ", name);
    }
    return reinterpret_cast<Function>(symbol);
  }

  // It stays loaded, as a linked library would.
  static void* open() {
    const std::string name = concat("libcublas.so.", CUBLAS_VER_MAJOR);
    void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      fail<Error>("cuda: cannot load cuBLAS (", dlerror(), "); add its folder to LD_LIBRARY_PATH");
    }
    return library;
  }

  void* library_ = open();

 public:
#define COHORT_CUBLAS(function) find<decltype(&function)>(#function)
  decltype(&cublasCreate_v2) create = COHORT_CUBLAS(cublasCreate_v2);
  decltype(&cublasDestroy_v2) destroy = COHORT_CUBLAS(cublasDestroy_v2);
  decltype(&cublasSetStream_v2) set_stream = COHORT_CUBLAS(cublasSetStream_v2);
  decltype(&cublasSetWorkspace_v2) set_workspace = COHORT_CUBLAS(cublasSetWorkspace_v2);
  decltype(&cublasGetStatusString) status_string = COHORT_CUBLAS(cublasGetStatusString);
#undef COHORT_CUBLAS
  // The name is overloaded. The cast compiles only if one overload has this type.
  GemmEx gemm = find<decltype(static_cast<GemmEx>(&cublasGemmEx))>("cublasGemmEx");

  void check(cublasStatus_t status, const char* call) const {
    if (status != CUBLAS_STATUS_SUCCESS) {
      fail<Error>("cuda: ", call, " failed: ", status_string(status));
    }
  }
};

class Cublas {
 public:
  /// With a workspace of its own, cuBLAS allocates nothing while a graph is captured.
  Cublas(cudaStream_t stream, void* workspace, std::size_t workspace_bytes) {
    library_.check(library_.create(&handle_), "cublasCreate");
    try {
      library_.check(library_.set_stream(handle_, stream), "cublasSetStream");
      library_.check(library_.set_workspace(handle_, workspace, workspace_bytes),
                     "cublasSetWorkspace");
    } catch (...) {
      library_.destroy(handle_);
      throw;
    }
  }

  Cublas(const Cublas&) = delete;
  Cublas& operator=(const Cublas&) = delete;
  ~Cublas() { library_.destroy(handle_); }

  void multiply(const Product& p) const {
    const float one = 1;
    const cudaDataType type = p.type == Product::Type::bfloat ? CUDA_R_16BF : CUDA_R_32F;
    const auto form = [](const Factor& f) { return f.transposed != 0 ? CUBLAS_OP_T : CUBLAS_OP_N; };
    library_.check(library_.gemm(handle_, form(p.a), form(p.b), p.m, p.n, p.k, &one, p.a.data, type,
                                 p.a.leading, p.b.data, type, p.b.leading, &p.beta, p.c, CUDA_R_32F,
                                 p.c_leading, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                   "cublasGemmEx");
  }

 private:
  CublasLibrary library_;
  cublasHandle_t handle_ = nullptr;
};

}  // namespace cohort::detail::gpu
