// Which weights a model has, and whether an adapter was trained on them.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "cohort/io/digest.hpp"
#include "cohort/io/stored_experts.hpp"
#include "cohort/lora/config.hpp"

namespace cohort {

namespace detail {

template <class W>
void add_rounded(Digest& digest, const std::vector<W>& values) {
  if constexpr (std::is_same_v<W, bf16>) {
    digest.add({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(bf16)});
  } else {
    std::vector<bf16> rounded(values.size());
    std::ranges::transform(values, rounded.begin(), [](W value) { return nearest<bf16>(value); });
    add_rounded(digest, rounded);
  }
}

template <class W>
void add_stored(Digest& digest, const Safetensors& file, const std::string& name) {
  constexpr Index kBlock = 1 << 16;
  const Index count = file.info(name).bytes / Index{sizeof(W)};
  std::vector<W> stored;
  for (Index first = 0; first < count; first += kBlock) {
    stored.resize(std::min(kBlock, count - first));
    file.read_part(name, first, view(stored));
    add_rounded(digest, stored);
  }
}

/// Only fingerprints decide: one name may stand for many weights, and many names for the same.
inline void check_base(const BaseRecord& base, const ModelConfig& model, const std::string& what,
                       const AdapterOptions& options) {
  if (!options.allow_other_base && !base.fingerprint.empty() && !model.fingerprint.empty() &&
      base.fingerprint != model.fingerprint) {
    fail<OtherBaseError>(what, " was trained on other weights than ", model.name, " has",
                         model.commit.empty() ? "" : " at " + model.commit, "; use the model ",
                         base.name, base.commit.empty() ? " as it was then" : " with revision ",
                         base.commit);
  }
}

}  // namespace detail

/// The SHA-256 of every weight in `folder`, rounded to bf16, in the alphabetical order of the
/// tensors. So it is the same however the files are sharded and the experts stored, and for copies
/// in bf16 and f32.
inline std::string weights_fingerprint(const std::filesystem::path& folder,
                                       const ModelConfig& config) {
  const Safetensors file = Safetensors::open_folder(folder);

  detail::Digest digest;
  const auto stacks = detail::stored_experts(file, config);
  for (const auto& [name, shape] : detail::tensors_of(config)) {
    if (const auto stack = stacks.find(name); stack != stacks.end()) {
      for (Index expert = 0; expert < shape[0]; ++expert) {
        std::visit([&](const auto& values) { detail::add_rounded(digest, values); },
                   stack->second.read({expert * shape[1], shape[1]}));
      }
      continue;
    }
    const std::string stored = detail::stored_name(file, config, name);
    const DType type = file.info(stored).dtype;
    const auto add = type == DType::bf16  ? detail::add_stored<bf16>
                     : type == DType::f16 ? detail::add_stored<f16>
                                          : detail::add_stored<float>;
    if (type == DType::f64 || type == DType::other) {
      file.read<float>(stored);  // which refuses it in the loader's words
    }
    add(digest, file, stored);
  }
  return digest.finish();
}

}  // namespace cohort
