"""Runs commands as the sections of one report, within one limit of time.

A plan is a list of stages, which run in turn. A stage's lanes run side by side, and a lane's
sections in turn. A section must end by the time that the plan gives it, so it has its own share
and whatever those before it have left over. One that hangs takes nothing from those after it.
"""

import asyncio
import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

SKIPPED = 77
MOST_LINES = 200  # of one section, in the report
KILLING_SECONDS = 0.5


@dataclass
class Section:
    name: str
    share: float  # of the time
    command: Sequence[object]

    # Each gives the reason why the section cannot run, if there is one, when its turn comes.
    needs: Sequence[Callable[[], str | None]] = ()
    environment: dict[str, str] = field(default_factory=dict)
    unsupported: str | None = None  # what a tool prints where it cannot work
    proof: str = ""  # what it must print to pass, if it can also succeed by doing nothing

    outcome: str = "not run"
    note: str = ""
    seconds: float = 0
    output: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome not in ("passed", "skipped")

    def line_with(self, text: str) -> str:
        return next((line for line in self.output.splitlines() if text in line), "")

    def judge(self, status: int) -> None:
        if status == 0 and self.proof not in self.output:
            self.outcome, self.note = "failed", f"it never said {self.proof!r}"
        elif status == 0:
            self.outcome = "passed"
        elif status == SKIPPED:
            self.outcome, self.note = "skipped", self.line_with("skipped: ").partition(": ")[2]
        elif self.unsupported and self.unsupported in self.output:
            self.outcome, self.note = "skipped", self.line_with(self.unsupported).strip("= ")
        elif status < 0:
            self.outcome, self.note = "crashed", signal.strsignal(-status) or ""
        else:
            self.outcome, self.note = "failed", self.line_with("FAILED") or f"status {status}"


Stage = list[list[Section]]


def length(stage: Stage) -> float:
    return max((sum(section.share for section in lane) for lane in stage), default=0)


async def end_group(process: subprocess.Popen[bytes]) -> None:
    """Ends all that a section has started. ninja must first hear of it, to end its compilers."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)
        await asyncio.sleep(KILLING_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)


class Run:
    """`logs` gets each section's output, in a file of its name."""

    def __init__(self, stages: list[Stage], logs: Path, on_end: Callable[[Section], None]) -> None:
        self.stages, self.logs, self.on_end = stages, logs, on_end
        self.sections = [section for stage in stages for lane in stage for section in lane]
        self.start = time.monotonic()

    async def execute(self, section: Section, deadline: float) -> None:
        log = self.logs / section.name
        started = time.monotonic()
        with log.open("wb") as output:
            process = subprocess.Popen(
                [str(word) for word in section.command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | section.environment,
                start_new_session=True,
            )
        section.outcome = "interrupted"
        try:
            # It never blocks on the process, which a GPU's driver may keep from dying.
            while process.poll() is None and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
        finally:
            section.seconds = time.monotonic() - started
            await end_group(process)
            section.output = log.read_text(errors="replace")
        if process.returncode is None:
            section.outcome = "timed out"
        else:
            section.judge(process.returncode)

    async def run_lane(self, lane: list[Section], end: float, unit: float) -> None:
        for place, section in enumerate(lane):
            deadline = end - unit * sum(later.share for later in lane[place + 1 :])
            reason = next(filter(None, (need() for need in section.needs)), None)
            if reason:
                section.outcome, section.note = "skipped", reason
            else:
                try:
                    await self.execute(section, deadline - KILLING_SECONDS)
                except OSError as error:
                    section.outcome, section.note = "failed", str(error)
            self.on_end(section)

    async def run_stages(self, seconds: float) -> None:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        unit = seconds / sum(map(length, self.stages))
        end = self.start
        for stage in self.stages:
            end += unit * length(stage)
            lanes = [asyncio.create_task(self.run_lane(lane, end, unit)) for lane in stage]
            try:
                await asyncio.gather(*lanes)
            finally:
                await asyncio.gather(*lanes, return_exceptions=True)

    def within(self, seconds: float) -> None:
        with contextlib.suppress(asyncio.CancelledError):
            asyncio.run(self.run_stages(seconds))

    def summary(self) -> str:
        outcomes = [section.outcome for section in self.sections]
        counts = ", ".join(f"{outcomes.count(word)} {word}" for word in dict.fromkeys(outcomes))
        return f"Of {len(outcomes)} sections, in {time.monotonic() - self.start:.0f} s: {counts}."

    def report(self) -> str:
        lines = [self.summary(), "", "| Section | Outcome | Seconds | Why |", "|---|---|--:|---|"]
        for section in self.sections:
            note = section.note.replace("|", r"\|")
            lines.append(f"| {section.name} | {section.outcome} | {section.seconds:.1f} | {note} |")
        for section in self.sections:
            said = section.output.splitlines()
            if len(said) > MOST_LINES:
                half = MOST_LINES // 2
                said[half:-half] = [f"[{len(said) - MOST_LINES} lines are left out]"]
            if said:
                lines += ["", f"## {section.name}", "", *(f"    {line[:1000]}" for line in said)]
        return "\n".join(lines) + "\n"
