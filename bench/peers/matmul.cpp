// The `matmul` workload in Eigen and oneDNN, on random matrices of the model's shapes.
//
//     peer-matmul eigen --weights rows|columns --split 0|1
//     peer-matmul onednn --types f32:f32|f32:bf16|bf16:bf16
//     peer-matmul libraries
//
// OMP_NUM_THREADS sets the threads.
#include <Eigen/Core>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#if defined(COHORT_WITH_ONEDNN)
#include <dnnl.hpp>
#endif

#include "../products.hpp"

namespace {

using namespace cohort;
using namespace cohort::bench;

template <int kOrder>
using Floats = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, kOrder>;
using Rows = Floats<Eigen::RowMajor>;

/// Those of SmolLM2-135M.
const LayerSpec kLayer{AttentionSpec{.heads = 9, .key_heads = 3, .head_size = 64},
                       GatedMlpSpec{.intermediate = 1536}};
const ModelConfig kShapes{.vocabulary = 49152, .hidden = 576, .layers = std::vector(30, kLayer)};

/// Eigen has no fast product of bf16. It threads no product of one row, so `--split 1` gives each
/// thread some of the outputs.
template <int kOrder>
void eigen(Flags& flags) {
  const std::vector<Index> row_counts = product_rows(flags);
  const Index parts = flags.number("split", 0, 0) != 0 ? Eigen::nbThreads() : 1;
  const Rows values = Rows::Random(kShapes.vocabulary, kShapes.hidden);
  std::vector<Floats<kOrder>> weights;
  for (const detail::Site& site : detail::sites_of(kShapes)) {
    weights.emplace_back(Rows::Map(values.data(), site.outputs, site.inputs));
  }
  Rows results(row_counts.back(), kShapes.vocabulary);
  const auto multiply = [&](const detail::Site& site, Index rows) {
    const Floats<kOrder>& w = weights[site.index];
    const auto x = Rows::Map(values.data(), rows, w.cols());
    auto out = Rows::Map(results.data(), rows, w.rows());
    const auto part = [&](Index first, Index end) {
      out.middleCols(first, end - first).noalias() =
          x * w.middleRows(first, end - first).transpose();
    };
    if (parts == 1) {
      return part(0, w.rows());
    }
#if defined(_OPENMP)
#pragma omp parallel for
#endif
    for (Index i = 0; i < parts; ++i) {
      part(w.rows() * i / parts, w.rows() * (i + 1) / parts);
    }
  };
  serve(flags, [&] { return time_products(kShapes, row_counts, 4, multiply); });
}

#if defined(COHORT_WITH_ONEDNN)

constexpr const char* kLibraries = "eigen onednn";

/// Outside the clock, the weights are packed as oneDNN likes them for each number of rows, and the
/// input is converted. Results are in float.
void onednn(Flags& flags) {
  using dnnl::memory;
  using Type = memory::data_type;
  const std::vector<Index> row_counts = product_rows(flags);
  const std::string types = flags.text("types", "f32:f32");
  require(types == "f32:f32" || types == "f32:bf16" || types == "bf16:bf16", "--types is '", types,
          "'; it must be f32:f32, f32:bf16 or bf16:bf16");
  const Type x_type = types.starts_with("bf16") ? Type::bf16 : Type::f32;
  const Type weight_type = types.ends_with("bf16") ? Type::bf16 : Type::f32;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  Rows values = Rows::Random(kShapes.vocabulary, kShapes.hidden);
  const auto plain = [](Index rows, Index columns, Type type) {
    return memory::desc({rows, columns}, type, memory::format_tag::ab);
  };
  const auto filled = [&](const memory::desc& layout) {
    memory from(plain(layout.get_dims()[0], layout.get_dims()[1], Type::f32), engine,
                values.data());
    memory to(layout, engine);
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return to;
  };

  struct Product {
    dnnl::matmul primitive;
    std::unordered_map<int, memory> arguments;
  };
  std::map<Index, std::vector<Product>> products;  // by rows, then by site
  Rows results(row_counts.back(), kShapes.vocabulary);
  std::vector<memory> packed(detail::sites_of(kShapes).size());
  const memory input =
      filled(plain(row_counts.back(), std::get<GatedMlpSpec>(kLayer.mlp).intermediate, x_type));
  for (const Index rows : row_counts) {
    for (const detail::Site& site : detail::sites_of(kShapes)) {
      const dnnl::matmul::primitive_desc plan(
          engine, plain(rows, site.inputs, x_type),
          {{site.inputs, site.outputs}, weight_type, memory::format_tag::any},
          plain(rows, site.outputs, Type::f32));
      memory& weights = packed[site.index];
      if (!weights || weights.get_desc() != plan.weights_desc()) {
        weights = filled(plan.weights_desc());
      }
      products[rows].push_back({dnnl::matmul(plan),
                                {{DNNL_ARG_SRC, {plan.src_desc(), engine, input.get_data_handle()}},
                                 {DNNL_ARG_WEIGHTS, weights},
                                 {DNNL_ARG_DST, {plan.dst_desc(), engine, results.data()}}}});
    }
  }
  const auto multiply = [&](const detail::Site& site, Index rows) {
    const Product& product = products[rows][site.index];
    product.primitive.execute(stream, product.arguments);
    stream.wait();
  };
  const double bytes = weight_type == Type::bf16 ? 2 : 4;
  serve(flags, [&] { return time_products(kShapes, row_counts, bytes, multiply); });
}

#else

constexpr const char* kLibraries = "eigen";

void onednn(Flags&) {
  throw Error("this build found no oneDNN 3; give CMake -Ddnnl_ROOT=FOLDER");
}

#endif

}  // namespace

int main(int argc, char** argv) try {
  const std::string library = argc >= 2 ? argv[1] : "";
  if (library == "libraries") {
    std::puts(kLibraries);
    return 0;
  }
  require(library == "eigen" || library == "onednn", "name eigen or onednn");
  Flags flags(argv + 2, argv + argc);
  if (library == "onednn") {
    onednn(flags);
    return 0;
  }
  const std::string order = flags.text("weights", "rows");
  require(order == "rows" || order == "columns", "--weights must be rows or columns");
  (order == "rows" ? eigen<Eigen::RowMajor> : eigen<Eigen::ColMajor>)(flags);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "peer-matmul: %s\n", error.what());
  return 1;
}
