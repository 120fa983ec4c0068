"""A result in plain words, the same in the terminal, on a page and in a notebook."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from coeffit_client.model.schema import Model, spread_name
from coeffit_client.model.wording import counted, listed
from coeffit_client.report.rounding import ERROR_DIGITS, MISSING, brief, rounded
from coeffit_client.result import Estimate, FieldEstimate, NoiseLevel, Result, Selection, Verdict
from coeffit_client.score import Score

VERDICTS: dict[Verdict, str] = {
    "ok": "The fit converged and no check raised a doubt.",
    "caution": "The fit converged, but read the warnings before you use it.",
    "failed": "The fit failed. Do not use these numbers.",
}
SOLVE_VERDICTS: dict[Verdict, str] = {
    "ok": "The equations were solved.",
    "caution": "The equations were solved, but read the warnings before you use the curves.",
    "failed": "The equations could not be solved. Do not use these numbers.",
}
ESTIMATE_HEADINGS = ("", "estimate", "error bar", "95% interval", "seed spread")
KEY_TO_ESTIMATES = (
    "The error bar is one standard error, from the noise in the data: quote it. "
    "The seed spread only shows how well the optimiser's random starts agree."
)
KEY_TO_SELECTION = "The error bars are given the choice of terms: they do not allow for its being wrong."
MOST_NOTES = 6
_LOSS = re.compile("left out|passed over among|no line end", re.IGNORECASE)
NOTABLE_WIDENING = 1.1
"""Below this, a widened error bar rounds to much the same figure, and is not worth a remark."""


@dataclass(frozen=True)
class Line:
    """One estimate, as text."""

    name: str
    estimate: str
    error_bar: str
    interval: str
    seed_spread: str
    remark: str

    @property
    def cells(self) -> tuple[str, ...]:
        return self.name, self.estimate, self.error_bar, self.interval, self.seed_spread


def with_unit(name: str, model: Model) -> str:
    unit = model.unit_of(name)
    return f"{name} ({unit})" if unit else name


def gathered(said: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Pairs of a name and what is said of it, with the names listed together where the same is said."""
    names: dict[str, list[str]] = {}
    for name, words in said:
        names.setdefault(words, []).append(name)
    return [(listed(some), words) for words, some in names.items() if words]


def _remark(name: str, found: Estimate, result: Result) -> str:
    if result.verdict == "failed":
        return ""
    declared = result.provenance.model.parameters.get(name.partition("[")[0])
    if not found.identifiable:
        reason = "the data do not fix it"
    elif declared and found.estimate is not None and found.estimate in (declared.min, declared.max):
        reason = "it lies on its bound"
    elif found.stderr is None:
        reason = "too few readings are left to measure the noise" if found.estimate is not None else "it has no value"
    elif found.seed_spread and 0 < found.stderr < found.seed_spread:
        return "some seeds ended far from the best fit"
    elif found.stderr_iid and found.stderr > NOTABLE_WIDENING * found.stderr_iid:
        return (
            f"error bar widened {brief(found.stderr / found.stderr_iid, ERROR_DIGITS)} times from the textbook figure"
        )
    else:
        return ""
    return f"no error bar: {reason}" if found.stderr is None else reason


def _interval(found: Estimate) -> str:
    low, high = (rounded(end, found.estimate, found.stderr) for end in found.interval)
    if MISSING not in (low, high):
        return f"{low} to {high}"
    return MISSING if low == high else f"below {high}" if low == MISSING else f"above {low}"


def _line(name: str, found: Estimate, result: Result) -> Line:
    return Line(
        with_unit(name, result.provenance.model),
        rounded(found.estimate, found.estimate, found.stderr),
        MISSING if found.stderr is None else f"± {rounded(found.stderr, found.estimate, found.stderr)}",
        _interval(found),
        brief(found.seed_spread, ERROR_DIGITS),
        _remark(name, found, result),
    )


def estimate_lines(result: Result) -> list[Line]:
    return [_line(name, found, result) for name, found in result.estimates.items()]


def _noise(level: NoiseLevel) -> str:
    if level.sd is None:
        return level.kind
    size = f"{brief(level.sd, 3)}{' of the fit' * (level.kind == 'proportional')}"
    if level.proportional is not None:
        size += f" and {brief(level.proportional, 3)} of the fit"
    return f"{level.kind}, sd {size} ({'estimated' if level.estimated else 'given'})"


