// The arithmetic of Hopper's tensor cores, as Microsoft's mmasim models it.
#pragma once

#include <array>

namespace cohort::test {

/// 16 × 16 values, row by row.
using Square = std::array<std::array<float, 16>, 16>;

/// sums += left · right, where the factors are bf16 values. A result's 16 products and its old
/// value are aligned to the largest exponent among them, cut to 25 bits after the point, and added
/// exactly. That is rounded toward zero.
void multiply_as_hopper(const Square& left, const Square& right, Square& sums);

}  // namespace cohort::test
