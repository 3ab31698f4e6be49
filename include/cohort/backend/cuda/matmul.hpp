// The ops with frozen weights or adapters, as launches of InputKernel and ProductKernel.
#pragma once

#include <algorithm>
#include <span>
#include <variant>
#include <vector>

#include "cohort/backend/cuda/product.hpp"
#include "cohort/ops/grouped.hpp"
#include "cohort/ops/project.hpp"

namespace cohort::detail::gpu {

/// The formats that have a WeightTile.
template <class W>
concept TiledFormat = PlainFormat<W> || std::is_same_v<W, Blocks<8>> ||
    std::is_same_v<W, Blocks<4>> || std::is_same_v<W, Mxfp4>;

using LargeTiles = Tiling<128, 128, 32, 2>;
using MediumTiles = Tiling<64, 64, 64, 2>;
using SmallTiles = Tiling<32, 32, 64, 2>;

/// Each warp has columns of its own, so that a weight is decoded once.
using DecodingTiles = Tiling<64, 64, 64, 4>;

/// Takes the largest tiles that still give most multiprocessors a block.
template <bool kForward, class B, class W>
void launch_product(B& backend, const Product<W>& product) {
  const auto launch = [&]<class Tiles>(Tiles, Index least_blocks) {
    const ProductKernel<W, kForward, Tiles> kernel{product};
    const bool suits = least_blocks == 0 || (kernel.blocks() >= least_blocks &&
                                             product.rows_of_a_matrix() > Tiles::kRows / 2);
    if (suits) {
      queue_of(backend).launch(kernel);
    }
    return suits;
  };
  if constexpr (std::is_same_v<W, bf16>) {
    const Index processors = queue_of(backend).processors();
    if (launch(LargeTiles(), processors) || launch(MediumTiles(), kForward ? processors / 2 : 0)) {
      return;
    }
    if constexpr (kForward) {
      launch(SmallTiles(), 0);
    }
  } else {
    launch(DecodingTiles(), 0);
  }
}

/// An adapter's share of a product. Where its `inner` is given, `down` has no A.
struct AdapterTerm {
  DownTerm down;
  UpTerm up;
};

/// Makes room for the parts of x · A.
template <class B>
AdapterTerm term_of(B& backend, const ops::LoraBranch<float>& branch, int map,
                    std::vector<Buffer<float>>& room) {
  const int parts = side(divide_up(branch.a.rows, InputKernel::kPart));
  const int rows = side(branch.inner.rows);
  const int rank = side(branch.inner.columns);
  float* const sums = room.emplace_back(backend, Index{parts} * rows * rank).data();
  return {{branch.a.data, sums, side(branch.a.row_stride), side(branch.first), rows, rank},
          {{sums, parts, rows, rank, rank, branch.scale},
           branch.b.data,
           branch.inner.data,
           side(branch.b.row_stride),
           side(branch.inner.row_stride),
           side(branch.first),
           map}};
}

template <class W>
ProductMap<W> checked(const ProductMap<W>& map) {
  if constexpr (PlainFormat<W>) {
    require(map.weights.packing == kPacking, "cuda: these weights were packed for another backend");
  }
  side(map.weights.rows);
  side(map.weights.columns);
  return map;
}

template <class B>
bool rounds(B& backend, ops::Arithmetic arithmetic) {
  return arithmetic == ops::Arithmetic::bf16 || options_of(backend).round_activations;
}

/// Two launches. With more terms than their arguments hold, it takes some rows at a time.
template <bool kForward, class B, class W>
void multiply(B& backend, const ops::LinearInput<float>& input, ops::Arithmetic arithmetic,
              const std::vector<ProductMap<W>>& maps, std::vector<AdapterTerm> terms = {}) {
  const int rows = side(input.x.rows);
  Matrix<Words> high(backend, rows, divide_up(input.x.columns, 8));
  Matrix<Words> low(backend, rounds(backend, arithmetic) ? 0 : rows, high.columns());
  std::erase_if(terms, [](const AdapterTerm& term) { return term.up.inner.rows == 0; });
  std::ranges::sort(terms, {}, [](const AdapterTerm& term) { return term.up.first_row; });
  for (int first = 0, end = 0; first < rows; first = end) {
    end = std::ssize(terms) > kMostTerms ? terms[kMostTerms].up.first_row : rows;
    require(end > first, "cuda: the adapters of a product have rows in common");
    InputKernel prepare{input, high.view(), low.view(), first, end};
    Product<W> product{high.view(), low.view(), first, end};
    for (const ProductMap<W>& map : maps) {
      product.maps[product.map_count++] = checked(map);
    }
    for (const AdapterTerm& term :
         std::span(terms).first(least<std::size_t>(terms.size(), kMostTerms))) {
      product.terms[product.term_count++] = term.up;
      if (term.down.a != nullptr) {
        prepare.terms[prepare.term_count++] = term.down;
      }
    }
    prepare.launch(backend);
    launch_product<kForward>(backend, product);
    std::erase_if(terms, [end](const AdapterTerm& term) {
      return term.up.first_row + term.up.inner.rows <= end;
    });
  }
}

template <class B, TiledFormat W>
void run_kernels(B& backend, const ops::Matmul<float, W>& op) {
  std::vector<AdapterTerm> terms;
  for (const ops::LoraSegment<float>& term : op.terms) {
    const PartialSums inner{
        term.x.data, 1, side(term.x.rows), side(term.x.columns), side(term.x.row_stride), 1};
    terms.push_back({{},
                     {inner, term.weights.data, nullptr, side(term.weights.row_stride), 0,
                      side(op.first_row(term)), 0}});
  }
  multiply<true, B, W>(backend, {op.x}, op.arithmetic, {{op.weights, nullptr, {}, op.out}}, terms);
}

template <class B, TiledFormat W>
void run_kernels(B& backend, const ops::MatmulBackward<float, W>& op) {
  const MatrixView<const float> addend = op.accumulate ? op.d_x : MatrixView<float>();
  multiply<false, B, W>(backend, {op.d_out}, op.arithmetic,
                        {{op.weights, nullptr, addend, op.d_x}});
}

template <class B, TiledFormat W>
void run_kernels(B& backend, const ops::GroupedMatmul<float, W>& op) {
  const int rows = side(op.x.rows);
  Matrix<Words> high(backend, rows, divide_up(op.x.columns, 8));
  Matrix<Words> low(backend, rounds(backend, op.arithmetic) ? 0 : rows, high.columns());
  InputKernel{{op.x}, high.view(), low.view(), 0, rows}.launch(backend);
  Product<W> product{high.view(), low.view(), 0, rows, 1};
  product.maps[0].out = op.out;
  product.groups = op.groups;
  product.of_groups = op.weights.data();
  if (!op.groups.empty()) {
    op.backward ? launch_product<false>(backend, product) : launch_product<true>(backend, product);
  }
}

/// Maps of one format and arithmetic go together.
template <class B>
void run_kernels(B& backend, const ops::Project<float>& op) {
  for (auto next = op.maps.begin(); next != op.maps.end();) {
    const ops::LinearMap<float>& first = *next;
    const auto multiply_run = [&]<class W>(const WeightView<W>&) {
      if constexpr (TiledFormat<W>) {
        std::vector<ProductMap<W>> maps;
        std::vector<AdapterTerm> terms;
        std::vector<Buffer<float>> room;
        for (;
             next != op.maps.end() && std::ssize(maps) < kMostMaps &&
             next->weights.index() == first.weights.index() && next->arithmetic == first.arithmetic;
             ++next) {
          for (const ops::LoraBranch<float>& branch : next->branches) {
            terms.push_back(term_of(backend, branch, side(std::ssize(maps)), room));
          }
          const float* const bias = next->bias.empty() ? nullptr : next->bias.data();
          maps.push_back({std::get<WeightView<W>>(next->weights), bias, next->addend, next->out});
        }
        multiply<true>(backend, op.input, first.arithmetic, maps, terms);
      } else {
        run_generic(backend, ops::Project<float>{op.input, {next++, 1}});
      }
    };
    std::visit(multiply_run, first.weights);
  }
}

template <class B>
void run_kernels(B& backend, const ops::LoraDown<float>& op) {
  for (const auto& [x, a, out, scale] : op.segments) {
    std::vector<Buffer<float>> room;
    const AdapterTerm term = term_of(backend, {0, a, {}, scale, out}, 0, room);
    InputKernel{.input = {x}, .end_row = side(x.rows), .term_count = 1, .terms = {term.down}}
        .launch(backend);
    launch_cells(backend, JoinCell{term.up.inner, out, false}, out.rows, out.columns);
  }
}

}  // namespace cohort::detail::gpu
