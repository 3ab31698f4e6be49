// What the parts of the module share. Settings and results cross as JSON, and arrays as views.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <string>
#include <utility>

#include "cohort/advantage/group.hpp"
#include "cohort/loss/any_loss.hpp"
#include "cohort/text/json.hpp"

namespace cohort::python {

namespace nb = nanobind;
using Path = std::filesystem::path;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

template <class T>
using Array = nb::ndarray<T, nb::c_contig, nb::device::cpu>;

inline std::string text_of(const OrderedJson& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline OrderedJson json_of(const std::string& text) {
  return parse_json<OrderedJson>(text, "the argument");
}

/// A NumPy array of its own, which Python may keep.
template <class T>
nb::object copy_to_numpy(View<const T> values) {
  return nb::ndarray<nb::numpy, const T>(values.data(), {static_cast<std::size_t>(values.size())})
      .cast(nb::rv_policy::copy);
}

/// A Python function that any thread may hold, copy and drop. To call it takes the GIL.
using Function = std::shared_ptr<const nb::object>;

inline Function hold(nb::object function) {
  return {new nb::object(std::move(function)), [](nb::object* own) {
            if (nb::is_alive()) {
              const nb::gil_scoped_acquire gil;
              delete own;
            }
          }};
}

/// From an object whose keys are those of `LossOptions`, with stages by name.
LossOptions loss_options_of(const OrderedJson& given);

/// Python's function gets the batch's arrays by name, and gives each token's loss and its slope.
AnyLoss python_loss(const Function& function);

/// Python's function gets a group's rewards, and gives their advantages.
struct PythonEstimator {
  Function function;

  void operator()(const Group& group, View<double> out) const;
};

void bind_arrays(nb::module_& module);
void bind_text(nb::module_& module);
void bind_trainer(nb::module_& module);
void bind_engine(nb::module_& module);

}  // namespace cohort::python
