"""A score, a comparison or a design for people to read: in a terminal, and as a record, table, plot and page."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from rich.console import Group

from coeffit_client.comparison import Comparison
from coeffit_client.design import Design
from coeffit_client.model.wording import counted
from coeffit_client.report import wording
from coeffit_client.report.destination import Destination
from coeffit_client.report.files import csv_bytes
from coeffit_client.report.html import render
from coeffit_client.report.rounding import ERROR_DIGITS, brief, rounded
from coeffit_client.report.terminal import figures_view, labelled, paragraphs, text, verdict_view
from coeffit_client.score import Score

if TYPE_CHECKING:
    from pandas import DataFrame

Answer: TypeAlias = Score | Comparison | Design
# The files are named for the kind of answer, so any can go in a fit's folder.
SUFFIXES = ("json", "csv", "png", "html")


@dataclass(frozen=True)
class Telling:
    name: str
    words: str
    frame: "Callable[[], DataFrame]"
    heading: str
    caption: str
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[list[list[str]]] = ()
    """Each has its headings first."""


def _of_score(score: Score) -> Telling:
    words = {
        "ok": "The values predict these readings, as far as their noise can tell.",
        "caution": "The values may not predict these readings.",
        "failed": wording.SOLVE_VERDICTS["failed"],
    }
    facts = (
        []
        if score.covered is None
        else [
            ("inside the 95% band", f"{score.covered:.0%} of {counted(score.readings, 'reading')}"),
            ("log-likelihood", "none" if score.log_likelihood is None else f"{score.log_likelihood:.2f}"),
            *((f"rms of {column}", brief(rms, 4)) for column, rms in score.rms.items() if rms is not None),
            *((f"{name}, refitted", brief(one.estimate, 4)) for name, one in score.refitted.items()),
        ]
    )
    caption = "The band includes the noise. It should hold 19 readings in 20."
    return Telling(
        "score", words[score.verdict], score.residuals_frame, "Readings and their prediction", caption, facts
    )


def _of_comparison(comparison: Comparison) -> Telling:
    words = {
        "ok": f"The readings clearly favour {comparison.best}.",
        "caution": f"{comparison.best} ranks first, but read the warnings before you choose it.",
        "failed": "No model could be ranked.",
    }
    rows = [
        [
            name,
            f"{one.weight:.3f}",
            *(rounded(each, 1, 0.1) for each in (one.aicc, one.bic, one.log_likelihood)),
            brief(one.unknowns, 3),
            one.verdict,
        ]
        for name, one in comparison.models.items()
    ]
    table = [["model", "weight", "AICc", "BIC", "log-likelihood", "unknowns", "verdict"], *rows]
    caption = "On one scale for all the models. A pattern shows what a model lacks."
    return Telling(
        "comparison", words[comparison.verdict], comparison.models_frame, "Residuals", caption, tables=[table]
    )


def _of_design(design: Design) -> Telling:
    words = {
        "ok": "These are the best further readings, if the model and its values are about right.",
        "caution": "These are the best further readings, but read the warnings before you take them.",
        "failed": wording.SOLVE_VERDICTS["failed"],
    }
    picks = [
        [str(number), *(each if isinstance(each, str) else f"{each:.6g}" for each in pick.values())]
        for number, pick in enumerate(design.picks, start=1)
    ]
    bars = [[name, brief(design.stderr_before.get(name), 3), brief(after, 3)] for name, after in design.stderr.items()]
    tables = [[["pick", *design.picks[0]], *picks]] if picks else []
    tables += [[["", "error bar now", "with the picks"], *bars]] if bars else []
    facts = [
        (f"band of {name}", f"{brief(100 * share, ERROR_DIGITS)}% as wide as now")
        for name, share in design.band_share.items()
    ]
    caption = "How many noise levels a reading moves, to first order, for a change of 100%. The picks are marked."
    return Telling("design", words[design.verdict], design.picks_frame, "Sensitivities", caption, facts, tables)


def _told(answer: Answer) -> Telling:
    if isinstance(answer, Score):
        return _of_score(answer)
    return _of_comparison(answer) if isinstance(answer, Comparison) else _of_design(answer)


def answer_view(answer: Answer) -> Group:
    told = _told(answer)
    notes = wording.brief_notes(answer) if isinstance(answer, Score) else []
    return paragraphs(
        verdict_view(answer, told.words),
        *map(figures_view, told.tables),
        labelled(told.facts) if told.facts else None,
        Group(*(text(f"- {note}") for note in notes)) if notes else None,
    )


@contextmanager
def reserved(name: str, folder: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> Iterator[Destination]:
    """The folder, locked, and with nothing in the way of the answer that is to come."""
    with Destination(folder, overwrite).locked() as destination:
        destination.check([f"{name}.{suffix}" for suffix in SUFFIXES], inputs)
        yield destination


def write_answer(destination: Destination, answer: Answer) -> Path:
    from coeffit_client.report.plots.canvas import png
    from coeffit_client.report.plots.catalogue import plots

    told = _told(answer)
    files = {"json": answer.model_dump_json().encode()}
    if figure := plots(answer).get(told.name):
        files |= {"csv": csv_bytes(told.frame()), "png": png(figure)}
    notes = answer.notes if isinstance(answer, Score) else ()
    page = render(
        "answer.html", title=told.name.title(), answer=answer, told=told, picture=files.get("png"), notes=notes
    )
    files["html"] = page.encode()
    destination.check([f"{told.name}.{suffix}" for suffix in files])
    for suffix in SUFFIXES:
        name = f"{told.name}.{suffix}"
        if suffix in files:
            destination.write(name, files[suffix])
        elif destination.is_ours(name):
            destination.remove(name)
    return destination.folder / f"{told.name}.html"