def _field(field: FieldEstimate) -> str:
    with np.errstate(all="ignore"):
        half_width = (field.upper - field.lower) / 2
    return (
        f"{brief(field.estimate.min(), 3)} to {brief(field.estimate.max(), 3)} over {', '.join(field.grid)}; "
        f"95% band ± {brief(half_width.min(), ERROR_DIGITS)} to ± {brief(half_width.max(), ERROR_DIGITS)}"
    )


def _variation(name: str, result: Result) -> str:
    shrinkage = np.mean([one.shrinkage for key, one in result.individuals.items() if key.startswith(f"{name}[")] or [1])
    of = f"log {name}" if result.provenance.model.varying[name] == "lognormal" else name
    return f"the standard deviation of {of} between experiments, whose own values have {shrinkage:.0%} shrinkage"


def candidates_table(selection: Selection) -> list[list[str]]:
    """Headings and then a row for the chosen set and each runner-up."""
    rows = (
        [", ".join(one.kept) or "none", f"{one.bic - selection.candidates[0].bic:.1f}", f"{one.log_likelihood:.1f}"]
        for one in selection.candidates
    )
    return [["terms kept", "BIC above the best", "log-likelihood"], *rows]


def fit_facts(result: Result) -> list[tuple[str, str]]:
    """What there is to say beside the estimates, as labels and values."""
    noises = gathered((column, _noise(level)) for column, level in result.noise.items())
    figures = {
        "residual sum of squares": brief(result.rss),
        "log-likelihood": rounded(result.log_likelihood, 1, 0.1),
        "AIC": rounded(result.aic, 1, 0.1),
        "BIC": rounded(result.bic, 1, 0.1),
        "equation residual": brief(result.equation_residual, ERROR_DIGITS),
    }
    return [
        *(
            (f"field {with_unit(name, result.provenance.model)}", _field(field))
            for name, field in result.fields.items()
        ),
        *((spread_name(name), _variation(name, result)) for name in result.variation),
        *([("dropped", ", ".join(result.selection.dropped) or "nothing")] if result.selection else []),
        *(("noise", f"{noise} in {columns}") for columns, noise in noises),
        *((label, figure) for label, figure in figures.items() if figure != MISSING),
    ]


def optima_table(result: Result) -> list[list[str]]:
    """Headings and then a row for each optimum, or nothing where the seeds found only one."""
    if len(result.optima) < 2:
        return []
    names = list(result.optima[0].parameters)
    return [
        ["optimum", *names, "log-likelihood", "seeds"],
        *(
            [
                str(rank),
                *(brief(optimum.parameters.get(name), 4) for name in names),
                rounded(optimum.log_likelihood, 1, 0.1),
                str(optimum.seeds),
            ]
            for rank, optimum in enumerate(result.optima, start=1)
        ),
    ]


def left_out(result: Result | Score) -> list[str]:
    """The notes that tell of lost rows, as against those that only say how a file was read."""
    return [note for note in result.notes if _LOSS.search(note)]


def brief_notes(result: Result | Score) -> list[str]:
    notes = list(dict.fromkeys([*left_out(result), *result.notes]))
    more = len(notes) - MOST_NOTES
    return notes[:MOST_NOTES] + ([f"... and {counted(more, 'more note')}: see `coeffit check`."] if more > 0 else [])


def how_it_ran(result: Result) -> str:
    ran = result.provenance
    seeds = max((len(found.seed_estimates) for found in result.estimates.values()), default=0) or ran.seeds
    return (
        f"{counted(result.readings, 'reading')}, {counted(seeds, 'seed')}, "
        f"{ran.network} network on {ran.device}, {brief(result.seconds, 2)} s"
    )


def options_to_repeat(result: Result) -> str:
    ran = result.provenance
    relaxed = f" --physics-weight {ran.physics_weight!r}" if ran.physics_weight else ""
    effort = f" --effort {ran.effort!r}" if ran.effort else ""
    profiles = " --profiles" if result.profiles else ""
    return f"--seed {ran.seed} --seeds {ran.seeds} --network {ran.network}{relaxed}{effort}{profiles}"
