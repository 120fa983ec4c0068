"""Functions on a grid of any dimension: fields, the states of a PDE, and departures from the equations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure, SubFigure

from coeffit_client.report.plots.canvas import ALERT, FAINT, INK, draw_band, drawable, label, sheet
from coeffit_client.report.traces import place, sample
from coeffit_client.result import FieldEstimate, Result, Trajectory
from coeffit_client.tables.table import Floats

SNAPSHOTS = 4
MOST_SENSORS = 200
"""Beyond this their marks would hide the map."""


@dataclass(frozen=True, eq=False)
class _Surface:
    """Values at the points of a product grid, with the positions of the readings that they rest on."""

    name: str
    title: str
    grid: Mapping[str, Floats]
    values: Floats
    sensors: Mapping[str, Floats]
    colours: str = "viridis"
    is_signed: bool = False


def _sensors(result: Result, experiment: str | None) -> dict[str, Floats]:
    """The distinct positions of the readings, in one experiment or in all."""
    space = list(result.provenance.model.space)
    found = [
        np.column_stack([series.grid[name] for name in space])
        for series in result.residuals
        if space and experiment in (None, series.experiment)
    ]
    positions = np.unique(np.concatenate(found), axis=0) if found else np.empty((0, 0))
    return dict(zip(space, positions.T, strict=True)) if 0 < len(positions) <= MOST_SENSORS else {}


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
    mesh = axes.pcolormesh(xs, ys, plane, shading="gouraud", cmap=surface.colours, vmin=low, vmax=high)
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
    figure.colorbar(meshes[0], ax=panels, label=label(surface.name), pad=0.02)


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
        _Surface(state, _title(result, one), one.grid, band.estimate, _sensors(result, one.experiment))
        for one in result.trajectories
        for state, band in one.states.items()
    ]
    return _surfaces_plot(surfaces, result.provenance.model.time.name)


def departure_plot(result: Result) -> Figure:
    surfaces = [
        _Surface(f"equation of {state}, % off", _title(result, one), one.grid, 100 * share, {}, "RdBu_r", True)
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
            panels.append(_Surface(name, "", field.grid, field.estimate, sensors))
            panels.append(_Surface(f"± 95% band of {name}", "", field.grid, half_width, sensors, "magma_r"))
    is_sliced = any(len(field.grid) > 2 for field in result.fields.values())
    figure, places = sheet(panels, height=2.4 if is_sliced or len(panels) == 1 else 3.3, across=1 if is_sliced else 2)
    for panel, where in places:
        if isinstance(panel, _Surface):
            _draw_surface(figure.add_subfigure(where), panel, result.provenance.model.time.name)
        else:
            _draw_curve(figure.add_subfigure(where).add_subplot(), *panel, sensors)
    return figure
