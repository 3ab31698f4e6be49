// Reads and writes adapters in PEFT's format.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/io/peft_config.hpp"
#include "cohort/io/tensor.hpp"
#include "cohort/lora/adapter.hpp"

namespace cohort {
namespace detail {

inline constexpr std::string_view kPeftConfig = "adapter_config.json";
inline constexpr std::string_view kPeftWeights = "adapter_model.safetensors";

/// Calls `f(name, matrix)` for each A and B among `values`, viewed in PEFT's orientation.
template <class T, class F>
void for_each_peft_tensor(const LoraLayout& layout, View<T> values, const F& f) {
  for (const LoraPlace& place : layout.places) {
    if (place.offset >= 0) {
      const std::string stem = "base_model.model." + module_name(place.site);
      const LoraPair<T> pair = layout.pair(values, place.site);
      f(stem + ".lora_A.weight", pair.a.transposed());
      f(stem + ".lora_B.weight", pair.b.transposed());
    }
  }
}

/// Writes values that are laid out as an adapter's parameters.
template <class T>
void write_peft_tensors(const std::filesystem::path& path, const LoraLayout& layout,
                        const std::vector<T>& values) {
  std::vector<SafetensorsEntry> entries;
  for_each_peft_tensor(layout, view(values), [&](std::string name, MatrixView<const T> matrix) {
    entries.push_back(safetensors_entry(std::move(name), {matrix.rows, matrix.columns}, [matrix] {
      std::vector<T> dense(matrix.rows * matrix.columns);
      for (Index i = 0; i < std::ssize(dense); ++i) {
        dense[i] = matrix(i / matrix.columns, i % matrix.columns);
      }
      return dense;
    }));
  });
  write_safetensors(path, std::move(entries), {{"format", "pt"}});
}

/// PEFT saves the base's head beside an adapter on the head, and would load it over the model's.
template <Backend B, class T>
void check_saved_head(B& backend, const Model<T>& model, const Safetensors& file,
                      const std::string& name) {
  const ModelConfig& config = model.config();
  const auto saved = widen<T>(read_tensor(file, name, {config.vocabulary, config.hidden}));
  std::vector<Token> ids(config.vocabulary);
  std::iota(ids.begin(), ids.end(), 0);
  const Buffer<Token> tokens = upload(backend, ids);
  Matrix<T> own(backend, config.vocabulary, config.hidden);
  weights_of(model).projections.back().weight.visit([&]<class W>(WeightView<W> weights) {
    run(backend, ops::Embed<T, W>{weights, view(tokens), own.view()});
  });
  require(download(backend, own.flat()) == saved, file.info(name).file.string(), ": tensor '", name,
          "' differs from this model's head; the adapter was made for another base");
}

}  // namespace detail

/// Writes adapter_config.json and adapter_model.safetensors, each atomically.
template <Backend B, class T>
void save_adapter(B& backend, const Model<T>& model, const Adapter<T>& adapter,
                  const std::filesystem::path& folder) {
  layout_of(adapter).check_fits(model.config());
  const Json config = detail::write_peft_config(adapter.config(), model.config().name);
  detail::write_peft_tensors(folder / detail::kPeftWeights, layout_of(adapter),
                             download(backend, adapter.parameters()));
  detail::write_file_atomically(folder / detail::kPeftConfig,
                                config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

/// Reads a PEFT LoRA folder. The file must hold exactly the tensors that its config describes.
/// `lora_dropout`, which acts only in PEFT's training mode, is not applied.
template <Backend B, class T>
Adapter<T> load_adapter(B& backend, const Model<T>& model, const std::filesystem::path& folder) {
  const std::string what = (folder / detail::kPeftConfig).string();
  const LoraConfig config = detail::read_peft_config(detail::read_json(what), what, model.config());
  const detail::LoraLayout layout(model.config(), config);
  const Safetensors file(folder / detail::kPeftWeights);

  std::vector<T> values(layout.size);
  std::set<std::string> expected;
  detail::for_each_peft_tensor(
      layout, view(values), [&](const std::string& name, MatrixView<T>) { expected.insert(name); });
  for (const std::string& name : file.names()) {
    if (name == "base_model.model.lm_head.base_layer.weight") {
      detail::check_saved_head(backend, model, file, name);
    } else {
      detail::require(expected.contains(name), file.info(name).file.string(), ": tensor '", name,
                      "' matches no target of this model, whose names are like '",
                      *expected.begin(), "'");
    }
  }
  detail::for_each_peft_tensor(
      layout, view(values), [&](const std::string& name, MatrixView<T> to) {
        detail::check_tensor_shape(file, name, {to.rows, to.columns});
        const std::vector<double> dense = file.read<double>(name);
        for (Index i = 0; i < std::ssize(dense); ++i) {
          detail::require(std::isfinite(dense[i]), what, ": tensor '", name, "' holds ", dense[i]);
          to(i / to.columns, i % to.columns) = static_cast<T>(dense[i]);
        }
      });

  Adapter<T> adapter(backend, model, config);
  copy(backend, adapter.edit_parameters(), view(values), Direction::to_backend);
  return adapter;
}

}  // namespace cohort
