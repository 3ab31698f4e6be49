// What a part of a layer tells the library: its tensors, and the values that it holds of a token.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/error.hpp"
#include "cohort/model/rotation.hpp"
#include "cohort/model/shard.hpp"

namespace cohort::detail {

/// Where a part stands, and on which rank.
struct Placement {
  Index hidden = 0;
  Index vocabulary = 0;
  Index layer = 0;
  Index layers = 1;
  Shard shard{};
};

/// The axis of a linear map that ranks share out.
enum class Split { none, outputs, inputs, experts };

/// Llama's names stand for the linear maps that do the same job in other kinds of part.
enum class Job { own, attention, mlp };

/// Whose tensor it is in transformers. A norm of nobody's has no weights.
enum class Owner { part, model, nobody };

/// One linear map of a model, which an adapter may adapt. It is a module of transformers, or a
/// piece of one's outputs. The pieces of a module share an adapter's A, and each has some of its B.
struct Site {
  std::string_view role;  // what its part calls it
  Index outputs;          // of the whole module
  Index inputs;
  bool bias = false;
  Split split = Split::none;
  Stretch own{};            // this rank's stretch of that axis
  std::string_view gguf{};  // llama.cpp's name, if it can adapt it
  Index rotated_head = 0;   // the size of a head, if RoPE rotates the outputs
  Stretch piece{};          // its outputs, unless it has them all
  std::string_view whole_gguf{};
  Owner owner = Owner::part;
  std::string_view name{};  // the ending of its module's name, by default the role
  std::string parent{};     // the rest of it; `inventories` fills in this and what follows
  Index layer = -1;         // negative for the head
  Index index = 0;          // among the model's sites; it orders an adapter's parameters
  Job job = Job::own;
  bool exact = false;      // it is small and decides much, so no mode rounds it
  bool parameter = false;  // in transformers it is no nn.Linear, and PEFT adapts its tensor

  // A stack of maps, as one tensor of [experts, outputs, inputs].
  Index experts = 0;
  bool transposed = false;   // but transformers has [experts, inputs, outputs]
  bool mxfp4 = false;        // in every mode
  bool interleaved = false;  // its outputs are a gate and an up in turn, and not all of one first

  bool is_head() const { return layer < 0; }
  bool opens_module() const { return piece.first == 0; }
  Index matrices() const { return std::max<Index>(experts, 1); }

  /// This rank's part of the weight matrix, whose rows are its outputs.
  TensorPart part() const {
    return {split == Split::outputs ? own : Stretch{0, outputs},
            split == Split::inputs ? own : Stretch{0, inputs}};
  }
};

inline std::string module_name(const Site& site) {
  return site.parent + std::string(site.name);
}

inline std::string weight_name(const Site& site) {
  return module_name(site) + (site.experts > 0 ? "" : ".weight");
}

inline std::string bias_name(const Site& site) {
  return module_name(site) + (site.experts > 0 ? "_bias" : ".bias");
}

inline std::vector<Index> weight_shape(const Site& site) {
  return site.experts > 0 ? std::vector{site.experts, site.outputs, site.inputs}
                          : std::vector{site.outputs, site.inputs};
}

inline std::vector<Index> bias_shape(const Site& site) {
  return site.experts > 0 ? std::vector{site.experts, site.outputs} : std::vector{site.outputs};
}

/// Makes sites that split their outputs the pieces of one module.
inline void join(std::span<Site> pieces, std::string_view name, std::string_view gguf) {
  Index outputs = 0;
  for (Site& site : pieces) {
    site.piece = {outputs, site.outputs};
    site.own.first += std::exchange(outputs, site.piece.end());
  }
  for (Site& site : pieces) {
    site.name = name;
    site.whole_gguf = gguf;
    site.outputs = outputs;
  }
}

struct NormSite {
  std::string_view name;
  Index width;
  Owner owner = Owner::part;
  std::string_view stored{};  // the ending of its tensor's name, unless that is name + ".weight"
  double factor = 1;          // of its weights
  bool takes_offset = true;   // the model's `norm_offset`
  double epsilon = 0;         // 0 for the model's
  std::string tensor{};       // `inventories` fills it in
};

/// Some rows of any other frozen tensor of a part. They are held as columns, in full precision.
struct TensorSite {
  std::string_view name;    // what its part calls them
  std::string_view stored;  // the ending of the tensor's name
  std::vector<Index> shape;
  Stretch rows;
  std::string tensor{};  // `inventories` fills it in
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
  std::string_view module;  // transformers' name for the part within its layer, if it has one
  std::vector<Site> sites;
  std::optional<Site> table{};  // with a row for each token id
  std::vector<NormSite> norms{};
  std::vector<TensorSite> tensors{};
  std::vector<Values> carried{};  // of a whole sequence, which each token changes
  std::vector<Values> state{};    // of each token, for later tokens; the sampler caches it
  Index window = 0;               // a token reads the state of so many, with its own; 0 for all
  Index state_from = -1;          // the earlier layer whose state it reads, if it has none
  std::vector<Values> saved{};    // of each token, for backward
  std::vector<Values> derived{};  // the same, but cheap to make again from the saved ones
  Index scratch = 0;              // further values of a token, while the part works
  RopeConfig rope{};
  Index rotated = 0;  // how many values of a head `rope` rotates

  // What its layer does around it. `inventories` fills these in.
  std::string input_norm{};  // a tensor's name, or empty
  std::string output_norm{};
  double output_scale = 1;
};

}  // namespace cohort::detail
