"""The folders checkpoint-N. Each is a PEFT adapter, with all that a run needs to go on."""

import dataclasses
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from cohort._errors import InputError
from cohort.trl.callbacks import TrainerState
from cohort.trl.policy import Policy

_VERSION = 1
_TRAINING = "cohort_checkpoint.safetensors"
_STATE = "trainer_state.json"
_LOOP = "cohort_state.json"


@dataclasses.dataclass
class Loop:
    """Where training stands."""

    layout: dict[str, Any]  # the settings without which the rest would mean something else
    epoch: int = 0
    taken: int = 0  # of the epoch's batches
    carried: Any = None  # by a trainer, from one step to the next
    unlogged: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    latest: dict[str, float] = dataclasses.field(default_factory=dict)
    due: list[str] = dataclasses.field(default_factory=list)  # the flags of TrainerControl
    callbacks: dict[str, Any] = dataclasses.field(default_factory=dict)
    version: int = _VERSION


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"output_dir cannot be written: {error}") from None


def write_state(folder: Path, state: TrainerState) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STATE).write_text(json.dumps(dataclasses.asdict(state), indent=2, default=float))


def save(folder: Path, policy: Policy, state: TrainerState, loop: Loop | None) -> None:
    """The folder appears whole or not at all. Without `loop`, it cannot be resumed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "new"
        policy.save_pretrained(draft)
        write_state(draft, state)
        if loop is not None:
            policy.save_checkpoint(draft / _TRAINING)
            (draft / _LOOP).write_text(json.dumps(vars(loop)))
        if folder.exists():
            folder.rename(Path(scratch) / "old")
        draft.rename(folder)


def load(folder: Path, policy: Policy, layout: dict[str, Any]) -> tuple[TrainerState, Loop]:
    if not (folder / _TRAINING).is_file():
        raise InputError(
            f"{folder} is no checkpoint that cohort can resume, since it lacks {_TRAINING}; to "
            "start from its adapter, give the folder as the model"
        )
    try:
        stored = json.loads((folder / _LOOP).read_bytes())
        if stored["version"] > _VERSION:
            raise ValueError("a newer cohort has written it")
        state, loop = TrainerState(**json.loads((folder / _STATE).read_bytes())), Loop(**stored)
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"the checkpoint {folder} cannot be read: {error}") from None
    for key, now in layout.items():
        if loop.layout.get(key) != now:
            raise InputError(
                f"{folder} was saved with {key} = {loop.layout.get(key)}, which is now {now}; to "
                "start anew from its adapter, give the folder as the model"
            )
    policy.load_checkpoint(folder / _TRAINING)
    return state, loop


def _steps_of(output: Path) -> dict[Path, int]:
    found = {path: re.fullmatch(r"checkpoint-(\d+)", path.name) for path in output.glob("*/")}
    return {path: int(match[1]) for path, match in found.items() if match and path.is_dir()}


def latest(output: Path) -> Path:
    if not (steps := _steps_of(output)):
        raise InputError(f"there is no checkpoint in {output} to resume from")
    return max(steps, key=steps.__getitem__)


def prune(output: Path, limit: int, kept: set[Path]) -> None:
    """Removes the oldest beyond `limit`, but none of `kept`."""
    steps = _steps_of(output)
    older = sorted(steps.keys() - kept, key=lambda path: (path.stat().st_mtime_ns, steps[path]))
    for path in older[: max(0, len(steps) - limit)]:
        shutil.rmtree(path)
