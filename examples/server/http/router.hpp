// The table of routes.
#pragma once

#include <deque>

#include "http/message.hpp"

namespace cohort::server {

using Handler = std::function<HttpResponse(const HttpRequest&)>;

struct Route {
  std::string method{};
  std::string pattern{};  ///< {name} matches one part of a path, and {name*} one or more
  Handler handler{};      ///< runs on the connection's own thread, and may wait
  bool open = false;      ///< needs no key
  std::function<HttpResponse(const Failure&)> refusal = detail_response;
};

class Router {
 public:
  void add(Route route) { routes_.push_back(std::move(route)); }
  const std::deque<Route>& routes() const { return routes_; }

  /// The first route that matches, with the request's `parts` filled in; or null.
  const Route* find(HttpRequest&) const;

  /// The methods that a path has.
  std::vector<std::string> methods(const std::string& path) const;

 private:
  std::deque<Route> routes_;
};

}  // namespace cohort::server
