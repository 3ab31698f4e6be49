"""The configurations. They declare the settings that act, and `other_settings` has the rest."""

import dataclasses
import difflib
import enum
import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

from cohort._errors import InputError
from cohort.trl import other_settings as other
from cohort.trl.schedule import factor_of
from cohort.trl.trackers import TRACKERS

# Each is AdamW. Those with fewer bits or with paging only save memory.
_ADAMW = """adamw_torch_fused adamw_torch adamw_torch_xla adamw_apex_fused adamw_anyprecision
    adamw_torch_4bit adamw_torch_8bit adamw_bnb_8bit adamw_8bit paged_adamw_8bit
    paged_adamw_32bit""".split()

if TYPE_CHECKING:
    _Options: TypeAlias = dict[str, Any] | None
else:  # a parser of arguments gives them as JSON
    _Options = dict[str, Any] | str | None

_Config = TypeVar("_Config", bound="TrainingConfig")


def lacking(what: str, remedy: str = "remove it, or train with TRL") -> InputError:
    return InputError(f"{what} changes the result, and cohort does not have it; {remedy}")


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, enum.Enum) else value


@dataclass
class LoraConfig:
    """The fields of PEFT's that act, for a script that has no PyTorch. PEFT's own is taken too."""

    r: int = 8
    lora_alpha: float = 8
    lora_dropout: float = 0.0
    target_modules: str | Collection[str] | None = None
    exclude_modules: str | Collection[str] | None = None
    target_parameters: Sequence[str] | None = None
    layers_to_transform: int | Sequence[int] | None = None
    use_rslora: bool = False
    rank_pattern: Mapping[str, int] | None = None
    alpha_pattern: Mapping[str, float] | None = None
    bias: str = "none"
    task_type: str | None = None


