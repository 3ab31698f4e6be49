// A Communicator over MPI, for processes that mpirun or Slurm has started.
#pragma once

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "cohort/dist/communicator.hpp"

namespace cohort {
namespace detail {

inline void check_mpi(int status, const char* call) {
  if (status != MPI_SUCCESS) {
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(status, text, &length);
    fail<Error>(call, " failed: ", std::string_view(text, length));
  }
}

/// Starts MPI unless the program has, and ends what it started.
class MpiSession {
 public:
  MpiSession() {
    int started = 0;
    int ended = 0;
    check_mpi(MPI_Initialized(&started), "MPI_Initialized");
    check_mpi(MPI_Finalized(&ended), "MPI_Finalized");
    require(ended == 0, "Mpi: MPI has ended, and cannot start again; keep the first Mpi alive");
    owned_ = started == 0;
    if (owned_) {
      int level = 0;
      check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level),
                "MPI_Init_thread");
      if (level < MPI_THREAD_SERIALIZED) {
        fail<Error>("Mpi: this MPI was built without support for threads");
      }
    }
  }

  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  // MPI_Finalize waits for every rank. One that fails must leave without it, so that the launcher
  // ends the others.
  ~MpiSession() {
    if (owned_ && std::uncaught_exceptions() == 0) {
      MPI_Finalize();
    }
  }

 private:
  bool owned_ = false;
};

struct MpiGroup {
  std::shared_ptr<MpiSession> session;
  MPI_Comm handle = MPI_COMM_NULL;
  int rank = 0;
  int size = 1;
  std::tuple<std::vector<float>, std::vector<double>> scratch{};

  explicit MpiGroup(std::shared_ptr<MpiSession> started) : session(std::move(started)) {}
  MpiGroup(const MpiGroup&) = delete;
  MpiGroup& operator=(const MpiGroup&) = delete;

  ~MpiGroup() {
    int ended = 0;
    MPI_Finalized(&ended);
    if (handle != MPI_COMM_NULL && ended == 0 && std::uncaught_exceptions() == 0) {
      MPI_Comm_free(&handle);
    }
  }
};

}  // namespace detail

/// Sums are taken in order of rank, whatever their length, so a value's bits do not depend on what
/// is sent with it. A rank that waits long for the others sleeps. For one thread at a time.
class Mpi {
 public:
  using space = Host;

  /// All processes of the job, or those of your own communicator. It starts MPI if the program has
  /// not, and then the last copy ends it. Every rank must call it.
  explicit Mpi(MPI_Comm among = MPI_COMM_WORLD)
      : Mpi(std::make_shared<detail::MpiSession>(), "MPI_Comm_dup",
            [&](MPI_Comm* made) { return MPI_Comm_dup(among, made); }) {}

  int rank() const { return group_->rank; }
  int size() const { return group_->size; }

  /// The ranks that pass the same `group`, in their present order. Every rank must call it.
  Mpi split(int group) const {
    detail::check_at_least("Mpi::split: group", group, 0);
    meet();
    return {group_->session, "MPI_Comm_split",
            [&](MPI_Comm* made) { return MPI_Comm_split(group_->handle, group, rank(), made); }};
  }

  /// The ranks on this machine. Every rank must call it.
  Mpi on_this_machine() const {
    meet();
    return {group_->session, "MPI_Comm_split_type", [&](MPI_Comm* made) {
              return MPI_Comm_split_type(group_->handle, MPI_COMM_TYPE_SHARED, rank(),
                                         MPI_INFO_NULL, made);
            }};
  }

  void all_reduce(View<float> values) const { sum(values, MPI_FLOAT); }
  void all_reduce(View<double> values) const { sum(values, MPI_DOUBLE); }

