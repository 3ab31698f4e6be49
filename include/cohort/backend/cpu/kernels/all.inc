// Every kernel, for one instruction set. Include it inside a namespace of cohort::detail that has:
//
//   Register                      a vector of 4, 8 or 16 floats
//   fused_register(a, b, c)       a·b + c
//   widen_register(from)          a Register of widened f16 values
//   narrow_register(value, to)    stores the nearest f16 values
//   Ints, nearest_integers(value) as many 32-bit integers; ties go to the even one
//   narrow_integers(registers)    two registers as one of 16-bit values, or four as one of bytes
//   Dot16, Dot8                   see integer_product.inc
//   kTileRows, kTileVectors       the rows of a product's tile, and how many sums fit in registers

#include "cohort/backend/cpu/kernels/vector.inc"

#include "cohort/backend/cpu/kernels/panels.inc"
#include "cohort/backend/cpu/kernels/product.inc"
#include "cohort/backend/cpu/kernels/row.inc"

#include "cohort/backend/cpu/kernels/integers.inc"
#include "cohort/backend/cpu/kernels/listed_product.inc"

#include "cohort/backend/cpu/kernels/integer_product.inc"
#include "cohort/backend/cpu/kernels/recurrent.inc"

inline constexpr KernelTable kKernels{
    .multiply = multiply<float>,
    .multiply_bf16 = multiply<bf16>,
    .multiply_pairs = nullptr,
    .int16 = {round_blocks<16>, multiply_integers<Dot16>, turn_int16},
    .int8 = {round_blocks<8>, multiply_integers<Dot8>, turn_int8},
    .unpack = unpack,
    .multiply_nibbles = multiply_nibbles<Dot8>,
    .mix_rows = mix_rows,
    .round_to_pairs = nullptr,
    .widen_bf16 = widen_bf16,
    .widen_mxfp4 = widen_mxfp4,
    .turn_bf16 = turn_bf16,
    .full_cache = {widen_row<float>, transpose<float>, weigh_listed<float>},
    .half_cache = {widen_row<f16>, transpose<f16>, weigh_listed<f16>},
    .round_row = round_row,
    .dot = dot,
    .scale_row = scale_row,
    .add_row = add_row,
    .rope = rope,
    .rms_norm = rms_norm,
    .rms_norm_backward = rms_norm_backward,
    .swiglu = swiglu,
    .swiglu_backward = swiglu_backward,
    .gate = gate,
    .gate_backward = gate_backward,
    .convolve_row = convolve_row,
    .sweeps = {sweep_slab<ops::Sweep::forward>, sweep_slab<ops::Sweep::writes>,
               sweep_slab<ops::Sweep::later>, sweep_slab<ops::Sweep::earlier>},
    .softmax_sums = softmax_sums,
    .softmax_pull = softmax_pull,
    .softcap = softcap,
    .softcap_backward = softcap_backward,
    .attention_edges = attention_edges,
};
