"""Named columns as a DataFrame. pandas is imported only when one is asked for."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pandas import DataFrame

Columns = list[tuple[str, object]]
"""Each column's name with its values, or with one value for every row."""


def distinct(columns: Columns) -> dict[str, object]:
    """A model may use any name, even `experiment`: the later of two columns with one name gains an underscore."""
    named: dict[str, object] = {}
    for name, values in columns:
        while name in named:
            name += "_"
        named[name] = values
    return named


def stacked(blocks: Iterable[Columns]) -> "DataFrame":
    import pandas

    frames = [pandas.DataFrame(distinct(block)) for block in blocks]
    return pandas.concat(frames, ignore_index=True) if frames else pandas.DataFrame()
