"""Plays completions as TRL does: in turns, with tools and environments."""

import copy
import hashlib
import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cohort._errors import InputError
from cohort._functions import name_of, settled
from cohort._settings import make_config
from cohort.model import POLICY
from cohort.trl.config import GRPOConfig, lacking
from cohort.trl.data import Row, column, is_chat
from cohort.trl.policy import Policy

Tool: TypeAlias = Callable[..., Any]
Factory: TypeAlias = Callable[[], Any]

EMPTY_PROMPT = [{"role": "user", "content": ""}]

# What transformers would take from the model's own settings, each with the value that is off.
_OTHER_SAMPLING = dict.fromkeys(
    """suppress_tokens begin_suppress_tokens bad_words_ids sequence_bias forced_eos_token_id
    no_repeat_ngram_size min_length min_new_tokens epsilon_cutoff eta_cutoff""".split(),
    0,
) | {"num_beams": 1, "typical_p": 1}


@dataclass
class Rollout:
    row: Row
    prompt: Any  # with what an environment added to it
    environment: Any
    tools: dict[str, Tool]
    template: dict[str, Any]  # the chat template's arguments
    prompt_ids: list[int]
    ids: list[int] = field(default_factory=list)  # of the completion, with the tools' answers
    acted: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    completion: Any = None  # a text, or messages
    truncated: bool = False
    calls: int = 0
    failures: int = 0


class Environments:
    """Keeps an instance for each completion of a batch, and uses them again in the next."""

    def __init__(self, factory: Factory | Mapping[str, Factory]) -> None:
        self.by_name = isinstance(factory, Mapping)
        self._factories: Mapping[Any, Factory] = (
            factory if isinstance(factory, Mapping) else {None: factory}
        )
        self._pools = {name: [make()] for name, make in self._factories.items()}
        self.kinds = list(dict.fromkeys(type(pool[0]) for pool in self._pools.values()))
        for kind in self.kinds:
            if not hasattr(kind, "reset"):
                raise InputError(f"the environment {kind.__name__} needs a method reset")

    def take(self, rows: Sequence[Row]) -> list[Any]:
        taken, used = [], defaultdict[Any, int](int)
        for row in rows:
            name = row.get("environment") if self.by_name else None
            if name not in self._pools:
                raise InputError(f"a row's environment is {name!r}; there are {list(self._pools)}")
            if used[name] == len(self._pools[name]):
                self._pools[name].append(self._factories[name]())
            taken.append(self._pools[name][used[name]])
            used[name] += 1
        return taken

    def open(self, environment: Any, row: Row) -> Any:
        """Resets it, and gives the prompt with what it says."""
        given = {key: row[key] for key in row if key != "environment" or not self.by_name}
        [seen] = settled([environment.reset(**given)])
        prompt = row.get("prompt", EMPTY_PROMPT)
        if seen is None:
            return prompt
        if not (is_chat(prompt) and isinstance(seen, str)):
            raise InputError("reset must return a text or None, for a prompt of messages")
        content = prompt[-1]["content"]
        content = content + (seen if isinstance(content, str) else [{"type": "text", "text": seen}])
        return [*prompt[:-1], {**prompt[-1], "content": content}]


def _methods(environment: Any) -> list[Tool]:
    names = (name for name, _ in inspect.getmembers(type(environment), inspect.isfunction))
    public = (name for name in names if name not in ("reset", "get_reward") and name[0] != "_")
    return [getattr(environment, name) for name in public]


def _answer(tools: dict[str, Tool], call: dict[str, Any]) -> Any:
    """A result, an exception, or something to await."""
    try:
        if call["name"] not in tools:
            raise ValueError(f"Tool {call['name']} not found.")
        return tools[call["name"]](**call["arguments"])
    except Exception as error:
        return error


