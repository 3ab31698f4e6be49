#include "backends/backends.hpp"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string_view>
#include <thread>

#include "cohort/backend/cpu.hpp"

#if defined(COHORT_WITH_MPI)
#include "cohort/dist/mpi.hpp"
#include "cohort/engine/cluster.hpp"
#endif

namespace cohort::examples {
namespace {

/// Set to anything, it makes a process ignore its launcher.
constexpr const char* kAlone = "COHORT_ALONE";

struct Job {
  Program program{};
  int size = 1;
  int local_rank = 0;
  int local_ranks = 1;
  std::function<std::unique_ptr<Engine>(const std::string&, const EngineOptions&)> on_all_ranks{};
} job;

std::unique_ptr<Engine> make_cpu_engine(const EngineOptions& options) {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / job.local_ranks;
  const bool shares = options.threads == 0 && job.size > 1;
  const Cpu cpu({.threads = shares ? std::clamp(share, 1, available_cores()) : options.threads});
  return make_engine(cpu, options);
}

EngineMaker on_this_rank(const std::string& backend) {
  if (backend == "cpu") {
    return make_cpu_engine;
  }
  if (backend == "cuda") {
    gpu_bytes();  // which says what is missing
    return [](const EngineOptions& options) { return make_cuda_engine(job.local_rank, options); };
  }
  require(backend == "serial" || backend == "eigen", "unknown backend '", backend,
          "'; choose one of: cpu, serial, eigen, cuda");
#if defined(COHORT_WITH_REFERENCE_ENGINES)
  return backend == "serial" ? make_serial_engine : make_eigen_engine;
#else
  fail("this program was built without the slow reference backend ", backend,
       "; run cmake with -DCOHORT_REFERENCE_ENGINES=ON and build again");
#endif
}

/// How many processes Open MPI, MPICH or srun says that it started.
int launched() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    if (const char* value = std::getenv(name); value != nullptr && std::getenv(kAlone) == nullptr) {
      return std::atoi(value);
    }
  }
  return 1;
}

int guard(const std::function<int()>& work) {
  const auto report = [](const char* cause, const char* advice, int status) {
    std::fprintf(stderr, "%s: %s%s\n", job.program.name, printable(cause).c_str(), advice);
    return status;
  };
  try {
    return work();
  } catch (const InputError& error) {
    return report(error.what(), "", 2);
  } catch (const std::bad_alloc&) {
    return report("out of memory; ", job.program.memory_advice, 1);
  } catch (const std::exception& error) {
    return report(error.what(), "", 1);
  }
}

int run_on_ranks(int processes, [[maybe_unused]] const std::function<int()>& work) {
#if defined(COHORT_WITH_MPI)
  const Mpi world;
  require(world.size() == processes, processes, " processes were started, but MPI joins ",
          world.size(),
          "; use the mpirun of the MPI that this program was built with, or srun --mpi=pmix");
  const Mpi local = world.on_this_machine();
  setenv(kAlone, "1", 1);  // for a reward or a tool that runs this program
  const auto end_job = [&](const char* cause) {
    std::fprintf(stderr, "%s: rank %d: %s\n", job.program.name, world.rank(),
                 printable(cause).c_str());
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::_Exit(1);
  };
  Cluster cluster(world, {.maker = on_this_rank, .end_job = end_job});
  job = {job.program, processes, local.rank(), local.size(),
         std::bind_front(&Cluster::make_engine, &cluster)};
  if (world.rank() > 0) {
    // A signal to the whole job is for rank 0, which needs the others while it saves and stops.
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      std::signal(signal, SIG_IGN);
    }
  }
  int status = 0;
  cluster.run([&] { status = guard(work); });
  job.on_all_ranks = nullptr;
  return status;
#else
  fail(processes, " processes were started, but this program was built without MPI; install it, ",
       "run cmake and build again, or set ", kAlone, "=1 to run each alone");
#endif
}

}  // namespace

int run_job(const Program& program, const std::function<int()>& work) {
  job.program = program;
  return guard([&] { return launched() <= 1 ? work() : run_on_ranks(launched(), work); });
}

int job_size() {
  return job.size;
}

int local_ranks() {
  return job.local_ranks;
}

void check_grid(Index tensor_parallel) {
  require(tensor_parallel >= 1 && job.size % tensor_parallel == 0, "tensor_parallel is ",
          tensor_parallel, ", which must divide the number of ranks, ", job.size,
          "; start the program with mpirun or srun");
}

EngineMaker engine_by_name(const std::string& backend) {
  const EngineMaker own = on_this_rank(backend);
  return [backend, own](const EngineOptions& options) {
    check_grid(options.tensor_parallel);
    return job.on_all_ranks ? job.on_all_ranks(backend, options) : own(options);
  };
}

Index device_bytes(const std::string& backend) {
  on_this_rank(backend);
  return backend == "cuda" ? gpu_bytes() : 0;
}

void set_backend(RunConfig& config) {
  config.make_engine = engine_by_name(config.backend);
  check_grid(config.tensor_parallel);
  config.gpu_bytes = device_bytes(config.backend);
  config.ranks = local_ranks();
  config.fast_integers = config.backend == "cpu";
}

// The driver makes a file such as /dev/nvidia0 for each GPU, and a container has only its own.
bool has_gpu() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible != nullptr && (*visible == '\0' || *visible == '-')) {
    return false;
  }
  const char* const folder = std::getenv("COHORT_DEVICE_FILES");
  constexpr std::string_view kStem = "nvidia";
  std::error_code ignored;
  for (const auto& file :
       std::filesystem::directory_iterator(folder != nullptr ? folder : "/dev", ignored)) {
    const std::string name = file.path().filename();
    if (name.starts_with(kStem) && name.find_first_of("0123456789") == kStem.size()) {
      return true;
    }
  }
  return false;
}

void mention_gpu() {
  if (has_gpu()) {
    const char* const lacking = cuda_lacking();
    std::fprintf(
        stderr, "%s: running on the CPU, but this machine has an NVIDIA GPU; %s%s\n",
        job.program.name, lacking != nullptr ? lacking : "",
        lacking != nullptr ? ", then pass --backend cuda" : "pass --backend cuda to use it");
  }
}

}  // namespace cohort::examples
