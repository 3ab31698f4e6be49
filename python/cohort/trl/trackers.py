"""Where `report_to` sends the metrics, under the names that transformers gives them there."""

import importlib
import os
import re
import time
from pathlib import Path
from typing import Any

from cohort import _native
from cohort._errors import InputError
from cohort._settings import to_json


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"report_to has {name}, which needs `pip install {name}`") from error


def _sectioned(metrics: dict[str, Any]) -> dict[str, Any]:
    def name(key: str) -> str:
        return key.replace("_", "/", 1) if key.startswith(("eval_", "test_")) else f"train/{key}"

    return {name(key): value for key, value in metrics.items()}


class Tracker:
    """Is made when a run starts after `step` steps."""

    def __init__(self, args: Any, step: int) -> None:
        self.args = args

    def log(self, metrics: dict[str, Any], step: int) -> None:
        raise NotImplementedError

    def log_table(self, rows: list[dict[str, Any]], step: int) -> None:
        """Completions, for a tracker that shows tables."""

    def end(self, finished: bool) -> None:
        """Training has ended. An evaluation may still be logged."""


class TensorBoard(Tracker):
    def __init__(self, args: Any, step: int) -> None:
        own = Path(args.output_dir) / "runs" / time.strftime("%b%d_%H-%M-%S")
        folder = os.environ.get("TENSORBOARD_LOGGING_DIR", own)
        self.writer = _native.TensorBoard(folder, step + 1 if step else 0)

    def log(self, metrics: dict[str, Any], step: int) -> None:
        finite = {key: value for key, value in metrics.items() if abs(value) < float("inf")}
        self.writer.add(to_json(_sectioned(finite) | {"step": step}))


class Wandb(Tracker):
    def __init__(self, args: Any, step: int) -> None:
        self.wandb = _import("wandb")
        if self.wandb.run is None:
            project = os.environ.get("WANDB_PROJECT", args.project)
            self.wandb.init(project=project, name=args.run_name)
        self.run = self.wandb.run
        self.run.config.update(args.to_dict(), allow_val_change=True)
        self.run.define_metric("train/global_step")
        self.run.define_metric("*", step_metric="train/global_step", step_sync=True)

    def log(self, metrics: dict[str, Any], step: int) -> None:
        totals = {key: value for key, value in metrics.items() if key.startswith("train_")}
        self.run.summary.update(totals)
        curves = {key: value for key, value in metrics.items() if key not in totals}
        self.run.log(_sectioned(curves | {"global_step": step}))

    def log_table(self, rows: list[dict[str, Any]], step: int) -> None:
        table = self.wandb.Table(list(rows[0]), [list(row.values()) for row in rows])
        self.run.log({"completions": table, "train/global_step": step})


class Mlflow(Tracker):
    def __init__(self, args: Any, step: int) -> None:
        self.mlflow = _import("mlflow")
        self.own = self.mlflow.active_run() is None
        if self.own:
            self.mlflow.start_run(run_name=args.run_name)
        self.id = self.mlflow.active_run().info.run_id
        had = self.mlflow.get_run(self.id).data.params  # which it does not let change
        self.mlflow.log_params({k: v for k, v in args.to_dict().items() if k not in had})

    def log(self, metrics: dict[str, Any], step: int) -> None:
        allowed = {re.sub(r"[^\w\-.: /]", "_", key): value for key, value in metrics.items()}
        self.mlflow.log_metrics(allowed, step=step, run_id=self.id)

    def end(self, finished: bool) -> None:
        if self.own and self.mlflow.active_run():
            self.mlflow.end_run("FINISHED" if finished else "FAILED")


class Trackio(Tracker):
    def __init__(self, args: Any, step: int) -> None:
        self.trackio, self.args, self.name = _import("trackio"), args, args.run_name
        self.run: Any = None

    def log(self, metrics: dict[str, Any], step: int) -> None:
        self._open().log(_sectioned(metrics | {"global_step": step}), step=step)

    def log_table(self, rows: list[dict[str, Any]], step: int) -> None:
        self._open().log({"completions": self.trackio.Table(data=rows)}, step=step)

    def end(self, finished: bool) -> None:
        if self.run is not None:
            self.trackio.finish()
        self.run = None

    def _open(self) -> Any:
        if self.run is None:
            places = {
                "space_id": self.args.trackio_space_id,
                "bucket_id": self.args.trackio_bucket_id,
            }
            self.run = self.trackio.init(
                project=os.environ.get("TRACKIO_PROJECT", self.args.project),
                name=self.name,
                config=self.args.to_dict(),
                resume="allow",
                **{key: value for key, value in places.items() if value},
            )
            self.name = self.run.name
        return self.run


TRACKERS: dict[str, type[Tracker]] = {
    "tensorboard": TensorBoard,
    "wandb": Wandb,
    "mlflow": Mlflow,
    "trackio": Trackio,
}
