"""The rows of one experiment, and the times at which it starts and ends."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from coeffit_client.dataset.sheet import Sheet
from coeffit_client.errors import InputError
from coeffit_client.model.schema import FromData
from coeffit_client.model.system import System
from coeffit_client.tables.table import Column, Floats, Rows


@dataclass(frozen=True, eq=False)
class Run:
    sheet: Sheet
    label: str | None
    """Its value in the column that separates experiments, if there is one."""
    rows: Rows
    """In order of time. Rows with one time keep the file's order, and rows with none come last."""
    times: Floats
    """All 0 in a steady problem."""
    clock: Column | None
    """The time column. A steady problem has none."""
    is_counted: bool
    """Whether the times were counted from the first row, and not read as numbers."""

    @property
    def title(self) -> str:
        return self.sheet.table.name + (f", experiment {self.label}" if self.label else "")

    def only(self, is_kept: NDArray[np.bool_]) -> "Run":
        return replace(self, rows=self.rows[is_kept], times=self.times[is_kept])

    def timed(self, is_kept: NDArray[np.bool_]) -> "Run":
        """These rows, each of which must have a time."""
        kept = self.only(is_kept)
        if self.clock:
            self.sheet.refuse(np.isnan(kept.times), self.clock, kept.rows, "in a row that is used. Give its time.")
        return kept

    def filled(self, column: Column) -> tuple["Run", Floats]:
        """The rows that have a number in the column, and those numbers."""
        values = self.sheet.numbers(column, self.rows)
        return self.timed(~np.isnan(values)), values[~np.isnan(values)]


def start_of(run: Run, system: System) -> float:
    """When the initial values hold."""
    if run.clock is None:
        return 0.0
    if system.model.time.start is not None:
        return system.model.time.start
    first = float(run.times[0])
    if np.isnan(first):
        raise InputError.at(run.title, f"no row has a time in the column {run.clock.name}.")
    if first != 0 and not run.is_counted and not all(isinstance(v, FromData) for v in system.initial.values()):
        raise InputError.at(
            "time.start",
            f"the first row of {run.title} is at {first:.10g}, so it is unclear when `initial` holds. Add"
            f" `time: {{start: 0}}` if it holds at 0, or `time: {{start: {first:.10g}}}` if at that row.",
        )
    return first
