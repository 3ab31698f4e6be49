// An object that lives on every rank, and whose member functions rank 0 calls on all at once.
#pragma once

#include <atomic>
#include <memory>
#include <tuple>
#include <typeinfo>
#include <variant>

#include "ranks/job.hpp"
#include "ranks/wire.hpp"

namespace cohort::ranks {

template <Routine Function>
struct Enrolled {
  static inline const char* const name = enrol(typeid(Enrolled).name(), Function);
};

template <class Method>
struct Signature;

template <class R, class C, class... A>
struct Signature<R (C::*)(A...)> {
  using Class = C;
  using Result = std::conditional_t<std::is_void_v<R>, std::monostate, R>;
  using Arguments = std::tuple<std::decay_t<A>...>;

  static std::string pack_arguments(const std::decay_t<A>&... arguments) {
    return pack(arguments...);
  }
};

inline std::atomic<Index> objects_made = 0;

/// A method may be T's, or that of a class to which T converts.
template <class T>
class Everywhere {
 public:
  /// Each rank makes a T of the arguments.
  template <class... A>
  explicit Everywhere(const A&... arguments) {
    try {
      call_all(Enrolled<make<A...>>::name, id_, pack(arguments...));
      own_ = static_cast<T*>(own_object(id_));
    } catch (const InputError&) {
      call_all(Enrolled<drop>::name, id_, "");
      throw;
    }
  }

  Everywhere(const Everywhere&) = delete;
  Everywhere& operator=(const Everywhere&) = delete;
  ~Everywhere() { call_all(Enrolled<drop>::name, id_, ""); }

  /// Rank 0's.
  T& own() const { return *own_; }

  /// Each rank's result.
  template <auto Method, class... A>
  auto call(const A&... arguments) {
    using Called = Signature<decltype(Method)>;
    std::vector<typename Called::Result> results;
    for (const std::string& bytes :
         call_all(Enrolled<invoke<Method>>::name, id_, Called::pack_arguments(arguments...))) {
      results.push_back(bytes.empty() ? typename Called::Result()
                                      : unpack<typename Called::Result>(bytes));
    }
    return results;
  }

 private:
  template <class... A>
  static std::string make(std::shared_ptr<void>& object, std::string_view bytes) {
    object =
        std::apply([](A&&... arguments) { return std::make_shared<T>(std::move(arguments)...); },
                   unpack<std::tuple<A...>>(bytes));
    return "";
  }

  static std::string drop(std::shared_ptr<void>& object, std::string_view) {
    object.reset();
    return "";
  }

  template <auto Method>
  static std::string invoke(std::shared_ptr<void>& object, std::string_view bytes) {
    using Called = Signature<decltype(Method)>;
    typename Called::Class& target = *static_cast<T*>(object.get());
    const auto run = [&](auto&&... arguments) { return (target.*Method)(std::move(arguments)...); };
    auto arguments = unpack<typename Called::Arguments>(bytes);
    if constexpr (std::is_same_v<typename Called::Result, std::monostate>) {
      std::apply(run, std::move(arguments));
      return "";
    } else {
      return pack(std::apply(run, std::move(arguments)));
    }
  }

  Index id_ = ++objects_made;
  T* own_ = nullptr;
};

}  // namespace cohort::ranks
