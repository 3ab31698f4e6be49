// The program that test_ranks.py starts under mpirun to check an Engine on all ranks against one on
// rank 0 alone.
//
//     cluster MODEL TENSOR_PARALLEL
#include "cohort/dist/mpi.hpp"
//
#include <cstdio>
#include <cstdlib>

#include "cohort/backend/cpu.hpp"
#include "cohort/engine/cluster.hpp"
#include "cohort/loss/row_loss.hpp"

namespace cohort::test {
namespace {

void expect(bool holds, const char* what) {
  if (!holds) {
    fail<Error>("failed: ", what);
  }
}

void expect_refusal(const char* cause, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    expect(std::string_view(error.what()).find(cause) != std::string_view::npos, error.what());
    return;
  }
  expect(false, cause);
}

void expect_close(double found, double wanted, const char* what) {
  expect(wanted != 0 && std::abs(found - wanted) <= 1e-4 * std::abs(wanted), what);
}

/// A user's own loss.
struct Scaled {
  static constexpr std::string_view name = "scaled";

  double factor = 1;

  void fields(auto& visit) { visit("factor", factor); }

  TokenLoss<float> operator()(const PolicyToken<float>& token) const {
    const auto slope = static_cast<float>(-factor * token.advantage);
    return {slope * token.logprob, slope};
  }
};

/// It has the name and the fields of a loss that the ranks know, but it is another.
struct Impostor {
  static constexpr std::string_view name = "scaled";

  double factor = 1;

  void fields(auto& visit) { visit("factor", factor); }
  TokenLoss<float> operator()(const PolicyToken<float>& token) const { return {token.logprob, 1}; }
};

struct Forgetful {
  static constexpr std::string_view name = "forgetful";

  float slope = 1;  // which no `fields` lists

