"""Who runs each workload, and with which settings a peer may."""

import argparse
import itertools
import pydoc_data.topics
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from . import learn, runners
from .runners import Runner

PEERS = Path(__file__).parents[1] / "peers"
MODES = ["fp32", "bf16", "int16", "int8", "int4", "budget"]


class Step(NamedTuple):
    flags: tuple[object, ...]  # TRL's
    micro_batches: tuple[int, ...]
    trial_groups: int
    budget_mb: int  # at most half of TRL's peak; 0 for no such run
    generations: tuple[str, ...] = ("plain", "continuous")


STEPS = {
    "step-short": Step((), (8, 16, 32), 4, 2000),
    "step-long": Step(("--prompt-tokens", 384), (2, 4, 8), 1, 2000),
    "step-deep": Step(("--groups", 2, "--prompt-tokens", 128, "--tokens", 512), (2, 1, 4), 1, 2400),
    "step-wide": Step(("--shape", "0.6B"), (4, 8), 1, 3100),
    "step-hybrid": Step(("--shape", "hybrid"), (8, 16, 4), 2, 0, ("plain",)),  # TRL has no other
}
LLAMA_TYPES = {"llama.cpp": ["bf16", "f16"], "llama.cpp Q8_0": ["q8_0"], "llama.cpp Q4_0": ["q4_0"]}
DECODES = {"decode-1": 1, "decode-8": 8, "decode-32": 32}

# A workload, the flag that grows tenfold, its smaller value, and other flags.
SCALING: dict[str, tuple[str, str, int, list[object]]] = {
    "scale-groups": ("step-short", "--groups", 1, ["--memory-mb", 4000]),
    "scale-replies": ("step-hybrid", "--tokens", 32, ["--groups", 1]),
    "scale-rows": ("sft", "--rows", 1, ["--tokens", 128]),
    "scale-tokens": ("sft", "--tokens", 128, ["--rows", 1]),
    "scale-sequences": ("decode", "--rows", 3, ["--tokens", 32]),
}
NAMES = [*STEPS, "learn", "sft", "tenants", *DECODES, "prefill", "head", "matmul"]
NAMES += ["maths", "error", "scale-prompt", *SCALING]


class Contender(NamedTuple):
    label: str
    start: Callable[[str], Runner]  # takes a setting
    settings: tuple[str, ...] = ("",)
    trial: Callable[[str], Runner] | None = None  # a shorter form of `start`, for the search
    try_all: bool = False
    tried_on: str = ""  # another workload, whose search this one shares
    mode: str = ""  # ours only
    against: tuple[str, ...] = ()  # the fastest of these gives the ratio


def combinations(*choices: Iterable[object]) -> tuple[str, ...]:
    return tuple(":".join(map(str, one)) for one in itertools.product(*choices))


