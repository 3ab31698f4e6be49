"""What the three trainers share, but for the loop: arguments, callbacks, evaluation and logs."""

import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from pathlib import Path
from typing import Any, Generic, TypeAlias, TypeVar

from cohort._errors import InputError
from cohort._progress import Progress
from cohort.trl import checkpoints
from cohort.trl.callbacks import TrainerControl, TrainerState
from cohort.trl.config import TrainingConfig, lacking
from cohort.trl.data import Dataset, check_dataset
from cohort.trl.policy import Policy
from cohort.trl.trackers import TRACKERS, Tracker

Metrics: TypeAlias = dict[str, list[float]]  # a value for each batch, of which a log has the mean
EvalDataset: TypeAlias = Dataset | Mapping[str, Dataset]
Config = TypeVar("Config", bound=TrainingConfig)

# TRL calls these, and we do not.
_HOOKS = """compute_loss _compute_loss training_step prediction_step evaluation_loop
    create_optimizer create_scheduler create_optimizer_and_scheduler get_train_dataloader
    get_eval_dataloader _get_train_sampler _prepare_inputs _prepare_dataset _generate
    _generate_single_turn _generate_and_score_completions _calculate_rewards _save_checkpoint
    _get_per_token_logps_and_entropies get_batch_samples""".split()

# TRL would heed a change of these, and we would not.
_FIXED = """processing_class data_collator compute_metrics compute_loss_func optimizer lr_scheduler
    ref_model reward_funcs reward_weights tools generation_config beta temperature epsilon_low
    epsilon_high loss_type max_completion_length num_generations num_iterations""".split()


def mean_of(values: Sequence[float]) -> float | None:
    known = [value for value in values if not math.isnan(value)]
    return sum(known) / len(known) if known else None


class BaseTrainer(Generic[Config]):
    _CONFIG: type[Config]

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
        self.train_dataset, self.eval_dataset = train_dataset, eval_dataset
        self._check_data()
        self.state, self.control = TrainerState(), TrainerControl()
        self.policy = Policy(model, self.args, peft_config, processing_class)
        self._callbacks: list[Any] = []
        for callback in callbacks or ():
            self.add_callback(callback)
        self._trackers: list[Tracker] | None = None
        self._progress: Progress | None = None
        self._prepared: list[Any] = []  # the data sets that `_train` and `_held_out` are made of

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _HOOKS or name in _FIXED:
            raise lacking(f"setting trainer.{name}", "give the trainer all that it needs at first")
        super().__setattr__(name, value)

    def _prepare(self, name: str, dataset: Dataset) -> Any:
        """Gives the data set as `_epoch` and `_assess` take it."""
        raise NotImplementedError

    def _assess(self, dataset: Any, metrics: Metrics) -> Iterator[tuple[float, int]]:
        """The loss and the rows of each held-out batch."""
        raise NotImplementedError

    def _check_data(self) -> None:
        if self.args.eval_strategy != "no" and self.eval_dataset is None:
            raise InputError(f"eval_strategy is {self.args.eval_strategy!r}, so give eval_dataset")
        check_dataset("train_dataset", self.train_dataset)
        if not isinstance(self.train_dataset, Sized) and self.args.max_steps <= 0:
            raise InputError("train_dataset has no length, so set max_steps")

    def _prepare_all(self) -> None:
        """Does nothing again, unless the script has put other data in place."""
        train, held_out = self.train_dataset, self.eval_dataset
        if self._prepared and train is self._prepared[0] and held_out is self._prepared[1]:
            return
        assert train is not None
        self._train = self._prepare("train_dataset", train)
        self._held_out = {} if held_out is None else self._prepare_eval(held_out)
        self._prepared = [train, held_out]

    def _follow_the_script(self) -> None:
        """It may have changed the settings, the data or the model since the trainer was made."""
        self.args = self._CONFIG.of(self.args)
        self._check_data()
        self._prepare_all()
        self.policy.follow_torch_model()

    def _prepare_eval(self, given: EvalDataset) -> dict[str, Any]:
        named = (
            {f"_{k}": v for k, v in given.items()} if isinstance(given, Mapping) else {"": given}
        )
        for name, dataset in named.items():
            check_dataset(f"eval_dataset{name}", dataset)
        return {name: self._prepare(f"eval_dataset{name}", rows) for name, rows in named.items()}

    @property
    def model(self) -> Any:
        """A PeftModel with the adapter as it is now."""
        return self.policy.as_peft_model()

    @property
    def processing_class(self) -> Any:
        """transformers' tokenizer, where that is installed."""
        return self.policy.text.tokenizer

    def is_world_process_zero(self) -> bool:
        return True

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

    def evaluate(
        self,
        eval_dataset: EvalDataset | str | None = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, Any]:
        self._follow_the_script()
        datasets = self._held_out
        if isinstance(eval_dataset, str):
            if f"_{eval_dataset}" not in datasets:
                raise InputError(f"eval_dataset has no part called {eval_dataset!r}")
            datasets = {"": datasets[f"_{eval_dataset}"]}
        elif eval_dataset is not None:
            datasets = self._prepare_eval(eval_dataset)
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
            } | {key: mean_of(values) for key, values in metrics.items()}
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
        self.policy.follow_torch_model()
        self.policy.save_pretrained(output_dir or self.args.output_dir)

    def push_to_hub(self, *_: Any, **__: Any) -> None:
        self.save_model()
        raise InputError(f"cohort uploads nothing; run `hf upload NAME {self.args.output_dir}`")

    def save_state(self) -> None:
        checkpoints.write_state(Path(self.args.output_dir), self.state)

    def log_metrics(self, split: str, metrics: Mapping[str, Any]) -> None:
        print(f"{split} metrics", *(f"  {k} = {metrics[k]}" for k in sorted(metrics)), sep="\n")

    def save_metrics(self, split: str, metrics: Mapping[str, Any]) -> None:
        Path(self.args.output_dir).mkdir(parents=True, exist_ok=True)
        (Path(self.args.output_dir) / f"{split}_results.json").write_text(
            json.dumps(metrics, indent=2)
        )
