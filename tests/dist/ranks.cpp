// The program that test_ranks.py starts under mpirun.
//
//     ranks small             checks on small generated models
//     ranks split MODEL IDS   a saved model, split over the ranks, against the whole, on a prompt
//     ranks step MODEL T N A  the memory and traffic of a step: replicas of T ranks, N tokens each,
//                             and A bytes of activations
//     ranks fail              the last rank throws, while the others wait for it
//
// Rank 0 prints what it measured as JSON.
#include "cohort/dist/mpi.hpp"
//
#include <cstdio>
#include <fstream>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/strict.hpp"
#include "cohort/io/model.hpp"
#include "support/rank_checks.hpp"

namespace cohort::test {
namespace {

using Figures = std::vector<std::pair<const char*, double>>;

/// Counts the memory that is asked of it.
struct Metered : Cpu {
  struct Use {
    double now = 0;
    double peak = 0;
  };
  std::shared_ptr<Use> use = std::make_shared<Use>();

  Metered() : Cpu({.threads = 1}) {}

  Allocation allocate(std::size_t bytes) {
    const auto block = std::make_shared<Allocation>(Cpu::allocate(bytes));
    use->now += static_cast<double>(bytes);
    use->peak = std::max(use->peak, use->now);
    return {block->data(),
            [block, bytes, use = use](void*) { use->now -= static_cast<double>(bytes); }};
  }
};

/// A counter of the kernel's: a line of a file that starts with `key`.
double counter(const char* file, std::string_view key) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(key)) {
      return std::stod(line.substr(key.size()));
    }
  }
  return -1;
}

template <class F>
void expect_refusal(const F& f, std::string_view words) {
  try {
    f();
  } catch (const InputError& error) {
    return expect(std::string_view(error.what()).find(words) != std::string_view::npos,
                  "the error is: ", error.what());
  }
  expect(false, "no error said '", words, "'");
}

void check_shares() {
  const std::vector<Experience> rows = rows_in_groups(40, 100);
  const auto shares = share_rows(rows, 3);
  std::map<Label, const void*> owners;
  std::vector<Index> loads;
  Index real = 0;
  for (const std::vector<Experience>& share : shares) {
    expect(share.size() == shares[0].size(), "placeholders even out the rows");
    Index& load = loads.emplace_back();
    for (const Experience& row : share) {
      if (!row.placeholder) {
        expect(owners.emplace(row.id.task, &share).first->second == &share, "a group stays whole");
        load += row.response_length() + (row.id.run == 0 ? row.prompt_length : 0);
        ++real;
      }
    }
  }
  expect(real == std::ssize(rows), "every row is dealt once");
  expect(std::ranges::max(loads) * 100 < std::ranges::min(loads) * 104, "tokens are balanced");
  expect(share_rows({}, 2) == std::vector<std::vector<Experience>>(2), "no rows");
  expect_refusal([&] { share_rows(rows, 0); }, "at least 1");
}

void check_shards() {
  for (const auto& [heads, key_heads] : {std::pair{9, 3}, {14, 2}, {40, 8}, {5, 5}, {4, 1}}) {
    const AttentionSpec attention{.heads = heads, .key_heads = key_heads};
    const GatedMlpSpec mlp{.intermediate = 208};
    const Index group = heads / key_heads;
    for (Index ranks = 1; ranks <= heads; ++ranks) {
      Index head = 0;
      Index column = 0;
      for (Index rank = 0; rank < ranks; ++rank) {
        const auto [queries, keys] = detail::own_heads(attention, {rank, ranks});
        const detail::Stretch columns =
            detail::inventory(mlp, {.hidden = 8, .shard = {rank, ranks}}).sites[0].own;
        expect(queries.first == head && queries.count > 0 && columns.first == column &&
                   columns.count > 0 && keys.first == head / group &&
                   keys.end() == divide_up(queries.end(), group),
               "shard ", rank, " of ", ranks, " for ", heads, " heads");
        head = queries.end();
        column = columns.end();
      }
      expect(head == heads && column == mlp.intermediate, "the shards cover the block");
    }
    expect_refusal(
        [&, ranks = heads + 1] {
          detail::own_heads(attention, {0, ranks});
        },
        "cannot be split");
  }
}

