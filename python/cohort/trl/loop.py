"""The training loop: epochs, steps and checkpoints, in the order that transformers has them."""

import contextlib
import itertools
import math
import os
import signal
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from cohort._errors import InputError
from cohort._progress import Progress
from cohort.model import POLICY
from cohort.trl import checkpoints
from cohort.trl.base import BaseTrainer, Config, Metrics, mean_of
from cohort.trl.callbacks import TrainerControl, TrainerState, mark_epoch, mark_step
from cohort.trl.data import batches_of
from cohort.trl.schedule import factor_of

_DUE = ("should_log", "should_evaluate", "should_save")


class TrainOutput(NamedTuple):
    global_step: int
    training_loss: float
    metrics: dict[str, float]


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    held = []
    signal.signal(signal.SIGINT, lambda *given: held.append(given))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if held:
        handler(*held[0])


class LoopTrainer(BaseTrainer[Config]):
    """A subclass says what its batches are, and how to find their loss and gradient."""

    _COLUMNS: ClassVar[tuple[str, ...]]  # the metrics that the progress shows
    _trackers_ended = False

    def _epoch_length(self) -> int | None:
        """In batches, or None for a stream."""
        raise NotImplementedError

    def _epoch(self, epoch: int) -> Iterable[Any]:
        raise NotImplementedError

    def _fit(self, batches: list[Any], metrics: Metrics) -> tuple[float, int, Any]:
        """Adds a step's gradient. Gives its loss, its new tokens, and what to carry to the next."""
        raise NotImplementedError

    def train(
        self, resume_from_checkpoint: str | os.PathLike[str] | bool | None = None
    ) -> TrainOutput:
        """On Ctrl-C or an error, it writes a checkpoint of the last whole step, and raises."""
        started = time.monotonic()
        self._begin(resume_from_checkpoint)
        first = self._saved_step = self.state.global_step
        self._losses: list[float] = []
        finished = False
        try:
            self._open_trackers()
            if not self.args.disable_tqdm:
                self._progress = Progress("steps", self.state.max_steps, first, self._COLUMNS)
            self._event("on_train_begin")
            if self.args.eval_on_start:
                self.evaluate()
            self._do_what_is_due()  # if the run was interrupted at that
            while not self.control.should_training_stop:
                self.control.should_training_stop = self.state.global_step >= self.state.max_steps
                if self._loop.taken or not self.control.should_training_stop:
                    self._run_epoch()
            metrics = self._end(time.monotonic() - started)
            finished = True
        except BaseException:
            self.policy.engine.clear_gradient(POLICY)
            if self._saved_step != self.state.global_step:
                self._checkpoint(resumable=True)
            raise
        finally:
            if self._progress:
                self._progress.close()
            self._progress = None
            self.policy.update_torch_model()
            for tracker in self._trackers or ():
                tracker.end(finished)
            self._trackers_ended = True
        return TrainOutput(self.state.global_step, metrics["train_loss"], metrics)

    def _begin(self, resume: Any) -> None:
        self._follow_the_script()
        args = self.args
        if self._epoch_length() == 0:
            raise InputError("train_dataset has too few usable rows for one batch")
        checkpoints.make_folder(Path(args.output_dir))
        self.state, self._loop = TrainerState(), checkpoints.Loop(self._layout())
        if self._trackers_ended:  # or those that an evaluation has opened go on
            self._trackers = None
        if resume:
            folder = checkpoints.latest(Path(args.output_dir)) if resume is True else Path(resume)
            self.state, self._loop = checkpoints.load(folder, self.policy, self._loop.layout)
        self.control = TrainerControl(**dict.fromkeys(self._loop.due, True))
        for callback in self._callbacks if args.restore_callback_states_from_checkpoint else ():
            vars(callback).update(self._loop.callbacks.get(type(callback).__name__, {}))
        state, length = self.state, self._epoch_length()
        each = math.ceil(length / args.gradient_accumulation_steps) if length else args.max_steps
        state.max_steps = (
            args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * each)
        )
        state.num_train_epochs = math.ceil(state.max_steps / each)
        state.train_batch_size = args.per_device_train_batch_size
        for name in ("logging_steps", "eval_steps", "save_steps"):
            every = getattr(args, name) or 0
            setattr(state, name, math.ceil(every * state.max_steps) if every < 1 else int(every))

    def _layout(self) -> dict[str, Any]:
        """What gives a place in the data its meaning."""
        names = "per_device_train_batch_size generation_batch_size num_generations num_iterations"
        sizes = {
            name: getattr(self.args, name) for name in names.split() if hasattr(self.args, name)
        }
        return sizes | {"batches in an epoch": self._epoch_length()} | self.policy.adapter_form()

    def _run_epoch(self) -> None:
        loop = self._loop
        self.control.should_epoch_stop = False
        self._event("on_epoch_begin")
        rest = itertools.islice(self._epoch(loop.epoch), loop.taken, None)
        for batches in batches_of(rest, self.args.gradient_accumulation_steps):
            if self.control.should_epoch_stop or self.control.should_training_stop:
                break
            self._step(batches)
            self._do_what_is_due()
        if loop.taken == 0 and not self.control.should_training_stop:
            raise InputError("train_dataset has too few usable rows for one batch")
        with _uninterrupted():
            mark_epoch(self.args, self.state, self.control)
            if loop.taken == self._epoch_length() or not self.control.should_training_stop:
                loop.epoch, loop.taken = loop.epoch + 1, 0
        self._event("on_epoch_end")
        self._do_what_is_due()

    def _step(self, batches: list[Any]) -> None:
        args, state, loop = self.args, self.state, self._loop
        self._event("on_step_begin")
        started = time.monotonic()
        metrics: Metrics = defaultdict(list)
        loss, tokens, carried = self._fit(batches, metrics)
        for _ in batches[1:]:
            self._event("on_substep_end")
        self._event("on_pre_optimizer_step")
        rate = args.learning_rate * factor_of(args, state.max_steps)(state.global_step)
        adamw = {
            "learning_rate": rate,
            "beta1": args.adam_beta1,
            "beta2": args.adam_beta2,
            "epsilon": args.adam_epsilon,
            "weight_decay": args.weight_decay,
            "max_gradient_norm": args.max_grad_norm or 0,
        }
        with _uninterrupted():
            norm, applied = self.policy.optimize(adamw)
            metrics |= {"loss": [loss], "step_time": [time.monotonic() - started]}
            for name, values in metrics.items():
                loop.unlogged.setdefault(name, []).extend(values)
            loop.latest = {"grad_norm": norm, "learning_rate": rate}
            self._losses.append(loss)
            loop.carried = carried
            loop.taken += len(batches)
            length = self._epoch_length() or state.max_steps * args.gradient_accumulation_steps
            state.epoch = loop.epoch + loop.taken / length
            state.global_step += 1
            state.num_input_tokens_seen += tokens
            mark_step(args, state, self.control)
        if not applied:
            warnings.warn(
                f"step {state.global_step} is skipped: its gradient is {norm}", stacklevel=4
            )
        if self._progress:
            self._progress.advance(state.global_step)
        self._event("on_optimizer_step")
        self._event("on_step_end")

    def _do_what_is_due(self) -> None:
        loop = self._loop
        if self.control.should_log and loop.unlogged:
            means = {name: mean_of(values) for name, values in loop.unlogged.items()}
            loop.unlogged = {}
            seen = {"num_tokens": self.state.num_input_tokens_seen}
            self.log({"loss": means["loss"]} | loop.latest | seen | means)
        self.control.should_log = False
        if self.control.should_evaluate:
            best = self._note_best(self.evaluate())
            if self.args.save_strategy == "best":
                self.control.should_save = best
            self.control.should_evaluate = False
        if self.control.should_save:
            self.control.should_save = False
            folder = self._checkpoint(resumable=not self.args.save_only_model)
            if self.args.save_total_limit:
                kept = {folder, Path(self.state.best_model_checkpoint or folder)}
                checkpoints.prune(folder.parent, self.args.save_total_limit, kept)
            self._event("on_save")

    def _note_best(self, metrics: dict[str, Any]) -> bool:
        if not (name := self.args.metric_for_best_model):
            return False
        name = f"eval_{name.removeprefix('eval_')}"
        if metrics.get(name) is None:
            raise InputError(f"metric_for_best_model is {name}; choose from {', '.join(metrics)}")
        sign, best = 1 if self.args.greater_is_better else -1, self.state.best_metric
        if best is not None and not sign * metrics[name] > sign * best:
            return False
        self.state.best_metric, self.state.best_global_step = metrics[name], self.state.global_step
        return True

    def _checkpoint(self, resumable: bool) -> Path:
        folder = Path(self.args.output_dir) / f"checkpoint-{self.state.global_step}"
        if self.state.best_global_step == self.state.global_step:
            self.state.best_model_checkpoint = str(folder)
        self._loop.due = [name for name in _DUE if getattr(self.control, name)]
        stateful = (one for one in self._callbacks if callable(getattr(one, "state", None)))
        self._loop.callbacks = {type(one).__name__: one.state()["attributes"] for one in stateful}
        with _uninterrupted():
            checkpoints.save(folder, self.policy, self.state, self._loop if resumable else None)
            self._saved_step = self.state.global_step
        return folder

    def _end(self, seconds: float) -> dict[str, float]:
        rows = self.args.per_device_train_batch_size * self.args.gradient_accumulation_steps
        metrics = {
            "train_runtime": seconds,
            "train_samples_per_second": len(self._losses) * rows / seconds,
            "train_steps_per_second": len(self._losses) / seconds,
            "train_loss": mean_of(self._losses) or 0.0,
        }
        self.log(metrics)
        self._saved_step = self.state.global_step  # what follows is not to be resumed
        if self.args.load_best_model_at_end and self.state.best_model_checkpoint:
            self.policy.load_adapter(Path(self.state.best_model_checkpoint))
        self._event("on_train_end")
        return metrics
