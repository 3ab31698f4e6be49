#include "http/router.hpp"

namespace cohort::server {
namespace {

bool matches(std::string_view pattern, std::string_view path,
             std::map<std::string, std::string>& parts) {
  const std::size_t open = pattern.find('{');
  if (open == std::string_view::npos || !path.starts_with(pattern.substr(0, open))) {
    return open == std::string_view::npos && pattern == path;
  }
  const std::size_t close = pattern.find('}');
  const bool many = pattern[close - 1] == '*';
  path.remove_prefix(open);
  for (std::size_t end = 0; end < path.size();) {
    end = std::min(path.find('/', end + 1), path.size());
    if (path[0] != '/' && matches(pattern.substr(close + 1), path.substr(end), parts)) {
      parts[std::string(pattern.substr(open + 1, close - open - (many ? 2 : 1)))] =
          path.substr(0, end);
      return true;
    }
    if (!many) {
      break;
    }
  }
  return false;
}

}  // namespace

const Route* Router::find(HttpRequest& request) const {
  for (const Route& route : routes_) {
    if (route.method == request.method && matches(route.pattern, request.path, request.parts)) {
      return &route;
    }
  }
  return nullptr;
}

std::vector<std::string> Router::methods(const std::string& path) const {
  std::vector<std::string> found;
  for (const Route& route : routes_) {
    if (std::map<std::string, std::string> parts; matches(route.pattern, path, parts)) {
      found.push_back(route.method);
    }
  }
  return found;
}

}  // namespace cohort::server