// The ranks must come out of these together, and still be in step.
void check_refusals(Metered& cpu, const Mpi& ranks, const Model<>& model) {
  Adapter<> adapter = random_adapter(cpu, model, 1);
  AdamW<> optimizer;
  const auto step = [&](const std::vector<Experience>& rows) {
    return update(cpu, ranks, model, adapter, optimizer, PolicyGradient{}, rows).optimizer.applied;
  };
  const bool last = ranks.rank() == ranks.size() - 1;
  std::vector<Experience> rows = rows_in_groups(1, 100);
  rows[1].tokens[2] = last ? 5000 : 5;
  expect_refusal([&] { step(rows); }, "token id 5000");
  rows[1].prompt_length = last ? 900 : rows[1].prompt_length;
  expect_refusal([&] { step(rows); }, "row 1");
  expect(adapter.gradient().empty() && !step({}) && adapter.version() == 0, "nothing moved");
  if (ranks.size() > 1) {
    adapter.set_version(last ? 1 : 0);
    expect_refusal([&] { step(rows_in_groups(1, 100)); }, "at version 1");
  }
}

Figures small(const Mpi& ranks) {
  check_shares();
  check_shards();
  Strict device;
  check_collectives(device, ranks);
  Metered cpu;
  const Model<> model = random_model(cpu, small_config());
  check_data_parallel(cpu, ranks, model, 1e-5);
  check_refusals(cpu, ranks, model);
  double gap = check_tensor_parallel(cpu, ranks, small_config(), 1e-5);
  gap = std::max(gap, check_tensor_parallel(cpu, ranks, varied_config(), 1e-5));
  gap = std::max(gap, check_tensor_parallel(cpu, ranks, family_config(), 1e-5));
  gap = std::max(gap, check_tensor_parallel(cpu, ranks, hybrid_config(), 1e-5));
  gap = std::max(gap, check_tensor_parallel(cpu, ranks, experts_config(), 1e-5));

  // Both at once: pairs of ranks share a model.
  if (ranks.size() % 2 == 0) {
    const Mpi pair = ranks.split(ranks.rank() / 2);
    const Mpi replicas = ranks.split(ranks.rank() % 2);
    gap = std::max(gap, check_tensor_parallel(cpu, pair, small_config(), 1e-5));
    check_data_parallel(cpu, replicas, split_model(cpu, pair, small_config(), random_tensors()),
                        1e-5);
  }
  return {{"ranks", ranks.size()}, {"gap", gap}};
}

/// The Euclidean distance, over the length of the expected values.
double relative_distance(const std::vector<float>& found, const std::vector<float>& expected) {
  double distance = 0;
  double length = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    distance += std::pow(double{found.at(i)} - expected[i], 2);
    length += std::pow(expected[i], 2);
  }
  return std::sqrt(distance / length);
}

