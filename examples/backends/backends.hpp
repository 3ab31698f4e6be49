// The engines of the trainer and the server, on the backend that the user chose and on all the
// processes that mpirun or Slurm started.
#pragma once

#include <functional>
#include <string>

#include "cohort/engine/engine.hpp"
#include "cohort/trainer/options.hpp"

namespace cohort::examples {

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

/// What makes an engine on all the ranks of the job. It refuses at once a backend that this program
/// or this machine lacks.
EngineMaker engine_by_name(const std::string& backend);

/// The memory of the backend's GPU, or 0 for a backend on the host. It refuses the same.
Index device_bytes(const std::string& backend);

/// Fills in what a run needs to know of the backend that it names, and of the job.
void set_backend(RunConfig& config);

/// Whether this machine has an NVIDIA GPU. It goes by the driver's device files, and loads nothing
/// of CUDA.
bool has_gpu();

/// For a user who has chosen no backend: says so on standard error, if it has.
void mention_gpu();

// This rank's own engines. Each source instantiates the model, so each is built only if wanted.
std::unique_ptr<Engine> make_serial_engine(const EngineOptions&);
std::unique_ptr<Engine> make_eigen_engine(const EngineOptions&);

// A program gets these from cuda.cu, or from no_cuda.cpp.
const char* cuda_lacking();  ///< what the build lacks, or null
Index gpu_bytes();           ///< it refuses what the build or the machine lacks
std::unique_ptr<Engine> make_cuda_engine(int local_rank, const EngineOptions&);

}  // namespace cohort::examples
