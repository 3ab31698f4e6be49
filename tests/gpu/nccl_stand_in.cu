// Stands in for libnccl.so.2, and prints each call. It is compiled against NCCL's own header, so it
// holds our declarations to theirs.
#include <nccl.h>

#include <algorithm>
#include <cstdio>
#include <iterator>

struct ncclComm {
  int rank;
};

namespace {

const char* name_of(ncclDataType_t type) {
  return type == ncclFloat    ? "float"
         : type == ncclDouble ? "double"
         : type == ncclUint8  ? "byte"
                              : "?";
}

// The test's streams are their names.
ncclResult_t note(const char* call, const void* from, void* to, size_t count, ncclDataType_t type,
                  ncclComm_t group, cudaStream_t stream) {
  std::printf("%d: %s %zu %s from +%td on %s\n", group->rank, call, count, name_of(type),
              static_cast<const char*>(from) - static_cast<char*>(to),
              reinterpret_cast<const char*>(stream));
  return count > 0 ? ncclSuccess : ncclInvalidArgument;
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  std::ranges::fill(id->internal, 'x');
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* group, int size, ncclUniqueId id, int rank) {
  *group = new ncclComm{rank};
  std::printf("%d: one of %d\n", rank, size);
  return std::ranges::count(id.internal, 'x') == std::ssize(id.internal) ? ncclSuccess
                                                                         : ncclInvalidArgument;
}

ncclResult_t ncclCommDestroy(ncclComm_t group) {
  std::printf("%d: destroyed\n", group->rank);
  delete group;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t group) {
  std::printf("%d: aborted\n", group->rank);
  delete group;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* status) {
  return *status = ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclInvalidArgument ? "invalid argument" : "?";
}

const char* ncclGetLastError(ncclComm_t) {
  return "no values";
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t group, cudaStream_t stream) {
  return note(op == ncclSum ? "sum" : "?", from, to, count, type, group, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclComm_t group, cudaStream_t stream) {
  return note("gather", from, to, count, type, group, stream);
}

ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t group, cudaStream_t stream) {
  return note(root == 0 ? "broadcast" : "?", from, to, count, type, group, stream);
}
