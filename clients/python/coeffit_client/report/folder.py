"""The folder that holds one fit: its result, tables, plots and page."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from pydantic import ValidationError

from coeffit_client.errors import InputError
from coeffit_client.model.schema import Model
from coeffit_client.report.answers import Answer, write_answer
from coeffit_client.report.contents import MOST_RESULT_BYTES, PAGE, RESULT, TABLES
from coeffit_client.report.destination import Destination
from coeffit_client.report.files import csv_bytes
from coeffit_client.report.html import render
from coeffit_client.result import Result
from coeffit_client.tables.text import read_bytes


def load_result(source: str | PathLike[str]) -> Result:
    """A result that was saved as JSON, or the one in a folder that `save` wrote."""
    path = Path(source, RESULT) if Path(source).is_dir() else Path(source)
    try:
        return Result.model_validate_json(read_bytes(path, MOST_RESULT_BYTES))
    except ValidationError as error:
        fault = error.errors()[0]
        found = ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"])))
        raise InputError.at(str(path), f"is not a fit's result ({found}); give a {RESULT} from `coeffit fit`") from None


def is_saved_fit(path: Path) -> bool:
    """Whether `path` is one of the files that `save` wrote."""
    is_ours = path.name in (RESULT, PAGE, *TABLES) or path.suffix == ".png"
    return is_ours and (path.parent / RESULT).is_file()


def page_files(result: Result, title: str) -> dict[str, bytes]:
    """The self-contained page, and the pictures that went into it."""
    from coeffit_client.report.plots.catalogue import pictures

    drawn = pictures(result)
    page = render("fit.html", result=result, title=title, pictures=drawn).encode()
    return {PAGE: page} | {f"{plot.name}.png": picture for plot, picture in drawn.items()}


def _names(result: Result | None = None) -> list[str]:
    """Of the files that this fit has, or that any may have."""
    from coeffit_client.report.plots.catalogue import PLOTS

    tables = [name for name, view in TABLES.items() if result is None or len(view(result))]
    pictures = [f"{plot.name}.png" for plot in PLOTS if result is None or plot.applies(result)]
    return [RESULT, *tables, PAGE, *pictures]


@contextmanager
def reserved(folder: Path, overwrite: bool, model: Model | None, inputs: Iterable[Path]) -> Iterator[Destination]:
    """The folder, locked, and with nothing in the way of the result that is to come."""
    unneeded = set()
    if not (model and model.fields):
        unneeded |= {"fields.csv", "fields.png"}
    if not (model and model.space):
        unneeded |= {"map.png", "sensors.png"}
    if not (model and model.varying):
        unneeded |= {"individuals.csv", "individuals.png"}
    if not (model and any(each.optional for each in model.parameters.values())):
        unneeded |= {"selection.png"}
    with Destination(folder, overwrite).locked() as destination:
        destination.check([name for name in _names() if name not in unneeded], inputs)
        yield destination


def write_fit(destination: Destination, result: Result) -> Path:
    destination.check(_names(result))
    # Nothing of an earlier fit may pass for this one's. Its result stays until the new one is whole.
    for name in _names():
        if name != RESULT and destination.is_ours(name):
            destination.remove(name)
    destination.write(RESULT, result.model_dump_json().encode())
    for name, view in TABLES.items():
        if len(frame := view(result)):
            destination.write(name, csv_bytes(frame))
    experiments = list(dict.fromkeys(series.experiment for series in result.residuals))
    title = ", ".join(experiments) if len(experiments) <= 3 else f"{len(experiments)} experiments"
    for name, content in page_files(result, title).items():
        destination.write(name, content)
    return destination.folder / PAGE


def save(result: Result | Answer, folder: str | PathLike[str], *, overwrite: bool = False) -> Path:
    """Write result.json, CSV tables, PNG plots and report.html into `folder`, and return the page's path.

    Of a score, the files are score.json, .csv, .png and .html, and likewise of a comparison or a design.
    Without `overwrite`, only files that coeffit wrote, and that have not changed since, are replaced.
    """
    with Destination(Path(folder), overwrite).locked() as destination:
        return write_fit(destination, result) if isinstance(result, Result) else write_answer(destination, result)
