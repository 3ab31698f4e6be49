"""SmolLM2-135M on many ranks, and the formulas of docs/clusters.md against what it measures."""

import sys
from pathlib import Path

import pytest
from launch import mpirun, needs_mpi, two_machines
from test_ranks import figures

sys.path.append(str(Path(__file__).parents[2] / "bench"))
import cluster

pytestmark = needs_mpi
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPE = cluster.Shape(30, 576, 1536, 9, 3, 64, 49152, tied=True)
# "What is 17 + 25?", as a user's turn.
PROMPT = [1, 4093, 198, 1780, 314, 216, 33, 39, 1232, 216, 34, 37, 47, 2, 198, 1, 520, 9531, 198]
TOKENS = 192


def test_three_ranks_each_hold_a_third_and_give_the_same_gradient():
    found = figures(mpirun(3), "split", MODEL, PROMPT)
    print(found)
    embeddings = 2 * SHAPE.vocabulary * SHAPE.hidden
    for own, whole in [("held_most", "held_whole"), ("read", "read_whole")]:
        share = (found[own] - embeddings) / (found[whole] - embeddings)
        assert share == pytest.approx(1 / 3, rel=0.01)
    assert found["gradient_error"] < 1e-5 and found["gradient_distance"] < 1e-5
    assert found["gap"] == 0 and found["gap_to_whole"] < 1e-4


def predicted(ranks, tensor, activation_bytes):
    # The last token of each of the 8 replies goes through no block.
    work = cluster.Work(TOKENS - 8, TOKENS - 8, TOKENS, 8, activation_bytes=activation_bytes)
    return cluster.cost(SHAPE, ranks, tensor, work)


@pytest.mark.parametrize(("ranks", "activation_bytes"), [(1, 2 << 30), (3, 2 << 30)])
def test_memory_follows_the_formula(ranks, activation_bytes):
    found = figures(mpirun(ranks), "step", MODEL, ranks, TOKENS, activation_bytes)
    wanted = predicted(ranks, ranks, activation_bytes)
    print(found, wanted.memory)
    assert found["peak"] == pytest.approx(wanted.memory, rel=0.03)


@pytest.mark.parametrize(("tensor", "activation_bytes"), [(1, 0), (2, 25_000_000)])
def test_traffic_on_a_wire_follows_the_formula(tmp_path, tensor, activation_bytes):
    with two_machines(tmp_path) as launcher:
        found = figures(launcher, "step", MODEL, tensor, TOKENS, activation_bytes)
    wanted = predicted(2, tensor, activation_bytes)
    print(found, wanted.memory, wanted.data_traffic + wanted.tensor_traffic)
    # TCP's headers add up to 5%, and it may send some bytes twice. Prompts skip the last MLP.
    assert 0.99 <= found["sent"] / (wanted.data_traffic + wanted.tensor_traffic) < 1.1
    assert found["peak"] == pytest.approx(wanted.memory, rel=0.03)
