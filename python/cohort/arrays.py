"""Estimators, losses and placeholder padding on NumPy arrays and DLPack tensors.

A contiguous array of float32 or float64 in host memory is read where it lies, and so is a mask of
bool or uint8. Results are NumPy arrays, which `torch.from_dlpack` takes without a copy.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cohort import _native
from cohort._errors import InputError

Array: TypeAlias = NDArray[Any]
Tensor: TypeAlias = Any  # a NumPy array, a list, or whatever has __dlpack__


@dataclass(frozen=True)
class Tokens:
    """What a loss of your own sees. Each array is flat over the responses' tokens, or None."""

    logprobs: Array
    offsets: Array  # where each row starts, and then the end
    mask: Array | None = None
    old_logprobs: Array | None = None
    reference_logprobs: Array | None = None
    advantages: Array | None = None


# From a group's rewards to their advantages.
Estimator: TypeAlias = Callable[[Array], Tensor]

# Gives each token's loss, and the derivative of their sum by each log-prob.
Loss: TypeAlias = Callable[[Tokens], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class LossResult:
    value: float
    gradient: Array  # by each log-prob, in their shape
    entropy_gradient: Array | None
    tokens: int  # that took part
    clip_fraction: float
    kl: float  # the mean distance from the reference


def _numpy(name: str, given: Tensor) -> Array:
    if isinstance(given, np.ndarray) or not hasattr(given, "__dlpack__"):
        return np.asarray(given)
    try:
        return np.from_dlpack(given.detach() if hasattr(given, "detach") else given)
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"{name} must be on the CPU, in a type that NumPy has: {error}") from None


def _floats(name: str, given: Tensor) -> Array:
    array = _numpy(name, given)
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)


def _typed(name: str, given: Tensor, dtype: Any, shape: tuple[int, ...]) -> Array:
    array = _numpy(name, given)
    if array.shape != shape:
        raise InputError(f"{name} has the shape {array.shape}, but must have {shape}")
    if dtype == np.uint8 and array.dtype != np.uint8:
        return np.ascontiguousarray(array, bool).view(np.uint8)
    if dtype == np.int64 and array.dtype.kind not in "iu" and array.size:
        raise InputError(f"{name} must hold integers, but its type is {array.dtype}")
    return np.ascontiguousarray(array, dtype)


def _given(dtype: Any, shape: tuple[int, ...], **arrays: Tensor) -> dict[str, Array]:
    return {k: _typed(k, v, dtype, shape) for k, v in arrays.items() if v is not None}


def _numbered(name: str, labels: Tensor) -> Array:
    array = _numpy(name, labels)
    return array if array.dtype.kind in "iu" else np.unique(array, return_inverse=True)[1]


def _layout(values: Array, offsets: Tensor, mask: Tensor, placeholders: Tensor) -> dict[str, Array]:
    if values.ndim != (2 if offsets is None else 1):
        raise InputError(
            f"the values have the shape {values.shape}; give a matrix with a row for each "
            "response, or a flat array and offsets"
        )
    starts = np.arange(len(values) + 1) * values.shape[1] if offsets is None else offsets
    return (
        _given(np.int64, (len(starts),), offsets=starts)
        | _given(np.uint8, values.shape, mask=mask)
        | _given(np.uint8, (len(starts) - 1,), placeholders=placeholders)
    )


def native_estimator(function: Estimator) -> Callable[[Array], Array]:
    def call(rewards: Array) -> Array:
        found = _typed("the estimator's result", function(rewards), np.float64, rewards.shape)
        if not np.isfinite(found).all():
            raise InputError(f"the estimator gave {found} for the rewards {rewards}")
        return found

    return call


@dataclass(frozen=True)
class NativeLoss:
    function: Loss
    uses_advantages: bool

    def __call__(self, arrays: dict[str, Array]) -> tuple[Array, Array]:
        found = self.function(Tokens(**arrays))
        if not isinstance(found, tuple) or len(found) != 2:
            raise InputError("a loss must return two arrays: each token's loss, and its slope")
        shape = arrays["logprobs"].shape
        return (
            _typed("the loss", found[0], np.float64, shape),
            _typed("the loss's slope", found[1], np.float64, shape),
        )


def advantages(
    rewards: Tensor,
    group_ids: Tensor,
    estimator: str | Estimator = "grpo",
    *,
    placeholders: Tensor = None,
    missing: Tensor = None,
    lengths: Tensor = None,
    out: Tensor = None,
) -> Array:
    """One advantage for each row, against the rows with the same group id, a number or a text.

    Placeholders and rows whose reward is `missing` get 0, and change nothing else. `lengths` are
    the rows' trained tokens, for `opo`. `out` is written in place.
    """
    values = _floats("rewards", rewards)
    shape = (len(values),)
    arrays = (
        _given(values.dtype, shape, rewards=values)
        | _given(np.int64, shape, group_ids=_numbered("group_ids", group_ids), lengths=lengths)
        | _given(np.uint8, shape, placeholders=placeholders, missing=missing)
    )
    result = np.empty_like(values) if out is None else _numpy("out", out)
    fits = (result.dtype, result.shape) == (values.dtype, shape) and result.flags.carray
    if not fits or not (out is None or hasattr(out, "__dlpack__")):
        raise InputError(f"out must be a writable, contiguous {values.dtype} array of {shape}")
    stage = estimator if isinstance(estimator, str) else native_estimator(estimator)
    _native.advantages(result, stage, arrays)
    return result


