R"""(Serves a reward function of TRL's or verl's shape to python_reward.hpp.

That header includes this file as a C++ raw string, which the first and last lines open and close.
The arguments are the user's file and the function's name. Requests come as JSON lines on
descriptor 3, and each is answered on 4:

    {}              {"one_by_one": BOOL} or {"error": WHY}
    {"batch": [..]} {"results": [{"reward": X, "parts": {..}} or {"error": WHY}, ..]}
"""

from __future__ import annotations

import functools
import importlib.util
import inspect
import json
import math
import os
import sys
import traceback
from types import ModuleType, SimpleNamespace
from typing import Any

VERL = ["data_source", "solution_str", "ground_truth", "extra_info"]
VERL_BATCH = [name + "s" for name in VERL]
TRL = ["completions", "prompts", "completion_ids"]


class Fault(Exception):
    """Why there is no reward, in words that follow the reward's name."""


def fault_of(error: BaseException) -> Fault:
    """Shows the traceback of an error in the user's code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    return Fault(f"raised {type(error).__name__}: {' '.join(str(error).split())[:300]}")


def shown(value: Any) -> str:
    return " ".join(repr(value).split())[:60]


def number(value: Any) -> float | None:
    """The value of a number of Python, NumPy or PyTorch, and None for anything else."""
    try:
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, (str, bytes)) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def result_of(score: Any, parts: dict[Any, Any]) -> dict[str, Any]:
    reward = number(score)
    if reward is None or not math.isfinite(reward):
        return {"error": f"gave {shown(score)}, which is no finite number"}
    numbers = {str(name): number(value) for name, value in parts.items()}
    kept = {name: x for name, x in numbers.items() if x is not None and math.isfinite(x)}
    return {"reward": reward, "parts": kept}


def one_each(scores: Any, count: int) -> list[Any]:
    scores = scores.tolist() if hasattr(scores, "tolist") else scores
    if isinstance(scores, (str, bytes, dict, set)) or not hasattr(scores, "__iter__"):
        raise Fault(f"gave {shown(scores)}, where it must give a list with a reward for each reply")
    scores = list(scores)
    if len(scores) != count:
        raise Fault(f"gave {len(scores)} rewards for {count} replies")
    return scores


def columns_of(reply: dict[str, Any]) -> dict[str, Any]:
    return reply["original"] or reply["row"] or {}


def import_file(path: str) -> ModuleType:
    """The module goes by the file's name where it can, so that its objects can be pickled."""
    sys.argv[:] = [path]
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    name = os.path.basename(path)[: -len(".py")]
    if name in sys.modules or "." in name:
        name = "cohort_reward"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    module.__spec__ = importlib.util.spec_from_file_location(name, path)
    try:
        # Not from cached bytecode, which can miss an edit that is made within a second.
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
    except BaseException as error:  # sys.exit too
        raise fault_of(error) from None
    return module


def find_function(module: ModuleType, name: str) -> Any:
    if not callable(getattr(module, name, None)):
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        raise Fault(f"has no function '{name}'; it defines {', '.join(own) or 'none'}")
    return getattr(module, name)


@functools.lru_cache(maxsize=None)  # noqa: UP033, for Python 3.8
def event_loop() -> Any:
    """One for all calls, since a client of a service may belong to the loop that first used it."""
    import asyncio  # only now, since it is slow

    return asyncio.new_event_loop()


