// The emulation finds the faults that it is there to find, and the queue keeps its order.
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

}  // namespace

TEST_CASE("the emulation catches missing and divergent barriers") {
  CHECK(std::isnan(mirrored(Mirror::Fault::no_barrier)[0]));
  CHECK_THAT(error_of([] { mirrored(Mirror::Fault::split_barrier); }),
             contains("only some threads reach a barrier"));
  CHECK_THAT(error_of([] { mirrored(Mirror::Fault::split_exchange); }),
             contains("only some lanes reach an exchange"));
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

TEST_CASE("repeated work keeps its order, and a graph is used only for the same launches") {
  Emulated gpu;
  Buffer<float> total = upload(gpu, std::vector<float>{0, 0});
  const auto add = [&](const Buffer<float>& addend, Index count) {
    run(gpu, ops::Add<float>{as_matrix(view(total).slice(0, count), 1),
                             as_matrix(view(addend).slice(0, count), 1)});
  };
  const auto step = [&](float value, Index count) {
    gpu.repeated([&] { add(upload(gpu, std::vector<float>(2, value)), count); });
  };
  for (const float value : {1.0F, 2.0F, 4.0F}) {
    step(value, 2);
  }
  CHECK(queue_of(gpu).graph_launches() == 2);
  step(8, 1);
  CHECK(queue_of(gpu).graph_launches() == 2);
  CHECK(download(gpu, total) == std::vector<float>{15, 7});

  Buffer<float> older = upload(gpu, std::vector<float>{1, 1});
  SECTION("a block released while its launch is held back") {
    gpu.repeated([&] {
      add(older, 2);
      older = {};
    });
  }
  SECTION("a copy in the middle") {
    gpu.repeated([&] {
      add(older, 1);
      CHECK(download(gpu, total) == std::vector<float>{16, 7});
      run(gpu, ops::Add<float>{as_matrix(view(total).slice(1, 1), 1),
                               as_matrix(view(older).slice(1, 1), 1)});
    });
  }
  SECTION("an error in the middle") {
    CHECK(error_of([&] {
            gpu.repeated([&] {
              add(older, 2);
              throw InputError("stop");
            });
          }) == "stop");
  }
  CHECK(download(gpu, total) == std::vector<float>{16, 8});
}

}  // namespace cohort::test
