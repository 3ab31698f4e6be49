"""Times cuBLAS, through PyTorch, on the products that a file of our own JSON lines lists.

Inputs and outputs are bf16. As in bench/gpu_products.hpp, a graph takes `copies` of the weights in
turn, so that they are not in the cache. With no GPU it exits with 77.
"""

import argparse
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import torch


def time_product(product: dict[str, int], device: str) -> float:
    rows, inputs, outputs = product["rows"], product["inputs"], product["outputs"]
    random = partial(torch.randn, dtype=torch.bfloat16, device=device)
    x, out = random(rows, inputs), random(rows, outputs)
    weights = random(product["copies"], outputs, inputs) / inputs**0.5

    def multiply() -> None:
        for copy in weights:
            torch.mm(x, copy.T, out=out)

    multiply()
    run = multiply
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            multiply()
        run = graph.replay

    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(product["rounds"]):
            run()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]) / (product["rounds"] * product["copies"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("products", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and not torch.cuda.is_available():
        print("skipped: PyTorch sees no GPU")
        sys.exit(77)
    for line in arguments.products.read_text().splitlines():
        if line.startswith("{"):
            product = json.loads(line)
            print(json.dumps(product | {"seconds": time_product(product, arguments.device)}))


if __name__ == "__main__":
    main()
