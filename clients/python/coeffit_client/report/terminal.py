"""Results as tables for a terminal. Whatever came from a user's file is shown as text, never obeyed."""

import re
from collections.abc import Container, Iterable, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from coeffit_client.comparison import Comparison
from coeffit_client.design import Design
from coeffit_client.report import wording
from coeffit_client.result import Result, Simulation, Verdict
from coeffit_client.score import Score

VERDICT_STYLES: dict[Verdict, str] = {"ok": "bold green", "caution": "bold yellow", "failed": "bold red"}
_CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Escapes that a terminal would act on, marks that reverse the line, and what is left of undecodable file names."""
UNWRAPPED_WIDTH = 1000
"""For a file or a pipe, where a line that is not broken can be searched."""


def visible(words: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], words)


def text(words: str, style: str = "") -> Text:
    return Text(visible(words), style)


def table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    figures: Container[int] = (),
    whole: Container[int] = (),
) -> Table:
    """Long cells fold, and are never cut. Columns in `figures` align right; those in `whole` keep to one line."""
    ruled = any(headings)
    drawn = Table(box=box.SIMPLE_HEAD if ruled else None, show_header=ruled, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        drawn.add_column(
            text(heading), justify="right" if index in figures else "left", overflow="fold", no_wrap=index in whole
        )
    for row in rows:
        drawn.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    return drawn


def labelled(pairs: Iterable[tuple[str, str]]) -> Table:
    return table(("", ""), ((text(label, "dim"), value) for label, value in pairs))


def figures_view(rows: Sequence[Sequence[str]]) -> Table:
    """From headings and then rows, each of which has a name and then figures."""
    return table(rows[0], rows[1:], figures=range(1, len(rows[0])))


def paragraphs(*parts: RenderableType | None) -> Group:
    spaced = [piece for part in parts if part is not None for piece in (Text(), part)]
    return Group(*spaced[1:])


def verdict_view(outcome: Result | Simulation | Score | Comparison | Design, words: str) -> Group:
    return Group(
        Text.assemble((outcome.verdict, VERDICT_STYLES[outcome.verdict]), f": {words}"),
        *(Text.assemble(text(f"- {one.code}: ", "yellow"), text(one.message)) for one in outcome.warnings),
    )


def result_view(result: Result) -> Group:
    lines = wording.estimate_lines(result)
    remarks = [text(": ".join(pair)) for pair in wording.gathered((line.name, line.remark) for line in lines)]
    estimates = table(wording.ESTIMATE_HEADINGS, (line.cells for line in lines), figures=range(1, 5))
    optima = wording.optima_table(result)
    return paragraphs(
        verdict_view(result, wording.VERDICTS[result.verdict]),
        estimates if lines else None,
        Group(*remarks, text(wording.KEY_TO_ESTIMATES, "dim")) if lines else None,
        table(optima[0], optima[1:], figures=range(len(optima[0]))) if optima else None,
        figures_view(wording.candidates_table(result.selection)) if result.selection else None,
        text(wording.KEY_TO_SELECTION, "dim") if result.selection else None,
        labelled([*wording.fit_facts(result), ("run", wording.how_it_ran(result))]),
        Group(*(text(f"- {note}") for note in wording.brief_notes(result))) if result.notes else None,
    )


def rendered(view: RenderableType, console: Console | None = None) -> str:
    """`view` as `console` would print it, or as plain text."""
    if console is None or not console.is_terminal:
        console = Console(width=UNWRAPPED_WIDTH, force_terminal=False, force_jupyter=False)
    with console.capture() as capture:
        console.print(view)
    return "\n".join(line.rstrip() for line in capture.get().removesuffix("\n").split("\n"))
