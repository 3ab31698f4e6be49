"""Supervised fine-tuning, as TRL's SFTTrainer does it."""

import bisect
import itertools
import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import numpy as np

from cohort._errors import InputError
from cohort.trl.base import EvalDataset, Metrics
from cohort.trl.config import SFTConfig, lacking
from cohort.trl.data import Dataset, Row, batches_of, column, converted, is_chat, shared_length
from cohort.trl.supervised import Example, SupervisedTrainer, token_mean
from cohort.trl.text import template_options

_PACKED_AT_ONCE = 1000


def _packed(examples: list[Example], room: int) -> list[list[Example]]:
    """Best fit, from the longest down. The examples of a pack do not attend to each other."""
    packs: list[list[Example]] = []
    with_room: dict[int, deque[list[Example]]] = defaultdict(deque)
    rooms: list[int] = []
    for example in sorted(examples, key=lambda example: -len(example.tokens)):
        if (at := bisect.bisect_left(rooms, len(example.tokens))) < len(rooms):
            left = rooms.pop(at)
            pack = with_room[left].popleft()
        else:
            left, pack = room, []
            packs.append(pack)
        pack.append(example)
        left -= len(example.tokens)
        bisect.insort(rooms, left)
        with_room[left].append(pack)
    return packs


def _as_messages(row: Row) -> Row:
    """Renames ShareGPT's keys."""
    turns = row.get("conversations")
    if not (is_chat(turns) and turns and {"from", "value"} <= turns[0].keys()):
        return row
    row["messages"] = row.pop("conversations")
    names = {"from": "role", "value": "content"}
    for key in ("prompt", "completion", "messages"):
        if is_chat(row.get(key)):
            row[key] = [{names.get(k, k): v for k, v in turn.items()} for turn in row[key]]
    return row


class SFTTrainer(SupervisedTrainer[SFTConfig]):
    _CONFIG = SFTConfig
    _COLUMNS = ("loss", "mean_token_accuracy", "eval_loss", "eval_mean_token_accuracy")

    def __init__(
        self,
        model: Any,
        args: SFTConfig | None = None,
        data_collator: None = None,
        train_dataset: Dataset | None = None,
        eval_dataset: EvalDataset | None = None,
        processing_class: Any = None,
        compute_loss_func: None = None,
        compute_metrics: None = None,
        callbacks: Sequence[Any] | None = None,
        optimizers: tuple[None, None] = (None, None),
        optimizer_cls_and_kwargs: None = None,
        preprocess_logits_for_metrics: None = None,
        quantization_config: None = None,
        peft_config: Any = None,
        formatting_func: Callable[[Row], str] | None = None,
    ) -> None:
        super().__init__(
            *(model, args, train_dataset, eval_dataset, processing_class, callbacks, peft_config),
            data_collator=data_collator,
            compute_loss_func=compute_loss_func,
            compute_metrics=compute_metrics,
            optimizers=optimizers,
            optimizer_cls_and_kwargs=optimizer_cls_and_kwargs,
            preprocess_logits_for_metrics=preprocess_logits_for_metrics,
            quantization_config=quantization_config,
        )
        self._format = formatting_func
        if path := self.args.chat_template_path:
            if not (Path(path).is_file() and path.endswith((".jinja", ".j2"))):
                raise lacking("chat_template_path from another model", "give a .jinja file")
            self.policy.text.use_template(path)
        if self.args.eos_token:
            self.policy.text.use_end(self.args.eos_token)
        self._load("sft", self.policy.dropout)

    def _items(self, name: str, dataset: Dataset) -> Iterator[list[Example]]:
        args = self.args
        evaluates = name.startswith("eval") and args.eval_packing is not None
        packing = args.eval_packing if evaluates else args.packing
        if args.shuffle_dataset and not isinstance(dataset, Sized):
            raise lacking("shuffle_dataset on a stream", "shuffle the stream yourself")

        def shuffled(items: Any) -> Any:  # as `datasets` does it
            if not args.shuffle_dataset:
                return items
            items = list(items)
            return [items[i] for i in np.random.default_rng(args.seed).permutation(len(items))]

        examples = converted(name, dataset, self._example)
        if not packing:
            return iter(shuffled([example] for example in examples))
        chunks = batches_of(shuffled(examples), _PACKED_AT_ONCE)
        packs = (_packed(chunk, args.max_length or 0) for chunk in chunks)
        return iter(shuffled(itertools.chain.from_iterable(packs)))

    def _example(self, row: Row) -> Example | None:
        args = self.args
        pair = "prompt" in row and "completion" in row
        completion_only = pair if args.completion_only_loss is None else args.completion_only_loss
        whole = (args.dataset_kwargs or {}).get("skip_prepare_dataset")
        if "input_ids" not in row:
            if whole:
                raise InputError("skip_prepare_dataset needs the column input_ids")
            if self._format and completion_only:
                raise InputError("with formatting_func, set completion_only_loss=False")
            row = self._tokenized(_as_messages(row))
        trained = np.ones(len(row["input_ids"]), bool)
        if "labels" in row:
            trained = np.asarray(row["labels"]) != -100
            if not np.array_equal(np.where(trained, row["input_ids"], -100), row["labels"]):
                raise lacking("a label that is not its input id")
        else:
            for mask in ("assistant_masks", *(["completion_mask"] if completion_only else [])):
                trained &= np.asarray(row.get(mask, True), bool)
        example = Example.of(row["input_ids"], trained, None if whole else args.max_length)
        self._left_out += not example.trained.any()
        return example if example.trained.any() else None

    def _tokenized(self, row: Row) -> Row:
        text, options = self.policy.text, template_options(row)
        if self._format and ("prompt" in row or is_chat(row.get("messages"))):
            warnings.warn(
                "as in TRL, formatting_func is not used on rows that have a prompt or messages; "
                "rename that column to use it",
                stacklevel=2,
            )
        elif self._format:
            row["text"] = self._format(dict(row))
        found: Row = {}
        if "prompt" in row:
            prompt, completion = column(row, "prompt"), column(row, "completion")
            if is_chat(prompt) != is_chat(completion):
                raise InputError("prompt and completion must both be texts, or both be messages")
            whole = prompt + (completion if is_chat(prompt) else text.ended(completion))
        elif is_chat(row.get("messages")):
            whole = row["messages"]
        else:
            whole = column(row, self.args.dataset_text_field)
            whole = whole if is_chat(whole) else text.ended(whole)
        if not self.args.assistant_only_loss:
            found["input_ids"] = text.encode(whole, **options)
        elif is_chat(whole):
            found["input_ids"], found["assistant_masks"] = text.encode_masked(whole, **options)
        else:
            raise InputError("assistant_only_loss needs rows of messages")
        if "prompt" in row:
            opening = text.encode(prompt, add_generation_prompt=True, **options)
            start = shared_length(opening, found["input_ids"])
            found["completion_mask"] = np.arange(len(found["input_ids"])) >= start
        return found

    def _loss(self, batches: list[Any], metrics: Metrics, training: bool) -> float:
        by_batch = [list(itertools.chain.from_iterable(batch)) for batch in batches]
        examples = itertools.chain.from_iterable(by_batch)
        rows = [example.experience(task) for task, example in enumerate(examples)]
        loss, scores = self._accumulate(rows, training, loss="sft")
        for batch in by_batch:
            own, scores = scores[: len(batch)], scores[len(batch) :]
            metrics["entropy"].append(token_mean(own, "entropies"))
            metrics["mean_token_accuracy"].append(token_mean(own, "likeliest"))
        return loss
