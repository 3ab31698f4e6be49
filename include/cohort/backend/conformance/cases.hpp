// The cases of the conformance kit. Sizes fall on both sides of vector, tile and block edges.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "cohort/backend/conformance/expert_cases.hpp"
#include "cohort/backend/conformance/joined_cases.hpp"
#include "cohort/backend/conformance/recurrent_cases.hpp"
#include "cohort/backend/conformance/rig.hpp"
#include "cohort/ops/adamw.hpp"
#include "cohort/ops/attention.hpp"
#include "cohort/ops/elementwise.hpp"
#include "cohort/ops/formats/blocks.hpp"
#include "cohort/ops/lora.hpp"
#include "cohort/ops/matmul.hpp"
#include "cohort/ops/rms_norm.hpp"
#include "cohort/ops/rope.hpp"
#include "cohort/ops/rows.hpp"
#include "cohort/ops/sample.hpp"
#include "cohort/ops/swiglu.hpp"
#include "cohort/ops/targets.hpp"

namespace cohort::detail {

/// Rows, inputs and outputs.
inline constexpr std::array<Index, 3> kProductShapes[] = {
    {0, 4, 4},   {1, 1, 70},    {1, 64, 130}, {2, 34, 112},  {3, 17, 48},   {4, 96, 97},
    {5, 16, 16}, {13, 530, 70}, {7, 40, 410}, {200, 48, 33}, {32, 130, 272}};

template <class W, class B, class T>
void product_cases(Rig<B, T>& rig, Index rows, const WeightView<W>& weights,
                   ops::Arithmetic arithmetic) {
  const MatrixView<T> x = rig.matrix(rows, weights.columns);
  const MatrixView<T> out = rig.matrix(rows, weights.rows);
  rig.run(ops::Matmul<T, W>{x, weights, out, arithmetic});
  rig.record("out", out);
  const Index last = rows / (2 + rows % 2);  // an even number of rows all have an adapter
  const ops::LoraSegment<T> terms[] = {
      {rig.matrix(rows / 2, 16), rig.matrix(16, out.columns), out.slice_rows(0, rows / 2)},
      {rig.matrix(last, 5), rig.matrix(5, out.columns), out.slice_rows(rows - last, last)}};
  rig.run(ops::Matmul<T, W>{rig.matrix(rows, x.columns), weights, out, arithmetic, terms});
  rig.record("out, under two adapters", out);
  for (const bool accumulate : {true, false}) {
    rig.run(ops::MatmulBackward<T, W>{rig.matrix(rows, out.columns), weights, x, accumulate,
                                      arithmetic});
    rig.record(accumulate ? "d_x, accumulated" : "d_x", x);
  }
}

template <class W, class B, class T>
void weight_cases(Rig<B, T>& rig, const char* format) {
  for (const auto& [rows, inputs, outputs] : kProductShapes) {
    const std::string setting =
        concat(rows, " rows, ", inputs, " inputs, ", outputs, " outputs, ", format, " weights");
    rig.begin(setting);
    const WeightView<W> weights = rig.template weights<W>(outputs, inputs);
    product_cases(rig, rows, weights, ops::Arithmetic::full);
    std::vector<Token> tokens(rows);
    for (Index i = 0; i < rows; ++i) {
      tokens[i] = static_cast<Token>(outputs - 1 - i * 7 % outputs);
    }
    const ops::Embed<T, W> embed{weights, rig.place(tokens), rig.matrix(rows, inputs)};
    rig.run(embed);
    rig.record("out", embed.out);
    if (std::is_same_v<W, bf16> || rows < (kIsInteger<W> ? 2 : 5)) {
      rig.begin(setting, ", rounded to bf16");
      product_cases(rig, rows, rig.template weights<W>(outputs, inputs), ops::Arithmetic::bf16);
    }
  }
}

template <class B, class T>
void gemm_cases(Rig<B, T>& rig) {
  for (const auto& [rows, depth, columns] : kProductShapes) {
    for (int form = 0; form < 4; ++form) {
      const bool turn_a = form % 2 == 1;
      const bool turn_b = form >= 2;
      const bool accumulate = (form + rows) % 3 == 0;
      rig.begin(rows, " x ", depth, turn_a ? " transposed" : "", " times ", depth, " x ", columns,
                turn_b ? " transposed" : "", accumulate ? ", accumulated" : "");
      const auto a = turn_a ? rig.matrix(depth, rows).transposed() : rig.matrix(rows, depth);
      const auto b = turn_b ? rig.matrix(columns, depth).transposed() : rig.matrix(depth, columns);
      const MatrixView<T> out = rig.matrix(rows, columns);
      rig.run(ops::Gemm<T>{a, b, out, accumulate});
      rig.record("out", out);
    }
  }
}

/// Adapters of several ranks, each with its own rows of one batch.
template <class B, class T>
void lora_cases(Rig<B, T>& rig, Index adapters, Index inputs, Index outputs) {
  rig.begin(adapters, " adapters, ", inputs, " inputs, ", outputs, " outputs");
  const MatrixView<T> x = rig.matrix(11 * adapters, inputs);
  const MatrixView<T> inner = rig.matrix(x.rows, 35);
  const MatrixView<T> out = rig.matrix(x.rows, outputs);
  std::vector<ops::LoraSegment<T>> down;
  std::vector<ops::LoraSegment<T>> up;
  for (Index i = 0; i < adapters; ++i) {
    const Index rank = 1 + (34 + 16 * i) % 35;
    const auto own = [i](MatrixView<T> all) { return all.slice_rows(11 * i, (10 + i) % 12); };
    const MatrixView<T> mine = own(inner).slice_columns(0, rank);
    down.push_back({own(x), rig.matrix(inputs, rank), mine, 1 + static_cast<T>(i % 3)});
    up.push_back({mine, rig.matrix(rank, outputs), own(out)});
  }
  rig.run(ops::LoraDown<T>{down});
  rig.record("out", inner);
  rig.run(ops::LoraUp<T>{up});
  rig.record("out", out);
}

template <class B, class T>
void row_cases(Rig<B, T>& rig, Index rows, Index width) {
  rig.begin(rows, " rows of ", width);
  const auto fresh = [&] { return rig.matrix(rows, width, 3); };
  const auto check = [&](const auto& op, const char* output, auto member) {
    rig.run(op);
    rig.record(output, op.*member);
  };
  const Index size = rows * width;
  const auto epsilon = static_cast<T>(1e-2);
  check(ops::Fill<T>{rig.vector(size), 2}, "out", &ops::Fill<T>::out);
  check(ops::Scale<T>{rig.vector(size), -3}, "values", &ops::Scale<T>::values);
  check(ops::Add<T>{fresh(), fresh()}, "values", &ops::Add<T>::values);
  check(ops::Add<T>{fresh(), {rig.vector(width).data(), rows, width, 0}}, "values, with a bias",
        &ops::Add<T>::values);
  check(ops::RmsNorm<T>{fresh(), rig.vector(width), epsilon, fresh()}, "out",
        &ops::RmsNorm<T>::out);
  check(ops::RmsNormBackward<T>{fresh(), rig.vector(width), epsilon, fresh()}, "gradient",
        &ops::RmsNormBackward<T>::gradient);
  for (const bool inverse : {false, true}) {
    check(ops::Rope<T>{rig.matrix(rows, 6 * width), rig.matrix(rows, 2 * width), inverse},
          inverse ? "x, inverse" : "x", &ops::Rope<T>::x);
    check(
        ops::Rope<T>{rig.matrix(rows, 6 * width), rig.matrix(rows, 2 * width), inverse, 3 * width},
        "x, turned in part", &ops::Rope<T>::x);
  }
  check(ops::Softcap<T>{fresh(), 2, fresh()}, "out", &ops::Softcap<T>::out);
  check(ops::SoftcapBackward<T>{fresh(), 3, fresh()}, "gradient",
        &ops::SoftcapBackward<T>::gradient);
  for (const double reach : {4.0, 200.0}) {
    for (const bool gelu : {false, true}) {
      const auto activation = gelu ? ops::Activation::gelu_tanh : ops::Activation::silu;
      check(ops::Swiglu<T>{rig.vector(size, -reach, reach), rig.vector(size), rig.vector(size),
                           activation},
            gelu ? "out, with GELU" : "out", &ops::Swiglu<T>::out);
      const ops::SwigluBackward<T> back{rig.vector(size), rig.vector(size, -reach, reach),
                                        rig.vector(size), activation};
      check(back, gelu ? "gate, with GELU" : "gate", &ops::SwigluBackward<T>::gate);
      rig.record("up", back.up);
    }
  }

  std::vector<Index> order(rows);
  std::iota(order.begin(), order.end(), 0);
  cohort::shuffle(order, RandomStream());
  std::vector<Index> offsets(rows + 1, rows);
  offsets[0] = 0;
  offsets[1] = rows > 1 ? rows / 2 : rows;
  check(ops::ScatterRows<T>{fresh(), rig.place(order), fresh()}, "out", &ops::ScatterRows<T>::out);
  check(ops::SumRows<T>{fresh(), {rig.place(order), rig.place(offsets)}, fresh()}, "out",
        &ops::SumRows<T>::out);
  order[rows / 2] = -1;
  check(ops::GatherRows<T>{fresh(), rig.place(order), fresh()}, "out", &ops::GatherRows<T>::out);

  const std::vector<double> sums(divide_up(size, ops::SumSquares<T>::kBlock));
  check(ops::SumSquares<T>{rig.vector(size), rig.place(sums)}, "sums", &ops::SumSquares<T>::sums);
  const ops::AdamWUpdate<T> adamw{rig.vector(size),
                                  rig.vector(size),
                                  rig.vector(size),
                                  rig.vector(size, 0, 1),
                                  0.5,
                                  0.125,
                                  0.25,
                                  0.75,
                                  0.5,
                                  2,
                                  epsilon};
  check(adamw, "parameters", &ops::AdamWUpdate<T>::parameters);
  rig.record("mean", adamw.mean);
  rig.record("variance", adamw.variance);
}

/// A trunk with two branches, the first of which forks again; then a sequence of its own. `in`
/// gives the window, the scale and the softcap. As in a cache, the slots before a window are −1.
template <class B, class T, class K = T>
void attention_cases(Rig<B, T>& rig, Index heads, Index key_heads, Index head_size,
                     Index stretch = 1, ops::AttentionInput<T, K> in = {}) {
  rig.begin(heads, " heads, ", key_heads, " key heads, head size ", head_size, ", ", 82 * stretch,
            " rows, window ", in.window, ", scale ", in.score_scale, ", softcap ", in.softcap);
  struct Branch {
    Index parent;
    Index rows;
    Index subtree_end;
  };
  std::vector<ops::AttentionSpan> spans;
  std::vector<std::vector<Index>> paths;
  std::vector<Index> slots;
  std::vector<Index> row_spans;
  for (const Branch& branch :
       {Branch{-1, 53, 80}, {0, 3, 75}, {1, 1, 57}, {1, 18, 75}, {0, 5, 80}, {-1, 2, 82}}) {
    std::vector<Index> path = branch.parent < 0 ? std::vector<Index>() : paths[branch.parent];
    spans.push_back({std::ssize(row_spans), stretch * branch.rows, std::ssize(path),
                     std::ssize(slots), stretch * branch.subtree_end});
    for (Index i = 0; i < stretch * branch.rows; ++i) {
      path.push_back(std::ssize(row_spans));
      row_spans.push_back(std::ssize(paths));
    }
    slots.insert(slots.end(), path.begin(), path.end());
    paths.push_back(path);
  }
  const Index rows = std::ssize(row_spans);
  const auto queries = [&] { return rig.matrix(rows, heads * head_size, 2); };
  const auto keys = [&]<class U>(U) {
    return rig.template matrix_after_nans<U>(rows, key_heads * head_size, 2);
  };
  const auto windowed_slots = [&] {
    for (const ops::AttentionSpan& span : spans) {
      const Index dropped = in.window > 0 ? span.first_position + 1 - in.window : 0;
      std::fill_n(slots.begin() + span.first_slot, std::max<Index>(dropped, 0), -1);
    }
    return rig.place(slots);
  };
  in.queries = queries();
  in.keys = keys(K());
  in.values = keys(K());
  in.head_size = head_size;
  in.spans = rig.place(spans);
  in.row_spans = rig.place(row_spans);
  in.slots = windowed_slots();
  const ops::Attention<T, K> attention{in, queries(), rig.matrix(rows, heads)};
  rig.run(attention);
  rig.record("out", attention.out);
  rig.record("log_sums", attention.log_sums);
  const ops::AttentionBackward<T, K> back{
      in,        attention.out, attention.log_sums, queries(), rig.matrix(rows, heads),
      queries(), keys(T()),     keys(T())};
  rig.run(back);
  rig.record("d_queries", back.d_queries);
  rig.record("d_keys", back.d_keys);
  rig.record("d_values", back.d_values);

  // As in decoding: only the last row of a branch asks, and the cache is in another order. Its keys
  // are also its values.
  for (Index& slot : slots) {
    slot = rows - 1 - slot;
  }
  for (Index i = 0; i < std::ssize(spans); ++i) {
    spans[i] = {i, 1, spans[i].first_position + spans[i].rows - 1, spans[i].first_slot};
    row_spans[i] = i;
  }
  const Index asking = std::ssize(spans);
  in.queries = in.queries.slice_rows(0, asking);
  in.spans = rig.place(spans);
  in.row_spans = rig.place(row_spans).slice(0, asking);
  in.slots = windowed_slots();
  in.values = in.keys;
  const ops::Attention<T, K> cached{in, rig.matrix(asking, heads * head_size),
                                    rig.matrix(asking, heads)};
  rig.run(cached);
  rig.record("out, from a cache", cached.out);
}

template <class B, class T>
void head_cases(Rig<B, T>& rig, Index vocabulary) {
  rig.begin("vocabulary of ", vocabulary);
  const std::vector<ops::Draw> draws{{.uniform = 0.3},
                                     {.greedy = true},
                                     {.uniform = 0.6, .top_k = 5},
                                     {.uniform = 0.8, .top_p = 0.5},
                                     {.uniform = 0.4, .top_k = 50, .top_p = 0.9, .min_p = 0.3}};
  const Index rows = std::ssize(draws);
  const Index count = divide_up(vocabulary, ops::kVocabularyTile);
  const MatrixView<T> logits = rig.matrix(rows, vocabulary, 20);
  const View<T> inverses = rig.vector(rows, 0.5, 3);
  const auto tiles = as_matrix(rig.place(std::vector<ops::SoftmaxSums<T>>(rows * count)), count);
  const auto softmax = rig.place(std::vector<ops::SoftmaxRow<T>>(rows));
  const View<Token> tokens = rig.place(std::vector<Token>(rows));
  const View<T> picked = rig.vector(rows);
  const View<T> entropies = rig.vector(rows);
  rig.run(ops::SoftmaxTiles<T>{logits, inverses, tiles});
  rig.record("tiles", tiles);
  rig.run(ops::SoftmaxMerge<T>{tiles, inverses, softmax});
  rig.record("rows", softmax);
  rig.run(ops::Sample<T>{logits, tiles, softmax, inverses, rig.place(draws), tokens});
  rig.record("tokens", tokens);
  rig.run(ops::PickLogits<T>{logits, 0, tokens, picked});
  rig.record("picked", picked);
  rig.run(ops::LogProbs<T>{softmax, inverses, picked, entropies});
  rig.record("picked", picked);
  rig.record("entropies", entropies);
  const RaggedView<Token> top{rig.place(std::vector<Token>(35)),
                              rig.place(std::vector<Index>{0, 1, 1, 31, 33, 35})};
  rig.run(ops::TopTokens<T>{logits, top});
  rig.record("lists", top.values);
  const Index half = vocabulary / 2;
  rig.run(ops::SoftmaxBackward<T>{logits.slice_columns(0, half), 0, tokens, inverses, softmax,
                                  rig.vector(rows)});
  rig.run(ops::SoftmaxBackward<T>{logits.slice_columns(half, vocabulary - half), half, tokens,
                                  inverses, softmax, rig.vector(rows), rig.vector(rows)});
  rig.record("logits", logits);
}

/// What the backend makes of every case.
template <class T, Backend B>
std::vector<Observation> observe_ops(B& backend) {
  Rig<B, T> rig(backend);
  weight_cases<bf16>(rig, "bf16");
  weight_cases<f16>(rig, "f16");
  weight_cases<float>(rig, "f32");
  weight_cases<Blocks<8>>(rig, "8-bit");
  weight_cases<Blocks<4>>(rig, "4-bit");
  weight_cases<Integers<16>>(rig, "16-bit integer");
  weight_cases<Integers<8>>(rig, "8-bit integer");
  weight_cases<Integers<4>>(rig, "4-bit integer");
  weight_cases<Mxfp4>(rig, "MXFP4");
  gemm_cases(rig);
  lora_cases(rig, 1, 130, 272);
  lora_cases(rig, 19, 22, 38);
  row_cases(rig, 1, 5);
  row_cases(rig, 3, 64);
  row_cases(rig, 70, 135);
  attention_cases(rig, 2, 2, 6);
  attention_cases(rig, 6, 2, 64);
  attention_cases(rig, 7, 1, 40);
  attention_cases(rig, 2, 1, 8, 3);
  attention_cases(rig, 4, 2, 6, 1, {.score_scale = 0.75});
  attention_cases(rig, 4, 2, 6, 1, {.window = 2});
  attention_cases(rig, 2, 1, 8, 3, {.window = 41});
  attention_cases(rig, 4, 2, 6, 1, {.softcap = 1.5});
  attention_cases(rig, 4, 2, 6, 1, {.window = 19, .score_scale = 0.25, .softcap = 2});
  attention_cases(rig, 2, 1, 96, 1, {.window = 30});
  attention_cases(rig, 1, 1, 512, 1, {.window = 9, .softcap = 3});
  if constexpr (std::is_same_v<T, float>) {
    attention_cases(rig, 2, 1, 20, 1, ops::AttentionInput<T, f16>{.window = 41});
  }
  head_cases(rig, 37);
  head_cases(rig, 2 * ops::kVocabularyTile + 21);
  project_cases(rig, 1, 300);
  project_cases(rig, 18, 22);
  prepare_heads_cases<bf16>(rig, 6, 6);
  prepare_heads_cases<bf16>(rig, 80, 70);
  prepare_heads_cases<f16>(rig, 22, 22);
  page_cases(rig, 1030);
  gate_cases(rig, 3, 37);
  convolve_cases(rig, 4, 530);
  convolve_cases(rig, 1, 5);
  sweep_cases(rig, 5, 37);
  sweep_cases(rig, 64, 32);
  delta_gate_cases(rig);
  routing_cases(rig, 70, 9, 4, true);
  routing_cases(rig, 3, 40, 1, false);
  grouped_matmul_cases<bf16>(rig, "bf16", 2);
  grouped_matmul_cases<bf16>(rig, "bf16", 270);
  grouped_matmul_cases<Mxfp4>(rig, "MXFP4", 70);
  grouped_gemm_cases(rig, 35, 21, 3);
  return std::move(rig.observations);
}

}  // namespace cohort::detail
