"""What callbacks see and may set. Those written for transformers work as they are."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class TrainerState:
    epoch: float = 0.0
    global_step: int = 0
    max_steps: int = 0
    logging_steps: int = 0
    eval_steps: int = 0
    save_steps: int = 0
    train_batch_size: int | None = None
    num_train_epochs: int = 0
    num_input_tokens_seen: int = 0
    log_history: list[dict[str, Any]] = field(default_factory=list)
    best_metric: float | None = None
    best_global_step: int | None = None
    best_model_checkpoint: str | None = None
    is_local_process_zero: bool = True
    is_world_process_zero: bool = True
    is_hyper_param_search: bool = False


@dataclass
class TrainerControl:
    should_training_stop: bool = False
    should_epoch_stop: bool = False
    should_save: bool = False
    should_evaluate: bool = False
    should_log: bool = False


class TrainerCallback:
    """Define any of transformers' events, such as `on_log(self, args, state, control, **kwargs)`.

    They are `on_init_end`, `on_train_begin`, `on_epoch_begin`, `on_step_begin`, `on_substep_end`,
    `on_pre_optimizer_step`, `on_optimizer_step`, `on_step_end`, `on_log`, `on_evaluate`, `on_save`,
    `on_epoch_end` and `on_train_end`.
    """


def mark_step(args: Any, state: TrainerState, control: TrainerControl) -> None:
    """Asks for what the strategies have due after a step."""
    step, last = state.global_step, state.global_step >= state.max_steps

    def due(strategy: str, every: int, at_the_end: bool) -> bool:
        return strategy == "steps" and (at_the_end or (every > 0 and step % every == 0))

    first = step == 1 and args.logging_first_step
    control.should_log |= first or due(args.logging_strategy, state.logging_steps, False)
    control.should_save |= due(args.save_strategy, state.save_steps, last)
    control.should_training_stop |= last
    if step >= args.eval_delay:
        control.should_evaluate |= due(args.eval_strategy, state.eval_steps, last)


def mark_epoch(args: Any, state: TrainerState, control: TrainerControl) -> None:
    control.should_log |= args.logging_strategy == "epoch"
    control.should_evaluate |= args.eval_strategy == "epoch" and state.epoch >= args.eval_delay
    control.should_save |= args.save_strategy == "epoch"
