"""The warning that a field has more detail than it holds: what was seen, and what to try next."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.ndimage import median_filter

from coeffit.inference.fields.proposal import Finding, most_weights
from coeffit.inference.fields.sharpness import sharp_places
from coeffit.inference.information import fisher_information
from coeffit.inference.wording import listed
from coeffit.model.field import Field
from coeffit.model.tanh_layer import TanhLayer
from coeffit.multistart.outcome import Outcome
from coeffit.objective.residuals import FitResiduals
from coeffit.problem.problem import Problem
from coeffit_client.result import FitWarning

# A periodogram's peak is compared with the median of so many neighbours. Chance exceeds the limit at about this level.
NEIGHBOURS, CYCLE_LEVEL = 101, 1e-6
# A field cannot follow cycles with fewer weights than this in each.
WEIGHTS_PER_CYCLE = 3
FEWER = "Fit a shorter stretch or fewer experiments, or write what repeats as a formula with parameters."


def unresolved(outcome: Outcome, finding: Finding) -> Iterator[FitWarning]:
    problem, fields, proposal = outcome.problem, outcome.problem.unknowns.fields, finding.proposal
    if proposal and proposal.capped:
        yield too_detailed(problem, proposal.capped)
    elif proposal:
        yield unfinished(problem, "With more weights, the fit did not settle.")
    elif sharp := sharp_places(finding.best, finding.trials):
        yield from (_sharp(fields[name], places) for name, places in sharp.items())
    elif (period := _cycle(outcome.residuals)) and (slow := _slower_than(problem, period)):
        yield _smoothed(f"The residuals have a cycle of period {period:.3g}, too fast for {listed(slow)}. {FEWER}")
    elif (detailed := [name for name, field in fields.items() if _is_detailed(field)]) and _has_pattern(outcome):
        yield _smoothed(
            f"The readings show much detail in {listed(detailed)}, and the pattern that is left in the residuals may "
            "be more of it. Read more densely, or write what repeats as a formula with parameters."
        )


def too_detailed(problem: Problem, names: Sequence[str]) -> FitWarning:
    held = listed([f"{name} ({len(problem.unknowns.fields[name].basis)} weights)" for name in names])
    return _smoothed(f"The readings show more detail than fits in {held}. {FEWER}")


def unfinished(problem: Problem, reason: str) -> FitWarning:
    return _warning(
        f"{listed(list(problem.unknowns.fields))} may have more detail than is shown, so the bands and the other "
        f"estimates may be wrong. {reason} Try closer guesses, or a formula with parameters for the sharpest part."
    )


def _smoothed(seen: str) -> FitWarning:
    return _warning(
        f"{seen} What a field cannot follow is smoothed away, so its band and the other estimates may be wrong even if "
        "the model is right."
    )


def _sharp(field: Field, scaled: np.ndarray) -> FitWarning:
    (argument,) = field.domain
    places = listed([f"{place:.4g}" for place in field.places(argument, scaled)])
    return _warning(
        f"{field.name} has a step or a pulse near {argument} = {places} that may be sharper than the readings can "
        "show. There it comes out rounded, and its band may not hold: the size of a step or the area of a pulse is "
        "known, but not its shape. Read more densely there, or write that part as a formula with parameters."
        " If it is level between its jumps, give it `shape: steps`."
    )


def _warning(message: str) -> FitWarning:
    return FitWarning(code="unresolved_field", message=message)


def _is_detailed(field: Field) -> bool:
    return len(field.basis) >= 2 * len(TanhLayer.first(len(field.domain)))


def _has_pattern(outcome: Outcome) -> bool:
    (fisher,), _ = fisher_information(outcome.best.alone.solver_state, [outcome.problem])
    return outcome.residuals.is_serial(fisher.influence)


def _slower_than(problem: Problem, period: float) -> list[str]:
    """The fields of time that could not follow such a cycle with all the weights that they may have."""
    time = problem.system.time
    return [
        name
        for name, field in problem.unknowns.fields.items()
        if time in field.domain
        and (WEIGHTS_PER_CYCLE * np.ptp(field.domain[time]) / period) ** len(field.domain)
        > most_weights(problem, field)
    ]


def _cycle(residuals: FitResiduals) -> float | None:
    """The period of a line in the spectrum of the longest record's residuals, taken at even times."""
    longest = residuals.arrangement.order[
        residuals.arrangement.record == np.bincount(residuals.arrangement.record).argmax()
    ]
    times = residuals.clock[longest]
    if len(times) < 2 * NEIGHBOURS or not np.ptp(times):
        return None
    even = np.interp(np.linspace(times[0], times[-1], len(times)), times, residuals.scores[longest])
    power = np.abs(np.fft.rfft(even * np.hanning(len(even)))) ** 2
    # White noise's ordinates are exponential, so the chance of one over r times their median is 2^-r.
    ratios = np.nan_to_num(power / median_filter(power, NEIGHBOURS, mode="mirror"))[NEIGHBOURS // 2 :]
    peak = int(ratios.argmax())
    return (
        float(np.ptp(times) / (peak + NEIGHBOURS // 2)) if ratios[peak] > np.log2(len(ratios) / CYCLE_LEVEL) else None
    )


def no_range(states: list[str]) -> str:
    names = listed(states)
    return f"The fit leaves {names} level, so the readings show nothing of a field of it. Make that a parameter."
