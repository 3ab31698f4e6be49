// Counters and gauges, in Prometheus's text format.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "service/common.hpp"

namespace cohort::server {

/// A name that ends in "_total" is a counter. `labels` is like `model="a",kind="b"`.
class Metrics {
 public:
  void add(const std::string& name, const std::string& labels, double amount) {
    const std::lock_guard lock(mutex_);
    values_[name][labels] += amount;
  }

  void set(const std::string& name, const std::string& labels, double value) {
    const std::lock_guard lock(mutex_);
    values_[name][labels] = value;
  }

  static std::string label(std::string_view name, const std::string& value) {
    return concat(name, '=', Json(value).dump(-1, ' ', false, Json::error_handler_t::replace));
  }

  std::string text() {
    const std::lock_guard lock(mutex_);
    std::string text;
    for (const auto& [name, series] : values_) {
      text += concat("# TYPE ", name, name.ends_with("_total") ? " counter\n" : " gauge\n");
      for (const auto& [labels, value] : series) {
        text += concat(name, labels.empty() ? "" : concat('{', labels, '}'), ' ', value, '\n');
      }
    }
    return text;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<std::string, double>> values_;
};

}  // namespace cohort::server
