// Reads and writes adapters in PEFT's format.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cohort/core/matrix.hpp"
#include "cohort/io/model_config.hpp"
#include "cohort/io/peft_config.hpp"
#include "cohort/io/safetensors/checksum.hpp"
#include "cohort/io/tensor.hpp"
#include "cohort/lora/adapter.hpp"

namespace cohort {
namespace detail {

inline constexpr std::string_view kPeftConfig = "adapter_config.json";
inline constexpr std::string_view kPeftWeights = "adapter_model.safetensors";
inline constexpr std::string_view kPeftPrefix = "base_model.model.";

/// An A or a B in PEFT's orientation. That of a stack has the ranks of all its experts: A expert by
/// expert, and B rank by rank.
template <class T>
struct PeftMatrix {
  ops::MatrixStack<T> stack;
  Index experts;
  bool is_a;

  Index rows() const { return stack.first.rows * (is_a ? experts : 1); }
  Index columns() const { return stack.first.columns * (is_a ? 1 : experts); }

  /// In row-major order.
  T& operator[](Index i) const {
    const Index row = i / columns();
    const Index column = i % columns();
    return is_a ? stack[row / stack.first.rows](row % stack.first.rows, column)
                : stack[column % experts](row, column / experts);
  }
};

/// PEFT wraps the experts' module once for each of its tensors that it adapts, the last outermost.
inline std::string peft_stem(const LoraLayout& layout, const Site& site) {
  if (site.experts == 0) {
    return module_name(site);
  }
  const LoraPlace& next = layout.places[site.index + 1];
  return concat(site.parent, "experts",
                next.site.experts > 0 && next.offset >= 0 ? ".base_layer" : "");
}

/// Calls `f(name, PeftMatrix)` for each A and B among `values`.
template <class T, class F>
void for_each_peft_tensor(std::string_view prefix, const LoraLayout& layout, View<T> values,
                          const F& f) {
  for (const LoraPlace& place : layout.places) {
    if (place.opens_pair()) {
      const std::string stem = concat(prefix, peft_stem(layout, place.site));
      const auto [a, b] = layout.pair(values, place.site);
      const Index experts = place.site.matrices();
      f(stem + ".lora_A.weight", PeftMatrix<T>{{a.transposed(), place.pair_size()}, experts, true});
      f(stem + ".lora_B.weight",
        PeftMatrix<T>{{b.transposed(), place.pair_size()}, experts, false});
    }
  }
}

/// Adds an entry for each matrix of `values`, which are laid out as an adapter's parameters.
template <class T>
void add_peft_tensors(std::vector<SafetensorsEntry>& entries, std::string_view prefix,
                      const LoraLayout& layout, std::vector<T> values) {
  const auto kept = std::make_shared<const std::vector<T>>(std::move(values));
  for_each_peft_tensor(
      prefix, layout, view(*kept), [&](std::string name, PeftMatrix<const T> from) {
        entries.push_back(
            safetensors_entry(std::move(name), {from.rows(), from.columns()}, [kept, from] {
              std::vector<T> dense(from.rows() * from.columns());
              for (Index i = 0; i < std::ssize(dense); ++i) {
                dense[i] = from[i];
              }
              return dense;
            }));
      });
}

/// AutoModelForCausalLM loads only the text model of some multimodal checkpoints. An adapter that
/// was made so has that model's names.
inline std::string stored_peft_name(const Safetensors& file, std::string_view prefix,
                                    const std::string& name) {
  const std::string other = concat(prefix, text_name(name.substr(prefix.size())));
  return !file.contains(name) && file.contains(other) ? other : name;
}

template <class T>
void write_peft_folder(const std::filesystem::path& folder, const LoraConfig& lora,
                       const BaseRecord& base, const LoraLayout& layout, std::vector<T> values) {
  const Json config = write_peft_config(lora, layout, base);
  std::vector<SafetensorsEntry> entries;
  add_peft_tensors(entries, kPeftPrefix, layout, std::move(values));
  write_with_checksum(folder / kPeftWeights, std::move(entries),
                      {{"format", "pt"}, {kFingerprintKey, base.fingerprint}});
  write_file_atomically(folder / kPeftConfig,
                        config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

template <class T>
std::vector<T> read_peft_tensors(const Safetensors& file, std::string_view prefix,
                                 const LoraLayout& layout) {
  std::vector<T> values(layout.size);
  for_each_peft_tensor(prefix, layout, view(values), [&](const std::string& own, PeftMatrix<T> to) {
    const std::string name = stored_peft_name(file, prefix, own);
    check_tensor_shape(file, name, {to.rows(), to.columns()});
    const std::vector<double> dense = read_finite<double>(file, name);
    for (Index i = 0; i < std::ssize(dense); ++i) {
      to[i] = static_cast<T>(dense[i]);
    }
  });
  return values;
}

/// PEFT saves the base's head beside an adapter on the head, and would load it over the model's.
template <Backend B, class T>
void check_saved_head(B& backend, const Model<T>& model, const Safetensors& file,
                      const std::string& name) {
  const ModelConfig& config = model.config();
  const Frozen saved = std::visit(  // in the model's mode, which may round it
      [&](const auto& values) { return Frozen(backend, values, config.hidden, config.mode); },
      read_tensor(file, name, {config.vocabulary, config.hidden}));
  std::vector<Token> ids(config.vocabulary);
  std::iota(ids.begin(), ids.end(), 0);
  const Buffer<Token> tokens = upload(backend, ids);
  const auto values_of = [&](const Frozen& head) {
    Matrix<T> rows(backend, config.vocabulary, config.hidden);
    head.look_up(backend, view(tokens), rows.view());
    return download(backend, rows.flat());
  };
  require(values_of(weights_of(model).projections.back().weight) == values_of(saved),
          file.info(name).file.string(), ": tensor '", name,
          "' differs from this model's head; the adapter was made for another base");
}

/// PEFT also adapts modules that text never passes through, if their names fit. Training on text
/// leaves their B at zero, and then nothing is lost by leaving them out.
inline void check_untrained(const Safetensors& file, const std::string& name) {
  require(name.ends_with(".lora_A.weight") ||
              std::ranges::all_of(file.read<double>(name), [](double value) { return value == 0; }),
          file.info(name).file.string(), ": tensor '", name,
          "' was trained, but is no part of the text model; merge this adapter with PEFT");
}

}  // namespace detail

/// Writes adapter_config.json and adapter_model.safetensors, each atomically. They record the base.
template <Backend B, class T>
void save_adapter(B& backend, const Model<T>& model, const Adapter<T>& adapter,
                  const std::filesystem::path& folder) {
  layout_of(adapter).check_fits(model.config());
  detail::write_peft_folder(folder, adapter.config(), detail::base_of(model.config()),
                            layout_of(adapter), download(backend, adapter.parameters()));
}

/// The config of a PEFT LoRA folder, for a model of this config.
inline LoraConfig read_adapter_config(const ModelConfig& model,
                                      const std::filesystem::path& folder) {
  const std::string what = (folder / detail::kPeftConfig).string();
  return detail::read_peft_config(read_json<OrderedJson>(what), what, model);
}

/// The same from the fields of PEFT's `LoraConfig`. Errors start with `what`.
inline LoraConfig read_adapter_config(const ModelConfig& model, const OrderedJson& fields,
                                      const std::string& what) {
  return detail::read_peft_config(fields, what, model);
}

/// What a PEFT LoRA folder says of its base.
inline BaseRecord read_adapter_base(const std::filesystem::path& folder) {
  const std::string what = (folder / detail::kPeftConfig).string();
  const Json config = read_json(what);
  return detail::read_base(config, Safetensors(folder / detail::kPeftWeights), what);
}

/// Reads a PEFT LoRA folder. The file must hold exactly the tensors that its config describes.
/// One that records other weights than the model's is an `OtherBaseError`.
/// Its `lora_dropout` is not read: dropout is an option of an update.
template <Backend B, class T>
Adapter<T> load_adapter(B& backend, const Model<T>& model, const std::filesystem::path& folder,
                        const AdapterOptions& options = {}) {
  const LoraConfig config = read_adapter_config(model.config(), folder);
  const Safetensors file(folder / detail::kPeftWeights);
  detail::verify_checksum(file, (folder / detail::kPeftWeights).string(), false);
  detail::check_base(read_adapter_base(folder), model.config(), "the adapter " + folder.string(),
                     options);
  Adapter<T> adapter(backend, model, config);

  std::set<std::string> expected;
  detail::for_each_peft_tensor(
      detail::kPeftPrefix, layout_of(adapter), adapter.parameters(),
      [&](const std::string& name, auto) {
        expected.insert(detail::stored_peft_name(file, detail::kPeftPrefix, name));
      });
  for (const std::string& name : file.names()) {
    if (name == concat(detail::kPeftPrefix, "lm_head.base_layer.weight")) {
      detail::check_saved_head(backend, model, file, name);
    } else if (name.starts_with(detail::kPeftPrefix) &&
               detail::is_idle(model.config(), name.substr(detail::kPeftPrefix.size()))) {
      detail::check_untrained(file, name);
    } else {
      require(expected.contains(name), file.info(name).file.string(), ": tensor '", name,
              "' matches no target of this model, whose names are like '", *expected.begin(), "'");
    }
  }
  const auto values = detail::read_peft_tensors<T>(file, detail::kPeftPrefix, layout_of(adapter));
  copy(backend, adapter.edit_parameters(), view(values), Direction::to_backend);
  return adapter;
}

}  // namespace cohort
