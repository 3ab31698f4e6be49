"""What the three trainers share: epochs, steps, logs, evaluation and checkpoints."""

import contextlib
import itertools
import json
import math
import os
import signal
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from cohort._errors import InputError
from cohort._progress import Progress
from cohort._settings import to_json
from cohort.model import POLICY
from cohort.trl import checkpoints
from cohort.trl.callbacks import TrainerControl, TrainerState, mark_epoch, mark_step
from cohort.trl.config import TrainingConfig, lacking
from cohort.trl.data import Dataset, batches_of, check_dataset
from cohort.trl.policy import Policy
from cohort.trl.schedule import factor_of
from cohort.trl.trackers import TRACKERS, Tracker

Metrics: TypeAlias = dict[str, list[float]]  # a value for each batch, of which a log has the mean
EvalDataset: TypeAlias = Dataset | Mapping[str, Dataset]
Config = TypeVar("Config", bound=TrainingConfig)

# TRL calls these, and we do not.
_HOOKS = """compute_loss _compute_loss training_step prediction_step evaluation_loop
    create_optimizer create_scheduler create_optimizer_and_scheduler get_train_dataloader
    get_eval_dataloader _get_train_sampler _prepare_inputs _prepare_dataset _generate
    _generate_single_turn _generate_and_score_completions _calculate_rewards _save_checkpoint
    _get_per_token_logps_and_entropies""".split()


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


def _mean(values: Sequence[float]) -> float | None:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else None


