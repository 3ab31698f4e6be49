"""Direct preference optimisation, as TRL's DPOTrainer does it."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cohort._errors import InputError
from cohort.trl.base import EvalDataset, Metrics
from cohort.trl.config import DPOConfig
from cohort.trl.data import Dataset, Row, column, converted, is_chat, shared_length
from cohort.trl.supervised import Example, Scores, SupervisedTrainer, token_mean
from cohort.trl.text import template_options


class DPOTrainer(SupervisedTrainer[DPOConfig]):
    _CONFIG = DPOConfig
    _COLUMNS = (
        "loss",
        "rewards/accuracies",
        "rewards/margins",
        "eval_loss",
        "eval_rewards/accuracies",
    )

    def __init__(
        self,
        model: Any,
        ref_model: None = None,
        args: DPOConfig | None = None,
        data_collator: None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: EvalDataset | None = None,
        processing_class: Any = None,
        compute_metrics: None = None,
        callbacks: Sequence[Any] | None = None,
        optimizers: tuple[None, None] = (None, None),
        quantization_config: None = None,
        peft_config: Any = None,
    ) -> None:
        super().__init__(
            *(model, args, train_dataset, eval_dataset, processing_class, callbacks, peft_config),
            ref_model=ref_model,
            data_collator=data_collator,
            compute_metrics=compute_metrics,
            optimizers=optimizers,
            quantization_config=quantization_config,
        )
        self._load("dpo", 0.0 if self.args.disable_dropout else self.policy.dropout)

    def _items(self, name: str, dataset: Dataset) -> Iterator[list[Example]]:
        return converted(name, dataset, self._pair)

    def _pair(self, row: Row) -> list[Example] | None:
        text, options = self.policy.text, template_options(row)
        replies = [column(row, "chosen"), column(row, "rejected")]
        if "prompt" in row:
            prompt = column(row, "prompt")
        else:  # it is what the two share, but for a last space
            end = min(shared_length(*replies), min(map(len, replies)) - 1)
            end -= end > 0 and replies[0][end - 1] == " " and replies[0][end] != replies[1][end]
            prompt, replies = replies[0][:end], [reply[end:] for reply in replies]
        if any(type(reply) is not type(prompt) for reply in replies):
            raise InputError(
                "prompt, chosen and rejected must all be texts, or all be messages; if chosen and "
                "rejected start with the prompt, remove the column prompt"
            )
        if prompt == []:
            raise InputError("chosen and rejected share no first message, and there is no prompt")
        opening = text.encode(prompt, add_generation_prompt=True, **options)
        wholes = [
            text.encode(prompt + (reply if is_chat(reply) else text.ended(reply)), **options)
            for reply in replies
        ]
        start = min(shared_length(opening, whole) for whole in wholes)
        pair = [
            Example.of(ids, np.arange(len(ids)) >= start, self.args.max_length) for ids in wholes
        ]
        usable = all(example.trained.any() for example in pair)
        self._left_out += not usable
        return pair if usable else None

    def _loss(self, batches: list[Any], metrics: Metrics, training: bool) -> float:
        total = 0.0
        for size, group in itertools.groupby(batches, len):  # each batch has the same weight
            pairs = list(itertools.chain.from_iterable(group))
            rows = [
                example.experience(task, preference=side)
                for task, pair in enumerate(pairs)
                for side, example in enumerate(pair, 1)
            ]
            references = []
            for row, found in zip(rows, self.policy.engine.logprobs(self.policy.reference, rows)):
                row["reference_logprobs"] = found
                references.append(np.sum(found, dtype=np.float64))
            scale = (self.args.loss_weights or [1])[0] * len(pairs) / size / len(batches)
            objective = f"dpo:beta={self.args.beta}"
            loss, scores = self._accumulate(rows, training, loss=objective, scale=scale)
            total += loss
            for first in range(0, len(rows), 2 * size):
                own = slice(first, first + 2 * size)
                self._measure(scores[own], references[own], metrics)
        return total

    def _measure(self, scores: list[Scores], references: list[float], metrics: Metrics) -> None:
        logps = np.array([row.logprobs.sum(dtype=np.float64) for row in scores])
        rewards = self.args.beta * (logps - references)
        found = {
            "entropy": token_mean(scores, "entropies"),
            "mean_token_accuracy": token_mean(scores[::2], "likeliest"),
            "rewards/chosen": rewards[::2],
            "rewards/rejected": rewards[1::2],
            "rewards/accuracies": rewards[::2] > rewards[1::2],
            "rewards/margins": rewards[::2] - rewards[1::2],
            "logps/chosen": logps[::2],
            "logps/rejected": logps[1::2],
        }
        for name, values in found.items():
            metrics[name].append(float(np.mean(values)))
