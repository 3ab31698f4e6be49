"""`cohort chat`, on a pipe and on a terminal, and `sample --prompt`."""

import os
import pty
import select
import subprocess
import unicodedata

import program
import pytest


@pytest.fixture
def flags(model):
    return ["--model", model, "--renderer=chatml", "--max-tokens=9", "--temperature=0"]


def shown(text):
    return "".join(" " if unicodedata.category(c) == "Cc" and c not in "\n\t" else c for c in text)


def chat(flags, data):
    return subprocess.run(program.command("chat", *flags), input=data, capture_output=True)


def replies(tmp_path, flags, *turns):
    """What `sample` gives for the growing conversation."""
    messages = []
    for turn in turns:
        messages.append({"role": "user", "content": turn})
        data = program.write_rows(tmp_path / "turn.jsonl", [{"messages": messages}])
        text = program.results("sample", *flags, "--data", data)[0]["text"]
        messages.append({"role": "assistant", "content": text})
    return [shown(message["content"]) for message in messages[1::2]]


def test_a_prompt_is_a_row(tmp_path, flags):
    texts = ["[a,b]", "é\nb"]
    data = program.write_rows(tmp_path / "rows.jsonl", [{"prompt": text} for text in texts])
    flags += ["--temperature=1", "--system", "be brief", "--samples=2"]
    typed = program.results("sample", *flags, "--prompt", texts[0], "--prompt", texts[1])
    assert typed == program.results("sample", *flags, "--data", data)
    assert "not both" in program.error("sample", *flags, "--prompt=a", "--data", data)
    assert "--data or --prompt" in program.error("sample", *flags)
    assert "UTF-8" in program.error("sample", *flags, "--prompt", os.fsdecode(b"\xff"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_pipe_has_a_message_a_line(tmp_path, flags, encoding):
    flags += ["--system=s"]
    done = chat(flags, "hé\r\n\r\n/clear".encode(encoding))
    assert done.stdout.decode() == "".join(
        r + "\n" for r in replies(tmp_path, flags, "hé", "/clear")
    )
    assert b"cut short by --max-tokens" in done.stderr


def test_a_pipe_names_the_line_that_fails(flags):
    for line, cause in ((b"b" * 200, b"context"), (b"\xff", b"UTF-8"), (b"b" * 2**24, b"16 MB")):
        done = chat(flags, b"a\n" + line)
        assert done.returncode == 2 and done.stdout
        assert b"standard input, line 2: " in done.stderr and cause in done.stderr


def test_a_terminal_has_commands_and_survives_errors(tmp_path, flags):
    ours, theirs = pty.openpty()
    command = program.command("chat", *flags)
    with subprocess.Popen(command, stdin=theirs, stdout=subprocess.PIPE, stderr=theirs) as child:
        os.write(ours, b"a\\\nb\n" + b"c" * 200 + b"\nd\n/clear\nd\n/exit\n")
        output = child.communicate(timeout=60)[0].decode()
    assert child.returncode == 0
    wanted = replies(tmp_path, flags, "a\nb", "d") + replies(tmp_path, flags, "d")
    assert output == "".join(reply + "\n" for reply in wanted)
    screen = b""
    while select.select([ours], [], [], 0)[0]:
        screen += os.read(ours, 4096)
    assert b"context" in screen and b"\n> " in screen
    os.close(ours)
    os.close(theirs)


def test_a_presence_penalty_stops_repeats(flags):
    flags += ["--prompt=a", "--max-tokens=60", "--ignore-eos"]
    [plain] = program.results("sample", *flags)
    [penalised] = program.results("sample", *flags, "--presence-penalty=100")
    assert len(set(plain["tokens"])) < len(set(penalised["tokens"])) == 60
    assert "repetition_penalty is 0" in program.error("sample", *flags, "--repetition-penalty=0")
