// Mixtures of experts: ties, faults, targets and MXFP4.
#include "cohort/backend/serial.hpp"
#include "cohort/io/peft.hpp"
#include "model/counting.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/small_model.hpp"

namespace cohort::test {

TEST_CASE("of experts with equal logits, the one with the lower number is chosen") {
  const std::vector<float> logits{1, 2, 1, 2, 1, 0, -0.0F, 0, 0, 0, 5, NAN, 4, 9, INFINITY};
  const std::vector<Index> expected{1, 3, 0, 0, 1, 2, 1, 4, 3};
  std::vector<Index> chosen(9);
  const ops::ChooseExperts<float> op{as_matrix(view(logits), 5), as_matrix(view(chosen), 3)};
  Serial serial;
  run(serial, op);
  CHECK(chosen == expected);

  std::ranges::fill(chosen, -1);
  for (Index i = 0; i < 15; ++i) {  // as a GPU does it
    op.cell(i / 5, i % 5);
  }
  CHECK(chosen == expected);
}

TEST_CASE("one tenant's NaNs stay its own in experts and in recurrent layers") {
  Cpu cpu;
  const Model<> model = random_model(cpu, GENERATE(experts_config(), hybrid_config()));
  Adapter<> sound = random_adapter(cpu, model, 1);
  Adapter<> diverged = random_adapter(cpu, model, 2);
  run(cpu, ops::Fill<float>{diverged.edit_parameters(), NAN});
  const std::vector<Token> tokens{5, 6, 7, 8};
  const auto gradient = [&](const std::vector<Sequence<>>& sequences) {
    sound.clear_gradient();
    Pass<> pass = forward(cpu, model, sequences);
    CHECK(std::isnan(pass.logprobs()[0]) == (sequences.size() > 1));
    backward(cpu, pass, pass.logprobs());
    return download(cpu, sound.gradient());
  };
  CHECK(gradient({{view(tokens), 1, &diverged}, {view(tokens), 1, &sound}}) ==
        gradient({{view(tokens), 1, &sound}}));
}

TEST_CASE("a batch of only placeholders passes through experts and recurrent layers") {
  Cpu cpu;
  const Model<> model = random_model(cpu, GENERATE(experts_config(), hybrid_config()));
  Adapter<> adapter = random_adapter(cpu, model, 1);
  const std::vector<Token> tokens{5, 6, 7};
  Pass<> pass = forward(cpu, model, std::vector<Sequence<>>{{view(tokens), 1, &adapter, 1, true}});
  CHECK(download(cpu, pass.logprobs()) == std::vector<float>{0, 0});
  backward(cpu, pass, pass.logprobs());
  CHECK(adapter.gradient().empty());
}

TEST_CASE("an adapter has attention alone or the experts too, and loads as it was saved") {
  using Names = std::vector<std::string>;
  const auto [targets, stacks] = GENERATE(
      std::pair(linear_names(AttentionSpec{}), 0), std::pair(LoraConfig().targets, 6),
      std::pair(Names{"down_proj", "router"}, 0), std::pair(Names{"experts.gate_up_proj"}, 3));
  Cpu cpu;
  const Model<> model = random_model(cpu, experts_config());
  const Adapter<> adapter = random_adapter(cpu, model, 1, {.rank = 2, .targets = targets});
  CHECK(std::ranges::count_if(layout_of(adapter).places, [](const detail::LoraPlace& place) {
          return place.offset >= 0 && place.site.experts > 0;
        }) == stacks);
  const Scratch folder;
  save_adapter(cpu, model, adapter, folder.path());
  CHECK(download(cpu, load_adapter(cpu, model, folder.path()).parameters()) ==
        download(cpu, adapter.parameters()));
}

TEST_CASE("MXFP4 keeps its own values exactly, in 4.25 bits") {
  constexpr Index kRows = 16;
  constexpr Index kColumns = 128;
  const float sizes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  std::vector<float> values(kRows * kColumns);
  for (Index i = 0; i < std::ssize(values); ++i) {
    const Index block = i / 32;
    const RandomStream stream = RandomStream(1).fork(i);
    values[i] = std::ldexp(sizes[stream.below(1 + block % 8, 0)], static_cast<int>(block) - 40) *
                (stream.below(2, 1) == 0 ? 1.0F : -1.0F);
  }
  Counting cpu;
  const detail::Frozen weights(cpu, values, kColumns, ModelMode::int8, true);
  CHECK(cpu.use->now * 32 == kRows * kColumns * 17);
  std::vector<float> ones(kColumns * kColumns);
  for (Index i = 0; i < kColumns; ++i) {
    ones[i * kColumns + i] = 1;
  }
  std::vector<float> found(values.size());
  weights.multiply<Counting, float>(cpu, as_matrix(view(ones), kColumns),
                                    as_matrix(view(found), kRows), 0, {});
  for (Index i = 0; i < std::ssize(values); ++i) {
    REQUIRE(found[i % kColumns * kRows + i / kColumns] == values[i]);
  }
}

}  // namespace cohort::test
