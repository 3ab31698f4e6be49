// The Backend concept, and the dispatcher that runs an op on a backend.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "cohort/core/config.hpp"

namespace cohort {

/// Memory spaces. `Host` memory is ordinary memory; `Device` memory is reached only by `copy`.
struct Host {};
struct Device {};

enum class Direction { to_backend, to_host, within_backend };

/// Owns a block of a backend's memory, aligned for any scalar. It may outlive the backend.
class Allocation {
 public:
  Allocation() = default;

  /// `release(data)` is called once, when the allocation ends.
  template <class Release>
  Allocation(void* data, Release release) : block_(data, std::move(release)) {}

  Allocation(Allocation&&) noexcept = default;
  Allocation& operator=(Allocation&&) noexcept = default;

  /// Ordinary memory, aligned to a cache line.
  static Allocation host(std::size_t bytes) {
    // First, so that it has one symbol in objects built with and without ASan.
    const auto release_aligned = [](void* data) {
      ::operator delete (data, std::align_val_t{kAlignment});
    };
    // Aligned by hand. The aligned allocator of glibc cannot reuse a freed block for one of the
    // same size once something small stands beside it, so a long-lived process would keep growing.
#if !defined(COHORT_DETAIL_ASAN)  // which needs the exact size to see an overrun
    if (std::size_t room = bytes + kAlignment; room > bytes) {
      void* const block = ::operator new(room);
      void* data = block;
      return {std::align(kAlignment, bytes, data, room),
              [block](void*) { ::operator delete(block); }};
    }
#endif
    return {::operator new (bytes, std::align_val_t{kAlignment}), release_aligned};
  }

  void* data() const {
    return block_.get();
  }