def token_advantages(
    token_rewards: Tensor,
    estimator: str = "gae",
    *,
    mask: Tensor = None,
    offsets: Tensor = None,
    placeholders: Tensor = None,
    values: Tensor = None,
    logprobs: Tensor = None,
    teacher_logprobs: Tensor = None,
) -> tuple[Array, Array]:
    """An advantage and a return for each token, with 0 where `mask` is not set."""
    rewards = _floats("token_rewards", token_rewards)
    arrays = _layout(rewards, offsets, mask, placeholders) | _given(
        rewards.dtype,
        rewards.shape,
        token_rewards=rewards,
        values=values,
        old_logprobs=logprobs,
        teacher_logprobs=teacher_logprobs,
    )
    out, returns = np.empty_like(rewards), np.empty_like(rewards)
    _native.token_advantages(out, returns, estimator, arrays)
    return out, returns


def loss(
    logprobs: Tensor,
    objective: str | Loss = "ppo",
    *,
    mask: Tensor = None,
    offsets: Tensor = None,
    placeholders: Tensor = None,
    advantages: Tensor = None,
    old_logprobs: Tensor = None,
    reference_logprobs: Tensor = None,
    sampler_logprobs: Tensor = None,
    entropies: Tensor = None,
    aggregation: str | None = None,
    max_length: int = 0,
    kl: str | None = None,
    entropy: float = 0,
    correction: str | None = None,
    denominators: tuple[int, int] | None = None,
) -> LossResult:
    """A loss and its gradient. In PyTorch, go on with `logprobs.backward(from_dlpack(gradient))`.

    `advantages` has a value for each token, or for each row. For micro-batches, `denominators` are
    the trained tokens and rows of the whole step. DPO's rows alternate: chosen, rejected.
    """
    values = _floats("logprobs", logprobs)
    arrays = _layout(values, offsets, mask, placeholders)
    if advantages is not None:
        advantages, lengths = _numpy("advantages", advantages), np.diff(arrays["offsets"])
        if advantages.shape != values.shape and advantages.shape in (
            (len(lengths),),
            (len(lengths), 1),
        ):
            advantages = np.repeat(advantages, lengths).reshape(values.shape)
    arrays |= _given(
        values.dtype,
        values.shape,
        advantages=advantages,
        old_logprobs=old_logprobs,
        reference_logprobs=reference_logprobs,
        sampler_logprobs=sampler_logprobs,
        entropies=entropies,
    )
    options = {
        "aggregation": aggregation,
        "max_length": int(max_length),
        "kl": kl,
        "entropy": float(entropy),
        "correction": correction,
        "denominators": denominators and [int(count) for count in denominators],
    }
    stage = objective if isinstance(objective, str) else NativeLoss(objective, False)
    value, gradient, by_entropy, *stats = _native.loss(
        values, stage, arrays, json.dumps({k: v for k, v in options.items() if v is not None})
    )
    by_entropy_or_none = by_entropy.reshape(values.shape) if entropy else None
    return LossResult(value, gradient.reshape(values.shape), by_entropy_or_none, *stats)  # type: ignore[arg-type]


def pad_steps(
    run_ids: Tensor, steps: int, *, step_ids: Tensor = None, too_long: str = "keep"
) -> tuple[Array, Array]:
    """Brings each run to `steps` rows, and returns `index` and `placeholders`.

    Index your arrays by the first, and pass the second on to `advantages` and `loss`. Without
    `step_ids`, a run's rows are in order.
    """
    runs = _numbered("run_ids", run_ids)
    shape = (len(runs),)
    order = np.arange(len(runs)) if step_ids is None else step_ids
    index, placeholders = _native.pad_steps(
        _typed("run_ids", runs, np.int64, shape).tolist(),
        _typed("step_ids", order, np.int64, shape).tolist(),
        f"pad_steps:steps={steps},too_long={too_long}",
    )
    return np.array(index, np.int64), np.array(placeholders, bool)


def pad_to_multiple(rows: int, multiple: int) -> tuple[Array, Array]:
    """The same, so that `rows` divide evenly among ranks or micro-batches."""
    if rows < 0 or multiple < 1:
        raise InputError(f"cannot pad {rows} rows to a multiple of {multiple}")
    index = np.arange(rows + -rows % multiple)
    return np.minimum(index, rows - 1), index >= rows