  void all_gather(View<std::byte> bytes) const {
    require(bytes.size() % size() == 0 && bytes.size() / size() <= INT_MAX,
            "all_gather: ", bytes.size(), " bytes are not ", size(),
            " equal pieces of under 2 GiB");
    meet();
    detail::check_mpi(
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, bytes.data(),
                      static_cast<int>(bytes.size() / size()), MPI_BYTE, group_->handle),
        "MPI_Allgather");
  }

  void broadcast(View<std::byte> bytes) const {
    meet();
    for (Index first = 0; first < bytes.size(); first += kPiece) {
      const auto count = static_cast<int>(std::min(kPiece, bytes.size() - first));
      detail::check_mpi(MPI_Bcast(bytes.data() + first, count, MPI_BYTE, 0, group_->handle),
                        "MPI_Bcast");
    }
  }

 private:
  static constexpr Index kPiece = 1 << 20;  // values in one call

  template <class Make>
  Mpi(std::shared_ptr<detail::MpiSession> session, const char* call, const Make& make)
      : group_(std::make_shared<detail::MpiGroup>(std::move(session))) {
    detail::check_mpi(make(&group_->handle), call);
    detail::check_mpi(MPI_Comm_set_errhandler(group_->handle, MPI_ERRORS_RETURN),
                      "MPI_Comm_set_errhandler");
    detail::check_mpi(MPI_Comm_rank(group_->handle, &group_->rank), "MPI_Comm_rank");
    detail::check_mpi(MPI_Comm_size(group_->handle, &group_->size), "MPI_Comm_size");
  }

  // Waits until every rank has come. MPI's own waiting would keep a core busy.
  void meet() const {
    using Clock = std::chrono::steady_clock;
    constexpr Clock::duration kMoment = std::chrono::milliseconds(1);
    MPI_Request request = MPI_REQUEST_NULL;
    detail::check_mpi(MPI_Ibarrier(group_->handle, &request), "MPI_Ibarrier");
    for (const Clock::time_point start = Clock::now();;) {
      int done = 0;
      detail::check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0) {
        return;
      }
      if (const Clock::duration waited = Clock::now() - start; waited < kMoment) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min(waited / 32, kMoment));
      }
    }
  }

  // MPI_Allreduce picks its order by the length. Here each rank collects one slice from all, adds
  // it up and hands it round, which moves as many bytes as a ring does.
  template <class T>
  void sum(View<T> values, MPI_Datatype type) const {
    const int ranks = size();
    meet();
    for (Index first = 0; first < values.size(); first += kPiece) {
      T* piece = values.data() + first;
      const Index length = std::min(kPiece, values.size() - first);
      const auto start = [&](int owner) { return static_cast<int>(length * owner / ranks); };
      const int own = start(rank() + 1) - start(rank());
      std::vector<int> starts(ranks);
      std::vector<int> counts(ranks);
      std::vector<int> places(ranks);
      const std::vector<int> wanted(ranks, own);
      for (int other = 0; other < ranks; ++other) {
        starts[other] = start(other);
        counts[other] = start(other + 1) - start(other);
        places[other] = other * own;
      }
      std::vector<T>& shares = std::get<std::vector<T>>(group_->scratch);
      shares.resize(std::max(shares.size(), static_cast<std::size_t>(own) * ranks + 1));
      detail::check_mpi(MPI_Alltoallv(piece, counts.data(), starts.data(), type, shares.data(),
                                      wanted.data(), places.data(), type, group_->handle),
                        "MPI_Alltoallv");
      T* total = piece + start(rank());
      std::copy_n(shares.data(), own, total);
      for (int other = 1; other < ranks; ++other) {
        std::transform(total, total + own, shares.data() + places[other], total, std::plus<>());
      }
      detail::check_mpi(MPI_Allgatherv(MPI_IN_PLACE, 0, type, piece, counts.data(), starts.data(),
                                       type, group_->handle),
                        "MPI_Allgatherv");
    }
  }

  std::shared_ptr<detail::MpiGroup> group_;
};

}  // namespace cohort
