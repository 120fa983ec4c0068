"""Functions on a grid of any dimension: fields, the states of a PDE, and departures from the equations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure, SubFigure

from coeffit_client.model.body import holds
from coeffit_client.model.resolve import resolve
from coeffit_client.model.schema import Model
from coeffit_client.report.plots.canvas import ALERT, FAINT, INK, draw_band, drawable, label, sheet
from coeffit_client.report.plots.curves import MOST_DOTS
from coeffit_client.report.traces import place, sample
from coeffit_client.result import FieldEstimate, Residuals, Result, Trajectory
from coeffit_client.tables.table import Floats

SNAPSHOTS = 4
MOST_SENSORS = 200
"""Beyond this their marks would hide the map."""
MOST_SLENDER = 8
OUTLINE_POINTS = 400


@dataclass(frozen=True, eq=False)
class _Surface:
    """Values at the points of a product grid, with the positions of the readings that they rest on."""

    name: str
    title: str
    grid: Mapping[str, Floats]
    values: Floats
    sensors: Mapping[str, Floats]
    model: Model
    colours: str = "viridis"
    is_signed: bool = False


def _sensors(result: Result, experiment: str | None) -> dict[str, Floats]:
    """The distinct positions of the readings, in one experiment or in all."""
    space = list(result.provenance.model.space)
    found = [
        np.column_stack([series.grid[name] for name in space])
        for series in result.residuals
        if _has_place(result, series) and experiment in (None, series.experiment)
    ]
    positions = np.unique(np.concatenate(found), axis=0) if found else np.empty((0, 0))
    return dict(zip(space, positions.T, strict=True)) if 0 < len(positions) <= MOST_SENSORS else {}


def _has_place(result: Result, series: Residuals) -> bool:
    model = result.provenance.model
    column = series.column.partition("[")[0]
    return bool(model.space) and all(each.has_place for each in resolve(model).observations if each.column == column)


def _grown(plane: Floats) -> Floats:
    """With values a little way into the holes, so that the colours reach their edges."""
    for _ in range(2):
        padded = np.pad(plane, 1, constant_values=np.nan)
        around = np.stack([padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]])
        plane = np.where(np.isnan(plane), np.nansum(around, 0) / np.isfinite(around).sum(0), plane)
    return plane


def _draw_body(axes: Axes, model: Model, names: tuple[str, str], held: Mapping[str, float]) -> None:
    """To scale, unless it is too slender to see so, and with its holes and contacts."""
    if not model.space.keys() >= set(names):
        return
    if 1 / MOST_SLENDER <= np.ptp(model.space[names[0]]) / np.ptp(model.space[names[1]]) <= MOST_SLENDER:
        axes.set_aspect("equal")
    system = resolve(model)
    for contact in (each for each in system.contacts if each.coordinate in names):
        (axes.axvline if contact.coordinate == names[0] else axes.axhline)(contact.place, color=INK, linewidth=0.8)
    if system.inside and model.space.keys() <= {*names, *held}:
        xs, ys = (np.linspace(*model.space[name], OUTLINE_POINTS) for name in names)
        points = {**{name: np.array(value) for name, value in held.items()}, names[0]: xs, names[1]: ys[:, None]}
        if not (is_inside := holds(system.inside, points)).all():
            axes.contourf(xs, ys, is_inside * 1.0, levels=[-1, 0.5], colors="white")
            axes.contour(xs, ys, is_inside * 1.0, levels=[0.5], colors=INK, linewidths=0.8)


def placed_residuals(result: Result) -> list[list[Residuals]]:
    """For each experiment, those that were read at places in two or three dimensions."""
    found: dict[str, list[Residuals]] = {}
    for series in result.residuals if len(result.provenance.model.space) > 1 else ():
        if len(series.observed) and _has_place(result, series):
            found.setdefault(series.experiment, []).append(series)
    return list(found.values())


def sensors_plot(result: Result) -> Figure:
    """In three dimensions, as seen along the last coordinate."""
    model = result.provenance.model
    across, up, *_ = model.space
    figure, places = sheet(placed_residuals(result), height=3.3, across=2)
    for found, where in places:
        points = np.concatenate([np.column_stack([series.grid[name] for name in model.space]) for series in found])
        positions, sensor = np.unique(points, axis=0, return_inverse=True)
        residuals = np.nan_to_num(drawable(np.concatenate([series.standardised for series in found])))
        scores = np.bincount(sensor.ravel(), residuals) / np.sqrt(np.bincount(sensor.ravel()))
        shown = np.argsort(np.abs(scores))[sample(range(len(scores)), MOST_DOTS // len(places))]
        axes = figure.add_subplot(
            where, xlabel=label(across), ylabel=label(up), xlim=model.space[across], ylim=model.space[up]
        )
        axes.set(title=label(found[0].experiment if len(places) > 1 else ""), facecolor="#eef1f4")
        _draw_body(axes, model, (across, up), {})
        limit = max(3.0, float(np.abs(scores).max()))
        size = float(np.clip(4000 / len(shown), 3, 90))
        x, y = positions[shown, :2].T
        marks = axes.scatter(x, y, size, scores[shown], cmap="RdBu_r", vmin=-limit, vmax=limit, clip_on=False, zorder=3)
        marks.set(edgecolor=INK, linewidth=0.5 * (len(shown) <= MOST_SENSORS))
        figure.colorbar(marks, ax=axes, label="mean residual, in standard errors", pad=0.02, panchor=False)
    return figure


def _cuts(grid: Mapping[str, Floats], time: str) -> list[dict[str, float]]:
    """Where to hold the other coordinates so that two are left: the first at a few values, any second midway."""
    held = sorted(grid, key=lambda name: (name != time, -list(grid).index(name)))[: max(len(grid) - 2, 0)]
    if not held:
        return [{}]
    midway = {name: float(np.quantile(np.unique(grid[name]), 0.5, method="lower")) for name in held[1:]}
    return [{held[0]: step, **midway} for step in sample(np.unique(grid[held[0]]).tolist(), SNAPSHOTS)]


def _draw_plane(axes: Axes, surface: _Surface, cut: Mapping[str, float]) -> QuadMesh:
    inside = np.ones(len(surface.values), dtype=bool)
    for name, value in cut.items():
        inside &= surface.grid[name] == value
    across, up = (name for name in surface.grid if name not in cut)
    xs, columns = np.unique(surface.grid[across][inside], return_inverse=True)
    ys, rows = np.unique(surface.grid[up][inside], return_inverse=True)
    plane = np.full((len(ys), len(xs)), np.nan)
    plane[rows, columns] = drawable(surface.values[inside])
    finite = surface.values[np.isfinite(drawable(surface.values))]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    if surface.is_signed:
        low, high = -max(-low, high), max(-low, high)
    if surface.model.inside:
        plane = _grown(plane)
    mesh = axes.pcolormesh(xs, ys, plane, shading="gouraud", cmap=surface.colours, vmin=low, vmax=high)
    _draw_body(axes, surface.model, (across, up), cut)
    marks: dict[str, Any] = {
        "color": "white",
        "markeredgecolor": INK,
        "markeredgewidth": 0.6,
        "markersize": 4,
        "clip_on": False,
    }
    if across in surface.sensors and up in surface.sensors and len(surface.sensors) == 2:
        axes.plot(surface.sensors[across], surface.sensors[up], "o", **marks)
    elif list(surface.sensors) == [up]:
        axes.plot(np.full_like(surface.sensors[up], xs[0]), surface.sensors[up], ">", **marks)
    axes.set(xlabel=label(across), ylabel=label(up), title=label(", ".join(filter(None, (surface.title, place(cut))))))
    return mesh


def _draw_surface(figure: SubFigure, surface: _Surface, time: str) -> None:
    if len(surface.grid) == 1:
        ((axis, along),) = surface.grid.items()
        axes = figure.add_subplot(xlabel=label(axis), ylabel=label(surface.name), title=label(surface.title))
        axes.plot(along, drawable(surface.values), color=ALERT, linewidth=1.2)
        axes.axhline(0, color=FAINT, linewidth=0.8)
        return
    cuts = _cuts(surface.grid, time)
    panels = figure.subplots(1, len(cuts), squeeze=False)[0]
    meshes = [_draw_plane(axes, surface, cut) for axes, cut in zip(panels, cuts, strict=True)]
    for axes in panels[1:]:
        axes.set(ylabel="", yticklabels=[])
    figure.colorbar(meshes[0], ax=panels, label=label(surface.name), pad=0.02, panchor=False)


def _surfaces_plot(surfaces: list[_Surface], time: str) -> Figure:
    dimensions = len(surfaces[0].grid)
    figure, places = sheet(surfaces, height=2.0 if dimensions > 2 else 2.7, across=1 if dimensions > 2 else 2)
    for surface, where in places:
        _draw_surface(figure.add_subfigure(where), surface, time)
    return figure


def _title(result: Result, trajectory: Trajectory) -> str:
    return trajectory.experiment if len(result.trajectories) > 1 else ""


def map_plot(result: Result) -> Figure:
    surfaces = [
        _Surface(
            state,
            _title(result, one),
            one.grid,
            band.estimate,
            _sensors(result, one.experiment),
            result.provenance.model,
        )
        for one in result.trajectories
        for state, band in one.states.items()
        if state not in result.provenance.model.lumped
    ]
    return _surfaces_plot(surfaces, result.provenance.model.time.name)


def departure_plot(result: Result) -> Figure:
    surfaces = [
        _Surface(
            f"equation of {state}, % off",
            _title(result, one),
            one.grid,
            100 * share,
            {},
            result.provenance.model,
            "RdBu_r",
            True,
        )
        for one in result.trajectories
        for state, share in one.equation_residual.items()
    ]
    return _surfaces_plot(surfaces, result.provenance.model.time.name)


def _draw_curve(axes: Axes, name: str, field: FieldEstimate, sensors: Mapping[str, Floats]) -> None:
    ((axis, along),) = field.grid.items()
    draw_band(axes, along, field)
    if axis in sensors:
        at_foot = np.full_like(sensors[axis], 0.02)
        axes.plot(sensors[axis], at_foot, "^", color=INK, transform=axes.get_xaxis_transform(), label="sensors")
    axes.set(xlabel=label(axis), ylabel=label(name))
    axes.legend()


def fields_plot(result: Result) -> Figure:
    """A field of one variable with its band. A field of more as a map, beside a map of its band's half-width."""
    sensors = _sensors(result, None)
    panels: list[_Surface | tuple[str, FieldEstimate]] = []
    for name, field in result.fields.items():
        if len(field.grid) == 1:
            panels.append((name, field))
        else:
            half_width = (field.upper - field.lower) / 2
            panels.append(_Surface(name, "", field.grid, field.estimate, sensors, result.provenance.model))
            panels.append(
                _Surface(
                    f"± 95% band of {name}", "", field.grid, half_width, sensors, result.provenance.model, "magma_r"
                )
            )
    is_sliced = any(len(field.grid) > 2 for field in result.fields.values())
    figure, places = sheet(panels, height=2.4 if is_sliced or len(panels) == 1 else 3.3, across=1 if is_sliced else 2)
    for panel, where in places:
        if isinstance(panel, _Surface):
            _draw_surface(figure.add_subfigure(where), panel, result.provenance.model.time.name)
        else:
            _draw_curve(figure.add_subfigure(where).add_subplot(), *panel, sensors)
    return figure
