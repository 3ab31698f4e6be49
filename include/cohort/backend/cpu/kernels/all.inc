// Every kernel, for one instruction set. Include it inside a namespace of cohort::detail that has:
//
//   Register                      a vector of 4, 8 or 16 floats
//   fused_register(a, b, c)       a·b + c
//   widen_register(from)          a Register of widened f16 or int8_t values
//   kTileRows, kTileVectors       the rows of a product's tile, and how many sums fit in registers

#define COHORT_KERNEL_INLINE inline __attribute__((always_inline))
#if defined(COHORT_DETAIL_ASAN)  // checked and unrolled, the kernels take minutes to compile
#define COHORT_UNROLL
#else
#define COHORT_UNROLL _Pragma("GCC unroll 32")
#endif

#include "cohort/backend/cpu/kernels/vector.inc"

#include "cohort/backend/cpu/kernels/panels.inc"
#include "cohort/backend/cpu/kernels/product.inc"
#include "cohort/backend/cpu/kernels/row.inc"

#undef COHORT_KERNEL_INLINE
#undef COHORT_UNROLL

inline constexpr KernelTable kKernels{
    .multiply = multiply<float>,
    .multiply_bf16 = multiply<bf16>,
    .multiply_int8 = multiply<std::int8_t>,
    .multiply_pairs = nullptr,
    .round_to_pairs = nullptr,
    .widen_bf16 = widen_bf16,
    .widen_f16 = widen_f16,
    .widen_int8 = widen_int8,
    .turn_bf16 = turn_bf16,
    .transpose = transpose,
    .dot = dot,
    .scale_row = scale_row,
    .add_row = add_row,
    .rope = rope,
    .rms_norm = rms_norm,
    .rms_norm_backward = rms_norm_backward,
    .swiglu = swiglu,
    .swiglu_backward = swiglu_backward,
    .softmax_sums = softmax_sums,
    .softmax_pull = softmax_pull,
    .softcap = softcap,
    .softcap_backward = softcap_backward,
    .attention_edges = attention_edges,
};
