// The processes that mpirun or Slurm started. Rank 0 runs the program, and the others follow its
// calls.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ranks/grid.hpp"

namespace cohort::ranks {

struct Program {
  const char* name = "";           ///< starts each message
  const char* memory_advice = "";  ///< what to try when memory runs out
};

/// Runs `work` on rank 0 and returns its status; other ranks follow until it has ended, and return
/// 0. A process that no launcher started is rank 0 of 1, and never touches MPI. An error becomes a
/// line on standard error, and status 2 for an InputError or else 1.
int run_job(const Program& program, const std::function<int()>& work);

/// How many ranks the job has.
int job_size();

/// How many of them are on this machine.
int local_ranks();

/// Refuses a `tensor_parallel` that does not divide the ranks.
void check_grid(Index tensor_parallel);

/// Only within a call, so that every rank makes it.
Grid<> make_grid(Index tensor_parallel);

/// 0 threads means this rank's share of the machine's cores.
int threads_for(int threads);

/// What a rank does for a call: it has an object's place and packed arguments, and packs a result.
using Routine = std::string (*)(std::shared_ptr<void>& object, std::string_view arguments);

/// Makes a routine known under a name, which it returns. It is called before `main`.
const char* enrol(const char* name, Routine routine);

/// From any thread of rank 0: runs a routine on all ranks, and gives each one's result. An
/// InputError on any rank is thrown here. Any other failure ends the job, since the ranks may be
/// out of step.
std::vector<std::string> call_all(const char* routine, Index object, std::string_view arguments);

/// Throws the error again, as one that ends a job of several ranks. It is for a fault of this rank
/// alone, after which the others would wait for it.
[[noreturn]] void end_job_if_shared(const InputError& error);

/// What the routines have put in an object's place on this rank.
void* own_object(Index object);

}  // namespace cohort::ranks
