// What remote objects hold of their tenant's limits.
#pragma once

#include "api/api.hpp"

namespace cohort::server::native {

/// An amount that is given back when this is destroyed.
class Charge {
 public:
  static Charge objects(const Call& call) {
    Tenant& tenant = call.tenant();
    return {call.service.metrics, "cohort_remote_objects", tenant.objects, tenant.limits.objects,
            concat(tenant.limits.objects, " remote objects; close one")};
  }

  static Charge bytes(const Call& call) {
    Tenant& tenant = call.tenant();
    return {call.service.metrics, "cohort_dataset_bytes", tenant.dataset_bytes,
            tenant.limits.dataset_mb * kMegabyte,
            concat(tenant.limits.dataset_mb, " MB of datasets; close one, or use an iterable one")};
  }

  Charge(const Charge&) = delete;
  ~Charge() { change(-amount_); }

  /// Refuses to go over the limit.
  void add(Index amount) {
    if (change(amount) > limit_) {
      change(-amount);
      fail("this key is at its limit of ", refusal_);
    }
  }

 private:
  Charge(Metrics& metrics, const char* gauge, std::atomic<Index>& total, Index limit,
         std::string refusal)
      : metrics_(metrics),
        gauge_(gauge),
        total_(total),
        limit_(limit),
        refusal_(std::move(refusal)) {}

  Index change(Index amount) {
    amount_ += amount;
    metrics_.add(gauge_, "", static_cast<double>(amount));
    return total_ += amount;
  }

  Metrics& metrics_;
  const char* gauge_;
  std::atomic<Index>& total_;
  const Index limit_;
  const std::string refusal_;
  Index amount_ = 0;
};

}  // namespace cohort::server::native
