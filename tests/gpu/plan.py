"""Checks and times cohort on this machine's GPUs, and writes one report.

It needs nvcc and CMake, and no network. PyTorch with PEFT, pytest, NCCL and compute-sanitizer are
used where they are installed. It exits with 0, with 1 if a section did not pass, or with 77 if
there is no GPU.
"""

import argparse
import importlib.util
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

from runner import SKIPPED, Run, Section, Stage

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ("test-gpu", "cohort", "cohort-server")
MODES = ("fp32", "bf16", "int8", "int4")
MANY_CORES = len(os.sched_getaffinity(0)) >= 12

# By compute capability. The emulator's tests replay a fixture named hopper* bit for bit.
GENERATIONS = {"8.0": "ampere", "8.6": "ampere", "8.7": "ampere", "8.9": "ada", "9.0": "hopper"}

Need = Callable[[], str | None]


def modules(*names: str) -> Need:
    missing = ", ".join(name for name in names if importlib.util.find_spec(name) is None)
    return lambda: missing and f"{sys.executable} lacks {missing}; set COHORT_PYTHON"


def passed(section: Section) -> Need:
    return lambda: None if section.outcome == "passed" else f"{section.name} did not pass"


def figures(section: Section) -> Need:
    return lambda: None if section.line_with('"seconds"') else f"{section.name} gave no figures"


def with_nccl_of_pytorch() -> dict[str, str]:
    folders = [os.environ.get("LD_LIBRARY_PATH", "")]
    for packages in sys.path:
        folders += [str(path.parent) for path in Path(packages).glob("nvidia/*/lib/libnccl.so.2")]
    return {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}


def find_sanitizer() -> str | None:
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc"))
    beside = nvcc and shutil.which("compute-sanitizer", path=Path(nvcc).resolve().parent)
    return shutil.which("compute-sanitizer") or beside


class Plan:
    """The shares are seconds, for a run of seven minutes on 16 cores."""

    def __init__(self, given: argparse.Namespace, carried: Path | None, logs: Path) -> None:
        self.given, self.logs = given, logs
        self.carried = {name for name in PROGRAMS if carried and (carried / name).exists()}
        self.paths = {
            name: (carried if carried and name in self.carried else given.build / "bin") / name
            for name in PROGRAMS
        }
        self.device = Section("device", 8, [self.paths["test-gpu"], "device"], [self.built])
        self.fixture = logs / "fixture.txt"

    def built(self) -> str | None:
        return None if self.paths["test-gpu"].exists() else "test-gpu was not built"

    def gpu(self) -> str | None:
        return self.device.note if self.device.outcome == "skipped" else None

    def both_programs(self) -> str | None:
        if all((self.paths["cohort"].parent / name).exists() for name in PROGRAMS[1:]):
            return None
        return "cohort and cohort-server were not built; bring them with tests/gpu/pack"

    def ours(self, share: float, *arguments: str) -> Section:
        command = [self.paths["test-gpu"], *arguments]
        return Section("-".join(arguments), share, command, [self.gpu])

    def building(self) -> list[Section]:
        if "test-gpu" in self.carried:
            return []
        build = self.given.build
        for name in PROGRAMS:  # after a failed build, an older program must not pass for this one
            (build / "bin" / name).unlink(missing_ok=True)
        ninja = shutil.which("ninja") is not None
        command = ["cmake", "-S", ROOT, "--preset", "gpu", "-B", build]
        command += ["-G", "Ninja" if ninja else "Unix Makefiles"]
        configure = Section("configure", 20, command + [f"-D{word}" for word in self.given.D])
        target = "test-gpu" if self.carried else "gpu-programs"
        command = ["cmake", "--build", build, "--target", target, "--", "-k0" if ninja else "-k"]
        return [configure, Section("build", 130, command, [passed(configure)])]

    def checks(self) -> list[Section]:
        nccl = self.ours(60, "nccl")
        nccl.environment = with_nccl_of_pytorch()
        record = self.ours(60, "tensor-cores")
        record.command = [*record.command, self.fixture]
        programs = Section(
            "programs",
            60,
            [ROOT / "tests/support/pytest", ROOT / "tests/gpu/test_programs.py", "-vv"],
            [self.gpu, self.both_programs, modules("pytest")],
            {
                "COHORT_BIN": str(self.paths["cohort"].parent),
                "COHORT_PYTHON": sys.executable,
                "PYTHONPATH": f"{ROOT / 'tests/support'}:{os.environ.get('PYTHONPATH', '')}",
            },
            proof=" passed",
        )
        by_mode = [self.ours(60, name, mode) for name in ("models", "training") for mode in MODES]
        alone = [self.ours(60, name) for name in ("kernels", "streams", "thrust")]
        return [*alone, *by_mode, nccl, record, programs]

    def sanitized(self, tool: str, section: str) -> Section:
        sanitizer = find_sanitizer()
        command = [sanitizer, "--tool", tool, "--error-exitcode", 1, "--print-limit", 10]
        return Section(
            f"{tool}-{section}",
            20,
            [*command, self.paths["test-gpu"], section],
            [self.gpu, lambda: None if sanitizer else "compute-sanitizer is not installed"],
            unsupported="Device not supported",
        )

    def peer(self, name: str, share: float, script: str, argument: object, *needs: Need) -> Section:
        command = [sys.executable, "-u", ROOT / "bench/peers" / script, argument]
        return Section(name, share, command, needs, {"HF_HUB_OFFLINE": "1"})

    def target(self, kind: str, ours: Section, theirs: Section) -> Section:
        logs = [self.logs / section.name for section in (ours, theirs)]
        command = [sys.executable, ROOT / "bench/gpu.py", kind, *logs]
        needs = [self.gpu, figures(ours), figures(theirs)]
        if kind == "products":  # a list that is cut short says nothing of a whole pass
            needs += [passed(ours), passed(theirs)]
        return Section(f"target-{ours.name}", 2, command, needs)

    def stages(self) -> list[Stage]:
        peft = modules("torch", "transformers", "peft")
        small = self.peer("torch-step-0.6B", 150, "torch_step.py", "0.6B", peft)
        large = self.peer("torch-step-4B", 75, "torch_step.py", "4B", self.gpu, peft)
        steps = [self.ours(20, "step", "0.6B"), self.ours(40, "step", "4B")]
        products = self.ours(12, "products")
        needs = [self.gpu, modules("torch"), passed(products)]
        cublas = self.peer(
            "torch-products", 18, "torch_products.py", self.logs / "products", *needs
        )
        targets = [self.target("step", *sides) for sides in zip(steps, (small, large))]
        sanitized = [("memcheck", "short"), ("memcheck", "kernels"), ("racecheck", "short")]

        # The GPU is idle during the build, so a peer has it then, if it finds cores to spare. The
        # other peer is the slowest of the rest, so it comes last and has all the time that is left.
        first = [self.building(), [small]]
        stages = [first] if MANY_CORES else [[lane] for lane in first]
        stages += [
            [[self.device]],
            [[section] for section in self.checks()],
            [[self.ours(5, "memory"), *steps, products, cublas]],
            [[self.sanitized(*pair)] for pair in sanitized],
            [[large]],
            [[section] for section in (*targets, self.target("products", products, cublas))],
        ]
        wanted = ["configure", "build", "device", *self.given.only]
        for lane in (lane for stage in stages for lane in stage):
            lane[:] = [one for one in lane if any(fnmatch(one.name, word) for word in wanted)]
        return stages

    def keep_fixture(self) -> str:
        found = re.search(r"GPU: (.*), compute capability ([\d.]+)", self.device.output)
        if not (found and self.fixture.exists()):
            return "The tensor cores' results were not recorded."
        words = f"{GENERATIONS.get(found[2], 'sm' + found[2])} {found[1]}".lower()
        name = re.sub(r"[^a-z0-9]+", "-", words) + ".txt"
        shutil.copy(self.fixture, self.given.out / name)
        return f"The tensor cores' results are in {name}, for tests/fixtures/tensor_cores/."


