// An SGLang, vLLM or llama.cpp server, in the place of the engine's own sampler.
#pragma once

#include <utility>
#include <vector>

#include "cohort/io/remote_sampler.hpp"
#include "engine.hpp"

namespace cohort::cli {

class External final : public Sampling {
 public:
  /// `sampling` is checked at once.
  External(const ModelConfig& model, const RemoteOptions& options, const SamplingOptions& sampling)
      : sampler_(model, options) {
    sampler_.check(sampling);
  }

  /// Requests that name `adapter` are then answered under the snapshot.
  void load(const AdapterSnapshot& snapshot, const Adapter<>* adapter) {
    sampler_.load(snapshot);
    adapter_ = adapter;
  }

  Index retries() const { return sampler_.retries(); }

  const Adapter<>* adapter() const override { return adapter_; }
  Index submit(Request<> request) override { return sampler_.submit(std::move(request)); }
  std::vector<Completion> step() override { return sampler_.step(); }
  bool idle() const override { return sampler_.idle(); }
  void cancel(Index ticket) override { sampler_.cancel(ticket); }

 private:
  RemoteSampler sampler_;
  const Adapter<>* adapter_ = nullptr;
};

}  // namespace cohort::cli
