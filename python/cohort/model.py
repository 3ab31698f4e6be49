"""Sampling and scoring."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cohort import _native
from cohort._errors import InputError
from cohort._progress import Chores
from cohort._settings import make_config, to_json
from cohort.arrays import Array

BASE, POLICY, REFERENCE = range(3)  # the ids of an engine's adapters

Folder: TypeAlias = str | os.PathLike[str]
Prompt: TypeAlias = str | Sequence[Mapping[str, Any]] | Sequence[int] | Array


@dataclass(frozen=True)
class Sample:
    text: str
    tokens: list[int]
    logprobs: Array
    prompt_tokens: list[int]
    stop_reason: str  # "stop", "length" or "context"


class Model:
    """A hub id or a folder, with an adapter if one is named. Threads may share it."""

    def __init__(
        self,
        model: Folder,
        adapter: Folder | None = None,
        *,
        revision: str | None = None,
        model_mode: str = "fp32",
        renderer: Folder | None = None,
        backend: str = "cpu",
        threads: int = 0,
        allow_other_base: bool = False,
    ) -> None:
        config = make_config(
            {
                "model": model,
                "adapter": adapter,
                "revision": revision,
                "model_mode": model_mode,
                "backend": backend,
                "threads": threads,
            }
        )
        Chores().follow(config)
        folder = config.fetch().folder
        self._text = _native.Text(folder, os.fspath(renderer or ""), os.fspath(adapter or ""))
        self._engine = _native.Engine(config, None)
        self._adapter = BASE if adapter is None else POLICY
        if adapter is not None:
            self._engine.load_adapter(POLICY, adapter, allow_other_base)

    def sample(
        self,
        prompts: Sequence[Prompt],
        samples: int = 1,
        *,
        max_tokens: int = 256,
        temperature: float = 1,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        repetition_penalty: float = 1,
        presence_penalty: float = 0,
        frequency_penalty: float = 0,
        ignore_eos: bool = False,
        stop_tokens: Sequence[int] = (),
        stop_strings: Sequence[str] = (),
        seed: int = 0,
        template: Mapping[str, Any] | None = None,
    ) -> list[list[Sample]]:
        """Replies to each prompt: a user's message, a list of messages, or token ids.

        `template` goes to the chat template, as in `{"enable_thinking": False}`.
        """
        chats = [
            [{"role": "user", "content": p}] if isinstance(p, str) else p for p in _list(prompts)
        ]
        ids = [
            self.encode(chat, {**(template or {}), "add_generation_prompt": True}) for chat in chats
        ]
        ends = self._text.end_tokens(True) if any(map(_is_chat, chats)) and not ignore_eos else []
        config = make_config(
            {
                "temperature": temperature,
                "top_k": top_k,
                "top_p": top_p,
                "min_p": min_p,
                "repetition_penalty": repetition_penalty,
                "presence_penalty": presence_penalty,
                "frequency_penalty": frequency_penalty,
                "ignore_eos": ignore_eos,
                "stop_tokens": [*stop_tokens, *ends],
                "stop_strings": _list(stop_strings),
                "seed": seed,
            }
        )
        requests = [(prompt, max_tokens, row) for row, prompt in enumerate(ids)]
        drawn = iter(self._engine.sample(self._adapter, config, samples, False, requests))
        return [
            [self._sample(prompt, next(drawn), _is_chat(chat)) for _ in range(samples)]
            for prompt, chat in zip(ids, chats)
        ]

    def score(
        self, texts: Sequence[Prompt], template: Mapping[str, Any] | None = None
    ) -> list[Array]:
        """The log-prob of each token after the first, of texts, lists of messages, or token ids."""
        rows = [{"tokens": self.encode(text, template)} for text in _list(texts)]
        return [np.array(row, np.float32) for row in self._engine.logprobs(self._adapter, rows)]

    def encode(self, text: Prompt, template: Mapping[str, Any] | None = None) -> list[int]:
        """The ids that `score` takes a text or a list of messages for."""
        if isinstance(text, str):
            return self._text.encode(text, True)
        if _is_chat(text):
            return self._text.render(to_json(text), to_json(template or {}))
        ids = np.asarray(text)
        if ids.ndim != 1 or ids.dtype.kind not in "iu" or (ids != ids.astype(np.int32)).any():
            raise InputError("each must be a text, a list of messages, or a list of token ids")
        return list(ids.tolist())

    def decode(self, tokens: Sequence[int]) -> str:
        return self._text.decode(list(map(int, tokens)), False)

    def _sample(self, prompt: list[int], drawn: _native.Completion, of_chat: bool) -> Sample:
        logprobs = np.array(drawn.logprobs, np.float32)
        text = self._text.reply_text(prompt, drawn.tokens, of_chat)
        return Sample(text, drawn.tokens, logprobs, prompt, drawn.stop_reason)


def _is_chat(prompt: Any) -> bool:
    return isinstance(prompt, Sequence) and len(prompt) > 0 and isinstance(prompt[0], Mapping)


def _list(given: Any) -> list[Any]:
    if isinstance(given, str):
        raise InputError(f"give a list, such as [{given[:20]!r}], and not one text")
    return list(given)
