#include "service/catalogue.hpp"

#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <set>

#include "backends/backends.hpp"
#include "cohort/backend/cpu/thread_pool.hpp"
#include "cohort/io/hub.hpp"
#include "cohort/io/identity.hpp"
#include "cohort/io/model_config.hpp"
#include "cohort/io/model_folder.hpp"
#include "cohort/text/chat/message.hpp"
#include "cohort/train/gpu_memory.hpp"
#include "service/common.hpp"

namespace cohort::server {
namespace {

std::string last_part(std::string name) {
  name.erase(name.find_last_not_of('/') + 1);
  name.erase(0, name.rfind('/') + 1);
  std::ranges::transform(name, name.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

/// A name is true if it ends as the model's id or folder does, or the folder says it is that model.
void check_name(const std::string& name, const ModelPlan& plan) {
  std::string cached = "/models--" + name + "/";
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) {
    cached.replace(cached.find('/', 1), 1, "--");
  }
  const Json file = read_json(plan.folder / "config.json");
  require(last_part(name) == last_part(plan.config.name) ||
              plan.folder.string().find(cached) != std::string::npos ||
              field<Json>(file, "_name_or_path", "config.json", {}) == name,
          "the name ", quote(name), " contradicts the model behind it, ", plan.config.name,
          "; to serve it so all the same, list the name under aliases");
}

bool has_unrecorded_runs(const ServedModel& served, Database& state) {
  Json names = served.aliases;
  names.push_back(served.name.empty() ? served.model : served.name);
  return std::ranges::any_of(
      state.query("SELECT DISTINCT base_model FROM runs WHERE base_fingerprint = ''"),
      [&](const Json& row) { return std::ranges::count(names, row["base_model"]) > 0; });
}

std::vector<Json> pins_of(const ServedModel& served, Database& state) {
  return state.query("SELECT base_commit FROM bases WHERE model = ?", {served.model});
}

std::filesystem::path fetch_base(const ServedModel& served, Database& state) {
  if (std::filesystem::is_directory(served.model)) {
    require(served.revision.empty(), served.model, " is a folder, so it has no revision ",
            quote(served.revision), "; leave that out, or give a hub id");
    return served.model;
  }
  HubOptions options{.renderer = served.renderer, .warn = [](const std::string& line) {
                       std::fprintf(stderr, "cohort-server: %s\n", line.c_str());
                     }};
  if (!served.revision.empty()) {
    options.revision = served.revision;
    return fetch_model(served.model, options);
  }
  if (is_unpinned(served, state)) {
    return fetch_model(served.model, options);
  }
  const std::vector<Json> pinned = pins_of(served, state);
  // Format 1 has no commit, but the cache knows what `main` was when it was last fetched.
  options.revision = pinned.empty() ? "main" : pinned[0]["base_commit"].get<std::string>();
  options.offline = pinned.empty();
  try {
    return fetch_model(served.model, options);
  } catch (const InputError& error) {
    fail("the state was last served with ", served.model,
         pinned.empty() ? " as the cache had it" : " at " + options.revision,
         "; set its revision to choose the weights, since these cannot be had: ", error.what());
  }
}

ModelPlan find_model(const ServedModel& served, Database& state) {
  ModelPlan plan{.names = {served.name.empty() ? served.model : served.name},
                 .folder = fetch_base(served, state),
                 .revision = served.revision,
                 .renderer = served.renderer};
  plan.config = read_model_config(plan.folder);
  plan.config.name = std::filesystem::is_directory(served.model)
                         ? std::filesystem::absolute(served.model).lexically_normal().string()
                         : served.model;
  plan.config.mode = mode_by_name(served.model_mode);
  set_context(plan.config, served.context);
  if (!served.name.empty()) {
    check_name(served.name, plan);
  }
  plan.names.insert(plan.names.end(), served.aliases.begin(), served.aliases.end());
  return plan;
}

/// The clock is read once for a state, so that a restart changes no prompt.
std::string choose_date(const std::string& given, Database& state) {
  if (given == "today") {
    state.script("CREATE TABLE IF NOT EXISTS today AS SELECT date('now') AS day");
    return state.query("SELECT day FROM today").at(0)["day"];
  }
  require(
      given.empty() || state.query("SELECT date(?, '+0 days') AS day", {given})[0]["day"] == given,
      "date is ", quote(given), "; give one such as 2026-01-31, or today");
  return given.empty() ? std::string(kDefaultDate) : given;
}

Index machine_bytes() {
  const Index physical = Index{::sysconf(_SC_PHYS_PAGES)} * ::sysconf(_SC_PAGESIZE);
  Index allowed = 0;
  return std::ifstream("/sys/fs/cgroup/memory.max") >> allowed ? std::min(allowed, physical)
                                                               : physical;
}

Batching or_else(const Batching& given, const Batching& usual) {
  const auto size = [&](Index Batching::*key) { return given.*key > 0 ? given.*key : usual.*key; };
  return {size(&Batching::micro_batch_tokens), size(&Batching::pass_tokens),
          size(&Batching::sequences), size(&Batching::cache_tokens)};
}

/// A request waits for the step that is under way, so that has just enough to keep the cores busy.
Index cpu_prefill_tokens(const Config& config) {
  const Index threads = config.threads > 0 ? config.threads : available_cores();
  return std::clamp<Index>(16 * threads * config.tensor_parallel, 64,
                           SamplerOptions().prefill_tokens);
}

/// What a pass over `tokens`, or a step that also decodes `sequences`, takes while it runs.
Index working_bytes(const ModelConfig& model, Index tensor_parallel, bool gpu, Index tokens,
                    Index sequences = 0) {
  constexpr Index kMostTokens = Index{1} << 30;
  return pass_bytes(model, {.sequence_tokens = 1,
                            .sequences = sequences,
                            .micro_batch_tokens = std::min(tokens, kMostTokens),
                            .tensor_parallel = tensor_parallel,
                            .gpu = gpu});
}

/// Gives a model on a GPU the largest batches that run in `room`. Micro-batches set the last bits
/// of gradients, so their size does not depend on the room.
void size_gpu_batches(ModelPlan& plan, const Config& config, Index room) {
  constexpr Index kMicroBatch = 2048;
  for (Index divisor = 1;; divisor *= 2) {
    const Batching usual{kMicroBatch, kGpuMicroBatchTokens / divisor, kGpuSequences / divisor,
                         kGpuCacheTokens};
    plan.batching = or_else(config.batching, usual);
    plan.sampler.prefill_tokens = kGpuPrefillTokens / divisor;
    const Index tokens = std::max(plan.batching.pass_tokens, plan.batching.micro_batch_tokens);
    const Index bytes = working_bytes(plan.config, config.tensor_parallel, true, tokens,
                                      2 * plan.batching.sequences);
    if (bytes <= room || usual.pass_tokens == kMicroBatch) {
      return;
    }
  }
}

/// Sets aside up to `room` for a sampling step and a training pass, which may be under way at once.
/// Returns how much.
Index reserve_passes(ModelPlan& plan, const Config& config, bool gpu, Index room) {
  const Index ranks = config.tensor_parallel;
  plan.passes.bytes_of = [model = plan.config, ranks, gpu](Index tokens) {
    return working_bytes(model, ranks, gpu, tokens);
  };
  const Index step =
      std::min(room, working_bytes(plan.config, ranks, gpu, plan.sampler.prefill_tokens,
                                   2 * plan.batching.sequences));
  const Index tokens = std::max(plan.batching.pass_tokens, plan.batching.micro_batch_tokens);
  plan.passes.reserved = std::min(room - step, plan.passes.bytes_of(tokens));
  return step + plan.passes.reserved;
}

}  // namespace

bool is_unpinned(const ServedModel& served, Database& state) {
  return !std::filesystem::is_directory(served.model) && pins_of(served, state).empty() &&
         !has_unrecorded_runs(served, state);
}

// What the weights leave is shared equally among the models. Of a share, the KV cache, the kept
// activations and the passes each take up to a quarter, and adapters the rest. Sizes are those on
// one rank.
std::vector<ModelPlan> plan_models(const Config& config, Database& state) {
  require(!config.models.empty(), "no model was given; pass --model a hub id or a folder");
  const std::string date = choose_date(config.date, state);
  const Index device = examples::device_bytes(config.backend);
  const Index memory = device > 0 ? device : machine_bytes() / examples::local_ranks();
  const bool gpu = device > 0;
  constexpr Batching kCpuBatching{kMicroBatchTokens, 1024, 64, 16384};
  constexpr Index kMostCpuActivations = Index{2} << 30;
  constexpr Index kLeastCacheTokens = 64;
  constexpr Index kLeastWindowSequences = 4;  // a long context may not crowd these out
  std::vector<ModelPlan> plans;
  std::set<std::string> names;
  Index weights = 0;
  Index least_share = 0;
  for (const ServedModel& served : config.models) {
    const ModelPlan& plan = plans.emplace_back(find_model(served, state));
    for (const std::string& name : plan.names) {
      require(names.insert(name).second, "the name ", quote(name), " is served twice");
    }
    weights +=
        weight_bytes(plan.config, stored_weight_bytes(plan.folder), config.tensor_parallel, gpu);
    const CacheSize cache(plan.config, config.tensor_parallel);
    least_share = std::max(least_share, 4 * cache.bytes({.max_sequences = kLeastWindowSequences,
                                                         .cache_tokens = kLeastCacheTokens}));
  }
  const Index budget = config.memory_mb > 0 ? config.memory_mb * kMegabyte : memory / 4 * 3;
  const Index least = weights + least_share * std::ssize(plans);
  require(budget >= least, "the memory budget is ", budget / kMegabyte, " MB, but the models need ",
          divide_up(least, kMegabyte), " MB at the least; raise memory_mb");

  const Index share = (budget - weights) / std::ssize(plans);
  for (std::size_t i = 0; i < plans.size(); ++i) {
    ModelPlan& plan = plans[i];
    plan.batching = or_else(config.batching, kCpuBatching);
    plan.sampler.prefill_tokens = cpu_prefill_tokens(config);
    if (gpu) {
      size_gpu_batches(plan, config, share / 4);
    }
    const Index passes = reserve_passes(plan, config, gpu, share / 4);
    const CacheSize cache(plan.config, config.tensor_parallel);
    const Index room = cache.longest(
        share / 4, {.max_sequences = std::min(plan.batching.sequences, kLeastWindowSequences)});
    require(config.models[i].context <= room, plan.names[0], ": context is ",
            config.models[i].context, ", but the memory budget has room for ", room,
            "; lower it, or raise memory_mb");
    plan.date = date;
    plan.config.context = room;
    plan.sampler.max_sequences = 2 * plan.batching.sequences;
    plan.sampler.mixed_prefill_tokens = plan.sampler.prefill_tokens / 4;
    plan.sampler.cache_tokens = plan.batching.cache_tokens;
    // A cache that grows fragments the host's memory, for which only the default leaves room.
    plan.sampler.preallocate_cache = !gpu && config.memory_mb > 0;
    plan.sampler = cache.fit(share / 4, plan.sampler, room);
    plan.activation_bytes = gpu ? share / 4 : std::min(kMostCpuActivations, share / 4);
    plan.adapter_bytes = share - passes - plan.activation_bytes - cache.bytes(plan.sampler, room);
    plan.config.fingerprint = weights_fingerprint(plan.folder, plan.config);  // for all ranks
  }
  return plans;
}

void record_base(const ModelPlan& plan, const Config& config, Database& state) {
  const ModelConfig& base = plan.config;
  // Where a model is served twice, the pin is for the entry that has no revision.
  const bool pins =
      plan.revision.empty() || std::ranges::none_of(config.models, [&](const ServedModel& served) {
        return served.model == base.name && served.revision.empty();
      });
  state.transaction([&] {
    if (pins && !std::filesystem::is_directory(base.name)) {
      state.query("INSERT OR REPLACE INTO bases VALUES (?, ?)", {base.name, base.commit});
    }
    for (const std::string& name : plan.names) {
      state.query(
          "UPDATE runs SET base_commit = ?, base_fingerprint = ? "
          "WHERE base_model = ? AND base_fingerprint = ''",
          {base.commit, base.fingerprint, name});
    }
  });
}

void check_base(const Saved& saved, const ModelConfig& model) {
  const Run& run = saved.run;
  if (run.fingerprint != model.fingerprint) {
    fail<OtherBaseError>("the checkpoint ", saved.id.text(), " was trained on other weights than ",
                         run.base_model, " has", model.commit.empty() ? "" : " at " + model.commit,
                         "; serve the model ",
                         run.commit.empty() ? "as it was then" : "with revision ", run.commit);
  }
}

}  // namespace cohort::server
