"""What mmasim says Hopper's tensor cores make of the cases of tests/gpu/probe.hpp.

peer-kernels probe 8 | tensor_cores.py > tests/fixtures/tensor_cores/hopper-mmasim.txt
"""

import sys

import numpy as np
import torch
from mmasim.nv_ptx.sim import MMA

INPUTS = 512


def words_of(line):
    return np.array([int(word, 16) for word in line.split()], dtype=np.uint32)


def new_sums(words):
    """The bits of left · right + sums, as two instructions of 16 × 8 give them."""
    multiply = MMA("Hopper", "m16n8k16.f32.bf16.bf16.f32")
    factors = torch.from_numpy(words[:256].view(np.int16)).view(torch.bfloat16)
    left, right = factors.reshape(2, 16, 16)
    sums = torch.from_numpy(words[256:INPUTS].view(np.float32)).reshape(16, 16)
    halves = [multiply(left, right[:, part], sums[:, part]) for part in (slice(8), slice(8, 16))]
    return torch.cat(halves, dim=1).numpy().view(np.uint32).ravel()


if __name__ == "__main__":
    for words in map(words_of, sys.stdin):
        print(" ".join(f"{word:x}" for word in (*words[:INPUTS], *new_sums(words))))
