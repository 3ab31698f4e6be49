"""Times `cohort train` on one rank and on several, each of one thread, and prints the speed-up.

    python3 bench/ranks.py [--bin build/bin] [--ranks 2] [--rounds 3] [--layouts data same tensor]

Each run is one step of step-short: 4 prompts of 64 random tokens, with 8 replies of 32 tokens.
The layout `data` gives each rank that much, `same` deals one such step out, and `tensor` splits
the model.
"""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def prompts_a_second(program: Path, ranks: int, tensor: int, prompts: int) -> float:
    draw = random.Random(0)
    rows = [{"tokens": draw.choices(range(49152), k=64)} for _ in range(prompts)]
    # Every reply gets the same reward, and the entropy term gives each a gradient all the same.
    settings = {
        "prompts_per_step": prompts,
        "tensor_parallel": tensor,
        "max_tokens": 32,
        "ignore_eos": "true",
        "reward": "regex:.",
        "truncated_reward": 0,
        "entropy": 0.01,
    }
    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder) / "rows.jsonl", Path(folder) / "run"
        data.write_text("".join(json.dumps(row) + "\n" for row in rows))
        command = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "-n", ranks, program]
        command += ["train", "--model", MODEL, "--data", data, "--out", out]
        command += ["--steps", 1, "--threads", 1]
        command += [f"--set={key}={value}" for key, value in settings.items()]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        step = json.loads((out / "metrics.jsonl").read_text())
    if not step["updated"] or step["logprob_gap_max"] != 0:
        raise SystemExit("the step made no update, or sampler and trainer disagree")
    return prompts / float(step["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=Path("build/bin"))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--layouts", nargs="+", choices=["data", "same", "tensor"], default=["data"]
    )
    given = parser.parse_args()
    ranks = given.ranks
    grids = {"one": (1, 1, 4), "data": (ranks, 1, 4 * ranks), "same": (ranks, 1, 4)}
    grids["tensor"] = (ranks, ranks, 4)
    speeds: dict[str, list[float]] = {name: [] for name in ["one", *given.layouts]}
    for _ in range(given.rounds):
        for name, found in speeds.items():
            found.append(prompts_a_second(given.bin / "cohort", *grids[name]))
    for name, found in speeds.items():
        ratio = statistics.median(found) / statistics.median(speeds["one"])
        rounds = ", ".join(f"{speed:.3f}" for speed in found)
        print(f"{name}: {ratio:.2f}x, {ratio / grids[name][0]:.0%} a rank ({rounds} prompts/s)")


if __name__ == "__main__":
    main()
