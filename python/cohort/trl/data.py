"""The rows of a data set, and the order in which TRL takes them."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cohort._errors import InputError
from cohort.trl.config import lacking

Row: TypeAlias = dict[str, Any]
Dataset: TypeAlias = Iterable[Mapping[str, Any]]
_T = TypeVar("_T")


class Shuffler:
    """Gives the orders of `torch.randperm` on a generator with this seed."""

    def __init__(self, seed: int) -> None:
        self._words = np.random.RandomState(seed % 2**32)

    def order(self, count: int) -> list[int]:
        order = list(range(count))
        words = self._words.randint(2**32, size=max(count - 1, 0), dtype=np.uint32)
        for i, word in enumerate(words.tolist()):
            other = i + word % (count - i)
            order[i], order[other] = order[other], order[i]
        return order


class Stream:
    """What `convert` makes of a data set without a length, anew in each pass."""

    def __init__(self, source: Any, convert: Callable[[Any], Iterator[Any]]) -> None:
        self._source, self._convert = source, convert

    def __iter__(self) -> Iterator[Any]:
        return self._convert(self._source)

    def set_epoch(self, epoch: int) -> None:
        set_epoch(self._source, epoch)


def set_epoch(dataset: Any, epoch: int) -> None:
    """A stream of `datasets` shuffles by it."""
    if hasattr(dataset, "set_epoch"):
        dataset.set_epoch(epoch)


def check_dataset(name: str, dataset: Any) -> None:
    if isinstance(dataset, Mapping | str | Iterator) or not isinstance(dataset, Iterable):
        raise InputError(
            f"{name} is a {type(dataset).__name__}; give a list of rows, or one split of a data set"
        )
    if isinstance(dataset, Sized) and len(dataset) == 0:
        raise InputError(f"{name} has no rows")


def checked_row(row: Any, where: str) -> Row:
    if not isinstance(row, Mapping):
        raise InputError(f"{where} is a {type(row).__name__}, and must be a dict")
    if any(row.get(name) is not None for name in ("image", "images")):
        raise lacking(f"{where} has an image, which", "it trains on text alone")
    return dict(row)


def converted(name: str, dataset: Dataset, convert: Callable[[Row], _T | None]) -> Iterator[_T]:
    """Leaves out the rows that become None. An error says which row it was."""
    for number, row in enumerate(dataset):
        where = f"{name}[{number}]"
        row = checked_row(row, where)
        try:
            made = convert(row)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if made is not None:
            yield made


def column(row: Row, name: str) -> Any:
    """A text, or a list of messages."""
    value = row.get(name)
    if not isinstance(value, str) and not is_chat(value):
        found = f"it is {value!r:.60}" if name in row else f"the columns are {', '.join(row)}"
        raise InputError(f"the column {name!r} must be a text or a list of messages; {found}")
    return value


def is_chat(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and isinstance(value[0], Mapping)


def batches_of(rows: Iterable[_T], size: int, whole: bool = False) -> Iterator[list[_T]]:
    """With `whole`, a last batch that is short is left out."""
    rest = iter(rows)
    while len(batch := list(itertools.islice(rest, size))) >= (size if whole else 1):
        yield batch


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second)) if a != b)
    return next(differing, min(len(first), len(second)))
