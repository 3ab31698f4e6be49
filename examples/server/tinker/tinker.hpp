// The Tinker API, over the service. docs/tinker.md lists its routes.
#pragma once

#include <set>

#include "http/router.hpp"
#include "service/service.hpp"
#include "tinker/arguments.hpp"
#include "tinker/ordering.hpp"
#include "tinker/records.hpp"

namespace cohort::server {

/// The routes that list, change and download what is stored.
void add_listing_routes(Service&, Router&);
void add_download_routes(Service&, Router&);

class Tinker {
 public:
  /// Adds the routes, which point to this object.
  Tinker(Service&, Router&);

  /// Call it a few times a second.
  void sweep();

  /// Fails the calls that are left, which ends every poll.
  void stop();

 private:
  /// A sampler's weights. The in-flight samplers of a model share one.
  class Target {
   public:
    Policy get() {
      const std::lock_guard lock(mutex_);
      return policy_;
    }
    void set(Policy policy) {
      const std::lock_guard lock(mutex_);
      policy_ = std::move(policy);
    }

   private:
    std::mutex mutex_;
    Policy policy_;
  };

  struct Model {
    std::shared_ptr<Trainee> trainee;
    const std::shared_ptr<Ordering> ordering = std::make_shared<Ordering>();
    const std::shared_ptr<Target> inflight = std::make_shared<Target>();
  };

  using Pending = std::shared_ptr<Future>;

  /// Reads a call, and returns what starts it.
  using Prepare =
      std::function<std::function<void()>(const std::shared_ptr<Model>&, const Pending&)>;

  // tinker.cpp
  void add_session_routes(Router&);
  HttpResponse retrieve(const HttpRequest&);
  void accept(const HttpRequest&, const std::string& id, bool awaited,
              const std::function<void(const Pending&)>& start);

  // training.cpp
  void add_training_routes(Router&);
  HttpResponse create_model(const HttpRequest&, const Json& body, bool from_checkpoint);
  HttpResponse in_order(const HttpRequest&, const std::string& model, Index seq_id, const Prepare&);
  HttpResponse in_order(const HttpRequest&, const Json& body, const Prepare&);
  HttpResponse pass(const HttpRequest&, bool forward_only);
  HttpResponse optimize(const HttpRequest&);
  HttpResponse save(const HttpRequest&, const Json& body, const std::string& kind);
  HttpResponse save_for_sampler(const HttpRequest&);
  HttpResponse load(const HttpRequest&);
  HttpResponse unload(const HttpRequest&);
  HttpResponse describe(const HttpRequest&);

  // sampling.cpp
  void add_sampling_routes(Router&);
  Policy find_policy(const Tenant&, const Json& body);
  void add_sampler(Session&, const std::string& id, const std::shared_ptr<Target>&,
                   const Json& path);
  static std::string sampler_id(const Session&, const Json& body);
  HttpResponse create_sampler(const HttpRequest&);
  HttpResponse sample(const HttpRequest&);

  Service& service_;
  Futures futures_;
  Records records_;
  std::mutex mutex_;
  std::set<std::shared_ptr<Ordering>> waiting_;  // those that may have a gap
};

}  // namespace cohort::server
