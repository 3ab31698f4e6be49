"""Group-relative policy optimisation, as TRL's GRPOTrainer does it."""

import copy
import itertools
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from cohort._errors import InputError
from cohort._progress import printable
from cohort.trl import grpo_loss
from cohort.trl.base import EvalDataset, Metrics
from cohort.trl.config import GRPOConfig, lacking
from cohort.trl.data import Dataset, Row, Shuffler, batches_of, checked_row, converted, set_epoch
from cohort.trl.loop import LoopTrainer
from cohort.trl.rewards import RewardFunc, Rewards
from cohort.trl.rollout import EMPTY_PROMPT, Environments, Factory, Player, Rollout, Tool

_HELD_OUT_AT_ONCE = 256
_MEASURED_ROWS = 512
_OBSERVED_TOKENS = 2048


class Batch(NamedTuple):
    """One use of a generation's completions."""

    prompts: list[Any]
    epoch: int
    generation: int
    use: int


class GRPOTrainer(LoopTrainer[GRPOConfig]):
    _CONFIG = GRPOConfig
    _COLUMNS = ("reward", "reward_std", "completions/mean_length", "kl", "loss", "eval_reward")

    def __init__(
        self,
        model: Any,
        reward_funcs: RewardFunc | Sequence[RewardFunc] | None = None,
        args: GRPOConfig | None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: EvalDataset | None = None,
        processing_class: Any = None,
        reward_processing_classes: None = None,
        callbacks: Sequence[Any] | None = None,
        optimizers: tuple[None, None] = (None, None),
        quantization_config: None = None,
        peft_config: Any = None,
        tools: Sequence[Tool] | None = None,
        rollout_func: None = None,
        environment_factory: Factory | Mapping[str, Factory] | None = None,
    ) -> None:
        if train_dataset is None and callable(environment_factory):
            args = GRPOConfig.of(args or GRPOConfig())
            if args.max_steps <= 0:
                raise InputError("without a train_dataset, set max_steps")
            prompts = (args.generation_batch_size or 0) // args.num_generations
            train_dataset = [{"prompt": EMPTY_PROMPT}] * prompts
        super().__init__(
            *(model, args, train_dataset, eval_dataset, processing_class, callbacks, peft_config),
            reward_processing_classes=reward_processing_classes,
            optimizers=optimizers,
            quantization_config=quantization_config,
            rollout_func=rollout_func,
        )
        args = self._fixed = copy.copy(self.args)  # as TRL, which reads GRPO's settings once
        if self.policy.dropout and not args.disable_dropout:
            raise InputError(
                f"lora_dropout={self.policy.dropout} would train another policy than the one that "
                "sampled; set it to 0, or disable_dropout=True"
            )
        if args.train_sampling_strategy != "random":
            raise lacking("train_sampling_strategy in GRPO", "set shuffle_dataset=False")
        if args.eval_strategy != "no":
            self._held_out_sizes()
        assert args.steps_per_generation and args.generation_batch_size
        self._parts = args.steps_per_generation
        self._prompts = args.generation_batch_size // args.num_generations
        self._environments = Environments(environment_factory) if environment_factory else None
        self._rewards = Rewards(reward_funcs, args, self._environments)
        self._player = Player(self.policy, args, tools or (), self._environments)
        self._table: list[dict[str, Any]] = []
        self._prepare_all()
        sizes = {"prompts_per_step": self._prompts, "group_size": args.num_generations}
        self.policy.load(self._longest_prompt(), sizes | self._player.sampling)
        self._event("on_init_end")

    @property
    def reward_funcs(self) -> tuple[RewardFunc, ...]:
        return tuple(self._rewards.functions)

    def _longest_prompt(self) -> int:
        """For the memory plan. Of many rows it is a guess from the first, with room to spare."""
        if self._environments:  # they write the prompts
            return min(self.policy.context, _OBSERVED_TOKENS)

        def length(row: Row) -> int:
            return len(self._player.open(row, None).prompt_ids)

        first = itertools.islice(self._train, _MEASURED_ROWS)
        lengths = list(converted("train_dataset", first, length))
        return max(lengths, default=0) * (2 if len(lengths) == _MEASURED_ROWS else 1)

    def _prepare(self, name: str, dataset: Dataset) -> Any:
        evaluates = name.startswith("eval")
        if isinstance(dataset, Sized) or evaluates or not self.args.shuffle_dataset:
            return dataset
        if not hasattr(dataset, "shuffle"):
            raise InputError(f"{name} cannot be shuffled; set shuffle_dataset=False")
        return dataset.shuffle(seed=self.args.seed)

    def _held_out_sizes(self) -> tuple[int, int]:
        """The rows of a batch, and of a group."""
        size = self.args.per_device_eval_batch_size
        group = self.args.num_generations_eval or self.args.num_generations
        if size % group:
            raise InputError(
                f"per_device_eval_batch_size is {size}; it must be a multiple of "
                f"num_generations_eval ({group})"
            )
        return size, group

    def _epoch_length(self) -> int | None:
        if not isinstance(self._train, Sized):
            return None
        return len(self._train) // self._prompts * self._parts * self._fixed.num_iterations

    def _epoch(self, epoch: int) -> Iterable[Batch]:
        rows: Any = self._train
        if not isinstance(rows, Sized):
            set_epoch(rows, epoch)
        elif self.args.shuffle_dataset:
            shuffler = Shuffler(self.args.seed)
            for _ in range(epoch + 1):
                order = shuffler.order(len(rows))
            rows = (self._train[i] for i in order)
        for generation, prompts in enumerate(batches_of(rows, self._prompts, whole=True)):
            for use in range(self._parts * self._fixed.num_iterations):
                yield Batch(prompts, epoch, generation, use)

    def _fit(self, batches: list[Batch], metrics: Metrics) -> tuple[float, int, Any]:
        args, parts, tokens, chosen = self._fixed, self._loop.carried, 0, []
        for batch in batches:
            if batch.use == 0:
                rows = self._repeated("train_dataset", batch.prompts, args.num_generations)
                rollouts = self._player.play(rows, (batch.epoch, batch.generation), True)
                tokens += sum(len(one.prompt_ids) + sum(one.acted) for one in rollouts)
                first = batch.generation * self._prompts
                parts = self._cut(self._rows(rollouts, args.num_generations, first, metrics), batch)
            usual = max(1, sum(map(grpo_loss.trained_tokens, parts))) / self._parts
            chosen.append((parts[batch.use % self._parts], usual))
        loss = grpo_loss.accumulate(self.policy.engine, args, chosen, metrics, True)
        used_up = batches[-1].use + 1 == self._parts * args.num_iterations
        return loss, tokens, None if used_up else parts

    def _cut(self, rows: list[Row], batch: Batch) -> list[list[Row]]:
        """Into batches at random. Among those that share their steps, TRL sorts rows by length."""
        args, size = self._fixed, self._fixed.per_device_train_batch_size
        order = np.random.default_rng([args.seed, batch.epoch, batch.generation]).permutation(
            len(rows)
        )
        start = batch.generation * self._parts * args.num_iterations

        def key(place: int) -> tuple[int, int]:
            uses = (start + i * self._parts + place // size for i in range(args.num_iterations))
            mask = rows[order[place]]["action_mask"]
            return sum(use // args.gradient_accumulation_steps for use in uses), len(mask) * any(
                mask
            )

        places = sorted(range(len(rows)), key=key)
        return list(batches_of((rows[order[place]] for place in places), size))

    def _assess(self, dataset: Any, metrics: Metrics) -> Iterator[tuple[float, int]]:
        size, group = self._held_out_sizes()
        if isinstance(dataset, Sized):
            dataset = [dataset[i] for i in Shuffler(self.args.seed).order(len(dataset))]  # type: ignore[index]
        together = 1 if self._environments else max(1, _HELD_OUT_AT_ONCE // size)
        for number, prompts in enumerate(batches_of(dataset, together * size // group)):
            rows = self._repeated("eval_dataset", prompts, group)
            for rollouts in batches_of(self._player.play(rows, ("eval", number), False), size):
                rows = self._rows(rollouts, group, 0, metrics)
                batch = rows, max(1, grpo_loss.trained_tokens(rows))
                yield (
                    grpo_loss.accumulate(self.policy.engine, self._fixed, [batch], metrics, False),
                    len(rows),
                )

    @staticmethod
    def _repeated(name: str, prompts: list[Any], group: int) -> list[Row]:
        return [checked_row(row, f"a row of {name}") for row in prompts for _ in range(group)]

    def _rows(self, rollouts: list[Rollout], group: int, first: int, metrics: Metrics) -> list[Row]:
        """Grades the rollouts, and makes the engine's rows of them."""
        args = self._fixed
        _measure(rollouts, metrics)
        advantages, columns = self._rewards.grade(rollouts, group, self.state, metrics)
        if args.log_completions:
            columns = {
                "prompt": [one.prompt for one in rollouts],
                "completion": [one.completion for one in rollouts],
                **columns,
            }
            self._table = [dict(zip(columns, cells)) for cells in zip(*columns.values())]
        rows = []
        for i, (one, advantage) in enumerate(zip(rollouts, advantages.tolist())):
            masked = one.truncated and args.mask_truncated_completions
            rows.append(
                {
                    "task": first + i // group,
                    "run": i % group,
                    "tokens": one.prompt_ids + one.ids,
                    "prompt_length": len(one.prompt_ids),
                    "action_mask": [0] * len(one.ids) if masked else one.acted,
                    "logprobs": one.logprobs,
                    "advantages": [advantage] * len(one.ids),
                    "temperature": float(args.temperature),
                }
            )
        if args.beta:
            for row, found in zip(rows, self.policy.engine.logprobs(self.policy.reference, rows)):
                row["reference_logprobs"] = found
        return rows

    def log(self, logs: dict[str, Any], start_time: float | None = None) -> None:
        super().log(logs, start_time)
        table, self._table, step = self._table, [], self.state.global_step
        if not table:
            return
        folder = Path(self.args.output_dir) / "completions"
        folder.mkdir(parents=True, exist_ok=True)
        kind = "completions" if "loss" in logs else "eval_completions"
        lines = "".join(json.dumps(row, default=str) + "\n" for row in table)
        (folder / f"{kind}_{step:05d}.jsonl").write_text(lines)
        shown = [{key: _cell(value) for key, value in row.items()} for row in table]
        for row in shown[: self.args.num_completions_to_print]:
            tqdm.write(printable("".join(f"{key}: {value}\n" for key, value in row.items())))
        if self.args.log_unique_prompts:
            shown = list({row["prompt"]: row for row in reversed(shown)}.values())[::-1]
        for tracker in self._open_trackers():
            tracker.log_table(shown, step)


def _cell(value: Any) -> Any:
    return (
        value
        if isinstance(value, str | int | float)
        else json.dumps(value, default=str, ensure_ascii=False)
    )


def _measure(rollouts: list[Rollout], metrics: Metrics) -> None:
    lengths = [sum(one.acted) for one in rollouts]
    ended = [length for length, one in zip(lengths, rollouts) if not one.truncated] or [0]
    for kind, values in (("length", lengths), ("terminated_length", ended)):
        metrics[f"completions/mean_{kind}"].append(sum(values) / len(values))
        metrics[f"completions/min_{kind}"].append(min(values))
        metrics[f"completions/max_{kind}"].append(max(values))
    metrics["completions/clipped_ratio"].append(
        sum(one.truncated for one in rollouts) / len(rollouts)
    )
    if any(one.tools for one in rollouts):
        calls = sum(one.calls for one in rollouts)
        metrics["tools/call_frequency"].append(calls / len(rollouts))
        metrics["tools/failure_frequency"].append(
            sum(one.failures for one in rollouts) / max(calls, 1)
        )
