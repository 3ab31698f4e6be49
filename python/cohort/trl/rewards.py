"""Calls reward functions of TRL's shape, and turns their results into advantages."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cohort._errors import InputError
from cohort._functions import name_of, settled
from cohort.arrays import Array, advantages
from cohort.trl.base import Metrics
from cohort.trl.callbacks import TrainerState
from cohort.trl.config import GRPOConfig, lacking
from cohort.trl.rollout import Environments, Rollout

RewardFunc: TypeAlias = Callable[..., Any]


def _of_environments(kind: Any) -> RewardFunc:
    def reward(environments: list[Any], **_: Any) -> list[Any]:
        return settled([one.get_reward() if type(one) is kind else None for one in environments])

    reward.__name__ = kind.__name__
    return reward


def _mean(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else np.nan


def _std(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(known.std(ddof=1)) if len(known) > 1 else np.nan


def _standardized(rewards: Array, groups: Array, scale: Any = "group") -> Array:
    estimator = f"grpo:epsilon=1e-4,scale={scale}"
    return advantages(rewards, groups, estimator, missing=np.isnan(rewards))


class Rewards:
    def __init__(self, given: Any, args: GRPOConfig, environments: Environments | None) -> None:
        self._args = args
        self.functions = (
            list(given) if isinstance(given, list | tuple) else [given] if given else []
        )
        for function in self.functions:
            if not callable(function) or hasattr(function, "state_dict"):
                raise lacking("a reward model", "call it from a reward function")
        weights = (
            [1.0] * len(self.functions) if args.reward_weights is None else args.reward_weights
        )
        if len(weights) != len(self.functions):
            raise InputError(
                f"there are {len(weights)} reward_weights for {len(self.functions)} reward_funcs"
            )
        kinds = environments.kinds if environments else []
        own = [_of_environments(kind) for kind in kinds if hasattr(kind, "get_reward")]
        self.functions += own
        self._weights = np.array([*weights, *[1.0] * len(own)])
        self.names = [name_of(function) for function in self.functions]
        if not self.functions:
            raise InputError("give reward_funcs, or an environment that has get_reward")

    def grade(
        self, rollouts: Sequence[Rollout], group: int, state: TrainerState, metrics: Metrics
    ) -> tuple[Array, dict[str, Sequence[Any]]]:
        """The advantages, and the columns for a table of the completions."""
        extra: dict[str, list[Any]] = defaultdict(list)
        noted: Metrics = defaultdict(list)
        names = dict.fromkeys(name for one in rollouts for name in one.row)
        given = {
            name: [one.row.get(name) for one in rollouts] for name in names if name != "completion"
        }
        given.pop("prompt", None)
        given |= {
            "prompts": [one.prompt for one in rollouts],
            "completions": [one.completion for one in rollouts],
            "completion_ids": [list(one.ids) for one in rollouts],
        }
        if rollouts[0].environment is not None:
            given["environments"] = [one.environment for one in rollouts]
        hooks = {
            "trainer_state": state,
            "log_extra": lambda column, values: extra[column].extend(values),
            "log_metric": lambda name, value: noted[name].append(float(value)),
        }
        results = settled([function(**given | hooks) for function in self.functions])
        table = np.array([self._numbers(*pair, len(rollouts)) for pair in zip(self.names, results)])
        for name, values in noted.items():
            metrics[name].append(sum(values) / len(values))
        found = self._advantages(table, np.arange(len(rollouts)) // group, metrics)
        columns = dict(zip(self.names, table.tolist()))
        return found, {**columns, **extra, "advantage": found.tolist()}

    @staticmethod
    def _numbers(name: str, result: Any, count: int) -> Array:
        try:
            values = np.array([np.nan if value is None else float(value) for value in result])
        except (TypeError, ValueError) as error:
            raise InputError(f"the reward {name} must give a list of numbers: {error}") from None
        if len(values) != count:
            raise InputError(f"the reward {name} gave {len(values)} values for {count} completions")
        if np.isinf(values).any():
            raise InputError(f"the reward {name} gave {values[np.isinf(values)][0]}")
        return values

    def _advantages(self, table: Array, groups: Array, metrics: Metrics) -> Array:
        """`table` has a row for each function, with NaN where it gave None."""
        missing = np.isnan(table).all(axis=0)
        if missing.any():
            warnings.warn("every reward function gave None for some completions", stacklevel=2)

        def summed(terms: Any) -> Array:
            return np.where(missing, np.nan, np.nansum(self._weights[:, None] * terms, axis=0))

        compared = rewards = summed(table)
        scale = self._args.scale_rewards
        if self._args.multi_objective_aggregation == "normalize_then_sum":
            compared = summed(np.array([_standardized(row, groups) for row in table]))
            groups, scale = np.zeros_like(groups), "batch"
        for name, row in zip(self.names, table):
            metrics[f"rewards/{name}/mean"].append(_mean(row))
            metrics[f"rewards/{name}/std"].append(_std(row))
        metrics["reward"].append(_mean(rewards))
        metrics["reward_std"].append(_std(rewards))
        parts = compared.reshape(1 if scale == "batch" else groups[-1] + 1, -1)
        flat = [len(part) == 1 or _std(part) <= 1e-8 for part in parts]
        metrics["frac_reward_zero_std"].append(float(np.mean(flat)))
        return _standardized(compared, groups, scale)
