// peer-kernels MODEL TOKEN...: samples after the tokens with the CUDA kernels' bodies, on the CPU,
// and scores the whole sequence. It prints a JSON line for the modes fp32 and bf16.
// peer-kernels probe COUNT: prints so many cases of the emulation's tensor cores.
#include <cstdio>
#include <string>

#include "cohort/io/model.hpp"
#include "cohort/sample/batching_sampler.hpp"
#include "cohort/tree/forward.hpp"
#include "gpu/probe.hpp"
#include "kernels/emulated.hpp"

int main(int argc, char** argv) try {
  using namespace cohort;
  require(argc >= 3, "usage: peer-kernels MODEL TOKEN... | probe COUNT");
  if (argv[1] == std::string("probe")) {
    test::Emulated gpu;
    std::fputs(test::record_tensor_cores(gpu, std::stoi(argv[2])).c_str(), stdout);
    return 0;
  }
  std::vector<Token> prompt;
  for (int i = 2; i < argc; ++i) {
    prompt.push_back(std::stoi(argv[i]));
  }
  for (const ModelMode mode : {ModelMode::fp32, ModelMode::bf16}) {
    test::Emulated gpu;
    test::runtime_of(gpu).memory.guarded = false;
    const Model<> model = load_model(gpu, argv[1], {.mode = mode});
    BatchingSampler sampler(gpu, model);
    const Completion reply =
        sample(sampler, {{.prompt = prompt, .options = {.max_tokens = 6, .ignore_eos = true}}})[0];
    std::vector<Token> tokens = prompt;
    tokens.insert(tokens.end(), reply.tokens.begin(), reply.tokens.end());
    const std::vector<Sequence<>> sequences{{view(tokens), 1}};
    const Pass<> pass = forward(gpu, model, sequences, {.for_backward = false});
    const Json line{{"tokens", tokens},
                    {"sampled", reply.logprobs},
                    {"scored", download(gpu, pass.logprobs())}};
    std::puts(line.dump().c_str());
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
