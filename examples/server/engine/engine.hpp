// A base model and its adapters, on the backend that the user chose. Arguments are plain data in
// host memory, and one thread makes every call.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cohort/optim/adamw.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "ranks/grid.hpp"

namespace cohort::server {

using AdapterId = Index;
inline constexpr AdapterId kNoAdapter = 0;

/// A sequence to score. Its fields are those of `Sequence`.
struct Datum {
  std::vector<Token> tokens{};
  Index prompt_length = 1;
  std::vector<Token> targets{};  ///< [positions, columns]; none to score the tokens that follow
  Index columns = 1;
  double temperature = 1;

  /// How many log-probs it has.
  Index cells() const {
    return targets.empty() ? std::ssize(tokens) - prompt_length : std::ssize(targets);
  }
};

struct Line {
  AdapterId adapter;
  const Datum* datum;
};

struct EngineOptions {
  ModelConfig config;
  std::filesystem::path folder;
  int threads = 0;
  Index activation_bytes = 0;
  SamplerOptions sampler;
  Index tensor_parallel = 1;
  ranks::Grid<> grid{};
};

class Engine {
 public:
  enum class With { weights, optimizer };

  virtual ~Engine() = default;

  virtual std::string description() const = 0;

  // The caller chooses each id.
  virtual void make_adapter(AdapterId, const LoraConfig&) = 0;
  virtual void copy_adapter(AdapterId from, AdapterId to) = 0;  ///< the parameters alone
  virtual void drop_adapter(AdapterId) = 0;

  /// The folder is PEFT's, with one more file for the optimiser.
  virtual void save_adapter(AdapterId, const std::filesystem::path& folder, With) = 0;

  /// Makes the adapter, or replaces all of it. After an error it is as it was.
  virtual void load_adapter(AdapterId, const std::filesystem::path& folder, With) = 0;

  /// The log-probs of all cells, line after line. `backward` takes a slope for each.
  virtual std::vector<float> forward(const std::vector<Line>&, bool for_backward) = 0;
  virtual void backward(const std::vector<float>& slopes) = 0;

  /// `end_gradient` keeps what was added since `begin_gradient`, or takes it back.
  virtual void begin_gradient(AdapterId) = 0;
  virtual void end_gradient(AdapterId, bool keep) = 0;

  virtual double gradient_norm(AdapterId) = 0;
  virtual void scale_gradient(AdapterId, double factor) = 0;
  virtual void clear_gradient(AdapterId) = 0;
  virtual OptimizerStep optimize(AdapterId, const AdamWOptions&) = 0;

  // Between ranks: an adapter that rank 0 has read, and the sum of the replicas' gradients.
  virtual ranks::AdapterState state(AdapterId) = 0;
  virtual void restore(AdapterId, const ranks::AdapterState&) = 0;
  virtual void sum_gradient(AdapterId) = 0;

  // As in BatchingSampler.
  virtual Index submit(Request<>, AdapterId) = 0;
  virtual std::vector<Completion> step() = 0;
  virtual void cancel(Index ticket) = 0;
  virtual std::vector<const Completion*> under_way() const = 0;
};

/// An engine on all the ranks of the job.
std::unique_ptr<Engine> make_engine(const std::string& backend, const EngineOptions&);

/// The memory of the backend's GPU, or 0 for a backend on the host. It refuses a backend that this
/// program or this machine lacks.
Index device_bytes(const std::string& backend);

/// This rank's own. It refuses a backend that this program lacks.
std::unique_ptr<Engine> make_local_engine(const std::string& backend, const EngineOptions&);

std::unique_ptr<Engine> make_cpu_engine(const EngineOptions&);
std::unique_ptr<Engine> make_cuda_engine(const EngineOptions&);
Index gpu_bytes();

}  // namespace cohort::server
