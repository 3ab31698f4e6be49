"""The folders checkpoint-N. Each is a PEFT adapter, with all that a run needs to go on."""

import dataclasses
import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from cohort._errors import InputError
from cohort.model import POLICY
from cohort.trl.callbacks import TrainerState
from cohort.trl.policy import Policy

_VERSION = 1
_TRAINING = "cohort_checkpoint.safetensors"
_STATE = "trainer_state.json"
_LOOP = "cohort_state.json"


def write_state(folder: Path, state: TrainerState) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _STATE).write_text(json.dumps(dataclasses.asdict(state), indent=2, default=float))


def save(folder: Path, policy: Policy, state: TrainerState, loop: dict[str, Any] | None) -> None:
    """The folder appears whole or not at all. Without `loop`, it cannot be resumed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "new"
        policy.save_pretrained(draft)
        write_state(draft, state)
        if loop is not None:
            kept = {"micro_batch_tokens": policy.engine.micro_batch_tokens, "version": _VERSION}
            policy.engine.save_checkpoint(POLICY, draft / _TRAINING, json.dumps(kept))
            (draft / _LOOP).write_text(json.dumps(loop))
        if folder.exists():
            folder.rename(Path(scratch) / "old")
        draft.rename(folder)


def load(folder: Path, policy: Policy) -> tuple[TrainerState, dict[str, Any]]:
    if not (folder / _TRAINING).is_file():
        raise InputError(
            f"{folder} is no checkpoint that cohort can resume, since it lacks {_TRAINING}; to "
            "start from its adapter, give the folder as the model"
        )
    try:
        state = TrainerState(**json.loads((folder / _STATE).read_bytes()))
        loop = json.loads((folder / _LOOP).read_bytes())
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"the checkpoint {folder} is damaged: {error}") from None
    kept = json.loads(policy.engine.load_checkpoint(POLICY, folder / _TRAINING))
    if kept["version"] > _VERSION:
        raise InputError(f"the checkpoint {folder} needs a newer cohort")
    policy.engine.micro_batch_tokens = kept["micro_batch_tokens"]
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
