"""Where to measure next, and what that will gain."""

# ruff: noqa: RUF012  (pydantic copies a mutable default for each instance)

from typing import TYPE_CHECKING

from coeffit_client.frames import stacked
from coeffit_client.result import Array, Coordinates, FitWarning, Record, Verdict

if TYPE_CHECKING:
    from pandas import DataFrame


class Design(Record):
    verdict: Verdict
    warnings: tuple[FitWarning, ...] = ()
    picks: tuple[dict[str, float | str], ...] = ()
    """Sorted by their coordinates. Where there are several experiments, each also has its `experiment`."""
    stderr: dict[str, float | None] = {}
    """Once the picks are read, with any readings that the fit had. None for what they cannot fix."""
    stderr_before: dict[str, float | None] = {}
    """The fit's."""
    band_share: dict[str, float] = {}
    """By field, the root mean square width that its band will have, as a share of the present one."""
    candidates: dict[str, Coordinates] = {}
    sensitivities: dict[str, Array] = {}
    """By unknown, at each candidate: how many noise levels a reading moves for a change of 100%, to first order.

    Several columns, or a field's weights, are added in quadrature."""
    seconds: float

    def picks_frame(self) -> "DataFrame":
        names = self.picks[0] if self.picks else ()
        return stacked([[(name, [pick[name] for pick in self.picks]) for name in names]])
