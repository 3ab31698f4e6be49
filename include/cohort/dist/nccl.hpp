// A Communicator over NCCL, for values that lie on GPUs.
#pragma once

#include <unistd.h>

#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "cohort/dist/communicator.hpp"
#include "cohort/dist/nccl_library.hpp"

namespace cohort {

/// Calls are queued on the backend's stream. NCCL orders a sum by the value's place
/// in the message, so with more than two ranks its last bit may depend on what is sent with it.
class Nccl {
  using Library = detail::NcclLibrary;

 public:
  using space = Device;

  /// Loads NCCL, and joins the ranks of `hosts`, such as an `Mpi`, each with its backend's device.
  /// No two may have the same one. Every rank must call it. `backend.stream()` makes the device
  /// current and gives the stream, as `Cuda`'s does.
  template <Backend B, Communicator C>
  Nccl(B backend, const C& hosts)
      : rank_(hosts.rank()),
        size_(hosts.size()),
        stream_([backend]() mutable { return backend.stream(); }) {
    static_assert(std::is_same_v<typename C::space, Host>, "NCCL's ranks first meet on the host");
    if constexpr (requires { backend.share_with(backend.device()); }) {
      share_within_process(backend, hosts);
    }
    stream_();
    Library::UniqueId id{};
    if (rank_ == 0) {
      check(nccl_.unique_id(&id), "ncclGetUniqueId");
    }
    hosts.broadcast(raw_bytes(View<Library::UniqueId>(&id, 1)));
    Library::Group made = nullptr;
    check(nccl_.join(&made, size_, id, rank_), "ncclCommInitRank");
    // Destroying waits for the calls under way, which after a failure may never end.
    handle_.reset(made, [nccl = nccl_](Library::Group handle) {
      (std::uncaught_exceptions() > 0 ? nccl.abort : nccl.destroy)(handle);
    });
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  void all_reduce(View<float> values) const { sum(values, Library::kFloat); }
  void all_reduce(View<double> values) const { sum(values, Library::kDouble); }

  void all_gather(View<std::byte> bytes) const {
    require(bytes.size() % size_ == 0, "all_gather: ", bytes.size(), " bytes are not ", size_,
            " equal pieces");
    const std::size_t piece = bytes.size() / size_;
    queued(nccl_.all_gather(bytes.data() + rank_ * piece, bytes.data(), piece, Library::kUint8,
                            handle_.get(), stream_()),
           "ncclAllGather");
  }

  void broadcast(View<std::byte> bytes) const {
    queued(nccl_.broadcast(bytes.data(), bytes.data(), bytes.size(), Library::kUint8, 0,
                           handle_.get(), stream_()),
           "ncclBroadcast");
  }

 private:
  // Containers can have the same name and process id, but seldom a library at the same address.
  struct Process {
    std::array<char, 64> machine{};
    Index id = 0;
    const void* library = nullptr;

    bool operator==(const Process&) const = default;
  };

  // Between threads of one process, NCCL reads and writes the other ranks' buffers directly.
  template <class B, class C>
  void share_within_process(B& backend, const C& hosts) const {
    Process own{.id = getpid(), .library = nccl_.address()};
    gethostname(own.machine.data(), own.machine.size());
    const std::vector<Process> processes = cohort::all_gather(backend, hosts, own);
    const std::vector<int> devices = cohort::all_gather(backend, hosts, int{backend.device()});
    for (int rank = 0; rank < size_; ++rank) {
      if (rank != rank_ && processes[rank] == own) {
        backend.share_with(devices[rank]);
      }
    }
  }

  template <class T>
  void sum(View<T> values, int type) const {
    queued(nccl_.all_reduce(values.data(), values.data(), values.size(), type, Library::kSum,
                            handle_.get(), stream_()),
           "ncclAllReduce");
  }

  void check(int status, const char* call) const {
    if (status != Library::kSuccess) {
      fail<Error>(call, " failed on rank ", rank_, ": ", nccl_.error_string(status), ": ",
                  nccl_.last_error(handle_.get()));
    }
  }

  // A fault of the network shows only after the call that met it has returned.
  void queued(int status, const char* call) const {
    check(status, call);
    check(nccl_.async_error(handle_.get(), &status), "ncclCommGetAsyncError");
    check(status, "an earlier NCCL call");
  }

  Library nccl_;
  int rank_;
  int size_;
  std::function<Library::Stream()> stream_;
  std::shared_ptr<void> handle_;
};

}  // namespace cohort
