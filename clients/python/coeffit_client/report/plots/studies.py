"""The plots of a comparison, a selection, a population and a design."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from coeffit_client.comparison import Comparison
from coeffit_client.design import Design
from coeffit_client.report.plots.canvas import ALERT, FAINT, FIT, INK, Sheet, drawable, label, sheet
from coeffit_client.report.plots.curves import MOST_DOTS
from coeffit_client.report.rounding import brief
from coeffit_client.report.traces import sample
from coeffit_client.result import Result, Selection

MOST_TICKS = 30


def comparison_plot(comparison: Comparison) -> Figure:
    """A row for each column of readings, and the models side by side."""
    models = {name: one for name, one in comparison.models.items() if one.residuals}
    panels = [
        (row, name, column)
        for name, one in models.items()
        for row, column in enumerate(dict.fromkeys(series.column for series in one.residuals))
    ]
    figure, places = sheet(sorted(panels, key=lambda panel: panel[0]), across=min(len(models), 3))
    first: dict[int, Axes] = {}
    for (row, name, column), place in places:
        found = [series for series in models[name].residuals if series.column == column]
        coordinate = next(iter(found[0].grid))
        along = drawable(np.concatenate([series.grid[coordinate] for series in found]))
        errors = drawable(np.concatenate([series.observed - series.fitted for series in found]))
        shown = sample(range(len(along)), MOST_DOTS // len(places))
        axes = figure.add_subplot(place, sharey=first.get(row))
        first.setdefault(row, axes)
        axes.axhline(0, color=FAINT, linewidth=0.8)
        size = float(np.clip(45 / np.sqrt(len(shown)), 1, 4))
        axes.plot(along[shown], errors[shown], "o", color=FIT if name == comparison.best else INK, ms=size, mew=0)
        title = f"{label(name)}, weight {models[name].weight:.2f}"
        axes.set(title=title, xlabel=label(coordinate), ylabel=label(f"{column}, less the fit"))
    return figure


def selection_plot(selection: Selection) -> Figure:
    figure = Sheet(3.6)
    path, ranking = figure.subplots(1, 2)
    penalties = [point.penalty for point in selection.path]
    for name in (*selection.dropped, *selection.kept):
        values = np.array([point.estimates[name] for point in selection.path])
        shares = values / (np.abs(values).max() or 1)
        if name in selection.kept:
            path.plot(penalties, shares, linewidth=1.6, label=label(name))
        else:
            path.plot(penalties, shares, color=FAINT, linewidth=0.8)
    path.set(xscale="log", xlabel="L1 penalty, over the largest", ylabel="estimate, over its largest")
    path.invert_xaxis()
    path.xaxis.set_major_formatter(lambda value, _: brief(value))
    if selection.kept:
        figure.legend(loc="outside lower center", ncols=min(len(selection.kept), 10))
    gaps = [one.bic - selection.candidates[0].bic for one in selection.candidates]
    ranking.plot(gaps, range(len(gaps)), "o", color=FIT)
    ranking.set_yticks(range(len(gaps)), [label(", ".join(one.kept) or "none") for one in selection.candidates])
    ranking.set_xscale("symlog", linthresh=10)
    ranking.set(xlabel="BIC above the best", xlim=(-0.2, 1.5 * max(*gaps, 10)))
    ranking.invert_yaxis()
    ranking.xaxis.set_major_formatter(lambda value, _: brief(value))
    return figure


def individuals_plot(result: Result) -> Figure:
    figure, places = sheet(list(result.variation))
    for name, place in places:
        prefix = f"{name}["
        own = [(key[len(prefix) : -1], one) for key, one in result.individuals.items() if key.startswith(prefix)]
        own.sort(key=lambda pair: pair[1].estimate)
        values, errors = np.array([(one.estimate, one.stderr) for _, one in own]).T
        typical = result.parameters[name].estimate or 0.0
        reach = 1.96 * np.array([-1, 1]) * (result.variation[name].estimate or 0.0)
        is_log = result.provenance.model.varying[name] == "lognormal"
        axes = figure.add_subplot(place, xlabel="experiment", ylabel=label(name))
        axes.axhspan(*(typical * np.exp(reach) if is_log else typical + reach), color=FIT, alpha=0.15, linewidth=0)
        axes.axhline(typical, color=FIT, linewidth=1.2)
        axes.errorbar(range(len(own)), values, errors, fmt="o", color=INK, markersize=3, elinewidth=0.7)
        ticks = range(len(own) * (len(own) <= MOST_TICKS))
        axes.set_xticks(ticks, [label(own[index][0]) for index in ticks], rotation=90)
    return figure


def design_plot(design: Design) -> Figure:
    """Along the first coordinate that varies among the candidates, and over the last too if there are more."""
    varying = [name for name, values in design.candidates.items() if values.min() < values.max()]
    varying = varying or list(design.candidates)[:1]
    placed = [name for name in varying if name in design.picks[0]]
    across, *others = placed if len(placed) > 1 else varying
    figure, places = sheet(list(design.sensitivities.items()))
    along = drawable(design.candidates[across])

    def picked(name: str) -> np.ndarray:
        return drawable([float(pick[name]) for pick in design.picks])

    for (name, values), place in places:
        axes = figure.add_subplot(place, title=label(name), xlabel=label(across))
        order = np.argsort(np.abs(values) if others else along, kind="stable")
        shown = order[sample(range(len(order)), MOST_DOTS // len(places))]
        if others:
            up = others[-1]
            marks = axes.scatter(along[shown], design.candidates[up][shown], 16, np.abs(values[shown]), marker="s")
            figure.colorbar(marks, ax=axes, pad=0.02)
            axes.set_ylabel(label(up))
            if across in placed:
                axes.plot(picked(across), picked(up), "o", color=ALERT, mec="white", clip_on=False)
            for height in picked(up) if placed == [up] else ():
                axes.axhline(height, color=ALERT, linewidth=1.2)
        else:
            is_curve = len(np.unique(along)) == len(along)
            axes.plot(along[shown], drawable(values[shown]), "-" if is_curve else ".", color=FIT, linewidth=1.4)
            for position in picked(across) if placed else ():
                axes.axvline(position, color=ALERT, linewidth=1)
    return figure
