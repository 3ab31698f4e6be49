"""What SFT and DPO share: rows that are tokenized once, and taken in batches."""

import math
import warnings
from collections.abc import Iterable, Iterator, Sized
from typing import Any, NamedTuple

import numpy as np

from cohort._errors import InputError
from cohort._settings import to_json
from cohort.arrays import Array
from cohort.model import POLICY
from cohort.trl.base import Config, Metrics
from cohort.trl.data import Dataset, Shuffler, Stream, batches_of
from cohort.trl.loop import LoopTrainer


class Example(NamedTuple):
    tokens: Array
    trained: Array  # a flag for each token; the first has no log-prob, and is never trained

    @staticmethod
    def of(tokens: Any, trained: Any, max_length: int | None) -> "Example":
        example = Example(
            np.array(tokens[:max_length], np.int32), np.array(trained[:max_length], bool)
        )
        example.trained[:1] = False
        return example

    def experience(self, task: int, **more: Any) -> dict[str, Any]:
        start, end = self.trained.argmax(), len(self.trained) - self.trained[::-1].argmax()
        return {
            "task": task,
            "tokens": self.tokens[:end].tolist(),
            "prompt_length": int(start),
            "action_mask": self.trained[start:end].view(np.uint8).tolist(),
            **more,
        }


class Scores(NamedTuple):
    """Of a row's trained tokens."""

    logprobs: Array
    entropies: Array
    likeliest: Array


def token_mean(rows: Iterable[Scores], field: str) -> float:
    return float(np.concatenate([getattr(row, field) for row in rows]).mean(dtype=np.float64))


class SupervisedTrainer(LoopTrainer[Config]):
    """An item of a batch is a list of examples: one, a pack of them, or a pair."""

    def _items(self, name: str, dataset: Dataset) -> Iterator[list[Example]]:
        raise NotImplementedError

    def _loss(self, batches: list[Any], metrics: Metrics, training: bool) -> float:
        raise NotImplementedError

    def _load(self, mode: str, dropout: float) -> None:
        self._dropout = dropout
        self._longest, self._left_out = 0, 0
        self._prepare_all()
        streams = not all(
            isinstance(rows, Sized) for rows in (self._train, *self._held_out.values())
        )
        self.policy.load(0 if streams else self._longest, {"mode": mode})
        self._event("on_init_end")

    def _prepare(self, name: str, dataset: Dataset) -> Any:
        def checked(rows: Dataset) -> Iterator[list[Example]]:
            self._left_out = 0
            for item in self._items(name, rows):
                length = max(len(example.tokens) for example in item)
                if length > self.policy.context:
                    raise InputError(
                        f"{name} has a row of {length} tokens, and the model's context has "
                        f"{self.policy.context}; set max_length"
                    )
                self._longest = max(self._longest, length)
                yield item
            if self._left_out:
                warnings.warn(
                    f"{self._left_out} rows of {name} are left out, since they have nothing to "
                    "train on within max_length",
                    stacklevel=2,
                )

        return list(checked(dataset)) if isinstance(dataset, Sized) else Stream(dataset, checked)

    def _epoch_length(self) -> int | None:
        if not isinstance(self._train, Sized):
            return None
        batches = len(self._train) / self.args.per_device_train_batch_size
        return math.floor(batches) if self.args.dataloader_drop_last else math.ceil(batches)

    def _epoch(self, epoch: int) -> Iterable[Any]:
        args, items = self.args, self._train
        if isinstance(items, Stream):
            items.set_epoch(epoch)
        elif args.train_sampling_strategy == "random":
            seed = args.seed if args.data_seed is None else args.data_seed
            items = [items[i] for i in Shuffler(seed + epoch).order(len(items))]
        return batches_of(items, args.per_device_train_batch_size, args.dataloader_drop_last)

    def _fit(self, batches: list[Any], metrics: Metrics) -> tuple[float, int, Any]:
        tokens = sum(len(example.tokens) for batch in batches for item in batch for example in item)
        return self._loss(batches, metrics, True), tokens, None

    def _assess(self, dataset: Any, metrics: Metrics) -> Iterator[tuple[float, int]]:
        args = self.args
        for batch in batches_of(
            dataset, args.per_device_eval_batch_size, args.dataloader_drop_last
        ):
            yield self._loss([batch], metrics, False), len(batch)

    def _accumulate(
        self, rows: list[dict[str, Any]], training: bool, **settings: Any
    ) -> tuple[float, list[Scores]]:
        seed = (self.args.seed << 32 | self.state.global_step) % 2**64
        dropout = self._dropout if training else 0.0
        settings |= {"with_gradient": training, "dropout": dropout, "seed": seed}
        loss, scores = self.policy.engine.accumulate(POLICY, rows, to_json(settings))
        masks = (np.array(row["action_mask"], bool) for row in rows)
        return loss, [Scores(*(a[mask] for a in scores[i])) for i, mask in enumerate(masks)]
