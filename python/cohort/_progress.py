"""Shows how far a run has come: a bar on a terminal, and a bar with a table in a notebook."""

import html
import sys
import time
from collections.abc import Mapping, Sequence
from typing import Any

from tqdm import tqdm

from cohort import _native

_SHOWN_ROWS = 20


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def printable(text: str) -> str:
    """With nothing in it that a terminal would obey."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _brief(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)


class Progress:
    """One piece of work. In a notebook, the table has those of `columns` that a row has."""

    def __init__(self, what: str, total: int, done: int = 0, columns: Sequence[str] = ()) -> None:
        self._what, self._total, self._columns = what, total, columns
        self._first = self._done = done
        self._started = self._drawn = time.monotonic()
        self._rows: dict[int, dict[str, Any]] = {}
        self._bar = self._display = None
        if in_notebook():
            from IPython.display import display

            self._display = display(self, display_id=True)
        else:
            self._bar = tqdm(
                desc=what, total=total, initial=done, disable=None, leave=bool(columns)
            )

    def advance(self, done: int) -> None:
        if self._bar is not None:
            self._bar.update(done - self._done)
        self._done = done
        if time.monotonic() - self._drawn > 0.2:
            self._draw()

    def add_row(self, step: int, metrics: Mapping[str, Any]) -> None:
        shown = {key: metrics[key] for key in self._columns if metrics.get(key) is not None}
        if self._bar is not None:
            line = "  ".join(f"{key} {_brief(value)}" for key, value in shown.items())
            if line:
                tqdm.write(printable(f"step {step}  {line}"), file=sys.stderr)
        elif shown:
            self._rows.setdefault(step, {}).update(shown)
            self._draw()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        if self._display is not None:
            self._display.update(self)

    def __repr__(self) -> str:
        seconds, taken = self._drawn - self._started, self._done - self._first
        text = f"{self._what}: {self._done} of {self._total}, {tqdm.format_interval(seconds)}"
        if taken > 0 and self._done < self._total:
            text += f", {tqdm.format_interval(seconds / taken * (self._total - self._done))} left"
        return text

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Sequence[Any]) -> str:
            inner = "".join(f"<{tag}>{html.escape(_brief(cell))}</{tag}>" for cell in cells)
            return f"<tr>{inner}</tr>"

        keys = [key for key in self._columns if any(key in row for row in self._rows.values())]
        lines = [
            line("td", [step, *map(row.get, keys)])
            for step, row in list(self._rows.items())[-_SHOWN_ROWS:]
        ]
        table = f"<table>{line('th', ['step', *keys])}{''.join(lines)}</table>" if lines else ""
        bar = f'<progress value="{self._done}" max="{self._total}" style="width:20em"></progress>'
        return f"<div>{bar} {html.escape(repr(self))}</div>{table}"


class Chores:
    """Shows the library's notes, and the progress of its downloads and tests."""

    def __init__(self, quiet: bool = False) -> None:
        self._quiet = quiet
        self._current: tuple[str, Progress] | None = None

    def follow(self, config: _native.Config) -> None:
        config.set_callbacks(self.log, self.progress)

    def log(self, line: str) -> None:
        if line.startswith("warning: ") or not self._quiet:
            urgent = line.startswith("warning: ") or not in_notebook()
            tqdm.write(line, file=sys.stderr if urgent else sys.stdout)

    def progress(self, what: str, done: int, total: int) -> None:
        if self._current and self._current[0] != what:
            self._end()
        if self._current is None and done < total and not self._quiet:
            self._current = what, Progress(what, total)
        if self._current:
            self._current[1].advance(done)
        if done >= total:
            self._end()

    def _end(self) -> None:
        if self._current:
            self._current[1].close()
        self._current = None
