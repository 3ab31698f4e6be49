"""Seeded experiences, and the padded float64 tensors that the peers take."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

Row = dict[str, Any]
Case = dict[str, Any]


def make_rows(seed: int, ids: Sequence[tuple[int, int, int]], longest: int) -> list[Row]:
    """A row for each (task, run, step). Masks have gaps, as tool output makes, before the end."""
    rng = random.Random(seed)

    def numbers(length: int, low: float, high: float) -> list[float]:
        # Multiples of 1/128 are the same number in float32 and float64, and short in JSON.
        return [round(rng.uniform(low, high) * 128) / 128 for _ in range(length)]

    def near(values: list[float], spread: float) -> list[float]:
        return [a + b for a, b in zip(values, numbers(len(values), -spread, spread), strict=True)]

    rows = []
    for index, (task, run, step) in enumerate(ids):
        length = rng.randint(1, longest)
        prompt = rng.randint(1, 3)
        mask = [int(t in (0, length - 1) or rng.random() < 0.6) for t in range(length)]
        old = numbers(length, -4, -2)
        first, second, reward, greedy, bonus = numbers(5, -1, 2)
        rows.append(
            {
                "task": task,
                "run": run,
                "step": step,
                "tokens": [rng.randint(1, 9) for _ in range(prompt + length)],
                "prompt_length": prompt,
                "reward": reward,
                "action_mask": mask,
                "logprobs": near(old, 0.9),
                "old_logprobs": old,
                "reference_logprobs": near(old, 1.8),
                "teacher_logprobs": near(old, 1),
                "values": numbers(length, -1, 1),
                "returns": numbers(length, -1, 1),
                "advantages": numbers(1, -2, 2) * length,
                "truncated": rng.random() < 0.3,
                "metrics": {"first": first, "second": second, "accuracy": int(reward > 0.5)},
                "info": {
                    "index": index,
                    "greedy_reward": greedy,
                    "bonus": bonus,
                    "env_state_hash": rng.choice("abcd"),
                },
                # What the model being trained gives now.
                "fields": {
                    "current": {"type": "float64", "values": near(old, 1.3 if index % 2 else 0.3)},
                    "entropy": {"type": "float64", "values": numbers(length, 0, 3)},
                },
            }
        )
    return rows


def with_token_values(rows: list[Row], field: str, seed: int) -> list[Row]:
    """Gives `field` a different value at each trained token."""
    rng = random.Random(seed)
    return [
        {**row, field: [m * rng.randint(-128, 128) / 128 for m in row["action_mask"]]}
        for row in rows
    ]


def padded(rows: list[Row], field: str) -> torch.Tensor:
    lists = [row[field] if field in row else row["fields"][field]["values"] for row in rows]
    tensors = [torch.tensor(values, dtype=torch.float64) for values in lists]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)


def token_rewards(rows: list[Row]) -> torch.Tensor:
    if "token_rewards" in rows[0]:
        return padded(rows, "token_rewards")
    rewards = torch.zeros_like(padded(rows, "action_mask"))
    for i, row in enumerate(rows):
        rewards[i, len(row["action_mask"]) - 1] = row["reward"]
    return rewards


def tasks(rows: list[Row]) -> np.ndarray:
    return np.array([row["task"] for row in rows])


def short(value: float) -> float:
    return float(f"{value:.9g}") + 0.0


def flat(rows: list[Row], matrix: Any) -> list[float]:
    """Each row's response tokens in a list, with 0 where the mask is."""
    return [
        short(float(matrix[i][t])) if m else 0
        for i, row in enumerate(rows)
        for t, m in enumerate(row["action_mask"])
    ]


def write_fixture(path: Path, sets: dict[str, list[Row]], cases: list[Case]) -> None:
    def lines(items: Sequence[object]) -> str:
        return "[\n" + ",\n".join(json.dumps(x, separators=(",", ":")) for x in items) + "\n]"

    named = ",\n".join(f'"{name}":{lines(rows)}' for name, rows in sets.items())
    path.write_text(f'{{"sets":{{\n{named}\n}},\n"cases":{lines(cases)}}}\n')