class BaseTrainer(Generic[Config]):
    """A subclass says what its batches are, and how to find their loss and gradient."""

    _CONFIG: type[Config]
    _COLUMNS: ClassVar[tuple[str, ...]]  # the metrics that the progress shows

    def __init__(
        self,
        model: Any,
        args: Any,
        train_dataset: Dataset | None,
        eval_dataset: EvalDataset | None,
        processing_class: Any,
        callbacks: Sequence[Any] | None,
        peft_config: Any,
        **unused: Any,
    ) -> None:
        for name, value in unused.items():
            if value is not None and value != (None, None):
                quantised = name == "quantization_config"
                raise lacking(name, "set model_mode to int4 or int8" if quantised else "remove it")
        for name in _HOOKS:
            if hasattr(self, name):
                raise lacking(f"a subclass's {name}")
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            raise InputError(
                "cohort.trl runs in one process; start it with python, and no launcher"
            )
        if args is None:
            name = Path(getattr(model, "name_or_path", model)).name
            args = self._CONFIG(f"{name}-{self._CONFIG.__name__.removesuffix('Config')}")
        self.args: Config = self._CONFIG.of(args)
        if self.args.eval_strategy != "no" and eval_dataset is None:
            raise InputError(f"eval_strategy is {self.args.eval_strategy!r}, so give eval_dataset")
        check_dataset("train_dataset", train_dataset)
        if not isinstance(train_dataset, Sized) and self.args.max_steps <= 0:
            raise InputError("train_dataset has no length, so set max_steps")
        self.train_dataset, self.eval_dataset = train_dataset, eval_dataset
        self.state, self.control = TrainerState(), TrainerControl()
        self.policy = Policy(model, self.args, peft_config, processing_class)
        self.processing_class = self.policy.text.tokenizer
        self._callbacks: list[Any] = []
        for callback in callbacks or ():
            self.add_callback(callback)
        self._trackers: list[Tracker] | None = None
        self._has_trained = False
        self._progress: Progress | None = None
        self._carried: Any = None  # by a subclass, from one step to the next
        self._unlogged: Metrics = {}
        self._latest: dict[str, float] = {}

    def _prepare(self, name: str, dataset: Dataset) -> Any:
        """Gives the data set as `_epoch` and `_assess` take it."""
        raise NotImplementedError

    def _epoch_length(self) -> int | None:
        """In batches, or None for a stream."""
        raise NotImplementedError

    def _epoch(self, epoch: int) -> Iterable[Any]:
        raise NotImplementedError

    def _fit(self, batches: list[Any], metrics: Metrics) -> tuple[float, int, Any]:
        """Adds a step's gradient. Gives its loss, its new tokens, and what to carry to the next."""
        raise NotImplementedError

    def _assess(self, dataset: Any, metrics: Metrics) -> Iterator[tuple[float, int]]:
        """The loss and the rows of each held-out batch."""
        raise NotImplementedError

    def _prepare_all(self) -> None:
        assert self.train_dataset is not None
        self._train = self._prepare("train_dataset", self.train_dataset)
        self._held_out = {} if self.eval_dataset is None else self._prepare_eval(self.eval_dataset)
        if self._epoch_length() == 0:
            raise InputError("train_dataset has too few usable rows for one batch")

    def _prepare_eval(self, given: EvalDataset) -> dict[str, Any]:
        named = (
            {f"_{k}": v for k, v in given.items()} if isinstance(given, Mapping) else {"": given}
        )
        for name, dataset in named.items():
            check_dataset(f"eval_dataset{name}", dataset)
        return {name: self._prepare(f"eval_dataset{name}", rows) for name, rows in named.items()}

    @property
    def model(self) -> Any:
        """A PeftModel with the adapter as it is now. Changes to it do not reach the trainer."""
        return self.policy.as_peft_model()

    def add_callback(self, callback: Any) -> None:
        self._callbacks.append(callback() if isinstance(callback, type) else callback)

    def remove_callback(self, callback: Any) -> None:
        self._callbacks = [one for one in self._callbacks if callback not in (one, type(one))]

    def _event(self, name: str, **more: Any) -> None:
        more |= dict.fromkeys(("optimizer", "lr_scheduler", "train_dataloader", "eval_dataloader"))
        more |= {"model": self.policy, "processing_class": self.processing_class}
        for callback in self._callbacks:
            if hasattr(callback, name):
                given = getattr(callback, name)(self.args, self.state, self.control, **more)
                self.control = given or self.control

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
            while self.state.global_step < self.state.max_steps:
                self._run_epoch()
                if self.control.should_training_stop:
                    break
            metrics = self._end(time.monotonic() - started)
            finished = True
        except BaseException:
            self.policy.engine.clear_gradient(POLICY)
            if self._saved_step != self.state.global_step:
                self._checkpoint()
            raise
        finally:
            if self._progress:
                self._progress.close()
            self._progress = None
            self.policy.update_torch_model()
            for tracker in self._trackers or ():
                tracker.end(finished)
        return TrainOutput(self.state.global_step, metrics["train_loss"], metrics)

    def _begin(self, resume: Any) -> None:
        args = self.args
        self.state, self.control = TrainerState(), TrainerControl()
        self._place, self._carried, self._unlogged = [0, 0], None, {}  # an epoch, and its batches
        if self._has_trained:  # or those that an evaluation has opened go on
            self._trackers = None
        self._has_trained = True
        if resume:
            folder = checkpoints.latest(Path(args.output_dir)) if resume is True else Path(resume)
            self.state, loop = checkpoints.load(folder, self.policy)
            if loop["layout"] != self._layout():
                raise InputError(
                    f"{folder} was saved with {loop['layout']}, and this run has {self._layout()}; "
                    "to start anew from its adapter, give the folder as the model"
                )
            self._place, self._carried, self._unlogged = (
                loop["place"],
                loop["carried"],
                loop["unlogged"],
            )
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
        return sizes | {"batches in an epoch": self._epoch_length()}

    def _run_epoch(self) -> None:
        epoch, taken = self._place
        self.control.should_epoch_stop = False
        if taken != self._epoch_length():  # or the run was saved at the very end of it
            self._event("on_epoch_begin")
            rest = itertools.islice(self._epoch(epoch), taken, None)
            for batches in batches_of(rest, self.args.gradient_accumulation_steps):
                self._step(batches)
                self._do_what_is_due()
                if self.control.should_epoch_stop or self.control.should_training_stop:
                    break
            if self._place[1] == 0:
                raise InputError("train_dataset has too few usable rows for one batch")
            mark_epoch(self.args, self.state, self.control)
            self._event("on_epoch_end")
            self._do_what_is_due()
        if not self.control.should_training_stop:
            self._place = [epoch + 1, 0]

    def _step(self, batches: list[Any]) -> None:
        args, state = self.args, self.state
        self.control.should_log = self.control.should_evaluate = self.control.should_save = False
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
            norm, applied = self.policy.engine.optimize(POLICY, to_json(adamw))
            metrics |= {"loss": [loss], "step_time": [time.monotonic() - started]}
            for name, values in metrics.items():
                self._unlogged.setdefault(name, []).extend(values)
            self._latest = {"grad_norm": norm, "learning_rate": rate}
            self._losses.append(loss)
            self._carried = carried
            self._place[1] += len(batches)
            length = self._epoch_length() or state.max_steps * args.gradient_accumulation_steps
            state.epoch = self._place[0] + self._place[1] / length
            state.global_step += 1
            state.num_input_tokens_seen += tokens
        if not applied:
            warnings.warn(
                f"step {state.global_step} is skipped: its gradient is {norm}", stacklevel=4
            )
        if self._progress:
            self._progress.advance(state.global_step)
        self._event("on_optimizer_step")
        mark_step(args, state, self.control)
        self._event("on_step_end")

    def _do_what_is_due(self) -> None:
        control = self.control
        if control.should_log and self._unlogged and self._latest:
            means = {name: _mean(values) for name, values in self._unlogged.items()}
            self._unlogged = {}
            seen = {"num_tokens": self.state.num_input_tokens_seen}
            self.log({"loss": means["loss"]} | self._latest | seen | means)
        if control.should_evaluate:
            best = self._note_best(self.evaluate())
            if self.args.save_strategy == "best":
                self.control.should_save = best
        if self.control.should_save:
            folder = self._checkpoint()
            if self.args.save_total_limit:
                kept = {folder, Path(self.state.best_model_checkpoint or folder)}
                checkpoints.prune(folder.parent, self.args.save_total_limit, kept)
            self._event("on_save")
        self.control.should_log = self.control.should_evaluate = self.control.should_save = False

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

    def _checkpoint(self) -> Path:
        folder = Path(self.args.output_dir) / f"checkpoint-{self.state.global_step}"
        if self.state.best_global_step == self.state.global_step:
            self.state.best_model_checkpoint = str(folder)
        loop = {
            "place": self._place,
            "carried": self._carried,
            "unlogged": self._unlogged,
            "layout": self._layout(),
        }
        with _uninterrupted():
            checkpoints.save(
                folder, self.policy, self.state, None if self.args.save_only_model else loop
            )
            self._saved_step = self.state.global_step
        return folder

    def _end(self, seconds: float) -> dict[str, float]:
        rows = self.args.per_device_train_batch_size * self.args.gradient_accumulation_steps
        metrics = {
            "train_runtime": seconds,
            "train_samples_per_second": len(self._losses) * rows / seconds,
            "train_steps_per_second": len(self._losses) / seconds,
            "train_loss": _mean(self._losses) or 0.0,
        }
        self.log(metrics)
        self._saved_step = self.state.global_step  # what follows is not to be resumed
        if self.args.load_best_model_at_end and self.state.best_model_checkpoint:
            self.policy.engine.load_adapter(POLICY, self.state.best_model_checkpoint, False)
        self._event("on_train_end")
        return metrics

    def evaluate(
        self,
        eval_dataset: EvalDataset | None = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, Any]:
        datasets = self._held_out if eval_dataset is None else self._prepare_eval(eval_dataset)
        if not datasets:
            raise InputError("evaluate needs an eval_dataset")
        found: dict[str, Any] = {}
        for name, dataset in datasets.items():
            started = time.monotonic()
            metrics: Metrics = defaultdict(list)
            parts = list(self._assess(dataset, metrics))
            seconds, rows = time.monotonic() - started, sum(count for _, count in parts)
            if rows == 0:
                raise InputError(f"eval_dataset{name} has no usable rows")
            means = {
                "loss": sum(loss * count for loss, count in parts) / rows,
                "runtime": seconds,
                "samples_per_second": rows / seconds,
                "steps_per_second": len(parts) / seconds,
                "num_tokens": self.state.num_input_tokens_seen,
            } | {key: _mean(values) for key, values in metrics.items()}
            logs = {f"{metric_key_prefix}{name}_{key}": value for key, value in means.items()}
            self.log(logs)
            self._event("on_evaluate", metrics=logs)
            found |= logs
        return found

    def log(self, logs: dict[str, Any], start_time: float | None = None) -> None:
        logs["epoch"] = self.state.epoch
        step = self.state.global_step
        self.state.log_history.append(logs | {"step": step})
        numbers = {key: value for key, value in logs.items() if isinstance(value, int | float)}
        for tracker in self._open_trackers():
            tracker.log(numbers, step)
        if self._progress:
            self._progress.add_row(step, logs)
        elif self.args.disable_tqdm:
            print(logs)
        self._event("on_log", logs=logs)

    def _open_trackers(self) -> list[Tracker]:
        if self._trackers is None:
            step = self.state.global_step
            self._trackers = [TRACKERS[name](self.args, step) for name in self.args.report_to or ()]
        return self._trackers

    def save_model(self, output_dir: str | os.PathLike[str] | None = None) -> None:
        self.policy.save_pretrained(output_dir or self.args.output_dir)

    def save_state(self) -> None:
        checkpoints.write_state(Path(self.args.output_dir), self.state)

    def log_metrics(self, split: str, metrics: Mapping[str, Any]) -> None:
        print(f"{split} metrics", *(f"  {k} = {metrics[k]}" for k in sorted(metrics)), sep="\n")

    def save_metrics(self, split: str, metrics: Mapping[str, Any]) -> None:
        Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
        (Path(self.args.output_dir) / f"{split}_results.json").write_text(
            json.dumps(metrics, indent=2)
        )
