"""What the folders of a fit and of a batch hold."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from coeffit_client.result import Result

if TYPE_CHECKING:
    from pandas import DataFrame

RESULT = "result.json"
PAGE = "report.html"
TABLES: "dict[str, Callable[[Result], DataFrame]]" = {
    "estimates.csv": lambda result: result.estimates_frame().reset_index(),
    "trajectories.csv": Result.trajectories_frame,
    "residuals.csv": Result.residuals_frame,
    "individuals.csv": Result.individuals_frame,
    "fields.csv": Result.fields_frame,
}
MOST_RESULT_BYTES = 2**31
"""Ten times the result of a million readings."""

SUMMARY = "summary.csv"
FITS = "fits"
MARKER = ".coeffit-batch"
"""By this file a later batch tells our output from data. It holds a random key, by which a server knows the batch."""
