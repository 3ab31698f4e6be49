"""Exports a merged GGUF file, and compares a llama-server that has loaded it with our own model."""

import contextlib
import json
import os
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama_cpp_peer
import program
import pytest
from json_server import engine_flags

EXACT = ["--threads", 1, "--flash-attn", "off", "-ctk", "f32", "-ctv", "f32", "--ctx-size", 1024]
QUESTION = {"role": "user", "content": "Où est Besançon? It's 1234 km away.\n"}
CHATS = [
    [QUESTION],
    [{"role": "system", "content": "Be brief."}, QUESTION],
    [QUESTION, {"role": "assistant", "content": "In France."}, {"role": "user", "content": "Why?"}],
]


def train(folder: Path, model: object, *settings: str) -> Path:
    """An adapter that answers with the question's word, in capitals."""
    rows = [{"prompt": f"Say {word}.", "response": word.upper()} for word in ("red", "sea", "owl")]
    settings = ("mode=sft", "learning_rate=0.002", "prompts_per_step=3", *settings)
    data = program.write_rows(folder / "train.jsonl", rows)
    flags = ["--model", model, "--data", data, "--steps", 4, "--threads", 1]
    program.results("train", *flags, "--out", folder / "run", *(f"--set={one}" for one in settings))
    return folder / "run" / "adapter"


class Merged:
    """A model and its adapter, with the server of their merged file."""

    def __init__(self, policy: list[object], file: Path, url: str, said: str) -> None:
        self.policy, self.file, self.url, self.said = policy, file, url, said

    def post(self, route: str, **body: Any) -> Any:
        request = urllib.request.Request(f"{self.url}/{route}", json.dumps(body).encode())
        while True:
            try:
                with urllib.request.urlopen(request, timeout=300) as reply:
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                assert error.code == 503, error.read()  # the model is still loading
                time.sleep(0.05)

    def ids(self, text: str, add_special: bool = False) -> list[int]:
        return list(self.post("tokenize", content=text, add_special=add_special)["tokens"])

    def ours(self, command: str, rows: list[Any], *flags: object) -> list[Any]:
        data = program.write_rows(self.file.with_name("rows.jsonl"), rows)
        return program.results(command, *flags, "--data", data, "--threads", 1)

    def assert_same_prompts(self, chats: list[Any], tools: Any = None) -> list[list[int]]:
        """The server adds its special tokens to what the template gives."""
        more = {"tools": tools} if tools else {}
        rows = [{"messages": chat} | more for chat in chats]
        replies = self.ours("sample", rows, *self.policy, "--max-tokens", 1)
        prompts = [reply["prompt_tokens"] for reply in replies]
        dated = {"date_string": "26 Jul 2024"} if "shows the date" in self.said else {}
        for row, prompt in zip(rows, prompts, strict=True):
            text = self.post("apply-template", **row, chat_template_kwargs=dated)["prompt"]
            assert self.ids(text, add_special=True) == prompt, text
        return prompts

    def gaps(self, prompts: list[list[int]], length: int = 12) -> list[float]:
        """How far the log-probs of the server's samples are from ours, and from the base's."""
        base = self.policy[:2]
        engine = engine_flags(kind="llama.cpp", url=self.url, timeout_seconds=300, retries=0)
        self.ids("")
        rows = [{"tokens": prompt} for prompt in prompts]
        replies = self.ours("sample", rows, *base, *engine, "--max-tokens", length, "--ignore-eos")
        whole = [{"tokens": reply["prompt_tokens"] + reply["tokens"]} for reply in replies]
        return [
            max(
                abs(theirs - ours)
                for reply, score in zip(replies, self.ours("score", whole, *policy), strict=True)
                for theirs, ours in zip(reply["logprobs"], score["logprobs"][-length:], strict=True)
            )
            for policy in (self.policy, base)
        ]

    def stops_at(self, token: int) -> bool:
        forced = {"logit_bias": [[token, 1e4]], "temperature": 0, "n_predict": 3}
        return bool(self.post("completion", prompt=[5, 6], **forced)["stop_type"] == "eos")


@contextlib.contextmanager
def merged(folder: Path, model: object, adapter: Path, *flags: object) -> Iterator[Merged]:
    """`flags` are for `cohort merge` alone."""
    server = llama_cpp_peer.find_server(Path(os.environ["COHORT_CACHE"]))
    if not server:
        pytest.skip("there is no llama-server; set LLAMA_SERVER, or install micromamba")
    policy, file = ["--model", model, "--adapter", adapter], folder / "merged.gguf"
    done = program.run("merge", *policy, "--out", file, *flags)
    assert done.returncode == 0, done.stderr
    advised = ["--reasoning", "off"] if "--reasoning off" in done.stderr else []
    with llama_cpp_peer.running(server, folder / "log", *EXACT, *advised, "--model", file) as url:
        yield Merged(policy, file, url, done.stderr)
    file.unlink()  # a real model's is large
