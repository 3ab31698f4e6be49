// The tuned CPU backend.
#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <type_traits>

#include "cohort/backend/cpu/code.hpp"
#include "cohort/core/backend.hpp"

#if !defined(COHORT_COMPILED)
#include "cohort/backend/cpu/definitions.hpp"
#endif

namespace cohort {

struct CpuOptions {
  int threads = 0;  ///< 0 takes every core that the process may use
  InstructionSet instruction_set = best_instruction_set();
};

/// Threads, and vector kernels for the model's ops in float. No result depends on the number of
/// threads or on what else is in a batch. Copies share their threads, and calls from several
/// threads take turns.
class Cpu {
 public:
  using space = Host;
  using base_backend = Cpu;

  template <class W>
  static constexpr Packing packing = detail::kCpuPacking<W>;

  explicit Cpu(CpuOptions options = {}) : instruction_set_(options.instruction_set) {
    require(options.threads >= 0 && options.threads <= 4096, "Cpu: threads is ", options.threads,
            "; give 1 to 4096, or 0 for every core");
    require(is_supported(instruction_set_), "Cpu: this processor cannot run ",
            name_of(instruction_set_), "; its best is ", name_of(best_instruction_set()));
    workers_ = std::make_shared<detail::Workers>(options.threads > 0 ? options.threads
                                                                     : available_cores());
  }

  int threads() const { return static_cast<int>(workers_->threads()); }
  InstructionSet instruction_set() const { return instruction_set_; }

  /// How many tasks its ops have been cut into so far, for its threads to share.
  Index tasks() const { return workers_->tasks(); }

  std::string description() const {
    return concat("cpu (", name_of(instruction_set_), ", ", threads(), " threads)");
  }

  /// Whether `ModelMode::bf16` runs on bf16 dot products, at up to twice the speed. If not, it
  /// rounds the same values, and is no faster than the default.
  bool has_bf16_dot() const { return Code::kernels(instruction_set_).multiply_pairs != nullptr; }

  Allocation allocate(std::size_t bytes) { return workers_->allocate(bytes); }

  void copy(void* to, const void* from, std::size_t bytes, Direction) {
    std::memcpy(to, from, bytes);
  }

  template <class F>
  void for_each(Index n, F f) {
    if constexpr (std::is_convertible_v<const F*, detail::BusyLoop>) {
      Code::for_each(*workers_, n, &f);
    } else {
      workers_->for_each(n, f);
    }
  }

  template <class Op>
  requires std::is_convertible_v<const Op*, detail::TunedOp>
  auto run(const Op& op)
      -> Handles<kAttentionScale | kAttentionWindow | kAttentionSoftcap | kGeluTanh | kPartialRope |
                 kLoraTerms | kBf16Arithmetic | kWeightFormat> {
    if (detail::is_tuned(op)) {
      Code::run({*workers_, Code::kernels(instruction_set_)}, &op);
    } else {
      run_generic(*this, op);
    }
    return {};
  }

  /// Project is tuned only for integer weights.
  static bool declines(const ops::Project<float>& op) { return !detail::is_tuned(op); }

 private:
  using Code = detail::CpuCode<>;

  InstructionSet instruction_set_;
  std::shared_ptr<detail::Workers> workers_;
};

template <>
inline constexpr bool batch_invariant<Cpu> = true;

}  // namespace cohort