 private:
  static constexpr std::size_t kAlignment = 64;
  std::shared_ptr<void> block_;  // never shared: it is here to erase the deleter's type
};

namespace detail {

struct AnyFunctor {
  COHORT_HOST_DEVICE void operator()(Index) const {}
};

// One concept a member, so that the compiler names the one that is missing.
template <class B>
concept HasSpace = requires {
  typename B::space;
};

template <class B>
concept HasAllocate = requires(B& backend, std::size_t bytes) {
  { backend.allocate(bytes) } -> std::same_as<Allocation>;
};

template <class B>
concept HasCopy = requires(B& backend, void* to, const void* from, std::size_t bytes) {
  backend.copy(to, from, bytes, Direction::to_host);
};

template <class B>
concept HasForEach = requires(B& backend, Index n, AnyFunctor f) {
  backend.for_each(n, f);
};

}  // namespace detail

/// A memory space and three functions:
///
///     using space = Host;                        // or Device
///     Allocation allocate(std::size_t bytes);    // contents are unspecified
///     void copy(void* to, const void* from, std::size_t bytes, Direction);
///     template <class F> void for_each(Index n, F f);   // f(0) … f(n − 1), in any order
///
/// Calls take effect in the order they are made, and host memory given to `copy` is done with when
/// it returns. A member `void run(const Op&)` replaces the generic form of that op.
template <class B>
concept Backend =
    detail::HasSpace<B> && detail::HasAllocate<B> && detail::HasCopy<B> && detail::HasForEach<B>;

/// What ops have gained since 0.1.0. An op's `features()` names those that a call uses, and its
/// `kFeatures` those that its type implies.
enum Feature : unsigned {
  kAttentionScale = 1U << 0,
  kAttentionWindow = 1U << 1,
  kAttentionSoftcap = 1U << 2,
  kGeluTanh = 1U << 3,
  kPartialRope = 1U << 4,
  kLoraTerms = 1U << 5,
  kBf16Arithmetic = 1U << 6,
  kWeightFormat = 1U << 7,
};

/// What an override returns to declare the features that it honours. A call that uses any other
/// goes to the generic form, so an override that returns `void` never meets a field it ignores.
template <unsigned kFeatures>
struct Handles {};

namespace detail {

template <class Result>
inline constexpr unsigned kHandled = 0;

template <unsigned kFeatures>
inline constexpr unsigned kHandled<Handles<kFeatures>> = kFeatures;

/// The feature, if it is used.
constexpr unsigned when(bool used, Feature feature) {
  return used ? feature : 0U;
}

template <class B, class Op>
concept Runs = requires(B& backend, const Op& op) {
  backend.run(op);
};

template <class B, class Op>
inline constexpr unsigned kIgnored =
    ~kHandled<decltype(std::declval<B&>().run(std::declval<const Op&>()))>;

template <class B, class Op>
concept Takes = Runs<B, Op> && !requires {
  requires(Op::kFeatures & kIgnored<B, Op>) != 0;
};

template <class B, class Op>
concept Inherits = !Runs<B, Op> && Runs<typename B::base_backend, Op> && !requires {
  requires !Op::template kSuitsBoth<B, typename B::base_backend>;
};

/// The class whose `run` takes the op. A derived backend's `run` hides those of its base, so a
/// base names itself as `base_backend`, which is not hidden.
template <class B, class Op>
struct Runner {
  using type = B;
};

template <class B, class Op>
requires Inherits<B, Op>
struct Runner<B, Op> {
  using type = typename B::base_backend;
};

}  // namespace detail

/// Whether the backend has a `run` for the op: its own, or one that it inherits.
template <class B, class Op>
inline constexpr bool overrides = detail::Takes<typename detail::Runner<B, Op>::type, Op>;

/// Specialised as true for a backend on which a row's results have the same bits in any batch.
/// A derived backend does not inherit it.
template <class B>
inline constexpr bool batch_invariant = false;

/// Whether an update may train from the sampler's activations. Where results depend on the batch,
/// that moves the gradient by rounding, so such a backend must ask for it with
/// `static constexpr bool reuses_activations = true`.
template <class B>
inline constexpr bool may_reuse_activations = batch_invariant<B> || requires {
  requires B::reuses_activations;
};

/// True for a backend whose fast arithmetic is bf16, as that of tensor cores is. It says so with
/// `static constexpr bool computes_in_bf16 = true`. In every mode but fp32, a model then rounds the
/// activations of its products, and attends to keys and values in bf16.
template <class B>
inline constexpr bool prefers_bf16 = requires {
  requires B::computes_in_bf16;
};

/// Runs an op's generic form, unchecked. An override may call it for cases that it leaves out.
///
/// An op is a trivially copyable struct of views with a `name` and a `check()`. Either it is its
/// own functor, with `size()` and `operator()(Index)`, or it has `generic(backend)`.
template <Backend B, class Op>
void run_generic(B& backend, const Op& op) {
  static_assert(std::is_trivially_copyable_v<Op>, "an op must be trivially copyable");
  if constexpr (requires { op.generic(backend); }) {
    op.generic(backend);
  } else if (op.size() > 0) {
    backend.for_each(op.size(), op);
  }
}

/// Checks an op's shapes, then runs the backend's form of it, or else the generic one.
template <Backend B, class Op>
void run(B& backend, const Op& op) {
  op.check();
  if constexpr (overrides<B, Op>) {
    using Runner = typename detail::Runner<B, Op>::type;
    if constexpr (requires { op.features(); }) {
      if ((op.features() & detail::kIgnored<Runner, Op>) != 0) {
        return run_generic(backend, op);
      }
    }
    if constexpr (requires { Runner::declines(op); }) {
      if (Runner::declines(op)) {
        return run_generic(backend, op);
      }
    }
    if constexpr (requires { typename B::observes_ops; }) {
      backend.observe(op, [&] { static_cast<Runner&>(backend).run(op); });
    } else {
      static_cast<Runner&>(backend).run(op);
    }
  } else {
    run_generic(backend, op);
  }
}

namespace detail {

/// A backend on which many small ops cost more to ask for than to do. Its `record(work)` calls
/// `work`, and returns a function that runs the same ops on the same memory again, or else an empty
/// one. It may call `work` twice, and nothing that `work` allocates may outlive it.
template <class B>
concept Replays = requires(B& backend, const std::function<void()>& work) {
  { backend.record(work) } -> std::same_as<std::function<void()>>;
};

}  // namespace detail

}  // namespace cohort
