// The emulation finds the faults that it is there to find, and the queue keeps its order.
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "gpu/probe.hpp"
#include "kernels/emulated.hpp"
#include "support/catch.hpp"

namespace cohort::test {
namespace {

/// Writes its threads' ids in reverse, through shared memory.
struct Mirror {
  enum class Fault : Index { none, no_barrier, split_barrier, split_exchange };

  struct Shared {
    float ids[detail::gpu::kBlockThreads];
  };

  float* out;
  Fault fault;

  Index blocks() const { return 1; }

  template <class Thread>
  void operator()(Thread thread, Shared& shared) const {
    shared.ids[thread.id()] = static_cast<float>(thread.id());
    if (fault == Fault::none || (fault == Fault::split_barrier && thread.id() < 64)) {
      thread.sync();
    } else if (fault == Fault::split_exchange && thread.id() % 2 == 0) {
      thread.exchange(1.0F, 1);
    }
    out[thread.id()] = shared.ids[detail::gpu::kBlockThreads - 1 - thread.id()];
  }
};

std::vector<float> mirrored(Mirror::Fault fault) {
  Emulated gpu;
  Buffer<float> out(gpu, detail::gpu::kBlockThreads);
  queue_of(gpu).launch(Mirror{out.data(), fault});
  return download(gpu, out);
}

/// Copies a word for each lane into shared memory, and loads them as matrices.
struct Stager {
  using Words = detail::gpu::Words;
  enum class Fault : Index { none, early_read, misaligned, beyond, same_banks };
  static constexpr int kThreads = 32;

  struct Shared {
    Words words[kThreads];
  };

  std::uint32_t* values;
  Fault fault;

  Index blocks() const { return 1; }

  template <class Thread>
  void operator()(Thread thread, Shared& shared) const {
    Words* const own = shared.words + thread.id();
    thread.copy_async(own + (fault == Fault::beyond ? 1 : 0),
                      reinterpret_cast<const Words*>(values + (fault == Fault::misaligned ? 1 : 0)),
                      true);
    thread.commit();
    if (fault != Fault::early_read) {
      thread.wait(detail::gpu::Pending<0>());
    }
    thread.sync();
    values[4] = thread.load_matrices(fault == Fault::same_banks ? shared.words : own).at[0];
    thread.wait(detail::gpu::Pending<0>());
  }
};

std::uint32_t staged(Stager::Fault fault) {
  Emulated gpu;
  Buffer<std::uint32_t> values = upload(gpu, std::vector<std::uint32_t>{7, 7, 7, 7, 0});
  queue_of(gpu).launch(Stager{values.data(), fault});
  return download(gpu, values)[4];
}

}  // namespace

TEST_CASE("the emulation catches missing and divergent barriers") {
  CHECK(std::isnan(mirrored(Mirror::Fault::no_barrier)[0]));
  CHECK_THAT(error_of([] { mirrored(Mirror::Fault::split_barrier); }),
             contains("only some threads reach a barrier"));
  CHECK_THAT(error_of([] { mirrored(Mirror::Fault::split_exchange); }),
             contains("only some lanes reach an instruction"));
  CHECK(mirrored(Mirror::Fault::none)[0] == 255);
}

TEST_CASE("the emulation catches host memory in a kernel") {
  Emulated gpu;
  std::vector<Index> host(4);
  CHECK_THAT(error_of([&] {
               run(gpu, ops::Fill<Index>{view(host), 1});
             }),
             contains("a host pointer"));
  CHECK(host == std::vector<Index>(4, 0));

  Buffer<Index> device(gpu, 4);
  run(gpu, ops::Fill<Index>{view(device), 1});
  CHECK(download(gpu, device) == std::vector<Index>(4, 1));
}

TEST_CASE("the emulation catches a copy that is not waited for, and addresses that would fault") {
  using Fault = Stager::Fault;
  CHECK(staged(Fault::none) == 7);
  CHECK(staged(Fault::early_read) == ~0U);
  CHECK_THAT(error_of([] { staged(Fault::misaligned); }), contains("a misaligned address"));
  CHECK_THAT(error_of([] { staged(Fault::beyond); }), contains("a word of shared memory"));
  CHECK_THAT(error_of([] { staged(Fault::same_banks); }), contains("two rows in the same banks"));
}

TEST_CASE("the emulation's tensor cores have the bits of mmasim, and of each recorded Hopper") {
  Emulated gpu;
  Index cases = 0;
  for (const auto& file : std::filesystem::directory_iterator(COHORT_FIXTURES "/tensor_cores")) {
    INFO(file.path());
    std::ifstream lines(file.path());
    for (std::string line; std::getline(lines, line); ++cases) {
      std::istringstream text(line);
      const std::vector<std::uint32_t> words(std::istream_iterator<std::uint32_t>(text >> std::hex),
                                             {});
      REQUIRE(std::ssize(words) >= kProbeInputs + kProbeSums);
      const auto results = words.begin() + kProbeInputs;
      const std::vector<std::uint32_t> found = probe(gpu, {words.begin(), results});
      // Other generations round otherwise, but load alike.
      const Index first = file.path().filename().string().starts_with("hopper") ? 0 : kProbeSums;
      CHECK(std::equal(results + first, words.end(), found.begin() + first));
    }
  }
  CHECK(cases >= 8);
}

TEST_CASE("recorded work runs once, and again at each replay, unless it waits for the host") {
  Emulated gpu;
  Buffer<float> total = upload(gpu, std::vector<float>{1, 2});
  const auto twice = [&] {
    Buffer<float> addend(gpu, 2);
    copy(gpu, view(addend), view(total), Direction::within_backend);
    run(gpu, ops::Add<float>{as_matrix(view(total), 1), as_matrix(view(addend), 1)});
  };
  std::function<void()> replay = gpu.record(twice);
  CHECK(download(gpu, total) == std::vector<float>{2, 4});
  replay();
  CHECK(download(gpu, total) == std::vector<float>{4, 8});
  CHECK(queue_of(gpu).graph_launches() == 1);

  CHECK(!gpu.record([&] {
    twice();
    download(gpu, total);
  }));
  CHECK(error_of([&] { gpu.record([] { throw InputError("stop"); }); }) == "stop");
  CHECK_THAT(error_of([&] {
               Buffer<float> kept;
               gpu.record([&] { kept = Buffer<float>(gpu, 2); });
             }),
             contains("has kept memory"));
  replay();
  CHECK(download(gpu, total) == std::vector<float>{16, 32});
  replay = nullptr;
  CHECK(runtime_of(gpu).memory.live_blocks() == 1);
}

}  // namespace cohort::test