def unpack(programs: Path, scratch: Path) -> Path:
    """Gives the folder that holds the programs."""
    if programs.is_file():
        shutil.unpack_archive(programs, scratch / "programs", "xztar")
        programs = scratch / "programs"
    for folder in (programs / "bin", programs):
        if any((folder / name).is_file() for name in PROGRAMS):
            return folder
    raise OSError(f"it has none of {', '.join(PROGRAMS)}")


def options() -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser("tests/gpu/run", description=__doc__)
    add = parser.add_argument
    add("--programs", type=path, help="an archive of tests/gpu/pack, or a folder of programs")
    add("--out", type=path, default=ROOT / "build/gpu/report", help="the report's folder")
    add("--build", type=path, default=ROOT / "build/gpu", help="the build's folder")
    add("--seconds", type=float, default=415 if MANY_CORES else 1800, help="for the whole run")
    add("--only", nargs="+", default=["*"], metavar="NAME", help="sections, such as 'models-*'")
    add("-D", action="append", default=[], metavar="OPTION=VALUE", help="for CMake")
    return parser


def main(scratch: Path) -> int:
    parser = options()
    given = parser.parse_args()
    if not given.seconds > 0:
        parser.error(f"--seconds is {given.seconds}, but must be above 0")
    try:
        carried = given.programs and unpack(given.programs, scratch)
    except (OSError, EOFError, tarfile.TarError) as error:
        parser.error(f"--programs {given.programs}: {error}")
    plan = Plan(given, carried, scratch)
    report = given.out / "report.md"
    given.out.mkdir(parents=True, exist_ok=True)

    def write_report() -> None:
        gpu = plan.device.line_with("GPU: ") or f"No GPU was seen. {plan.device.note}"
        origin = [f"{', '.join(sorted(plan.carried))} came from {given.programs}."] * bool(carried)
        parts = ["# tests/gpu/run", gpu, *origin, plan.keep_fixture(), run.report()]
        report.write_text("\n\n".join(parts))

    def on_end(section: Section) -> None:
        print(f"{section.name:18} {section.outcome:9} {section.seconds:6.1f} s  {section.note}")
        sys.stdout.flush()
        write_report()  # so that there is one even if the machine is taken away

    run = Run(plan.stages(), scratch, on_end)
    for word in given.only:
        if not any(fnmatch(section.name, word) for section in run.sections):
            parser.error(f"--only: there is no section {word}")
    run.within(given.seconds)
    write_report()
    print(f"{run.summary()} The report is {report}")
    if any(section.failed for section in run.sections) or plan.built():
        return 1
    return SKIPPED if plan.gpu() else 0


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
