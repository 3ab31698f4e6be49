// The profile of a backend's ops, a backend with one GEMM, and how finely Cpu cuts its work.
#include <map>
#include <string_view>

#include "cohort/backend/cpu.hpp"
#include "cohort/backend/profiled.hpp"
#include "cohort/backend/serial.hpp"
#include "gpu/checks.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

struct OneGemm : Serial {
  using weight_type = float;

  static void run(const ops::Gemm<float>& op) { Serial().for_each(op.size(), op); }
};

template <class B>
std::map<std::string_view, OpProfile> ops_of(Profiled<B>& backend) {
  std::map<std::string_view, OpProfile> ops;
  for (const OpProfile& op : backend.take_profile().ops) {
    ops[op.name] = op;
  }
  return ops;
}

}  // namespace

TEST_CASE("with its weights in float, a backend's Gemm carries the model") {
  const ModelConfig config = small_config(1);
  Profiled<OneGemm> backend;
  const Outcome outcome = rollout_on(backend, config);
  CHECK(relative_error(outcome.gradients, rollout_on_serial(config).gradients) < 1e-5);
  const auto ops = ops_of(backend);
  CHECK((!ops.contains("Matmul") && !ops.contains("MatmulBackward")));
  CHECK(!ops.at("Gemm").generic);
  CHECK(ops.at("AttentionBackward").generic);
  CHECK(backend.take_profile().ops.empty());
}

TEST_CASE("a profile's summary has each op's form and share") {
  const Profile profile{{{"Gemm", false, 7, 0, 3}, {"Rope", true, 2, 0, 1}}};
  CHECK_THAT(profile.summary(),
             contains("Gemm                  own      75.0%     3.000         7\n") &&
                 contains("Rope                  generic  25.0%"));
}

TEST_CASE("one sequence with one head has tasks for many threads, and the bits of one") {
  const auto attend = [](int threads) {
    Profiled cpu(Cpu({.threads = threads}));
    detail::Rig<Profiled<Cpu>, float> rig(cpu);
    detail::attention_cases(rig, 1, 1, 16, 20);
    const auto ops = ops_of(cpu);
    CHECK(ops.at("AttentionBackward").tasks >= (threads == 1 ? 1 : 32));
    CHECK(ops.at("Attention").tasks >= (threads == 1 ? 1 : 2 * 16 + 12));  // and 6 rows that decode
    detail::attention_cases(rig, 2, 1, 16, 9, ops::AttentionInput<float, f16>{.window = 200});
    return rig.observations;
  };
  CHECK((attend(16) == attend(1)));
}

}  // namespace cohort::test
