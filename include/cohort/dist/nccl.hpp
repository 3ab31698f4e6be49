// A Communicator over NCCL, for values that lie on GPUs.
#pragma once

#include <nccl.h>

#include <cstddef>
#include <exception>
#include <functional>
#include <memory>

#include "cohort/dist/communicator.hpp"

namespace cohort {

/// Calls are queued on the backend's stream. NCCL orders a sum by the value's place
/// in the message, so with more than two ranks its last bit may depend on what is sent with it.
class Nccl {
 public:
  using space = Device;

  /// Joins the ranks of `hosts`, such as an `Mpi`, each with its backend's device. No two may
  /// have the same one. Every rank must call it. `backend.stream()` makes the device current and
  /// gives the stream, as `Cuda`'s does.
  template <Backend B, Communicator C>
  Nccl(B backend, const C& hosts)
      : rank_(hosts.rank()),
        size_(hosts.size()),
        stream_([backend]() mutable { return backend.stream(); }) {
    static_assert(std::is_same_v<typename C::space, Host>, "NCCL's ranks first meet on the host");
    stream_();
    ncclUniqueId id{};
    if (rank_ == 0) {
      check(ncclGetUniqueId(&id), "ncclGetUniqueId");
    }
    hosts.broadcast(raw_bytes(View<ncclUniqueId>(&id, 1)));
    ncclComm_t made = nullptr;
    check(ncclCommInitRank(&made, size_, id, rank_), "ncclCommInitRank");
    // Destroying waits for the calls under way, which after a failure may never end.
    handle_.reset(made, [](ncclComm_t handle) {
      (std::uncaught_exceptions() > 0 ? ncclCommAbort : ncclCommDestroy)(handle);
    });
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  void all_reduce(View<float> values) const { sum(values, ncclFloat); }
  void all_reduce(View<double> values) const { sum(values, ncclDouble); }

  void all_gather(View<std::byte> bytes) const {
    require(bytes.size() % size_ == 0, "all_gather: ", bytes.size(), " bytes are not ", size_,
            " equal pieces");
    const std::size_t piece = bytes.size() / size_;
    queued(ncclAllGather(bytes.data() + rank_ * piece, bytes.data(), piece, ncclUint8,
                         handle_.get(), stream_()),
           "ncclAllGather");
  }

  void broadcast(View<std::byte> bytes) const {
    queued(ncclBroadcast(bytes.data(), bytes.data(), bytes.size(), ncclUint8, 0, handle_.get(),
                         stream_()),
           "ncclBroadcast");
  }

 private:
  template <class T>
  void sum(View<T> values, ncclDataType_t type) const {
    queued(ncclAllReduce(values.data(), values.data(), values.size(), type, ncclSum, handle_.get(),
                         stream_()),
           "ncclAllReduce");
  }

  void check(ncclResult_t status, const char* call) const {
    if (status != ncclSuccess) {
      fail<Error>(call, " failed on rank ", rank_, ": ", ncclGetErrorString(status), ": ",
                  ncclGetLastError(handle_.get()));
    }
  }

  // A fault of the network shows only after the call that met it has returned.
  void queued(ncclResult_t status, const char* call) const {
    check(status, call);
    check(ncclCommGetAsyncError(handle_.get(), &status), "ncclCommGetAsyncError");
    check(status, "an earlier NCCL call");
  }

  int rank_;
  int size_;
  std::function<cudaStream_t()> stream_;
  std::shared_ptr<ncclComm> handle_;
};

}  // namespace cohort