  TokenLoss<float> operator()(const PolicyToken<float>& token) const {
    return {slope * token.logprob, slope};
  }
};

constexpr AdapterId kFirst = 7;
constexpr AdapterId kSecond = 8;

std::vector<Experience> draw(Engine& engine, AdapterId id) {
  std::vector<Request<>> requests;
  for (const Token token : {5, 6, 7}) {
    requests.push_back({.prompt = {9, token},
                        .samples = 2,
                        .options = {.max_tokens = 4, .ignore_eos = true, .seed = 3},
                        .adapter = engine.adapter(id)});
  }
  std::vector<Experience> rows;
  for (const Completion& reply : sample(engine, requests)) {
    Experience& row = rows.emplace_back();
    row.id = {.task = reply.ticket, .run = reply.sample};
    row.tokens = requests[reply.ticket].prompt;
    row.prompt_length = 2;
    row.tokens.insert(row.tokens.end(), reply.tokens.begin(), reply.tokens.end());
    row.logprobs.assign(reply.logprobs.begin(), reply.logprobs.end());
    row.advantages.assign(4, reply.sample == 0 ? 1.0F : -0.5F);
  }
  return rows;
}

/// The same step as `update` with Scaled{2}, by parts. It gives the gradient's norm.
double train_by_parts(Engine& engine, AdapterId id, const std::vector<Experience>& rows) {
  for (const Experience& row : rows) {
    const Datum datum{.tokens = row.tokens, .prompt_length = row.prompt_length};
    const RowLoss loss{.loss = PolicyGradient{},
                       .options = {.denominators = count_denominators(rows), .scale = 2},
                       .advantages = {row.advantages.begin(), row.advantages.end()}};
    const std::vector<float> logprobs = engine.forward({{id, &datum}}, true);
    std::vector<float> slopes(logprobs.size());
    loss(view(logprobs), view(slopes));
    engine.backward(slopes);
  }
  return engine.optimize(id, {}).gradient_norm;
}

/// The norm of a gradient that is added up in two calls, with dropout.
double accumulate_in_halves(Engine& engine, AdapterId id) {
  const std::vector<Experience> rows = draw(engine, id);
  UpdateOptions options{.loss = {.denominators = count_denominators(rows)},
                        .with_gradient = false,
                        .with_scores = true};
  const UpdateStats scored = engine.accumulate(id, Scaled{}, rows, options);
  expect(scored.scores.size() == rows.size() && engine.gradient_norm(id) == 0, "only scores");
  for (std::size_t i = 0; i < rows.size(); ++i) {
    expect(scored.scores[i].logprobs == rows[i].logprobs, "a row's scores");
  }
  options.with_gradient = true;
  options.dropout = {0.3, 1};
  engine.accumulate(id, Scaled{}, {rows.begin(), rows.begin() + 3}, options);
  engine.accumulate(id, Scaled{}, {rows.begin() + 3, rows.end()}, options);
  return engine.optimize(id, {}).gradient_norm;
}

/// What holds of any engine. It gives the first update's statistics.
UpdateStats check_engine(Engine& engine) {
  engine.make_adapter(kFirst, {.rank = 2});
  engine.copy_adapter(kFirst, kSecond);
  const std::vector<Experience> rows = draw(engine, kFirst);
  expect(engine.logprobs(kFirst, rows, 1)[5] == rows[5].logprobs, "the sampler's log-probs");

  const UpdateStats stats = engine.update(kFirst, {}, Scaled{2}, rows, {});
  expect(engine.adapter(kFirst)->version() == 1 && engine.adapter(kSecond)->version() == 0,
         "an update moves its own adapter");
  expect(draw(engine, kSecond) == rows && draw(engine, kFirst) != rows, "a request's adapter");
  expect_close(train_by_parts(engine, kSecond, rows), stats.optimizer.gradient_norm, "by parts");

  engine.restore(kSecond, engine.state(kFirst));
  engine.update(kFirst, {}, loss_by_name("ppo:high=0.28"), rows, {});
  engine.update(kSecond, {}, ClippedPolicy{.high = 0.28}, rows, {});
  expect(engine.state(kFirst).parameters == engine.state(kSecond).parameters, "a restored state");

  engine.drop_adapter(kSecond);
  expect_refusal("no adapter 8", [&] { engine.update(kSecond, {}, Scaled{}, rows, {}); });
  expect_refusal("base model", [&] { engine.make_adapter(kNoAdapter, {}); });
  expect_refusal("backward", [&] { engine.backward({1}); });
  return stats;
}

void check_cluster(Cluster& cluster, EngineOptions options, Index tensor_parallel) {
  const std::unique_ptr<Engine> local = make_engine(Cpu({.threads = 1}), options);
  const UpdateStats alone = check_engine(*local);
  options.tensor_parallel = 5;
  expect_refusal("with a Cluster", [&] { make_engine(Cpu({.threads = 1}), options); });
  expect_refusal("must divide", [&] { cluster.make_engine("cpu", options); });
  options.tensor_parallel = tensor_parallel;
  expect_refusal("no such backend", [&] { cluster.make_engine("tpu", options); });

  const std::unique_ptr<Engine> engine = cluster.make_engine("cpu", options);
  const UpdateStats shared = check_engine(*engine);
  expect_close(shared.loss.loss, alone.loss.loss, "the loss");
  expect_close(shared.optimizer.gradient_norm, alone.optimizer.gradient_norm, "the gradient");
  engine->restore(kFirst, local->state(kFirst));
  expect_close(accumulate_in_halves(*engine, kFirst), accumulate_in_halves(*local, kFirst),
               "an accumulated gradient");

  const std::vector<Experience> rows = draw(*engine, kFirst);
  const auto nameless = [](const PolicyToken<float>& token) { return Scaled{}(token); };
  for (const AnyLoss& loss : {AnyLoss(Impostor{}), AnyLoss(Forgetful{}), AnyLoss(nameless)}) {
    expect_refusal("among the Cluster's losses",
                   [&] { engine->update(kFirst, {}, loss, rows, {}); });
  }
}

}  // namespace
}  // namespace cohort::test

int main(int, char** argv) {
  using namespace cohort;
  const Mpi world;
  const auto maker = [](const std::string& backend) -> EngineMaker {
    require(backend == "cpu", "no such backend");
    return [](const EngineOptions& options) { return make_engine(Cpu({.threads = 1}), options); };
  };
  Cluster cluster(
      world,
      {.maker = maker,
       .losses = losses().add("scaled", test::Scaled{}).add("forgetful", test::Forgetful{})});
  try {
    cluster.run([&] {
      test::check_cluster(cluster, {.config = read_model_config(argv[1]), .folder = argv[1]},
                          std::atoi(argv[2]));
      std::puts("passed");
    });
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}
