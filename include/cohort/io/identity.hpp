// Which weights a model has, and whether an adapter was trained on them.
#pragma once

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "cohort/io/digest.hpp"
#include "cohort/io/tensor.hpp"
#include "cohort/lora/config.hpp"

namespace cohort {

namespace detail {

template <class W>
void add_rounded(Digest& digest, const Safetensors& file, const std::string& name) {
  constexpr Index kBlock = 1 << 16;
  const Index count = file.info(name).bytes / Index{sizeof(W)};
  std::vector<W> stored;
  std::vector<bf16> rounded;
  for (Index first = 0; first < count; first += kBlock) {
    stored.resize(std::min(kBlock, count - first));
    file.read_part(name, first, view(stored));
    if constexpr (std::is_same_v<W, bf16>) {
      rounded.swap(stored);
    } else {
      rounded.resize(stored.size());
      std::transform(stored.begin(), stored.end(), rounded.begin(),
                     [](W value) { return nearest<bf16>(value); });
    }
    digest.add({reinterpret_cast<const char*>(rounded.data()), rounded.size() * sizeof(bf16)});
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
/// tensors. So it is the same however the files are sharded, and for copies in bf16 and f32.
inline std::string weights_fingerprint(const std::filesystem::path& folder,
                                       const ModelConfig& config) {
  const Safetensors file = Safetensors::open_folder(folder);

  detail::Digest digest;
  for (const auto& [name, shape] : detail::tensors_of(config)) {
    const std::string stored = detail::stored_name(file, config, name);
    const DType type = file.info(stored).dtype;
    const auto add = type == DType::bf16  ? detail::add_rounded<bf16>
                     : type == DType::f16 ? detail::add_rounded<f16>
                                          : detail::add_rounded<float>;
    if (type == DType::f64 || type == DType::other) {
      file.read<float>(stored);  // which refuses it in the loader's words
    }
    add(digest, file, stored);
  }
  return digest.finish();
}

}  // namespace cohort
