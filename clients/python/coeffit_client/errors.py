"""The errors that callers catch, the same for a local fit and a remote one."""

from dataclasses import dataclass


class CoeffitError(Exception):
    """Base of every error raised on purpose. Its text is fit to show to a user."""


@dataclass(frozen=True)
class Violation:
    """One fault in a user's input."""

    where: str
    """A key of the model (`parameters.k.min`), a place in a file (`run.csv, line 7, column T`) or an option."""
    message: str
    """What was found, and what to do about it."""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class InputError(CoeffitError, ValueError):
    """The model, the data or an option cannot be used: exit status 2, or INVALID_ARGUMENT."""

    def __init__(self, *violations: Violation) -> None:
        super().__init__(*violations)
        self.violations = violations

    @classmethod
    def at(cls, where: str, message: str) -> "InputError":
        return cls(Violation(where, message))

    def __str__(self) -> str:
        return "\n".join(map(str, self.violations))


class CancelledError(CoeffitError):
    """The fit was cancelled before it had a result."""
