// Makes routes of the description's operations.
#pragma once

#include "api/description.hpp"
#include "http/router.hpp"
#include "service/service.hpp"

namespace cohort::server {

/// A request that fits its operation's description.
struct Call {
  Service& service;
  const HttpRequest& request;
  Json body{};                         ///< with the query's values, and all defaults
  std::shared_ptr<Session> session{};  ///< if the operation has one

  Tenant& tenant() const { return *request.tenant; }

  /// The model that the path names.
  BaseModel& model() const;

  /// The body with the keys of tools and of their arguments as they were sent, as a model sees
  /// them.
  OrderedJson in_order() const;

  /// For long work: throws once nobody waits for it.
  void check_wanted() const;
};

/// A served model, by a name that may start with ms:// or hf://.
BaseModel& model_named(Service&, const std::string& name);

/// Reads twinkle://RUN/KIND/NAME, or the same with tinker://.
CheckpointId parse_checkpoint_path(const std::string& path);
std::string twinkle_path(const CheckpointId&);

class Api {
 public:
  /// The routes that the router has already are Tinker's, which are not described.
  Api(Service&, Router&);

  /// Adds the routes of the operation called `name` in api.yaml.
  void respond(const std::string& name, std::function<HttpResponse(Call&)>);

  /// The same, for a reply in JSON. Null stands for {"status": "ok"}.
  void serve(const std::string& name, std::function<Json(Call&)>);

  /// Throws unless the routes and the description agree.
  void check() const;

 private:
  Service& service_;
  Router& router_;
  const std::size_t undescribed_;
};

/// The schema of an operation's body.
const Json& body_schema(const std::string& name);

/// A reply that keeps the order of its keys.
HttpResponse ordered_response(const OrderedJson&);

/// An error in OpenAI's form.
Json openai_error(const Failure&);

}  // namespace cohort::server
