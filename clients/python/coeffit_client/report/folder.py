"""The folder that holds one fit: its result, tables, plots and page."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from coeffit_client.errors import InputError
from coeffit_client.report.files import check_outputs, write_csv, write_whole
from coeffit_client.report.html import render
from coeffit_client.result import Result
from coeffit_client.tables.text import read_bytes

if TYPE_CHECKING:
    from pandas import DataFrame

RESULT, PAGE = "result.json", "report.html"
MOST_RESULT_BYTES = 2**31
"""Ten times the result of a million readings."""
_TABLES: "dict[str, Callable[[Result], DataFrame]]" = {
    "estimates.csv": lambda result: result.estimates_frame().reset_index(),
    "trajectories.csv": Result.trajectories_frame,
    "residuals.csv": Result.residuals_frame,
    "fields.csv": Result.fields_frame,
}


def load_result(source: str | PathLike[str]) -> Result:
    """A result that was saved as JSON, or the one in a folder that `save` wrote."""
    path = Path(source, RESULT) if Path(source).is_dir() else Path(source)
    try:
        return Result.model_validate_json(read_bytes(path, MOST_RESULT_BYTES))
    except ValidationError as error:
        fault = error.errors()[0]
        found = ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
        raise InputError.at(str(path), f"is not a fit's result ({found}); give a {RESULT} from `coeffit fit`") from None


def check_folder(folder: Path, inputs: Iterable[Path]) -> None:
    check_outputs(folder, (RESULT, PAGE, *_TABLES), inputs)
    for path in (folder / name for name in _TABLES):
        if path.exists() and not is_saved_fit(path):
            raise InputError.at(
                str(path), "is not from an earlier fit, and would be overwritten; choose another folder"
            )


def is_saved_fit(path: Path) -> bool:
    """Whether `path` is one of the files that `save` wrote."""
    is_ours = path.name in (RESULT, PAGE, *_TABLES) or path.suffix == ".png"
    return is_ours and (path.parent / RESULT).is_file()


def write_page(path: Path, result: Result, title: str) -> dict[str, bytes]:
    """Write the self-contained page, and return the pictures that went into it."""
    from coeffit_client.report.plots.catalogue import pictures

    drawn = pictures(result)
    write_whole(path, render("fit.html", result=result, title=title, pictures=drawn).encode())
    return {f"{plot.name}.png": picture for plot, picture in drawn.items()}


def _tables(result: Result) -> "dict[str, DataFrame]":
    return {name: frame for name, view in _TABLES.items() if len(frame := view(result))}


def _clear(folder: Path) -> None:
    """Remove what an earlier fit wrote here, and nothing else, so that none of it passes for the new fit's."""
    from coeffit_client.report.plots.catalogue import PLOTS

    with suppress(InputError):
        earlier = load_result(folder)
        for name in (PAGE, *_tables(earlier), *(f"{plot.name}.png" for plot in PLOTS if plot.applies(earlier))):
            (folder / name).unlink(missing_ok=True)


def save(result: Result, folder: str | PathLike[str]) -> Path:
    """Write result.json, CSV tables, PNG plots and report.html into `folder`, and return the page's path."""
    folder = Path(folder)
    check_folder(folder, inputs=())
    _clear(folder)
    write_whole(folder / RESULT, result.model_dump_json().encode())
    for name, frame in _tables(result).items():
        write_csv(folder / name, frame)
    experiments = list(dict.fromkeys(series.experiment for series in result.residuals))
    title = ", ".join(experiments) if len(experiments) <= 3 else f"{len(experiments)} experiments"
    for name, picture in write_page(folder / PAGE, result, title).items():
        write_whole(folder / name, picture)
    return folder / PAGE