@dataclass(init=False)
class TrainingConfig:
    output_dir: str = "trainer_output"
    per_device_train_batch_size: int = 8
    gradient_accumulation_steps: int = 1
    num_train_epochs: float = 3.0
    max_steps: int = -1
    learning_rate: float = 1e-6
    lr_scheduler_type: str = "linear"
    lr_scheduler_kwargs: _Options = None
    warmup_steps: float = 0
    optim: str = "adamw_torch_fused"
    weight_decay: float = 0.0
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    adam_epsilon: float = 1e-8
    max_grad_norm: float = 1.0
    bf16: bool | None = None
    fp16: bool = False
    use_cpu: bool = False
    seed: int = 42
    data_seed: int | None = None
    train_sampling_strategy: str = "random"
    dataloader_drop_last: bool = False
    model_init_kwargs: _Options = None
    trust_remote_code: bool = False
    router_aux_loss_coef: float | None = None

    logging_strategy: str = "steps"
    logging_steps: float = 10
    logging_first_step: bool = False
    disable_tqdm: bool | None = None
    report_to: None | str | list[str] = "none"
    run_name: str | None = None
    project: str = "huggingface"
    trackio_space_id: str | None = None
    trackio_bucket_id: str | None = None

    eval_strategy: str = "no"
    eval_steps: float | None = None
    eval_delay: float = 0
    eval_on_start: bool = False
    per_device_eval_batch_size: int = 8
    save_strategy: str = "steps"
    save_steps: float = 500
    save_total_limit: int | None = None
    save_only_model: bool = False
    restore_callback_states_from_checkpoint: bool = False
    load_best_model_at_end: bool = False
    metric_for_best_model: str | None = None
    greater_is_better: bool | None = None
    resume_from_checkpoint: str | None = None  # as in TRL, only the argument of `train` acts

    # These are not TRL's. docs/trainer.md explains them.
    backend: str | None = None
    model_mode: str | None = None
    threads: int = 0
    memory_mb: int = 0

    world_size: ClassVar[int] = 1
    process_index: ClassVar[int] = 0
    _INERT: ClassVar[dict[str, Any]]
    _LACKING: ClassVar[dict[str, Any]]

    def __init__(self, output_dir: Any = None, **settings: Any) -> None:
        known = self._names()
        for field in dataclasses.fields(self):
            if field.default_factory is not dataclasses.MISSING:
                setattr(self, field.name, field.default_factory())
        self.output_dir = output_dir
        for name, value in settings.items():
            if name not in known:
                near = "".join(
                    f"; did you mean {n}?" for n in difflib.get_close_matches(name, known, 1)
                )
                raise InputError(f"{type(self).__name__} has no setting {name}{near}")
            setattr(self, name, _plain(value))
        self.__post_init__()

    def __init_subclass__(cls) -> None:
        """Makes fields of the other settings too, which a parser of arguments then offers."""
        for name, default in (vars(cls).get("_INERT", {}) | vars(cls).get("_LACKING", {})).items():
            unset = bool if name in other.FLAGS else str
            cls.__annotations__[name] = unset | None if default is None else type(default)
            setattr(cls, name, dataclasses.field(default=default, repr=False))

    @classmethod
    def _names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls)]

    @classmethod
    def of(cls: type[_Config], given: Any) -> _Config:
        """Checks ours again, since a script may have changed it, or converts one of TRL's."""
        if isinstance(given, cls):
            given.__post_init__()
            return given
        if isinstance(given, TrainingConfig) or not dataclasses.is_dataclass(given):
            raise InputError(f"args is a {type(given).__name__}, and must be a {cls.__name__}")
        known = cls._names()
        fields = [(field, getattr(given, field.name)) for field in dataclasses.fields(given)]
        return cls(
            **{f.name: value for f, value in fields if f.name in known or value != f.default}
        )

    def to_dict(self) -> dict[str, Any]:
        """The settings that act. The others may hold secrets, such as `hub_token`."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.repr}

    def _choose(self, name: str, choices: Sequence[Any]) -> None:
        if getattr(self, name) not in choices:
            remedy = f"choose from {', '.join(map(str, choices))}"
            raise InputError(f"cohort does not have {name}={getattr(self, name)!r}; {remedy}")

    def _at_least(self, least: float, names: str) -> None:
        for name in names.split():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and value >= least):
                raise InputError(f"{name} is {value!r}; it must be a number, at least {least}")

    def __post_init__(self) -> None:
        self.output_dir = str(self.output_dir or "trainer_output")
        for name in self.to_dict():
            if name.endswith("_kwargs") and isinstance(getattr(self, name), str):
                setattr(self, name, json.loads(getattr(self, name)))  # from a command line
        for name, default in self._LACKING.items():
            if getattr(self, name) != default:
                raise lacking(f"{name}={getattr(self, name)!r}")
        self._choose("optim", _ADAMW)
        self._choose("train_sampling_strategy", ("random", "sequential"))
        for name in ("logging_strategy", "eval_strategy"):
            self._choose(name, ("no", "steps", "epoch"))
        self._choose("save_strategy", ("no", "steps", "epoch", "best"))
        self._at_least(1, "per_device_train_batch_size gradient_accumulation_steps")
        self._at_least(1, "per_device_eval_batch_size")
        self._at_least(0, "num_train_epochs learning_rate warmup_steps weight_decay seed data_seed")
        self._at_least(0, "logging_steps eval_steps save_steps max_grad_norm adam_epsilon")
        factor_of(self, 1)

        self.bf16 = not self.fp16 if self.bf16 is None else self.bf16
        names = [self.report_to] if isinstance(self.report_to, str) else self.report_to or []
        self.report_to = [name for name in names if name != "none"]
        for name in self.report_to:
            if name not in TRACKERS:
                raise InputError(f"report_to has {name!r}; choose from {', '.join(TRACKERS)}")
        if self.eval_strategy == "steps" and not self.eval_steps:
            self.eval_steps = self.logging_steps
        if "steps" in (self.logging_strategy, self.eval_strategy) and not (
            self.eval_steps if self.logging_strategy != "steps" else self.logging_steps
        ):
            raise InputError("a strategy of 'steps' needs logging_steps or eval_steps above 0")
        if self.load_best_model_at_end or self.save_strategy == "best":
            self.metric_for_best_model = self.metric_for_best_model or "loss"
            if self.eval_strategy == "no" or self.save_strategy not in ("best", self.eval_strategy):
                raise InputError(
                    "to keep the best model, eval_strategy and save_strategy must match"
                )
        if self.metric_for_best_model and self.greater_is_better is None:
            self.greater_is_better = not self.metric_for_best_model.endswith("loss")


@dataclass(init=False)
class SFTConfig(TrainingConfig):
    learning_rate: float = 2e-5
    chat_template_path: str | None = None
    dataset_text_field: str = "text"
    dataset_kwargs: _Options = None
    eos_token: str | None = None
    max_length: int | None = 1024
    shuffle_dataset: bool = False
    packing: bool = False
    eval_packing: bool | None = None
    completion_only_loss: bool | None = None
    assistant_only_loss: bool = False
    loss_type: str = "nll"

    _INERT = other.SFT_INERT
    _LACKING = other.SFT_LACKING

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(2, "max_length")
        self._choose("loss_type", ("nll", "chunked_nll"))
        if (self.packing or self.eval_packing) and self.max_length is None:
            raise InputError("packing needs a max_length")


@dataclass(init=False)
class DPOConfig(TrainingConfig):
    beta: float = 0.1
    loss_type: list[str] = dataclasses.field(default_factory=lambda: ["sigmoid"])
    loss_weights: list[float] | None = None
    max_length: int | None = 1024
    disable_dropout: bool = True

    _INERT = other.DPO_INERT
    _LACKING = other.DPO_LACKING

    def __post_init__(self) -> None:
        super().__post_init__()
        self._at_least(2, "max_length")
        self.loss_type = [self.loss_type] if isinstance(self.loss_type, str) else [*self.loss_type]
        self._choose("loss_type", [["sigmoid"]])
        if self.loss_weights is not None and len(self.loss_weights) != 1:
            raise InputError("loss_weights needs one weight for each loss_type")


@dataclass(init=False)
class GRPOConfig(TrainingConfig):
    num_generations: int = 8
    num_generations_eval: int | None = None
    max_completion_length: int | None = 512
    shuffle_dataset: bool = True
    generation_batch_size: int | None = None
    steps_per_generation: int | None = None
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int | None = 0
    min_p: float | None = None
    repetition_penalty: float = 1.0
    generation_kwargs: _Options = None
    chat_template_kwargs: _Options = None
    max_tool_calling_iterations: int | None = None
    disable_dropout: bool = False

    beta: float = 0.0
    use_bias_correction_kl: bool = True
    num_iterations: int = 1
    epsilon: float = 0.2
    epsilon_high: float | None = None
    delta: float | None = None
    sapo_temperature_neg: float = 1.05
    sapo_temperature_pos: float = 1.0
    importance_sampling_level: str = "token"
    loss_type: str = "dapo"
    entropy_coef: float = 0.0
    mask_truncated_completions: bool = False
    reward_weights: list[float] | None = None
    multi_objective_aggregation: str = "sum_then_normalize"
    scale_rewards: str = "group"

    log_completions: bool = False
    num_completions_to_print: int | None = None
    log_unique_prompts: bool = False

    _INERT = other.GRPO_INERT
    _LACKING = other.GRPO_LACKING

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.scale_rewards, bool):
            self.scale_rewards = "group" if self.scale_rewards else "none"
        self._choose("scale_rewards", ("group", "batch", "none"))
        self._choose("multi_objective_aggregation", ("sum_then_normalize", "normalize_then_sum"))
        self._choose("loss_type", ("dapo", "grpo", "bnpo", "dr_grpo", "luspo", "cispo", "sapo"))
        self._choose("importance_sampling_level", ("token", "sequence"))
        self._at_least(2, "num_generations")
        self._at_least(1, "num_generations_eval num_iterations max_completion_length")
        self._at_least(1, "steps_per_generation generation_batch_size")
        self._at_least(0, "beta epsilon epsilon_high")
        if self.importance_sampling_level == "sequence" and (
            self.loss_type in ("cispo", "sapo") or self.delta is not None
        ):
            raise lacking("importance_sampling_level='sequence' with delta, cispo or sapo")
        if self.loss_type == "cispo" and self.epsilon_high is None:
            self.epsilon_high = 5.0
        if self.delta is not None and self.delta < 1 + (self.epsilon_high or self.epsilon):
            raise lacking(f"delta={self.delta}, within the range of clipping,", "raise it")
        if self.loss_type == "dr_grpo" and self.max_completion_length is None:
            raise InputError("dr_grpo divides by max_completion_length, so it cannot be None")
        taken = ("eos_token_id", "stop_strings", "top_k", "top_p", "min_p", "repetition_penalty")
        for name, value in (self.generation_kwargs or {}).items():
            if name not in taken and value is not None:
                raise lacking(f"generation_kwargs[{name!r}]")

        batch = self.per_device_train_batch_size
        if self.steps_per_generation is None:
            rows = self.generation_batch_size or batch * self.gradient_accumulation_steps
            self.steps_per_generation = rows // batch
        rows = batch * self.steps_per_generation
        if self.generation_batch_size not in (None, rows) or rows % self.num_generations:
            raise InputError(
                f"generation_batch_size is {self.generation_batch_size or rows}; it must be "
                f"per_device_train_batch_size ({batch}) times steps_per_generation "
                f"({self.steps_per_generation}), and a multiple of num_generations "
                f"({self.num_generations})"
            )
        self.generation_batch_size = rows