class Player:
    def __init__(
        self,
        policy: Policy,
        args: GRPOConfig,
        tools: Sequence[Tool],
        environments: Environments | None,
    ) -> None:
        self._policy, self._args, self._tools = policy, args, list(tools)
        self._environments = environments
        self._schemas: dict[type, list[dict[str, Any]] | None] = {}
        self._latest: tuple[Any, Any, list[int]] = None, None, []  # a prompt, options and ids
        given = args.generation_kwargs or {}
        models = policy.generation_config()
        for key, off in _OTHER_SAMPLING.items():
            if models.get(key) not in (None, [], off) and key not in given:
                remedy = f"turn it off with generation_kwargs={{{key!r}: None}}"
                raise lacking(f"{key} in the model's generation_config", remedy)
        self._ends = _tokens(models.get("eos_token_id"))
        self.sampling = {
            "temperature": args.temperature,
            "max_tokens": args.max_completion_length or policy.context,
            **{
                key: given.get(key, getattr(args, key))
                for key in ("top_k", "top_p", "min_p", "repetition_penalty")
            },
        }
        self.sampling["top_k"] = max(self.sampling["top_k"] or 0, 0)  # vLLM's "off" is -1
        if stops := given.get("stop_strings"):
            self.sampling["stop_strings"] = [stops] if isinstance(stops, str) else stops
        if not args.temperature > 0:
            raise InputError(f"temperature is {args.temperature}; it must be above 0")

    def play(self, rows: Sequence[Row], key: Sequence[Any], for_training: bool) -> list[Rollout]:
        """A completion for each row. Its random numbers depend on the seed, `key` and its place."""
        environments = self._environments.take(rows) if self._environments else [None] * len(rows)
        rollouts = [self.open(row, one) for row, one in zip(rows, environments)]
        ends = self._ends + self._policy.text.end_tokens(is_chat(rollouts[0].prompt))
        stops = _tokens((self._args.generation_kwargs or {}).get("eos_token_id", ends))
        config = make_config(
            self.sampling | {"seed": self._args.seed, "ignore_eos": True, "stop_tokens": stops}
        )
        waiting, turn = dict(enumerate(rollouts)), 0
        while waiting:
            requests = [
                (one.prompt_ids + one.ids, self._room(one), _request_id(*key, i, turn))
                for i, one in waiting.items()
            ]
            drawn = self._policy.engine.sample(POLICY, config, 1, for_training, requests)
            for one, (before, _, _), reply in zip(waiting.values(), requests, drawn):
                self._take(one, before, reply.tokens, reply.logprobs)
            if turn == self._args.max_tool_calling_iterations:
                break
            waiting, turn = self._call_tools(waiting), turn + 1
        for one in rollouts:
            one.truncated = one.ids[-1] not in ends
        return rollouts

    def open(self, row: Row, environment: Any) -> Rollout:
        tools = self._tools + (_methods(environment) if self._environments else [])
        if type(environment) not in self._schemas:
            self._schemas[type(environment)] = self._policy.text.schemas(tools) or None
        environments = self._environments
        prompt = environments.open(environment, row) if environments else column(row, "prompt")
        if tools and not is_chat(prompt):
            raise InputError("with tools, a prompt must be a list of messages")
        template = {
            "tools": self._schemas[type(environment)],
            **(self._args.chat_template_kwargs or {}),
        }
        if self._latest[:2] != (prompt, template):  # as it is within a group
            ids = self._policy.text.encode(prompt, add_generation_prompt=True, **template)
            self._latest = copy.deepcopy(prompt), template, ids
        by_name = {name_of(tool): tool for tool in tools}
        return Rollout(row, prompt, environment, by_name, template, self._latest[2])

    def _room(self, one: Rollout) -> int:
        return int(self.sampling["max_tokens"]) - len(one.ids)

    def _take(self, one: Rollout, before: list[int], ids: list[int], logprobs: list[float]) -> None:
        one.ids += ids
        one.acted += [1] * len(ids)
        one.logprobs += logprobs
        if is_chat(one.prompt):
            message = self._policy.text.read_reply(before, ids, **one.template)
            one.completion = [*(one.completion or []), message]
        else:
            one.completion = self._policy.text.decode(ids)

    def _call_tools(self, waiting: dict[int, Rollout]) -> dict[int, Rollout]:
        """Gives the rollouts that go on."""
        calls = {
            i: [call["function"] for call in one.completion[-1].get("tool_calls", ())]
            for i, one in waiting.items()
            if one.tools
        }
        begun = [_answer(waiting[i].tools, call) for i in calls for call in calls[i]]
        results = iter(settled(begun, keep_errors=True))
        going = {}
        for i in filter(calls.get, calls):
            one, found = waiting[i], [next(results) for _ in calls[i]]
            one.calls += len(found)
            one.failures += sum(isinstance(result, Exception) for result in found)
            answers = [_text_of(result) for result in found]
            ids = self._policy.text.encode_answers(
                one.ids[-1], one.completion[-1], answers, **one.template
            )
            free = self._policy.context - len(one.prompt_ids) - len(one.ids)
            if len(ids) > self._room(one) or len(ids) >= free:
                continue  # the completion ends with its calls
            one.completion += [
                {"role": "tool", "name": call["name"], "content": answer}
                for call, answer in zip(calls[i], answers)
            ]
            one.ids += ids
            one.acted += [0] * len(ids)
            one.logprobs += [0.0] * len(ids)
            if self._room(one) > 0:
                going[i] = one
        return going


def _tokens(given: Any) -> list[int]:
    return [token for token in ([given] if isinstance(given, int) else given or []) if token >= 0]


def _text_of(result: Any) -> str:
    if (
        isinstance(result, list)
        and result
        and all(isinstance(p, dict) and "type" in p for p in result)
    ):
        if any(part["type"] != "text" for part in result):
            raise InputError("a tool has answered with more than text")
        return "".join(part["text"] for part in result)
    return str({"error": str(result)} if isinstance(result, Exception) else result)


def _request_id(*key: Any) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest(), "little")
