"""Memory and traffic of a training step on each rank, by the formulas of docs/clusters.md.

python3 bench/cluster.py                                    the table of that page
python3 bench/cluster.py CONFIG_JSON RANKS TENSOR_PARALLEL  one line, for any model
"""

import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Shape:
    layers: int
    hidden: int
    columns: int
    heads: int
    key_heads: int
    head_size: int
    vocabulary: int
    tied: bool = False
    qk_norm: bool = False

    @staticmethod
    def of(config: dict[str, Any]) -> "Shape":
        hidden, heads = config["hidden_size"], config["num_attention_heads"]
        return Shape(
            config["num_hidden_layers"],
            hidden,
            config["intermediate_size"],
            heads,
            config.get("num_key_value_heads") or heads,
            config.get("head_dim") or hidden // heads,
            config["vocab_size"],
            config.get("tie_word_embeddings", False),
            config["model_type"] == "qwen3",
        )


@dataclass
class Work:
    """One replica's step. The other defaults are the trainer's."""

    tokens: int = 16 * (256 + 8 * 256)  # distinct ones: 16 prompts, with 8 replies each
    micro_batch: int = 768
    cache: int = 16384
    sequences: int = 64
    rank: int = 16
    activation_bytes: int = 2 << 30


@dataclass
class Cost:
    """In bytes, for the rank that has most."""

    weights: float
    adapter: float
    cache: float
    working: float
    data_traffic: float
    tensor_traffic: float

    @property
    def memory(self) -> float:
        return self.weights + self.adapter + self.cache + self.working


def cost(shape: Shape, ranks: int, tensor: int, work: Work) -> Cost:
    if ranks % tensor != 0 or tensor > shape.heads:
        raise ValueError(f"{tensor} must divide {ranks}, and be at most {shape.heads}")
    layers, hidden, size, n = shape.layers, shape.hidden, shape.head_size, work.micro_batch
    group = shape.heads // shape.key_heads
    keys = math.ceil(shape.key_heads / tensor) * size
    queries = keys * math.ceil(group / max(1, tensor // shape.key_heads))
    columns = shape.columns / tensor

    blocks = layers * hidden * (2 * queries + 2 * keys + 3 * columns)
    whole_widths = 2 * (shape.heads + shape.key_heads) * size + 3 * shape.columns + 7 * hidden
    parameters = layers * work.rank * whole_widths
    block = 4 * n * ((3 if shape.qk_norm else 2) * (queries + keys) + hidden + 2 * columns)
    kept = min(layers, work.activation_bytes // block)
    training = 4 * n * (layers * (hidden + 14 * work.rank) + 5 * hidden + 2 * columns)
    training += max(kept, 1) * block

    def sent(values: float, among: int) -> float:
        return 8 * values * (among - 1) / among

    sums = 6 * layers - 1 + (layers - kept)
    return Cost(
        weights=2 * (blocks + (1 if shape.tied else 2) * shape.vocabulary * hidden),
        adapter=16 * parameters,
        cache=4 * work.cache * (2 * layers * keys + hidden),
        working=max(training, 4 * work.sequences * shape.vocabulary),
        data_traffic=sent(parameters, ranks // tensor),
        tensor_traffic=sent(
            sums * work.tokens * hidden + math.ceil(work.tokens / n) * parameters, tensor
        ),
    )


MODELS = {
    "Qwen2.5-0.5B": (Shape(24, 896, 4864, 14, 2, 64, 151936, tied=True), [(1, 1), (8, 1), (64, 1)]),
    "Llama-3.1-8B": (
        Shape(32, 4096, 14336, 32, 8, 128, 128256),
        [(1, 1), (2, 2), (8, 1), (8, 2), (64, 1), (64, 2)],
    ),
    "Qwen2.5-32B": (
        Shape(64, 5120, 27648, 40, 8, 128, 152064),
        [(1, 1), (2, 2), (4, 4), (8, 2), (8, 8), (64, 2), (64, 8)],
    ),
}
HEADING = (
    "| Model | GPUs | `tensor_parallel` | Weights | Adapter | KV cache | Working | Memory "
    "| Sent between replicas | Sent within a replica |\n|---|" + "--:|" * 9
)


def line(name: str, shape: Shape, ranks: int, tensor: int) -> str:
    one = cost(shape, ranks, tensor, Work())
    memory = [f"{v / 1e9:.1f}" for v in (one.weights, one.adapter, one.cache, one.working)]
    traffic = [f"{one.data_traffic / 1e9:.2f}", f"{one.tensor_traffic / 1e9:.0f}"]
    cells = [name, str(ranks), str(tensor), *memory, f"**{one.memory / 1e9:.1f}**", *traffic]
    return f"| {' | '.join(cells)} |"


def table() -> str:
    lines = [line(name, shape, *grid) for name, (shape, grids) in MODELS.items() for grid in grids]
    return "\n".join([HEADING, *lines])


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(table())
    elif len(sys.argv) == 4:
        given = Shape.of(json.loads(Path(sys.argv[1]).read_text()))
        print(HEADING, line(sys.argv[1], given, int(sys.argv[2]), int(sys.argv[3])), sep="\n")
    else:
        sys.exit(__doc__)
