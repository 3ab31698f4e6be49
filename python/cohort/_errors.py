"""The library's errors, as Python's."""


class Error(RuntimeError):
    """Any error of cohort's."""

    __module__ = "cohort"


class InputError(Error, ValueError):
    """A setting, a file or an argument is wrong. The message names the cause."""

    __module__ = "cohort"
