"""The saved runs, and the medians, ratios, shares and targets that come from them."""

import statistics
from typing import Any, NamedTuple

from .workloads import SCALING

# The ratios that int16 and int8 must reach. Where int16 has not run, the fastest unquantised mode
# stands for it.
RATIOS: dict[str, tuple[float, float | None]] = {
    "step-short": (7, 10),
    "step-long": (13, 17),
    "step-deep": (5, 6),
    "step-wide": (6, 9),
    "step-hybrid": (6, None),
    "learn": (5, 6),
    "sft": (2, 2.7),
    "tenants": (0.9, None),
    "decode-1": (1, 1),
    "decode-32": (1.7, 2),
    "prefill": (1.7, 2.5),
    "head": (1.2, None),
    "matmul": (0.9, None),
}
UNQUANTISED = ("fp32", "bf16")


class Target(NamedTuple):
    workload: str
    what: str
    bound: float
    measured: float
    unit: str = "×"
    at_most: bool = False

    def met(self) -> bool:
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound


class Results:
    """`case` names one of a workload's several figures, and is None where it has only one."""

    def __init__(self, saved: dict[str, Any]) -> None:
        self.machine: dict[str, Any] = saved["machine"]
        self.limits: dict[str, dict[str, float]] = saved["limits"]
        self.workloads: dict[str, dict[str, Any]] = saved["workloads"]

    def modes(self, name: str) -> list[str]:
        return [label for label, one in self.workloads.get(name, {}).items() if one["mode"]]

    def cases(self, name: str) -> list[str]:
        return [case for one in self.modes(name)[:1] for case in self.runs(name, one)[0]]

    def runs(self, name: str, label: str) -> list[dict[str, dict[str, float]]]:
        return self.workloads[name][label]["runs"]

    def median(self, name: str, label: str, case: str | None = None) -> dict[str, float]:
        runs = [run[case] if case else next(iter(run.values())) for run in self.runs(name, label)]
        return {key: statistics.median(run.get(key, 0) for run in runs) for key in runs[0]}

    def seconds(self, name: str, label: str, case: str | None = None) -> float:
        return self.median(name, label, case)["seconds"]

    def ratio(self, name: str, mode: str, case: str | None = None) -> float | None:
        """How many times as fast as the fastest of its peers a mode is, if any of them ran."""
        peers = set(self.workloads[name][mode]["against"]) & set(self.workloads[name])
        if not peers:
            return None
        best = min(self.seconds(name, peer, case) for peer in peers)
        return best / self.seconds(name, mode, case)

    def best_ratio(self, name: str, case: str | None = None) -> float | None:
        """That of int16, or else of the fastest unquantised mode."""
        if "int16" in self.modes(name):
            return self.ratio(name, "int16", case)
        modes = [mode for mode in self.modes(name) if mode in UNQUANTISED]
        if not modes:
            return None
        return self.ratio(name, min(modes, key=lambda one: self.seconds(name, one, case)), case)

    def share(self, name: str, mode: str, case: str | None = None) -> float:
        """The least time that the arithmetic or the bytes allow, over the time taken."""
        figure = self.median(name, mode, case)
        return self.least_seconds(name, mode, figure) / figure["seconds"]

    def least_seconds(self, name: str, mode: str, figure: dict[str, float]) -> float:
        """Attention's arithmetic is fp32 in every mode."""
        limits = self.limits[name]
        peak = limits.get({"budget": "int16", "int4": "int8"}.get(mode, mode), limits["fp32"])
        attention = figure.get("attention_flops", 0)
        arithmetic = (figure["flops"] - attention) / peak + attention / limits["fp32"]
        return max(arithmetic, figure["bytes"] / limits["read"])

    def growth(self, name: str) -> dict[str, float]:
        small, large = (self.median(name, label) for label in self.workloads[name])
        return {key: large[key] / small[key] for key in ("flops", "seconds", "working_mb")}

    def wanted_ratio(self, name: str) -> float | None:
        return RATIOS[name][0] if name in RATIOS else None

    def targets(self) -> list[Target]:
        found = []
        for name, contenders in self.workloads.items():
            cases = self.cases(name) if name == "matmul" else [None]
            ratios = [ratio for case in cases if (ratio := self.best_ratio(name, case))]
            if ratios and (wanted := self.wanted_ratio(name)):
                what = "ratio at the worst shape" if name == "matmul" else "ratio"
                found.append(Target(name, what, wanted, min(ratios)))
            if name.startswith("step-"):
                found += self.step_targets(name)
            quantised = {"int8": RATIOS.get(name, (0, None))[1], "int4": name.startswith("decode")}
            for mode, bound in quantised.items():
                if bound and mode in contenders and (ratio := self.ratio(name, mode)):
                    found.append(Target(name, f"ratio of {mode}", float(bound), ratio))
            if name == "head" and ratios:
                ours = max(self.median(name, mode)["working_mb"] for mode in self.modes(name))
                plain = self.median(name, "PyTorch, plain")["working_mb"]
                what = "working memory, of the plain form's"
                found.append(Target(name, what, 10, 100 * ours / plain, "%", at_most=True))
            if name in SCALING:
                growth = self.growth(name)
                most = max(growth["seconds"], growth["working_mb"])
                what = "growth of time and of memory"
                found.append(Target(name, what, growth["flops"], most, at_most=True))
        return found

    def step_targets(self, name: str) -> list[Target]:
        peaks = {label: self.median(name, label)["peak_mb"] for label in self.workloads[name]}
        found = []
        if "fp32" in peaks:
            found.append(
                Target(name, "fp32, of the limit", 60, 100 * self.share(name, "fp32"), "%")
            )
        if {"budget", "int16", "TRL"} <= peaks.keys():
            part = 100 * peaks["budget"] / peaks["TRL"]
            kept = 100 * self.seconds(name, "int16") / self.seconds(name, "budget")
            found.append(Target(name, "memory under a budget, of TRL's", 50, part, "%", True))
            found.append(Target(name, "speed under that budget", 85, kept, "%"))
        return found
