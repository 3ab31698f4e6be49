// Writes a model with an adapter merged into it, as a folder that transformers loads.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "cohort/io/model_folder.hpp"
#include "cohort/lora/merge.hpp"
#include "cohort/text/model_text.hpp"

namespace cohort {
namespace detail {

template <class W>
SafetensorsEntry entry_as(const TensorSource& source, const std::string& name,
                          const std::vector<Index>& shape, bool transposed) {
  const std::vector<Index> stored = transposed ? std::vector{shape[0], shape[2], shape[1]} : shape;
  return safetensors_entry(name, stored, [&source, name, shape, transposed] {
    std::vector<float> wide = widen<float>(source(name, shape));
    if (transposed) {
      wide = transposes_of(wide, shape[1], shape[2]);
    }
    std::vector<W> values(wide.size());
    std::transform(wide.begin(), wide.end(), values.begin(), nearest<W>);
    require(all_finite(values), "merge: tensor '", name,
            "' would hold values too large for its type");
    return values;
  });
}

inline void check_merged_type(DType dtype) {
  require(dtype == DType::bf16 || dtype == DType::f16 || dtype == DType::f32,
          "merge: the type must be bf16, f16 or f32");
}

/// Reads whole tensors. The arguments must outlive it.
inline TensorSource stored_tensors(const Safetensors& file, const ModelConfig& config) {
  return [parts = stored_parts(file, config)](const auto& name, const auto& shape) {
    return parts(name, shape, whole_tensor(shape));
  };
}

}  // namespace detail

/// `save_merged` for an adapter on any backend, whose `merged_tensors` is `merge`.
template <class T>
void write_merged(const std::filesystem::path& base, const Adapter<T>& adapter,
                  const std::function<TensorSource(TensorSource)>& merge,
                  const std::filesystem::path& out, DType dtype,
                  const ModelTextOptions& text_options) {
  detail::check_merged_type(dtype);
  require(!detail::is_there(out / "config.json"), out.string(),
          " already holds a model; merge into another folder");
  require(!detail::is_there(out / "adapter_config.json"), out.string(),
          " holds an adapter, which transformers would apply again; merge into another folder");
  ModelText text(base, text_options);
  const ModelConfig config = read_model_config(base);
  const ModelConfig merged = merged_config(config, adapter);
  const Safetensors file = detail::open_weights(base, config);
  const TensorSource source = merge(detail::stored_tensors(file, config));
  std::set<std::string> transposed;
  for (const detail::Site& site : detail::sites_of(config)) {
    if (site.transposed) {
      transposed.insert(detail::weight_name(site));
    }
  }

  const auto entry = dtype == DType::bf16  ? detail::entry_as<bf16>
                     : dtype == DType::f16 ? detail::entry_as<f16>
                                           : detail::entry_as<float>;
  std::vector<SafetensorsEntry> entries;
  for (const auto& [name, shape] : detail::tensors_of(merged)) {
    entries.push_back(entry(source, name, shape, transposed.contains(name)));
    entries.back().name = detail::stored_name(file, name);
  }
  for (const std::string& name : file.names()) {
    if (detail::is_idle(config, name)) {
      entries.push_back({name, file.info(name).dtype, file.info(name).shape,
                         [&file, name] { return file.read_bytes(name); }});
    }
  }
  write_safetensors(out / detail::kWeightsFile, std::move(entries), {{"format", "pt"}});
  text.save_with_model(out);
  for (const char* name : detail::kProcessorFiles) {
    if (detail::is_there(base / name)) {
      write_file_atomically(out / name, read_file(base / name));
    }
  }
  const std::vector<Token> ends = text.end_tokens();
  Json generation = detail::read_optional_object(base / "generation_config.json");
  if (ends != config.end_tokens) {
    generation["eos_token_id"] = ends;
  }
  if (!generation.empty()) {
    write_file_atomically(out / "generation_config.json", generation.dump(2) + "\n");
  }

  // The config goes last, so that an interrupted merge leaves no model.
  Json written = read_json(base / "config.json");
  const char* type = dtype == DType::bf16  ? "bfloat16"
                     : dtype == DType::f16 ? "float16"
                                           : "float32";
  const Json changes{
      {"tie_word_embeddings", merged.tied_head}, {"dtype", type}, {"torch_dtype", type}};
  written.update(changes);
  written.erase("quantization_config");
  if (config.multimodal) {
    written["text_config"].update(changes);
  }
  write_file_atomically(out / "config.json", written.dump(2) + "\n");
}

/// Merges `adapter` into the model in the folder `base`, and writes the weights, the config and the
/// tokenizer to `out`, which must hold no model yet. The default type is f32 because bf16 rounds
/// much of a small update away. `text_options` says which chat template trained the adapter; the
/// merged model has that template, and stops at its end of turn.
template <Backend B, class T>
void save_merged(B& backend, const std::filesystem::path& base, const Adapter<T>& adapter,
                 const std::filesystem::path& out, DType dtype = DType::f32,
                 const ModelTextOptions& text_options = {}) {
  const auto merge = [&](TensorSource source) {
    return merged_tensors(backend, read_model_config(base), std::move(source), adapter);
  };
  write_merged(base, adapter, merge, out, dtype, text_options);
}

}  // namespace cohort