class Workloads:
    def __init__(self, given: argparse.Namespace, has_bf16: bool) -> None:
        self.given = given
        self.has_bf16 = has_bf16
        # bfloat16 is emulated, and many times slower, on a processor without instructions for it.
        self.dtypes = ["bfloat16", "float32"] if has_bf16 else ["float32"]

    def contenders(self, name: str) -> list[Contender]:
        if name in STEPS:
            return self.step(name)
        if name in DECODES or name == "prefill":
            return self.inference(DECODES.get(name))
        if name == "scale-prompt":
            step: list[object] = ["step-short", "--groups", 1, "--prompt-tokens"]
            return [self.program(str(n), "int16", [*step, n]) for n in (600, 1200, 2400, 4800)]
        if name in SCALING:
            workload, flag, size, flags = SCALING[name]
            return [
                self.program(str(n), "fp32", [workload, flag, n, *flags]) for n in (size, 10 * size)
            ]
        return getattr(self, name)()

    def program(self, label: str, mode: str, flags: list[object]) -> Contender:
        chosen: list[object] = ["--mode", mode]
        if mode == "budget":
            chosen = ["--mode", "int16", "--memory-mb", STEPS[str(flags[0])].budget_mb]
        command = [self.given.bin / "bench-speed", *flags, *chosen]
        command += ["--threads", self.given.threads, "--runs", 0]
        return Contender(label, lambda _: runners.served(command))

    def ours(self, flags: list[object], **against: Iterable[str]) -> list[Contender]:
        """A contender for each chosen mode among the keywords."""
        return [
            self.program(mode, mode, flags)._replace(mode=mode, against=tuple(against[mode]))
            for mode in self.given.modes
            if mode in against
        ]

    def torch(self, script: str, flag: str, *flags: object) -> Callable[[str], Runner]:
        """Its settings are DTYPE:SIZE, where `flag` takes the size."""

        def start(setting: str) -> Runner:
            dtype, size = setting.split(":")
            command = [sys.executable, PEERS / script, "--threads", self.given.threads, *flags]
            return runners.served([*command, "--dtype", dtype, flag, size], runners.FOR_PEERS)

        return start

    def trl_command(self, script: str, setting: str) -> list[object]:
        dtype, generation, rows = setting.split(":")
        command = [sys.executable, PEERS / script, "--threads", self.given.threads]
        return [*command, "--dtype", dtype, "--generation", generation, "--micro-batch", rows]

    def trl(self, step: Step) -> Contender:
        """A trial has fewer groups, and one that is long needs no warm-up."""

        def start(setting: str, *trial: object) -> Runner:
            command = [*self.trl_command("trl_step.py", setting), "--serve", *step.flags, *trial]
            return runners.served(command, runners.FOR_PEERS, warm_up=not trial)

        listed = tuple(self.given.trl or ())
        return Contender(
            "TRL",
            start,
            listed or combinations(self.dtypes, step.generations, step.micro_batches),
            lambda setting: start(setting, "--groups", step.trial_groups),
            try_all=bool(listed),
        )

    def step(self, name: str) -> list[Contender]:
        modes = MODES if name == "step-short" else ["int16", "int8", "budget"]
        against = {mode: ["TRL"] for mode in modes if mode != "budget" or STEPS[name].budget_mb}
        return [*self.ours([name, "--profile", 1], **against), self.trl(STEPS[name])]

    def learn(self) -> list[Contender]:
        """TRL's settings are tried on step-short, whose steps have nearly the same shape."""
        data, cohort = self.given.folder / "recipes", self.given.bin / "cohort"

        def with_data() -> Path:
            runners.output_of([self.given.bin / "example-recipe_data", data])
            return data

        def ours(mode: str) -> Contender:
            command = [cohort, "train", "--model-mode", mode, "--threads", self.given.threads]
            return Contender(
                mode, lambda _: learn.ours(command, with_data()), mode=mode, against=("TRL",)
            )

        def start(setting: str) -> Runner:
            command = [*self.trl_command("trl_learn.py", setting), "--cohort", cohort]
            return learn.peer(command, with_data())

        found = [ours(mode) for mode in ("int16", "int8") if mode in self.given.modes]
        return [*found, self.trl(STEPS["step-short"])._replace(start=start, tried_on="step-short")]

    def sft(self) -> list[Contender]:
        start = self.torch("torch_sft.py", "--micro-batch")
        return [
            *self.ours(["sft"], fp32=["PEFT"], bf16=["PEFT"], int16=["PEFT"], int8=["PEFT"]),
            Contender("PEFT", start, combinations(self.dtypes, (1, 2, 4))),
        ]

    def tenants(self) -> list[Contender]:
        many = self.ours(["tenants"], fp32=["fp32, one adapter"], int16=["int16, one adapter"])
        pairs = [(one, self.program(one.against[0], one.mode, ["sft"])) for one in many]
        return list(itertools.chain(*pairs))

    def inference(self, rows: int | None) -> list[Contender]:
        flags: list[object] = ["decode", "--rows", rows] if rows else ["prefill"]
        against = {mode: ["llama.cpp"] for mode in ("fp32", "bf16", "int16")}
        found = self.ours(flags, **against, int8=["llama.cpp Q8_0"], int4=["llama.cpp Q4_0"])
        if not self.given.llama:
            print("There is no llama.cpp to compare with; give --llama BUILD", file=sys.stderr)
            return found

        def start(setting: str) -> Runner:
            return runners.llama(self.given.llama, self.given.threads, setting, rows)

        wanted = {label for one in found for label in one.against}
        return found + [
            Contender(label, start, combinations(kinds, ("flash", "plain")))
            for label, kinds in LLAMA_TYPES.items()
            if label in wanted
        ]

    def head(self) -> list[Contender]:
        start = self.torch("torch_head.py", "--chunk")
        peers = [
            Contender("PyTorch, plain", start, combinations(self.dtypes, [2048])),
            Contender("PyTorch, chunked", start, combinations(self.dtypes, (128, 256, 512, 1024))),
        ]
        labels = [peer.label for peer in peers]
        return self.ours(["head"], fp32=labels, bf16=labels, int16=labels) + peers

    def matmul(self) -> list[Contender]:
        """The best setting differs from shape to shape, so each is a contender of its own."""
        program = self.given.bin / "peer-matmul"
        forms: dict[str, list[object]] = {
            f"Eigen {order}:{'split' if split else 'whole'}": [
                *("eigen", "--weights", order, "--split", split)
            ]
            for order in ("rows", "columns")
            for split in (0, 1)
        }
        for types in ["f32:f32", "f32:bf16", "bf16:bf16"][: 3 if self.has_bf16 else 2]:
            forms[f"oneDNN {types}"] = ["onednn", "--types", types]
        if not program.exists():
            print("There is no Eigen or oneDNN to compare with; build peer-matmul", file=sys.stderr)
            forms = {}
        elif runners.output_of([program, "libraries"])[0].split() == ["eigen"]:
            print("There is no oneDNN to compare with; give CMake -Ddnnl_ROOT", file=sys.stderr)
            forms = {label: flags for label, flags in forms.items() if flags[0] == "eigen"}
        environment = runners.FOR_PEERS | {"OMP_NUM_THREADS": str(self.given.threads)}

        def peer(label: str) -> Contender:
            command = [program, *forms[label], "--runs", 0]
            return Contender(label, lambda _: runners.served(command, environment))

        return self.ours(["matmul"], fp32=forms, bf16=forms) + [peer(label) for label in forms]

    def maths(self) -> list[Contender]:
        """verl's script chooses the fastest of its forms as it starts."""
        ours, verl = self.given.bin / "bench-maths", [sys.executable, PEERS / "maths.py"]
        return [
            Contender("fp32", lambda _: runners.maths(ours), mode="fp32", against=("verl",)),
            Contender("verl", lambda _: runners.served(verl, runners.FOR_PEERS)),
        ]

    def error(self) -> list[Contender]:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(runners.model_folder() / "tokenizer.json"))
        tokens = tokenizer.encode(pydoc_data.topics.topics["execmodel"]).ids[:1025]
        file = self.given.folder / "text"
        file.write_text(" ".join(map(str, tokens)))
        return self.ours(["error", "--text", file], bf16=[], int16=[], int8=[], int4=[])
