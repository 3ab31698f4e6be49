// Uses Nccl as a program would, on GPUs that only print. test_nccl.py chooses the library.
//
//     nccl-user threads | machines | load
#include <cstdio>
#include <string>
#include <vector>

#include "cohort/backend/serial.hpp"
#include "cohort/dist/nccl.hpp"
#include "gpu/thread_ranks.hpp"

namespace cohort::test {
namespace {

struct PrintingGpu : Serial {
  int rank = 0;

  int device() const { return 10 + rank; }
  void share_with(int other) const { std::printf("%d: shares with %d\n", rank, other); }
  void* stream() const { return const_cast<char*>(rank == 0 ? "first" : "second"); }
};

/// The first of two ranks. All that the second brings is different.
struct BesideAnotherMachine {
  using space = Host;

  static int rank() { return 0; }
  static int size() { return 2; }
  static void all_reduce(View<float>) {}
  static void all_reduce(View<double>) {}
  static void all_gather(View<std::byte> bytes) { bytes[bytes.size() / 2] ^= std::byte{1}; }
  static void broadcast(View<std::byte>) {}
};

void call_each(const ThreadRanks& hosts) {
  const Nccl ranks(PrintingGpu{{}, hosts.rank()}, hosts);
  std::vector<float> floats(3);
  std::vector<double> doubles(5);
  ranks.all_reduce(view(floats));
  ranks.all_reduce(view(doubles));
  ranks.all_gather(raw_bytes(view(doubles)));
  ranks.broadcast(raw_bytes(view(floats)));
}

void use_nccl(const std::string& how) {
  if (how == "threads") {
    ThreadRanks::run(2, call_each);
  } else if (how == "machines") {
    Nccl(PrintingGpu(), BesideAnotherMachine()).all_reduce(View<float>());
  } else {
    std::puts(detail::NcclLibrary().error_string(detail::NcclLibrary::kSuccess));
  }
}

}  // namespace
}  // namespace cohort::test

int main(int count, char** arguments) {
  try {
    cohort::test::use_nccl(count == 2 ? arguments[1] : "");
  } catch (const cohort::Error& error) {
    std::puts(error.what());
  }
}
