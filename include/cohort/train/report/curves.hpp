// The numbers behind a chart: a metric's points, thinned to a bounded count, and round axes.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cohort/train/report/metrics.hpp"

namespace cohort::detail {

struct CurvePoint {
  double step = 0;
  double value = 0;
  double low = 0;
  double high = 0;
};

using Curve = std::vector<CurvePoint>;

/// Each metric's points, in the order of their steps.
class Curves {
 public:
  explicit Curves(const std::vector<Json>& records) {
    constexpr double kLargest = 1e300;  // so that sums and ranges stay finite
    for (const Json& record : records) {
      const auto step = static_cast<double>(step_of(record));
      first_step_ = &record == records.data() ? step : std::min(first_step_, step);
      last_step_ = std::max(last_step_, step);
      for_each_metric(record, [&](const std::string& key, double number) {
        const double value = std::clamp(number, -kLargest, kLargest);
        by_key_[key].push_back({step, value, value, value});
      });
    }
    for (auto& [key, curve] : by_key_) {
      std::sort(curve.begin(), curve.end(), [](const CurvePoint& a, const CurvePoint& b) {
        return std::pair(a.step, a.value) < std::pair(b.step, b.value);
      });
    }
  }

  double first_step() const { return first_step_; }
  double last_step() const { return last_step_; }
  const std::map<std::string, Curve>& by_key() const { return by_key_; }

  /// Empty if no record has the key.
  std::span<const CurvePoint> operator[](const std::string& key) const {
    const auto found = by_key_.find(key);
    return found == by_key_.end() ? std::span<const CurvePoint>() : found->second;
  }

  /// The curve of `key`, between KEY_low and KEY_high at the steps that have them.
  Curve with_interval(const std::string& key) const {
    Curve curve((*this)[key].begin(), (*this)[key].end());
    const auto widen = [&](std::span<const CurvePoint> bounds) {
      for (const CurvePoint& bound : bounds) {
        const auto point = std::ranges::lower_bound(curve, bound.step, {}, &CurvePoint::step);
        if (point != curve.end() && point->step == bound.step) {
          point->low = std::min(point->low, bound.value);
          point->high = std::max(point->high, bound.value);
        }
      }
    };
    widen((*this)[key + "_low"]);
    widen((*this)[key + "_high"]);
    return curve;
  }

 private:
  std::map<std::string, Curve> by_key_;
  double first_step_ = 0;
  double last_step_ = 0;
};

/// At most `most` points. Each is the mean of a run of them, and spans the run's extremes, so that
/// a single spike still shows.
inline Curve thin(const Curve& curve, std::size_t most) {
  const std::size_t count = std::min(curve.size(), most);
  Curve thinned;
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t begin = i * curve.size() / count;
    const std::size_t end = (i + 1) * curve.size() / count;
    CurvePoint mean{.low = curve[begin].low, .high = curve[begin].high};
    for (std::size_t at = begin; at < end; ++at) {
      mean.step += curve[at].step / static_cast<double>(end - begin);
      mean.value += curve[at].value / static_cast<double>(end - begin);
      mean.low = std::min(mean.low, curve[at].low);
      mean.high = std::max(mean.high, curve[at].high);
    }
    thinned.push_back(mean);
  }
  return thinned;
}

struct ChartAxis {
  double low = 0;
  double high = 1;
  double spacing = 1;  ///< of the ticks: 1, 2 or 5 times a power of ten

  static ChartAxis of_steps(double first, double last) {
    last = std::max(last, first + 1);
    return {first, last, std::max(1.0, round_up((last - first) / 6))};
  }

  /// Runs from one tick to another. A flat curve gets room on both sides, and none below 0.
  static ChartAxis of_values(double low, double high) {
    const double size = std::max(std::abs(low), std::abs(high));
    if (size < 1e-300) {
      low = 0;
      high = 1;
    } else if (high - low < size * 1e-3) {
      low -= size / 20;
      high += size / 20;
    }
    const double spacing = round_up((high - low) / 5);
    return {std::floor(low / spacing + kSlack) * spacing,
            std::ceil(high / spacing - kSlack) * spacing, spacing};
  }

  /// 0 at `low`, and 1 at `high`.
  double share(double value) const { return (value - low) / (high - low); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (double i = std::ceil(low / spacing - kSlack); i <= high / spacing + kSlack; ++i) {
      values.push_back(i * spacing);
    }
    return values;
  }

 private:
  static constexpr double kSlack = 1e-6;

  static double round_up(double gap) {
    const double power = std::pow(10.0, std::floor(std::log10(gap)));
    const double lead = gap / power - kSlack;
    return power * (lead <= 1 ? 1 : lead <= 2 ? 2 : lead <= 5 ? 5 : 10);
  }
};

}  // namespace cohort::detail