class Reward:
    """The user's function. The names of its parameters tell its shape."""

    def __init__(self, function: Any):
        self.function = function
        try:
            signature = inspect.signature(function)
        except ValueError as error:
            raise Fault(f"has no signature to go by: {error}") from None
        every = signature.parameters.values()
        self.takes_any = any(one.kind is one.VAR_KEYWORD for one in every)
        listed = [one for one in every if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
        self.names = [one.name for one in listed if one.kind is not one.POSITIONAL_ONLY]
        self.required = [one.name for one in listed if one.default is one.empty]
        self.is_async = any(map(inspect.iscoroutinefunction, (function, function.__call__)))

        marks = {"completions": TRL, "solution_str": VERL, "solution_strs": VERL_BATCH}
        marks.update(prompts=TRL, completion_ids=TRL)
        self.shape = next((marks[name] for name in marks if name in self.names), [])
        offered = self.names if self.shape is TRL else set(self.names) & set(self.shape)
        if not self.shape or not set(self.required) <= set(offered):
            raise Fault(
                f"has a function of ({', '.join(signature.parameters)}), which is neither TRL's "
                f"(prompts, completions, completion_ids, **columns) nor verl's ({', '.join(VERL)})"
                "; arguments are passed by these names, and verl's has no others without a default"
            )

    def score(self, batch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if self.shape is TRL:
            return self.score_trl(batch)
        if self.shape is VERL_BATCH:
            rows = [self.verl_arguments(reply) for reply in batch]
            lists = {name + "s": [row[name] for row in rows] for name in VERL}
            return list(map(self.verl_result, one_each(self.call(lists), len(batch))))
        if self.is_async:
            return event_loop().run_until_complete(self.score_verl_at_once(batch))
        return [self.verl_result(self.call(self.verl_arguments(reply))) for reply in batch]

    def begin(self, offered: dict[str, Any]) -> Any:
        wanted = offered if self.takes_any else offered.keys() & self.names
        return self.function(**{name: offered[name] for name in wanted})

    def call(self, offered: dict[str, Any]) -> Any:
        try:
            given = self.begin(offered)
            return event_loop().run_until_complete(given) if inspect.isawaitable(given) else given
        except Exception as error:
            raise fault_of(error) from None

    def score_trl(self, batch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        parts: list[dict[str, Any]] = [{} for _ in batch]

        def log_extra(column: str, values: Any) -> None:
            for own, value in zip(parts, values):
                own[column] = value

        rows = list(map(columns_of, batch))
        columns = sorted({name for row in rows for name in row})
        prompts = [reply["prompt"] or (reply["row"] or {}).get("prompt") for reply in batch]
        completions = [
            reply["messages"] or [{"role": "assistant", "content": reply["response"]}]
            if isinstance(prompt, list)
            else reply["response"]
            for reply, prompt in zip(batch, prompts)
        ]
        ids = [reply["tokens"] or row.get("completion_ids") for reply, row in zip(batch, rows)]
        offered: dict[str, Any] = {
            name: [row.get(name) for row in rows]
            for name in columns
            if name not in ("prompt", "completion")
        }
        offered.update(
            prompts=prompts,
            completions=completions,
            completion_ids=ids,
            trainer_state=SimpleNamespace(
                global_step=batch[0]["step"], max_steps=batch[0]["steps"]
            ),
            log_extra=log_extra,
            log_metric=lambda name, value: log_extra(name, [value] * len(batch)),
        )
        for name in self.required:
            if name not in offered:
                raise Fault(
                    f"needs '{name}', and is given only {', '.join(offered)}; "
                    "add that column to the data, or rename the parameter"
                )
        try:
            scores = one_each(self.call(offered), len(batch))
        except Fault as fault:
            hint = ""
            if "string indices" in str(fault) and any(isinstance(c, str) for c in completions):
                hint = "; a completion is a list of messages only if its row's prompt is one"
            elif "NoneType" in str(fault) and None in ids and "completion_ids" in self.names:
                hint = "; replies that were not sampled have completion_ids only from that column"
            raise Fault(f"{fault}{hint}") from None
        return [
            {"error": f"gave {score} for this row", "abstains": True}
            if score is None or math.isnan(number(score) or 0)
            else result_of(score, own)
            for score, own in zip(scores, parts)
        ]

    def verl_arguments(self, reply: dict[str, Any]) -> dict[str, Any]:
        row = columns_of(reply)
        model = row.get("reward_model")
        truth = model.get("ground_truth") if isinstance(model, dict) else None
        truth = (reply["row"] or {}).get("answer") if truth is None else truth
        if truth is None and self.shape is VERL and "ground_truth" in self.required:
            raise Fault(
                "needs a ground_truth, and the row has no reward_model.ground_truth and no answer; "
                "add either, or give the parameter a default"
            )
        extra = row.get("extra_info") or {}
        if isinstance(extra, dict):
            extra = {"num_turns": None, "rollout_reward_scores": {}, **extra}
        return dict(zip(VERL, (row.get("data_source"), reply["response"], truth, extra)))

    @staticmethod
    def verl_result(given: Any) -> dict[str, Any]:
        if not isinstance(given, dict):
            return result_of(given, {})
        if "score" not in given:
            return {"error": f"gave {shown(given)}, which has no 'score'"}
        return result_of(given["score"], {key: given[key] for key in given if key != "score"})

    async def score_verl_at_once(self, batch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        import asyncio

        async def score_one(reply: dict[str, Any]) -> dict[str, Any]:
            try:
                return self.verl_result(await self.begin(self.verl_arguments(reply)))
            except Exception as error:
                return {"error": str(error if isinstance(error, Fault) else fault_of(error))}

        return await asyncio.gather(*map(score_one, batch))


def answer(reward: Reward | Fault, request: dict[str, Any]) -> dict[str, Any]:
    batch = request.get("batch")
    try:
        if isinstance(reward, Fault):
            raise reward
        if batch is None:
            return {"one_by_one": reward.shape is VERL and not reward.is_async}
        return {"results": reward.score(batch)}
    except Fault as fault:
        failure = {"error": str(fault)}
        return failure if batch is None else {"results": [failure] * len(batch)}


def serve(path: str, name: str) -> None:
    with open(3, "rb") as requests, open(4, "wb") as answers:
        os.set_inheritable(3, False)
        os.set_inheritable(4, False)
        sys.stdout = sys.stderr  # which can print any text in any locale
        reward: Reward | Fault
        try:
            reward = Reward(find_function(import_file(path), name))
        except Fault as fault:
            reward = Fault(f"cannot be loaded in {sys.executable}: the file {fault}")
        for line in requests:
            text = json.dumps(answer(reward, json.loads(line)), ensure_ascii=False)
            answers.write(text.encode(errors="replace") + b"\n")
            answers.flush()


serve(*sys.argv[1:])
# )"""
