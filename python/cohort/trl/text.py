"""Between text and ids: by transformers' tokenizer where that is installed, and else by ours."""

import importlib.util
import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from cohort import _native
from cohort._errors import InputError
from cohort._functions import tool_schema
from cohort._settings import to_json
from cohort.trl.data import Row, is_chat


def template_options(row: Row) -> dict[str, Any]:
    """What a row of SFT or DPO gives its chat template."""
    tools = row.get("tools")
    tools = json.loads(tools) if isinstance(tools, str) else tools
    return {"tools": tools or None, **(row.get("chat_template_kwargs") or {})}


class Text:
    """`folder` has the tokenizer's files, which may be an adapter's own."""

    def __init__(self, model: Path, folder: Path, given: Any, trusted: bool, spare: Path) -> None:
        self._model, self._folder, self._spare = model, folder, spare
        self._template = ""
        self._end: str | None = None
        if given is None and importlib.util.find_spec("transformers"):
            from transformers import AutoTokenizer

            given = AutoTokenizer.from_pretrained(folder, trust_remote_code=trusted)
        self.tokenizer = getattr(given, "tokenizer", given)  # of a processor
        if self.tokenizer is not None and self.tokenizer.pad_token is None:
            self.tokenizer.pad_token = self.tokenizer.eos_token  # scripts rely on TRL for this

    @cached_property
    def _own(self) -> _native.Text:
        if self.tokenizer is None:
            return _native.Text(self._model, self._template, str(self._folder))
        self.tokenizer.save_pretrained(self._spare)
        return _native.Text(self._model, "", str(self._spare))

    def use_template(self, file: str) -> None:
        self._template = file
        if self.tokenizer is not None:
            self.tokenizer.chat_template = Path(file).read_text(encoding="utf-8-sig")

    def use_end(self, token: str) -> None:
        if len(self._plain(token, False)) != 1:
            raise InputError(f"eos_token is {token!r}, which is no token of this tokenizer")
        self._end = token
        if self.tokenizer is not None:
            self.tokenizer.eos_token = token

    @cached_property
    def end(self) -> str:
        named = self._end if self.tokenizer is None else self.tokenizer.eos_token
        return str(named or self._own.decode([self._own.end_of_text()], False))

    def ended(self, text: str) -> str:
        return text if text.endswith(self.end) else text + self.end

    def end_tokens(self, of_chat: bool) -> list[int]:
        """The files', the template's and the tokenizer's."""
        return sorted({*self._own.end_tokens(of_chat), *self._plain(self.end, False)})

    def encode(self, given: Any, **template: Any) -> list[int]:
        """A text, or messages with the arguments of `apply_chat_template`."""
        if not is_chat(given):
            return self._plain(given, True)
        _refuse_media(given)
        if self.tokenizer is None:
            return self._own.render(to_json(given), to_json(template))
        return list(self.tokenizer.apply_chat_template(given, return_dict=False, **template))

    def encode_masked(self, messages: Any, **template: Any) -> tuple[list[int], list[int]]:
        """The ids, and 1 for each that the assistant wrote."""
        _refuse_media(messages)
        if re.search(r"\{%-?\s*generation", str(getattr(self.tokenizer, "chat_template", ""))):
            found = self.tokenizer.apply_chat_template(
                messages, return_dict=True, return_assistant_tokens_mask=True, **template
            )
            return found["input_ids"], found["assistant_masks"]
        return self._own.render_masked(to_json(messages), to_json(template))

    def decode(self, tokens: list[int]) -> str:
        if self.tokenizer is None:
            return self._own.decode(tokens, True)
        return str(self.tokenizer.decode(tokens, skip_special_tokens=True))

    def schemas(self, tools: Sequence[Callable[..., Any]]) -> list[dict[str, Any]]:
        if self.tokenizer is None:
            return [tool_schema(tool) for tool in tools]
        from transformers.utils import get_json_schema

        return [get_json_schema(tool) for tool in tools]

    def read_reply(self, prompt: list[int], reply: list[int], **template: Any) -> dict[str, Any]:
        """A reply as a message. As in TRL, it is plain text if one of its calls is malformed."""
        if template.get("tools") or getattr(self.tokenizer, "response_template", None):
            message = json.loads(self._own.read_reply(prompt, reply, to_json(template)))
            if not any("error" in call for call in message.get("tool_calls", ())):
                return dict(message)
        return {"role": "assistant", "content": self.decode(reply)}

    def encode_answers(
        self, last: int, reply: dict[str, Any], answers: Sequence[str], **template: Any
    ) -> list[int]:
        """What follows a reply whose last token is `last`: its tools' answers, and a new turn."""
        messages = [{"role": "user", "content": "?"}, reply]
        messages += [{"role": "tool", "content": answer} for answer in answers]
        options = to_json(template | {"add_generation_prompt": True})
        return self._own.render_after(last, to_json(messages), len(answers), options)

    def save(self, folder: Path) -> None:
        if self.tokenizer is None:
            self._own.save(folder)
        else:
            self.tokenizer.save_pretrained(folder)

    def _plain(self, text: str, add_special: bool) -> list[int]:
        if self.tokenizer is None:
            return self._own.encode(text, add_special)
        return list(self.tokenizer(text, add_special_tokens=add_special)["input_ids"])


def _refuse_media(messages: Sequence[Any]) -> None:
    for message in messages:
        parts = message.get("content")
        for part in parts if isinstance(parts, list) else ():
            if isinstance(part, dict) and part.get("type", "text") != "text":
                raise InputError(f"a message has a part of the type {part['type']!r}, and not text")
