// How the programs of this folder answer a request that the library may refuse.
#pragma once

#include <iostream>

#include "cohort/text/json.hpp"

namespace cohort::test {

/// Prints a line with what `answer()` gives, or with {"error": ...}.
template <class F>
void print_answer(const F& answer) {
  try {
    std::cout << answer() << '\n';
  } catch (const InputError& error) {
    std::cout << OrderedJson{{"error", error.what()}} << '\n';
  }
}

}  // namespace cohort::test
