// NCCL, loaded when it is first needed. Linked in the usual way, it would stop a program from
// starting on a machine without it. What we call has not changed since version 2.13 and is declared
// here, so a build needs nothing of NCCL either.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <type_traits>

#include "cohort/core/error.hpp"

namespace cohort::detail {

class NcclLibrary {
  template <class Function>
  Function* find(const char* name) const {
    void* const symbol = dlsym(library_, name);
    if (symbol == nullptr) {
      fail<Error>("nccl: ", kFile, " has no ", name, "; install NCCL 2.13 or later");
    }
    return reinterpret_cast<Function*>(symbol);
  }

  // It stays loaded, as a linked library would.
  static void* open() {
    void* const library = dlopen(kFile, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      fail<Error>("nccl: several GPUs need NCCL, which cannot be loaded (", dlerror(),
                  "); install it, or add its folder to LD_LIBRARY_PATH, such as PyTorch's "
                  "site-packages/nvidia/nccl/lib");
    }
    return library;
  }

  void* library_ = open();

 public:
  static constexpr const char* kFile = "libnccl.so.2";

  // The values of ncclResult_t, ncclRedOp_t and ncclDataType_t that we use.
  static constexpr int kSuccess = 0;
  static constexpr int kSum = 0;
  static constexpr int kUint8 = 1;
  static constexpr int kFloat = 7;
  static constexpr int kDouble = 8;

  struct UniqueId {
    char bytes[128];
  };

  using Group = void*;   // ncclComm_t
  using Stream = void*;  // cudaStream_t

  /// The same in all threads of a process.
  const void* address() const { return library_; }

#define COHORT_NCCL(member, name, ...) \
  std::add_pointer_t<__VA_ARGS__> member = find<__VA_ARGS__>(#name)
  COHORT_NCCL(unique_id, ncclGetUniqueId, int(UniqueId*));
  COHORT_NCCL(join, ncclCommInitRank, int(Group*, int, UniqueId, int));
  COHORT_NCCL(destroy, ncclCommDestroy, int(Group));
  COHORT_NCCL(abort, ncclCommAbort, int(Group));
  COHORT_NCCL(async_error, ncclCommGetAsyncError, int(Group, int*));
  COHORT_NCCL(error_string, ncclGetErrorString, const char*(int));
  COHORT_NCCL(last_error, ncclGetLastError, const char*(Group));
  COHORT_NCCL(all_reduce, ncclAllReduce,
              int(const void*, void*, std::size_t, int, int, Group, Stream));
  COHORT_NCCL(all_gather, ncclAllGather, int(const void*, void*, std::size_t, int, Group, Stream));
  COHORT_NCCL(broadcast, ncclBroadcast,
              int(const void*, void*, std::size_t, int, int, Group, Stream));
#undef COHORT_NCCL
};

}  // namespace cohort::detail
