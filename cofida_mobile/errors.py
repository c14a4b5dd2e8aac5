"""The ways in which a command can end badly."""

from collections.abc import Sequence
from typing import Any


class InputError(Exception):
    """Something the user supplied cannot be used. The command line exits with 2."""


class CheckFailedError(Exception):
    """The work ran, and its result is not fit for use. The command line exits with 1."""


class ParityFailedError(CheckFailedError):
    """An exported file was not shown to answer as its reference does. `parity` holds the metrics."""

    def __init__(self, message: str, parity: Any) -> None:
        super().__init__(message)
        self.parity = parity


class ReleaseRefusedError(CheckFailedError):
    """A model failed the release gate, or there were too few cases to tell. `release` holds the measurements."""

    def __init__(self, message: str, release: Any) -> None:
        super().__init__(message)
        self.release = release


class UnreadablePhotosError(InputError):
    """Some photos could not be read. `predictions` holds the results for the others."""

    def __init__(self, message: str, predictions: Any) -> None:
        super().__init__(message)
        self.predictions = predictions


def refuse(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists every problem, so that the user can mend them in one go."""
    if problems:
        raise InputError(listing(heading, problems))


def listing(heading: str, problems: Sequence[str]) -> str:
    return "\n  ".join([f"{heading} ({len(problems)}):", *problems])