// The split model samples replies to the prompt, and then both models train on them.
Figures split(const Mpi& ranks, const std::string& name, const std::vector<Token>& prompt) {
  Metered cpu;
  const std::filesystem::path folder = fetch_model(name);
  ModelConfig config = read_model_config(folder);
  config.fingerprint = weights_fingerprint(folder, config);
  Figures figures;
  std::vector<std::vector<float>> gradients;
  std::vector<Experience> rows;
  const auto use = [&](const char* gap, const Model<>& model) {
    Adapter<> adapter = make_lora(cpu, model, with_head(4));
    const View<float> parameters = adapter.edit_parameters();
    for (Index i = 0; i < parameters.size(); ++i) {
      parameters[i] += static_cast<float>(0.02 * (RandomStream().uniform(i) - 0.5));
    }
    if (rows.empty()) {
      BatchingSampler<Metered> sampler(cpu, model);
      for (const Completion& reply : sample(sampler, {{prompt, 8, {.max_tokens = 16}, &adapter}})) {
        rows.push_back(make_experience({.run = reply.sample}, prompt, reply));
        rows.back().advantages.assign(reply.tokens.size(), reply.sample % 2 == 0 ? 1 : -1);
      }
    }
    figures.emplace_back(
        gap, accumulate_gradient(cpu, model, adapter, PolicyGradient{}, rows).logprob_gap_max);
    gradients.push_back(download(cpu, adapter.gradient()));
  };
  const auto load = [&](const char* held, const char* read, const auto& make) {
    const double before = counter("/proc/self/io", "rchar:");
    const Model<> model = make();
    const double bytes = counter("/proc/self/io", "rchar:") - before;
    figures.emplace_back(held, cpu.use->now);
    figures.emplace_back(read, bytes);
    return model;
  };
  use("gap", load("held", "read", [&] { return load_weights(cpu, ranks, folder, config); }));
  const std::vector<double> held = all_gather(cpu, ranks, figures[0].second);
  figures.emplace_back("held_most", std::ranges::max(held));
  if (ranks.rank() == 0) {
    use("gap_to_whole",
        load("held_whole", "read_whole", [&] { return load_weights(cpu, folder, config); }));
    figures.emplace_back("gradient_error", relative_error(gradients[0], gradients[1]));
    figures.emplace_back("gradient_distance", relative_distance(gradients[0], gradients[1]));
  }
  return figures;
}

// Each replica samples 8 replies to one prompt, and trains on them in one micro-batch.
Figures step(const Mpi& world, const std::string& name, int tensor_ranks, Index tokens,
             Index activation_bytes) {
  const Mpi tensor = world.split(world.rank() / tensor_ranks);
  const Mpi replicas = world.split(world.rank() % tensor_ranks);
  Metered cpu;
  const Model<> model = load_model(cpu, tensor, name);
  Adapter<> adapter = make_lora(cpu, model);
  AdamW<> optimizer;
  BatchingSampler<Metered> sampler(cpu, model, {.cache_tokens = tokens});
  const auto sent = [] { return counter("/sys/class/net/wire/statistics/tx_bytes", ""); };
  double before = 0;
  for (const Index size : {Index{32}, tokens}) {  // the first makes the optimiser's state
    before = sent();
    const std::vector<Token> prompt =
        random_tokens(RandomStream(replicas.rank()), size / 2, model.config().vocabulary);
    const SamplingOptions options{.max_tokens = size / 16, .ignore_eos = true};
    std::vector<Experience> rows;
    for (const Completion& reply : sample(sampler, {{prompt, 8, options, &adapter}})) {
      rows.push_back(make_experience({.run = reply.sample}, prompt, reply));
      rows.back().advantages.assign(reply.tokens.size(), 1);
    }
    const UpdateStats stats =
        update(cpu, replicas, model, adapter, optimizer, PolicyGradient{}, rows,
               {.micro_batch_tokens = tokens, .activation_bytes = activation_bytes});
    expect(stats.optimizer.applied && stats.logprob_gap_max == 0, "an exact step");
  }
  all_gather(cpu, world, 0);
  return {{"peak", cpu.use->peak},
          {"resident", 1024 * counter("/proc/self/status", "VmHWM:")},
          {"sent", sent() - before}};
}

void run_mode(const std::vector<std::string>& words) {
  const Mpi ranks;
  const std::string& mode = words.at(0);
  if (mode == "fail") {
    expect(ranks.rank() + 1 < ranks.size(), "on purpose");
  }
  const Figures figures =
      mode == "split"
          ? split(ranks, words.at(1), Json::parse(words.at(2)).get<std::vector<Token>>())
      : mode == "step" ? step(ranks, words.at(1), std::stoi(words.at(2)), std::stoi(words.at(3)),
                              std::stol(words.at(4)))
                       : small(ranks);
  std::string text;
  for (const auto& [key, value] : figures) {
    text += concat(text.empty() ? "" : ", ", '"', key, "\": ", value);
  }
  if (ranks.rank() == 0) {
    std::printf("{%s}\n", text.c_str());
  }
}

}  // namespace
}  // namespace cohort::test

int main(int argc, char** argv) {
  try {
    cohort::test::run_mode({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
