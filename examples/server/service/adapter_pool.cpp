#include "service/adapter_pool.hpp"

namespace cohort::server {
namespace {

// Parameters, gradient, its earlier state, two moments, and room for one snapshot.
constexpr Index kTrainingCopies = 6;

Index held_bytes(const Weights& weights) {
  return weights.id == kNoAdapter ? 0 : weights.bytes * (weights.trains ? kTrainingCopies : 1);
}

bool is_evictable(const Weights& weights) {
  return weights.id != kNoAdapter && !weights.trains && weights.users == 0;
}

}  // namespace

Index AdapterPool::bytes_of(const Weights& weights) const {
  return parameter_count(model_, weights.lora) * Index{sizeof(float)};
}

void AdapterPool::add(Weights& weights, const std::function<void(AdapterId)>& make) {
  weights.bytes = bytes_of(weights);
  check_limits(weights);
  make_room(weights);
  make(++last_id_);
  weights.id = last_id_;
  by_use_.push_back(&weights);
}

void AdapterPool::remove(Weights& weights) {
  by_use_.remove(&weights);
  if (weights.id != kNoAdapter) {
    engine_.drop_adapter(std::exchange(weights.id, kNoAdapter));
  }
}

bool AdapterPool::has_room(const Weights& weights) const {
  if (weights.id != kNoAdapter) {
    return true;
  }
  Index held = 0;
  bool others = false;
  for (const Weights* one : by_use_) {
    held += is_evictable(*one) ? 0 : held_bytes(*one);
    others |= !one->trains && one->users > 0;
  }
  return !others || held + bytes_of(weights) <= budget_ - lent_;
}

AdapterId AdapterPool::acquire(Weights& weights) {
  if (weights.id == kNoAdapter && !weights.files) {
    refuse(Cause::not_found, "this snapshot was given up: the key's newer ones fill its ",
           spill_limit(weights.tenant) / kMegabyte,
           " MB of disk, or it had no room there; save under a name what must stay");
  }
  by_use_.remove(&weights);
  if (weights.id == kNoAdapter) {
    add(weights, [&](AdapterId id) { engine_.load_adapter(id, weights.files->path(), {}); });
  } else {
    by_use_.push_back(&weights);
  }
  ++weights.users;
  return weights.id;
}

Index AdapterPool::lendable() const {
  Index left = budget_;
  for (const Weights* one : by_use_) {
    left -= one->trains ? held_bytes(*one) : 0;
  }
  return left;
}

void AdapterPool::lend(Index total) {
  if (total <= std::exchange(lent_, total)) {
    return;
  }
  Index excess = bytes() + lent_ - budget_;
  for (Weights* one : by_use_) {
    if (excess > 0 && is_evictable(*one) && evict(*one)) {
      excess -= one->bytes;
    }
  }
}

Index AdapterPool::bytes() const {
  Index sum = 0;
  for (const Weights* one : by_use_) {
    sum += held_bytes(*one);
  }
  return sum;
}

Index AdapterPool::count() const {
  return std::ranges::count_if(by_use_, [](const Weights* one) { return one->id != kNoAdapter; });
}

void AdapterPool::check_limits(const Weights& weights) const {
  Index owned = 0;
  for (const Weights* one : by_use_) {
    owned += one->trains && &one->tenant == &weights.tenant ? 1 : 0;
  }
  require(!weights.trains || owned < weights.tenant.limits.adapters, "this key has its limit of ",
          owned, " adapters in training; finish a session, or let one expire");
  const Index needed = weights.bytes * (weights.trains ? kTrainingCopies : 1);
  const Index left = weights.trains ? lendable() - lent_ : budget_;
  require(needed <= left, "an adapter of rank ", weights.lora.rank, " needs ",
          divide_up(needed, kMegabyte), " MB, but the server's memory budget has ",
          left / kMegabyte, " MB left; lower the rank, or ",
          weights.trains && lent_ > 0 ? "try again after the long pass that is under way"
                                      : "finish a session");
}

void AdapterPool::make_room(const Weights& newcomer) {
  const Limits& limits = newcomer.tenant.limits;
  const auto is_own = [&](const Weights* one) { return &one->tenant == &newcomer.tenant; };
  Index own = std::ranges::count_if(by_use_, [&](const Weights* one) {
    return is_own(one) && !one->trains && one->id != kNoAdapter;
  });
  Index excess =
      bytes() + newcomer.bytes * (newcomer.trains ? kTrainingCopies : 1) + lent_ - budget_;
  for (Weights* one : by_use_) {
    const bool crowded = !newcomer.trains && is_own(one) && own >= limits.snapshots_in_memory;
    if (is_evictable(*one) && (crowded || excess > 0) && evict(*one)) {
      excess -= one->bytes;
      own -= is_own(one) ? 1 : 0;
    }
  }

  const Index most = spill_limit(newcomer.tenant);
  Index disk = 0;
  for (auto place = by_use_.rbegin(); place != by_use_.rend(); ++place) {
    Weights& one = **place;
    disk += is_own(&one) && one.spilled ? one.bytes : 0;
    if (is_own(&one) && one.spilled && disk > most) {
      one.files = nullptr;
      one.spilled = false;
    }
  }
  by_use_.remove_if([](const Weights* one) { return one->id == kNoAdapter && !one->spilled; });
}

Index AdapterPool::spill_limit(const Tenant& tenant) const {
  const Index chosen = tenant.limits.snapshot_disk_mb * kMegabyte;
  return tenant.is_server() ? chosen : std::min(chosen, state_.disk().cache_limit(tenant));
}

// A snapshot that finds no room is given up, but a served adapter then stays in memory.
bool AdapterPool::evict(Weights& weights) {
  if (!weights.files && weights.bytes <= spill_limit(weights.tenant)) {
    try {
      weights.files = state_.make_scratch(weights.tenant, weights.bytes, [&](const auto& folder) {
        engine_.save_adapter(weights.id, folder);
      });
      weights.spilled = true;
    } catch (const Error& error) {
      if (dynamic_cast<const Refusal*>(&error) == nullptr && !found_no_room(error)) {
        throw;
      }
      if (weights.tenant.is_server()) {
        return false;
      }
    }
  }
  engine_.drop_adapter(std::exchange(weights.id, kNoAdapter));
  return true;
}

}  // namespace cohort::server
