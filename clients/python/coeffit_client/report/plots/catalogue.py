"""The plots of a fit: what each shows, and which results have one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import cast

from matplotlib.figure import Figure

from coeffit_client.comparison import Comparison
from coeffit_client.design import Design
from coeffit_client.report.plots import curves, estimates, maps, scores, studies
from coeffit_client.report.plots.canvas import house_style, label, png
from coeffit_client.report.wording import with_unit
from coeffit_client.result import Result, Selection, Simulation
from coeffit_client.score import Score


@dataclass(frozen=True)
class Plot:
    name: str
    heading: str
    caption: str
    applies: Callable[[Result], bool]
    draw: Callable[[Result], Figure]


def _dimensions(result: Result) -> int:
    return len(result.trajectories[0].grid) if result.trajectories else 0


def _has_unseen_state(result: Result) -> bool:
    model = result.provenance.model
    seen = {
        model.observe[series.column].of if series.column in model.observe else series.column
        for series in result.residuals
    }
    return _dimensions(result) == 1 and (bool(model.space) or not seen >= set(model.states))


def _departs(result: Result) -> bool:
    is_in_question = result.provenance.physics_weight is not None or result.verdict == "failed"
    return is_in_question and any(trajectory.equation_residual for trajectory in result.trajectories)


PLOTS = (
    Plot(
        "fit",
        "Data, fit and residuals",
        "Residuals are in units of the noise. They should scatter without pattern, 19 in 20 of them inside the grey.",
        lambda result: any(len(series.observed) for series in result.residuals),
        curves.fit_plot,
    ),
    Plot(
        "fields",
        "Unknown functions",
        "The 95% band holds point by point, and widens where the readings say little.",
        lambda result: bool(result.fields),
        maps.fields_plot,
    ),
    Plot(
        "individuals",
        "Individuals",
        "Each experiment's own value with its error bar, the typical value, and the range of 95% of the population.",
        lambda result: bool(result.individuals),
        studies.individuals_plot,
    ),
    Plot(
        "selection",
        "The choice of terms",
        "Terms enter as the penalty falls, and the grey ones were dropped. Each set was then refitted without it.",
        lambda result: result.selection is not None,
        lambda result: studies.selection_plot(cast(Selection, result.selection)),
    ),
    Plot(
        "states",
        "States",
        "Every state with its 95% band, whether it was measured or not.",
        _has_unseen_state,
        lambda result: curves.curves_plot(result.trajectories, lambda one: one.states),
    ),
    Plot(
        "map",
        "The solution",
        "The fitted states over the whole domain. White marks are sensors.",
        lambda result: _dimensions(result) > 1,
        maps.map_plot,
    ),
    Plot(
        "sensors",
        "Residuals by sensor",
        "Each sensor's mean residual, in standard errors of that mean. A patch of one colour shows where the model is "
        "wrong, and a lone dark sensor may be misplaced or miscalibrated.",
        lambda result: bool(maps.placed_residuals(result)),
        maps.sensors_plot,
    ),
    Plot(
        "departure",
        "Departure from the equations",
        "How far each equation is from holding along the fitted curve, as a share of its typical size.",
        _departs,
        maps.departure_plot,
    ),
    Plot(
        "seeds",
        "Seeds",
        "Each seed starts the optimiser somewhere else. Those that found the best fit lie on the line.",
        lambda result: any(found.seed_estimates for found in result.estimates.values()),
        estimates.seeds_plot,
    ),
    Plot(
        "starts",
        "Starts",
        "Where each start ended, best first. A level run is one optimum, reached again and again. "
        "The longer the lowest run, the less likely it is that a better optimum was missed.",
        lambda result: result.search is not None and any(s.log_likelihood is not None for s in result.search.stops),
        estimates.starts_plot,
    ),
    Plot(
        "correlations",
        "Correlations",
        "Near 1 or −1, a change in one estimate can be made up for by a change in the other.",
        lambda result: len(result.correlation) > 1,
        estimates.correlations_plot,
    ),
    Plot(
        "profiles",
        "Profile likelihoods",
        "How much worse the fit gets with one parameter held and the rest refitted. "
        "The 95% interval is where the curve lies below the dashed line.",
        lambda result: bool(result.profiles),
        estimates.profiles_plot,
    ),
)


def _drawn(plot: Plot, result: Result) -> Figure:
    """The plot, with units on its axes. A time with no unit goes by its name in the data."""
    figure = plot.draw(result)
    model = result.provenance.model
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        name = axis.get_label_text()
        is_bare_time = name == model.time.name and not model.unit_of(name)
        axis.set_label_text(label(model.time.column or name if is_bare_time else with_unit(name, model)))
    for axes in figure.axes if plot.name == "fit" else ():
        column = axes.get_title("left").partition(", ")[0]
        if model.unit_of(column) and not axes.get_ylabel():
            axes.set_ylabel(label(model.unit_of(column) or ""))
    return figure


def plots(outcome: Result | Simulation | Score | Comparison | Design) -> dict[str, Figure]:
    """The plots of a fit, or the one of any other answer, by name, as matplotlib figures."""
    with house_style():
        if isinstance(outcome, Result):
            return {plot.name: _drawn(plot, outcome) for plot in PLOTS if plot.applies(outcome)}
        if isinstance(outcome, Comparison):
            return {"comparison": studies.comparison_plot(outcome)} if outcome.best else {}
        if isinstance(outcome, Design):
            return {"design": studies.design_plot(outcome)} if outcome.picks else {}
        if isinstance(outcome, Score):
            return {"score": scores.score_plot(outcome)} if outcome.residuals else {}
        return (
            {"curves": curves.curves_plot(outcome.trajectories, lambda one: one.curves)} if outcome.trajectories else {}
        )


def pictures(result: Result, names: Collection[str] | None = None) -> dict[Plot, bytes]:
    """The plots that `result` has, or those of them in `names`, as PNG."""
    chosen = [plot for plot in PLOTS if (names is None or plot.name in names) and plot.applies(result)]
    with house_style():
        return {plot: png(_drawn(plot, result)) for plot in chosen}
