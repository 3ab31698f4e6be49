"""Settings as users of TRL and verl would write them."""

import math
import re
from pathlib import Path

import program
import pytest

DOCS = Path(__file__).parents[2] / "docs"


def metrics_of(train, folder, *flags):
    program.results(*train, folder, *flags)
    return program.read_rows(folder / "metrics.jsonl")


def test_epochs_count_the_rows_that_are_trained_on(tmp_path, train):
    out = tmp_path / "run"
    assert len(metrics_of(train, out, "--epochs", 2)) == 4  # 14 rows, 4 a step
    assert len(metrics_of(train, out, "--resume")) == 4
    assert len(metrics_of(train, out, "--resume", "--steps", 5)) == 5
    assert len(metrics_of(train, out, "--resume", "--set=epochs=4")) == 7
    assert len(metrics_of(train, tmp_path / "half", "--epochs", 0.5, "--set=max_rows=4")) == 1


def test_epochs_give_way_to_later_steps_and_to_none_beside_them(tmp_path, train):
    train[1].write_text(train[1].read_text() + "epochs: 9\n")
    assert len(metrics_of(train, tmp_path / "run", "--steps", 1)) == 1
    assert "set steps" in program.error(*train, tmp_path / "other", "--set=streaming=true")
    assert "excludes" in program.error(*train, tmp_path / "other", "--steps=1", "--epochs=1")
    for text in ("epochs: 1\nsteps: 3\n", "steps: 3\nepochs: 1\n"):
        train[1].write_text(text)
        assert "both steps and epochs" in program.error(*train, tmp_path / "other")


def test_a_schedule_spans_the_run(tmp_path, train):
    out = tmp_path / "run"
    steps = metrics_of(train, out, "--epochs", 4, "--set=schedule=cosine:warmup=0.25")
    wanted = [0.5, 1] + [(1 + math.cos(math.pi * i / 5)) / 2 for i in range(5)]
    assert [step["learning_rate"] / 0.02 for step in steps] == pytest.approx(wanted)
    longer = program.run(*train, out, "--resume", "--steps", 8)
    assert "the schedule spanned 7 steps, and now spans 8" in longer.stderr

    short = metrics_of(train, tmp_path / "short", "--steps", 1, "--set=schedule=linear:warmup=4")
    assert short[0]["learning_rate"] == 0.005
    assert "a share below 1" in program.error(*train, out, "--set=schedule=linear:warmup=1.5")


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("kl=0.04", "kl=k3:coefficient=0.04"),
        ("kl=0", "kl="),
        ("lora.targets=all-linear", "seed=0"),
        ("lora.targets=q_proj,v_proj", "lora.targets=[q_proj, v_proj]"),
    ],
)
def test_short_forms(tmp_path, train, short, long):
    for name, setting in (("short", short), ("long", long)):
        program.results(*train, tmp_path / name, "--steps", 2, "--set", setting)
    program.results(*train, tmp_path / "short", "--steps", 2, "--set", short, "--resume")
    assert program.weights(tmp_path / "short") == program.weights(tmp_path / "long")


def test_help_and_the_manual_have_every_key(tmp_path, train):
    program.results(*train, tmp_path / "run", "--steps", 0)
    keys, section = [], ""
    for line in (tmp_path / "run" / "config.yaml").read_text().splitlines()[2:]:
        name = line.split(":")[0]
        if line.endswith(":"):
            section = name
        else:
            keys.append(f"{section}.{name.strip()}" if line.startswith(" ") else name)
    listed = program.run("train", "--help").stdout.split("with their defaults:\n")[1]
    meanings = {re.split("[: ]", line[2:])[0]: line[36:] for line in listed.strip("\n").split("\n")}
    assert list(meanings) == keys and all(meanings.values())
    manual = (DOCS / "trainer.md").read_text()
    for key in keys:
        section, _, last = key.partition(".")
        assert any(f"`{form}`" in manual for form in (key, f".{last}", f"{section}.*")), key


def test_the_peers_names_get_the_answers_of_the_manual(tmp_path):
    table = (DOCS / "peers.md").read_text().split("## Settings")[1].split("\n## ")[0]
    rows = re.findall(r"^\|(.*)\|(.*)\| (.*) \|$", table, re.MULTILINE)[1:]
    assert len(rows) > 50
    for trl, verl, answer in rows:
        names = re.findall("`(.*?)`", trl)
        names += [f"actor_rollout_ref.{name}" for name in re.findall("`(.*?)`", verl)]
        for name in names:
            said = program.error("train", "--out", tmp_path, "--set", f"{name}=1")
            assert said.endswith(f"here that is {answer.replace('`', '')}\n"), name


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--set=lr=1"], "here that is learning_rate"),
        (["--set=beta=1"], "here that is kl"),
        (["--set=rank=1"], "here that is lora.rank"),
        (["--set=+actor_rollout_ref.rollout.top_p=1"], "here that is top_p"),
        (["--set=zebra=1"], "train --help lists the keys"),
        (["--learning-rate", "1"], "here that is learning_rate; keys go after --set"),
        (["--num_generations=4"], "here that is group_size"),
    ],
)
def test_hints(tmp_path, train, flags, hint):
    assert hint in program.error(*train, tmp_path / "run", *flags)


def test_a_configuration_of_verl_gets_a_hint(tmp_path, train):
    train[1].write_text("actor_rollout_ref:\n  actor:\n    optim:\n      lr: 1e-6\n")
    assert "line 4" in (said := program.error(*train, tmp_path / "run"))
    assert "here that is learning_rate" in said


def test_penalties_keep_training_exact(tmp_path, train):
    flags = ["--steps", 2, "--set=repetition_penalty=2", "--set=presence_penalty=1"]
    steps = metrics_of(train, tmp_path / "run", *flags)
    assert [step["logprob_gap_max"] for step in steps] == [0, 0]
    metrics_of(train, tmp_path / "afresh", *flags, "--set=reuse_activations=false")
    metrics_of(train, tmp_path / "plain", "--steps", 2)
    weights = [program.weights(tmp_path / name) for name in ("run", "afresh", "plain")]
    assert weights[0] == weights[1] != weights[2]
