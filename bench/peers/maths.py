"""Times the `maths` workloads in cohort and in verl, and prints a table of ratios.

    python bench/peers/maths.py build/bin/bench-maths

Both sides use every core that the process may run on; restrict them with taskset. verl gets the
fastest of its forms: loop or vectorised, with a float, integer or boolean mask.
With no program, it times verl alone, once for each line of its input.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

from figures import serve

# Without these, glibc returns each large tensor to the system, and page faults slow PyTorch.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 40)}
ROWS, GROUP_SIZE, LONGEST = 4096, 8, 2048

Run = Callable[[], object]


def verl_forms(threads: int) -> dict[str, dict[str, Run]]:
    """For each workload, the ways in which verl can run it."""
    import numpy as np
    import torch
    from verl.trainer.ppo import core_algos
    from verl.workers.config import ActorConfig

    torch.set_num_threads(threads)
    torch.manual_seed(1)
    lengths = 1 + torch.arange(ROWS) * 1237 % LONGEST
    attended = torch.arange(LONGEST) < lengths[:, None]
    scores = torch.rand(ROWS)
    rewards = torch.zeros(ROWS, LONGEST)
    rewards[torch.arange(ROWS), lengths - 1] = scores
    groups = np.arange(ROWS) // GROUP_SIZE
    values = torch.rand(ROWS, LONGEST)
    sampled = -1 - torch.rand(ROWS, LONGEST)
    current = (sampled + 0.6 * (torch.rand(ROWS, LONGEST) - 0.5)).requires_grad_()
    advantages = (2 * scores[:, None] - 1) * attended
    config = ActorConfig(strategy="fsdp", rollout_n=1, ppo_micro_batch_size_per_gpu=1)

    def clipped_loss(mask: torch.Tensor) -> object:
        loss, _ = core_algos.compute_policy_loss_vanilla(
            sampled, current, advantages, mask, "token-mean", config
        )
        return torch.autograd.grad(loss, current)

    forms: dict[str, dict[str, Run]] = {"grpo": {}, "rloo": {}, "gae": {}, "clipped_loss": {}}
    for kind, mask in {"float": attended.float(), "int": attended.long(), "bool": attended}.items():
        for name in ("grpo", "grpo_vectorized", "rloo", "rloo_vectorized"):
            estimator = core_algos.get_adv_estimator_fn(name)
            run = functools.partial(estimator, rewards, mask, groups)
            forms[name.split("_")[0]][f"{name}, {kind} mask"] = run
        forms["clipped_loss"][f"vanilla, {kind} mask"] = functools.partial(clipped_loss, mask)
        if kind != "bool":  # its GAE subtracts the mask from 1
            gae = core_algos.compute_gae_advantage_return
            run = functools.partial(gae, rewards, values, mask, 0.99, 0.95)
            forms["gae"][f"gae, {kind} mask"] = run
    return forms


def time_verl(run: Run, seconds: float) -> float:
    """Milliseconds a call, after one call to warm up."""
    run()
    calls, start = 0, time.perf_counter()
    while calls == 0 or time.perf_counter() - start < seconds:
        run()
        calls += 1
    return 1000 * (time.perf_counter() - start) / calls


def fastest(forms: dict[str, Run]) -> str:
    return min(forms, key=lambda name: time_verl(forms[name], 0.2))


def time_ours(program: str, workload: str, seconds: float) -> float:
    """Milliseconds a call. Google Benchmark warms up while it finds the number of calls."""
    flags = [f"filter=^{workload}/", f"min_time={seconds}", "format=json"]
    output = subprocess.run(
        [program, *(f"--benchmark_{flag}" for flag in flags)],
        env={key: value for key, value in os.environ.items() if key not in ALLOCATOR},
        check=True,
        capture_output=True,
    )
    return float(json.loads(output.stdout)["benchmarks"][0]["real_time"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", help="the built bench-maths")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if any(os.environ.get(key) != value for key, value in ALLOCATOR.items()):
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **ALLOCATOR})

    threads = len(os.sched_getaffinity(0))
    if not arguments.program:
        runs = {name: forms[fastest(forms)] for name, forms in verl_forms(threads).items()}
        serve(lambda: {name: {"seconds": time_verl(run, 0.2) / 1e3} for name, run in runs.items()})
    print(f"{threads} threads, the median of {arguments.rounds} alternating rounds\n")
    print("| Workload | cohort, ms | verl, ms | Ratio | verl's fastest form |")
    print("|---|---|---|---|---|")
    for workload, forms in verl_forms(threads).items():
        best = fastest(forms)
        rounds = [
            (time_ours(arguments.program, workload, 0.3), time_verl(forms[best], 0.3))
            for _ in range(arguments.rounds)
        ]
        ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
        print(f"| `{workload}` | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f}× | {best} |")


if __name__ == "__main__":
    main()
