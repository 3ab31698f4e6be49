"""The products and attention that nvcc made for `cohort` use tensor cores, and spill nothing."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

ARCHITECTURES = ("sm_80", "sm_90")
ATTENTION = ("AttentionKernel", "QueryGradientKernel", "KeyGradientKernel")
KINDS = ("ProductKernel", "InputKernel", "GemmPatch", *ATTENTION)

# How each kernel that must be there is written. Any other of those kinds is checked too.
NEEDED = ["InputKernel", "GemmPatch"]
NEEDED += [
    f"ProductKernel<{weights}, {forward}"
    for weights in ("bf16", "f16", "float", "Blocks<8>", "Blocks<4>")
    for forward in ("true", "false")
]
NEEDED += [
    f"{kind}<{keys}>" for kind in ATTENTION for keys in ("float, 64", "bf16, 64", "bf16, 128")
]


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def tool(name, *arguments, **options):
    (path,) = Path(sysconfig.get_path("purelib")).glob(f"nvidia/*/bin/{name}")
    return output(path, *arguments, **options)


def kernels_of(cubin):
    """Each kernel of those kinds, with its bytes of stack and local memory, and its code."""
    usage = r"Function (\S*run_kernel\S*):\s.*STACK:(\d+).*LOCAL:(\d+)"
    listed = re.findall(usage, tool("cuobjdump", "--dump-resource-usage", cubin))
    text = tool("nvdisasm", "--print-code", "--no-dataflow", cubin)
    parts = re.split(r"\.section\s+\.text\.([^,\s]+)", text)
    code = dict(zip(parts[1::2], parts[2::2]))
    names = output("c++filt", input="\n".join(symbol for symbol, _, _ in listed)).splitlines()
    for name, (symbol, stack, local) in zip(names, listed, strict=True):
        if any(kind in name for kind in KINDS):
            plain = re.sub(r"\w+::", "", name).partition("run_kernel<")[2].partition(">(")[0]
            yield plain.strip(), int(stack) + int(local), code[symbol]


def faults_of(program, architecture, folder):
    tool("cuobjdump", "--extract-elf", "all", program, cwd=folder)
    cubins = folder.glob(f"*.{architecture}.cubin")
    kernels = [kernel for cubin in cubins for kernel in kernels_of(cubin)]
    names = "\n".join(name for name, _, _ in kernels)
    faults = [f"{needed} is missing" for needed in NEEDED if needed not in names]
    for name, spilled, code in kernels:
        if not re.search(r"\bHMMA\.16816\.F32\.BF16\b", code):
            faults.append(f"{name} does not use tensor cores")
        if spilled > 0 or re.search(r"\b(STL|LDL)\b", code):
            faults.append(f"{name} spills")
    return faults


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_kernels_use_tensor_cores_and_spill_nothing(architecture, tmp_path):
    faults = faults_of(Path(os.environ["COHORT_BIN"]) / "cohort", architecture, tmp_path)
    assert not faults, "\n".join(faults)


FAULTY = r"""
__device__ void multiply(float* c, unsigned a) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
      "{%0, %1, %2, %3}, {%4, %4, %4, %4}, {%4, %4}, {%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]) : "r"(a));
}
struct InputKernel { __device__ void operator()(float* c, int n) { multiply(c, n); } };
struct GemmPatch { __device__ void operator()(float* c, int n) { c[0] *= n; } };
template <class K, int kWidth>
struct AttentionKernel {
  __device__ void operator()(float* c, int n) {
    float sums[kWidth] = {};
    for (int round = 0; round < n; ++round) {
#pragma unroll
      for (int i = 0; i < kWidth; i += 4) multiply(sums + i, __float_as_uint(c[round + i]));
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) c[i] = sums[i];
  }
};
template <class Kernel> __global__ void run_kernel(float* c, int n) { Kernel()(c, n); }
template __global__ void run_kernel<InputKernel>(float*, int);
template __global__ void run_kernel<GemmPatch>(float*, int);
template __global__ void run_kernel<AttentionKernel<float, 64>>(float*, int);
"""


def test_a_kernel_that_is_missing_or_spills_or_has_no_tensor_cores_is_caught(tmp_path):
    (tmp_path / "faulty.cu").write_text(FAULTY)
    flags = ["--fatbin", "-arch=sm_80", "--maxrregcount=32", "-ccbin", os.environ["COHORT_CXX"]]
    output(os.environ["CUDACXX"], *flags, "faulty.cu", cwd=tmp_path)
    faults = faults_of(tmp_path / "faulty.fatbin", "sm_80", tmp_path)
    assert {fault for fault in faults if not fault.endswith("missing")} == {
        "AttentionKernel<float, 64> spills",
        "GemmPatch does not use tensor cores",
    }
    assert "AttentionKernel<bf16, 128> is missing" in faults
    assert "InputKernel is missing" not in faults
    assert "InputKernel is missing" in faults_of(tmp_path / "faulty.fatbin", "sm_90", tmp_path)
