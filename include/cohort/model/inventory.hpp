// What a part of a layer tells the library: its tensors, and the values that it holds of a token.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/model/rotation.hpp"
#include "cohort/model/shard.hpp"

namespace cohort::detail {

/// The axis of a linear map that ranks share out.
enum class Split { none, outputs, inputs };

/// One linear map of a model, which an adapter may adapt.
struct Site {
  std::string_view name;  // the ending of its module's name
  Index outputs;
  Index inputs;
  bool bias = false;
  Split split = Split::none;
  Stretch own{};              // this rank's stretch of that axis
  std::string_view gguf{};    // llama.cpp's name
  Index rotated_head = 0;     // the size of a head, if RoPE rotates the outputs
  std::string_view module{};  // its part's; with the two below, `inventories` fills it in
  Index layer = -1;           // negative for the head
  Index index = 0;            // among the model's sites; it orders an adapter's parameters

  bool is_head() const { return layer < 0; }

  /// This rank's part of the weight matrix, whose rows are its outputs.
  TensorPart part() const {
    return {split == Split::outputs ? own : Stretch{0, outputs},
            split == Split::inputs ? own : Stretch{0, inputs}};
  }
};

/// So many values under a name.
struct Values {
  std::string_view name;
  Index width;
};

inline Index width_of(const std::vector<Values>& list) {
  Index width = 0;
  for (const Values& values : list) {
    width += values.width;
  }
  return width;
}

/// Loading, adapters, sharding, the caches and the memory plan know a part only by this. Widths
/// are those on one rank.
struct Inventory {
  std::string_view module;  // transformers' name for the part, within its layer
  std::vector<Site> sites;
  std::vector<Values> norms{};    // weights
  std::vector<Values> state{};    // of each token, for later tokens; the sampler caches it
  Index window = 0;               // a token reads the state of so many, with its own; 0 for all
  std::vector<Values> saved{};    // of each token, for backward
  std::vector<Values> derived{};  // the same, but cheap to make again from the saved ones
  Index scratch = 0;              // further values of a token, while the part works
  RopeConfig rope{};
  Index rotated = 0;  // how many values of a head `rope` rotates
};

/// The name that transformers gives something in a layer.
inline std::string name_in_layer(Index layer, std::string_view module, std::string_view name) {
  return concat("model.layers.", layer, '.', module, '.', name);
}

inline std::string module_name(const Site& site) {
  return site.is_head() ? std::string(site.name)
                        : name_in_layer(site.layer, site.module, site.name);
}

}  // namespace cohort::detail
