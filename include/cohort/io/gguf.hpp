// Writes GGUF files for llama.cpp and Ollama: a model with an adapter merged in, or the adapter.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cohort/io/gguf/adapter.hpp"
#include "cohort/io/gguf/description.hpp"
#include "cohort/io/gguf/modelfile.hpp"
#include "cohort/io/gguf/vocabulary.hpp"
#include "cohort/io/gguf/weights.hpp"
#include "cohort/io/merge.hpp"

namespace cohort {

struct GgufOptions {
  DType dtype = DType::f32;  ///< of the matrices; or f16 or bf16, which round a small update
  ModelTextOptions text{};   ///< which chat template trained the adapter
  Index context = 0;         ///< as `set_context` takes it; LongRoPE's factors depend on it
};

/// `save_merged_gguf` for an adapter on any backend, whose `merged_tensors` is `merge`.
template <class T>
std::vector<std::string> write_merged_gguf(const std::filesystem::path& base,
                                           const Adapter<T>& adapter,
                                           const std::function<TensorSource(TensorSource)>& merge,
                                           const std::filesystem::path& file,
                                           const GgufOptions& options) {
  detail::check_merged_type(options.dtype);
  ModelConfig config = read_model_config(base);
  set_context(config, options.context);
  const ModelConfig merged = merged_config(config, adapter);
  detail::GgufPlan plan;
  detail::GgufDescriber::describe(merged, plan);
  const DType dtype = options.dtype;
  plan.metadata.add("general.type", "model");
  plan.metadata.add("general.file_type", dtype == DType::f32 ? 0 : dtype == DType::f16 ? 1 : 32);
  ModelText text(base, options.text);
  detail::GgufVocabulary::describe(text, config.vocabulary, plan);
  const Safetensors weights = detail::open_weights(base, config);
  detail::GgufWeights::list(merged, merge(detail::stored_tensors(weights, config)), dtype, plan);
  detail::write_gguf(file, plan.metadata, plan.tensors);
  detail::write_modelfile(text, file, plan.warnings);
  return plan.warnings;
}

/// Merges `adapter` into the model in the folder `base`, and replaces `file` atomically with the
/// weights, the tokenizer, the chat template and the end tokens. It holds one tensor at a time.
/// Beside it goes FILE.Modelfile, with the template as Ollama needs it.
/// A model or a tokenizer that llama.cpp would compute otherwise is refused. Where llama.cpp
/// differs only on some texts, the result has a line for the user that says on which.
template <Backend B, class T>
[[nodiscard]] std::vector<std::string> save_merged_gguf(B& backend,
                                                        const std::filesystem::path& base,
                                                        const Adapter<T>& adapter,
                                                        const std::filesystem::path& file,
                                                        const GgufOptions& options = {}) {
  const auto merge = [&](TensorSource source) {
    return merged_tensors(backend, read_model_config(base), std::move(source), adapter);
  };
  return write_merged_gguf(base, adapter, merge, file, options);
}

}  // namespace cohort
