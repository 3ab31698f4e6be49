// A rank's place in the job, and an adapter in the form in which it goes from rank to rank.
#pragma once

#include <utility>
#include <vector>

#include "cohort/dist/communicator.hpp"
#include "cohort/optim/adamw.hpp"

namespace cohort::ranks {

/// Neighbouring ranks share one copy of the model, a replica. By default there is one rank.
template <class Space = Host>
struct Grid {
  using stays_home = void;

  AnyCommunicator<Space> tensor{};    ///< the ranks of this replica
  AnyCommunicator<Space> replicas{};  ///< the rank with the same shard in each replica
  int local_rank = 0;                 ///< among those on this machine
};

/// An adapter and its optimiser, on the host.
struct AdapterState {
  LoraConfig config{};
  Index version = 0;
  std::vector<float> parameters{};
  Index steps = 0;
  std::vector<float> mean{};
  std::vector<float> variance{};
};

template <Backend B>
AdapterState state_of(B& backend, const Adapter<>& adapter, const AdamWState<>& optimizer) {
  return {adapter.config(),
          adapter.version(),
          download(backend, adapter.parameters()),
          optimizer.steps,
          download(backend, optimizer.mean),
          download(backend, optimizer.variance)};
}

template <Backend B>
std::pair<Adapter<>, AdamWState<>> restored(B& backend, const Model<>& model,
                                            const AdapterState& state) {
  Adapter<> adapter = make_lora(backend, model, state.config);
  cohort::copy(backend, adapter.edit_parameters(), view(state.parameters), Direction::to_backend);
  adapter.set_version(state.version);
  return {std::move(adapter),
          AdamWState<>{state.steps, upload(backend, state.mean), upload(backend, state.variance)}};
}

}  // namespace cohort::ranks
