// The layouts in which checkpoints store a stack of experts: as one tensor, which may be
// transposed; as a module for each expert; or in MXFP4.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "cohort/io/tensor.hpp"

namespace cohort::detail {

/// The transposes of row-major matrices that have so many rows and columns, one after the other.
template <class W>
std::vector<W> transposes_of(const std::vector<W>& values, Index rows, Index columns) {
  std::vector<W> out(values.size());
  for (Index first = 0; first < std::ssize(values); first += rows * columns) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        out[first + column * rows + row] = values[first + row * columns + column];
      }
    }
  }
  return out;
}

/// The file must outlive it.
class StoredExperts {
 public:
  /// Checks the shapes and the types, and reads no values.
  StoredExperts(const Safetensors& file, const Site& site) : file_(&file), site_(site) {
    const std::string name = weight_name(site);
    const auto add = [&](const std::string& own, const std::vector<Index>& shape) {
      names_.push_back(stored_name(file, own));
      check_tensor_shape(file, names_.back(), shape);
      const TensorInfo& info = file.info(names_.back());
      const std::string& type = site.mxfp4 ? "U8" : file.info(names_[0]).dtype_name;
      require(info.dtype_name == type, info.file.string(), ": tensor '", names_.back(), "' is ",
              info.dtype_name, ", but must be ", type);
    };
    const auto module = [&](Index expert, std::string_view own) {
      return concat(site.parent, "experts.", expert, '.', own, ".weight");
    };
    if (site.mxfp4) {
      require(site.inputs % Mxfp4::kBlock == 0, "MXFP4 needs a multiple of ", Mxfp4::kBlock,
              " inputs, but ", name, " has ", site.inputs);
      const Index blocks = site.inputs / Mxfp4::kBlock;
      add(name + "_blocks", {site.experts, site.outputs, blocks, Mxfp4::kBlock / 2});
      add(name + "_scales", {site.experts, site.outputs, blocks});
    } else if (!site.transposed && file.contains(stored_name(file, module(0, "down_proj")))) {
      pieces_ = name.ends_with("gate_up_proj") ? std::vector{"gate_proj", "up_proj"}
                                               : std::vector{"down_proj"};
      for (Index expert = 0; expert < site.experts; ++expert) {
        for (const char* piece : pieces_) {
          add(module(expert, piece), {site.outputs / std::ssize(pieces_), site.inputs});
        }
      }
    } else {
      add(name, site.transposed ? std::vector{site.experts, site.inputs, site.outputs}
                                : weight_shape(site));
    }
  }

  const std::vector<std::string>& names() const { return names_; }

  /// Some whole experts, as rows of [experts · outputs, inputs].
  HostTensor read(Stretch rows) const {
    const Stretch experts{rows.first / site_.outputs, rows.count / site_.outputs};
    if (site_.mxfp4) {
      return widened(rows);
    }
    if (!pieces_.empty()) {
      return joined(experts * std::ssize(pieces_));
    }
    if (!site_.transposed) {
      return read_whole_rows(names_[0], rows);
    }
    const auto turn = [&](const auto& values) {
      return HostTensor(transposes_of(values, site_.inputs, site_.outputs));
    };
    return std::visit(turn, read_whole_rows(names_[0], experts * site_.inputs));
  }

 private:
  HostTensor read_whole_rows(const std::string& name, Stretch rows) const {
    const std::vector<Index>& shape = file_->info(name).shape;
    return read_tensor(*file_, name, shape, TensorPart{rows, {0, shape.back()}});
  }

  HostTensor joined(Stretch modules) const {
    const Stretch rows{0, site_.outputs / std::ssize(pieces_)};
    HostTensor all = read_whole_rows(names_[modules.first], rows);
    const auto append = [&]<class Values>(Values& values) {
      for (Index i = modules.first + 1; i < modules.end(); ++i) {
        const auto next = std::get<Values>(read_whole_rows(names_[i], rows));
        values.insert(values.end(), next.begin(), next.end());
      }
    };
    std::visit(append, all);
    return all;
  }

  // Each is exactly a bf16.
  HostTensor widened(Stretch rows) const {
    constexpr Index kBytes = Mxfp4::kBlock / 2;
    const Stretch blocks = rows * (site_.inputs / Mxfp4::kBlock);
    const std::string codes =
        file_->read_bytes(names_[0], blocks.first * kBytes, blocks.count * kBytes);
    const std::string scales = file_->read_bytes(names_[1], blocks.first, blocks.count);
    std::vector<bf16> values(2 * codes.size());
    for (Index block = 0; block < blocks.count; ++block) {
      bf16 by_code[16];
      for (std::uint32_t code = 0; code < 16; ++code) {
        by_code[code] = bf16::nearest(Mxfp4::value(code) *
                                      Mxfp4::scale(static_cast<std::uint8_t>(scales[block])));
      }
      for (Index i = block * kBytes; i < (block + 1) * kBytes; ++i) {
        values[2 * i] = by_code[codes[i] & 15];
        values[2 * i + 1] = by_code[codes[i] >> 4 & 15];
      }
    }
    return finite(*file_, names_[1], std::move(values));
  }

  const Safetensors* file_;
  Site site_;
  std::vector<std::string> names_;
  std::vector<const char*> pieces_;  // the modules of one expert, if they are stored singly
};

/// The stacks among a model's tensors, by their names.
inline std::map<std::string, StoredExperts> stored_experts(const Safetensors& file,
                                                           const ModelConfig& config) {
  std::map<std::string, StoredExperts> stacks;
  for (const Site& site : sites_of(config)) {
    if (site.experts > 0) {
      stacks.try_emplace(weight_name(site), file, site);
    }
  }
  return stacks;
}

/// Reads parts of a model's tensors, however they are stored. The arguments must outlive it.
inline PartSource stored_parts(const Safetensors& file, const ModelConfig& config) {
  return [&file, &config, stacks = stored_experts(file, config)](
             const std::string& name, const std::vector<Index>& shape, TensorPart part) {
    const auto stack = stacks.find(name);
    return stack != stacks.end() ? stack->second.read(part.rows)
                                 : read_tensor(file, stored_name(file, config, name), shape, part);
  };
}

}  // namespace cohort::detail
