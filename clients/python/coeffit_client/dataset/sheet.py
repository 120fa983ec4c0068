"""One table, as a model sees it."""

import numpy as np
from numpy.typing import NDArray

from coeffit_client.errors import InputError
from coeffit_client.model.schema import FromColumn
from coeffit_client.model.system import Observation, System
from coeffit_client.model.wording import counted, listed
from coeffit_client.tables.columns import find_column, match_column, numbers_of, place, readings_of
from coeffit_client.tables.table import Column, Floats, Rows, Table

# A note gives the first few lines that it is about.
LINES_SHOWN = 5
# Beyond this, a sum of squares overflows.
LARGEST = 1e150


class Sheet:
    """Finds the columns that a model names, reads each once for all experiments, and keeps the notes."""

    def __init__(self, table: Table, system: System, notes: list[str]) -> None:
        self.table = table
        self.notes = notes
        self._observations = system.observations
        self._settings = setting_columns(system)
        self._wanted = self._settings | {observation.column for observation in system.observations}
        self._matches: dict[str, Column | None] = {}
        self._numbers: dict[str, Floats] = {}
        self._readings: dict[tuple[str, float | None], tuple[Floats, NDArray[np.bool_]]] = {}

    def match(self, name: str) -> Column | None:
        """A column in another case will do, unless the model has another name for it: `T` is not the time `t`."""
        if name not in self._matches:
            column = match_column(self.table, name)
            if column and column.name != name:
                if column.name in self._wanted or column in self._matches.values():
                    column = None
                else:
                    self.note(f"the column `{column.name}` is taken for `{name}`")
            self._matches[name] = column
        return self._matches[name]

    def observed(self) -> list[tuple[Observation, Column]]:
        """The observations that this table has columns for. An optional one gives way to any other use."""
        found = []
        for observation in self._observations:
            name = observation.column
            if not observation.is_optional:
                found.append((observation, self.find(name, f"observe.{name}")))
            elif name not in self._settings and (column := self.match(name)):
                found.append((observation, column))
            else:
                self.note(f"`{name}` has no column of readings, and is not observed")
        return found

    def note_unused(self) -> None:
        if unused := [column.name for column in self.table.columns if column not in self._matches.values()]:
            self.note(f"columns that are not fitted: {listed(unused)}")

    def find(self, name: str, where: str) -> Column:
        if column := self.match(name):
            return column
        other = find_column(self.table, name, where)
        message = f"{self.table.name} has no column `{name}`, and `{other.name}` has another use. Name the right one."
        raise InputError.at(where, message)

    def numbers(self, column: Column, rows: Rows) -> Floats:
        if column.name not in self._numbers:
            self._numbers[column.name] = numbers_of(self.table, column)
        return self._finite(self._numbers[column.name][rows], column, rows)

    def readings(self, column: Column, rows: Rows, limit: float | None) -> tuple[Floats, NDArray[np.bool_]]:
        """Values, and which are censored. Those hold their detection limit."""
        if (column.name, limit) not in self._readings:
            self._readings[column.name, limit] = readings_of(self.table, column, limit)
        values, censored = self._readings[column.name, limit]
        values, censored = self._finite(values[rows], column, rows), censored[rows]
        if limit is None:
            return values, censored
        return np.maximum(values, limit), censored | (values < limit)

    def refuse(self, is_bad: NDArray[np.bool_], column: Column, rows: Rows, message: str) -> None:
        """Raise an error at the first bad row, if there is one. The message follows what the cell holds."""
        if is_bad.any():
            row, others = int(rows[is_bad].min()), int(is_bad.sum()) - 1
            cell = column.texts[row] if column.texts else f"{column.numbers[row]:.10g}".replace("nan", "")
            more = f" The same goes for {counted(others, 'more row')}." if others else ""
            raise InputError.at(place(self.table, column, row), f"found {cell or 'an empty cell'}, {message}{more}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.table.name}: {text}")

    def note_left_out(self, rows: Rows, reason: str) -> None:
        if len(rows):
            lines = listed(np.sort(self.table.lines[rows])[:LINES_SHOWN]) + (", ..." if len(rows) > LINES_SHOWN else "")
            self.note(f"left out {counted(len(rows), 'row')} {reason} (line{'s' * (len(rows) > 1)} {lines})")

    def _finite(self, values: Floats, column: Column, rows: Rows) -> Floats:
        self.refuse(np.abs(values) > LARGEST, column, rows, "which is too large to fit. Correct or empty the cell.")
        return values


def setting_columns(system: System) -> set[str | None]:
    """The columns that say when, where and how readings were taken."""
    model = system.model
    return {
        model.time.column or system.time,
        model.experiments.by if model.experiments else None,
        *model.space,
        *(value.column for value in model.constants.values() if isinstance(value, FromColumn)),
        *(logged.column or name for name, logged in model.inputs.items()),
        *(event.column for event in system.listed_events),
        *(observation.noise.sd_column for observation in system.observations),
    }
