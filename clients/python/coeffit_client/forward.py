"""Requests for forward solves and predictions, and trial data from their answers."""

import math
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import TYPE_CHECKING, Unpack

import numpy as np
from numpy.typing import ArrayLike

from coeffit_client.dataset.dataset import Dataset
from coeffit_client.dataset.dosing import is_sample
from coeffit_client.dataset.labels import has_labels
from coeffit_client.dataset.sheet import Sheet, setting_columns
from coeffit_client.errors import InputError
from coeffit_client.frames import Columns, stacked
from coeffit_client.model.load import load_model
from coeffit_client.model.overrides import override_model
from coeffit_client.model.resolve import resolve
from coeffit_client.model.schema import Model, spread_name
from coeffit_client.model.wording import suggestion
from coeffit_client.prepare import Data, Keywords, ModelSource, checked_options, read_inputs, read_tables
from coeffit_client.report.folder import load_result
from coeffit_client.requests import Options, SimulateRequest, require_noise_level, require_usable
from coeffit_client.result import Result, Simulation
from coeffit_client.tables.read import read_table
from coeffit_client.tables.table import Floats, Table, check_size
from coeffit_client.tables.times import written_per_unit

if TYPE_CHECKING:
    from pandas import DataFrame

Grid = Mapping[str, ArrayLike]
"""Each column's values. The points are all their combinations."""
# A fit whose readings are all at `inf` has no grid in time to take the number from.
FEWEST_TIMES = 21


def evenly(first: float, last: float, count: int) -> list[float]:
    """Rounded to fifteen digits, so that a tenth of the way from 0 to 3 is written as 0.3."""
    check_size("grid", count, 1)
    return [float(f"{value:.15g}") for value in np.linspace(first, last, count)]


def _grid_table(model: Model, grid: Grid, name: str) -> Table:
    known = [model.time.name, *sorted(filter(None, setting_columns(resolve(model)) - {model.time.name}))]
    for axis in grid:
        if axis not in known:
            raise InputError.at("grid", f"the model reads no coordinate or column `{axis}`. {suggestion(axis, known)}")
    try:
        axes = [np.ravel(np.asarray(values, dtype=np.float64)) for values in grid.values()]
    except (TypeError, ValueError) as error:
        raise InputError.at("grid", f"give each name a number or a list of numbers ({error})") from None
    check_size("grid", math.prod(map(len, axes)), len(axes))
    mesh = np.meshgrid(*axes, indexing="ij")
    return read_table({axis: values.ravel() for axis, values in zip(grid, mesh, strict=True)}, name=name)


def _in_plain_times(model: Model) -> Model:
    """A grid's times are numbers in the model's unit, however those of its data are written."""
    if model.time.format is None or model.time.column not in (None, model.time.name):
        return model
    return model.model_copy(update={"time": model.time.model_copy(update={"format": "number"})})


def simulate_request(
    model: ModelSource,
    points: "Data | None" = None,
    *,
    grid: Grid | None = None,
    inputs: "Data | None" = None,
    values: Mapping[str, float] | None = None,
    noise: float | None = None,
    fit: Result | None = None,
    individuals: int | None = None,
    **options: Unpack[Keywords],
) -> SimulateRequest:
    """`values` may name constants and inputs as well as parameters."""
    checked = checked_options(Options, options)
    require_noise_level(noise)
    loaded, given = load_model(model), dict(values or {})
    sought = {*loaded.parameters, *map(spread_name, loaded.varying)}
    parameters = {name: given.pop(name) for name in list(given) if name.partition("[")[0] in sought}
    for name, value in parameters.items():
        if not math.isfinite(value):
            raise InputError.at(f"values.{name}", f"is {value}; give a finite number")
    loaded = override_model(loaded, constants=given)
    if points is not None and not grid:
        tables = read_tables(points, loaded.read)
    elif points is None and grid:
        loaded = _in_plain_times(loaded)
        tables = (_grid_table(loaded, grid, "grid"),)
    else:
        raise InputError.at("points", "give either a table of points or a grid, such as --grid t=0:10:101")
    logs = read_inputs(inputs, loaded.read)
    return SimulateRequest(loaded, tables, parameters, fit, noise, checked, logs, individuals=individuals)


def _fitted_grids(model: Model, fit: Result, grid: Grid, until: float | None, has_logs: bool) -> list[Table]:
    """The fit's own grid, but for the axes in `grid`. One for each experiment, if their values or inputs differ."""
    time, tables = model.time.name, []
    is_shared = not (any("[" in name for name in fit.estimates) or (has_logs and len(fit.trajectories) > 1))
    for trajectory in fit.trajectories[: 1 if is_shared else None]:
        axes: dict[str, ArrayLike] = {name: np.unique(values) for name, values in trajectory.grid.items()}
        if time in axes:
            axes[time] = _fitted_times(model, np.unique(trajectory.grid[time]), until)
        # An experiment takes its name from its table's stem.
        tables.append(_grid_table(model, axes | dict(grid), "grid" if is_shared else f"{trajectory.experiment}.grid"))
    return tables


def _fitted_times(model: Model, times: Floats, until: float | None) -> list[float]:
    """Evenly spaced. Without `until`, a fit that reaches `inf` has it too."""
    finite = times[np.isfinite(times)]
    start = float(finite.min(initial=math.inf)) if model.time.start is None else model.time.start
    if until is None:
        return evenly(start, float(finite.max(initial=start)), len(finite)) + [math.inf] * (len(finite) < len(times))
    if not start < until < math.inf:
        raise InputError.at("until", f"is {until:g}; give a time after the start, {start:g}")
    return evenly(start, until, max(len(finite), FEWEST_TIMES))


def predict_request(
    fit: Result | str | PathLike[str],
    points: "Data | None" = None,
    *,
    grid: Grid | None = None,
    inputs: "Data | None" = None,
    until: float | None = None,
    values: Mapping[str, float] | None = None,
    initial: Mapping[str, float | str] | None = None,
    model: "ModelSource | None" = None,
    new_run: bool = False,
    individuals: int | None = None,
    **options: Unpack[Keywords],
) -> SimulateRequest:
    """Without `points`, the grid is the fit's own, but for the names in `grid` and an end at `until`."""
    result = fit if isinstance(fit, Result) else load_result(fit)
    require_usable(result)
    changed = override_model(result.provenance.model if model is None else load_model(model), initial=initial or {})
    time = changed.time.name
    axes = {time if name == changed.time.column else name: axis for name, axis in (grid or {}).items()}
    if until is not None and (points is not None or time in axes):
        raise InputError.at("until", "is not needed where the times are given; leave one of them out")
    if points is None:
        changed = _in_plain_times(changed)
        points, axes = _fitted_grids(changed, result, axes, until, inputs is not None), {}
    request = simulate_request(changed, points, grid=axes, inputs=inputs, values=values, fit=result, **options)
    return replace(request, new_run=new_run, individuals=individuals)


def trial_frame(request: SimulateRequest, simulation: Simulation) -> "DataFrame":
    """The table of points with the noisy readings beside them, under the names that a fit of the model looks for."""
    if len(request.tables) > 1:
        raise InputError.at("points", "trial data are made for one table at a time; give one")
    dataset = replace(request, individuals=None).bind()
    parts = {name: np.split(values, request.individuals or 1) for name, values in simulation.readings.items()}
    copies = (dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True))
    return stacked(_trial_columns(request, dataset, each, number) for number, each in enumerate(copies, start=1))


def _trial_columns(request: SimulateRequest, dataset: Dataset, drawn: Mapping[str, Floats], number: int) -> Columns:
    """`number` is that of the individual, where several were drawn."""
    model, (table,) = request.model, request.tables
    sheet = Sheet(table, dataset.system, [])
    rows = np.searchsorted(table.lines, np.concatenate([one.series[0].lines for one in dataset.experiments]))
    filled: dict[str, Floats] = {}
    if unlabelled := [name for one in dataset.system.observations for name, _ in one.labels if not sheet.match(name)]:
        raise InputError.at("points", f"trial data need a label in each row; add the column {unlabelled[0]}")
    for observation in dataset.system.observations:
        own = sheet.match(observation.source)
        # In a long table, the column's other rows may hold inputs.
        others = own.numbers if own and observation.rows else np.full(len(rows), np.nan)
        is_own = is_sample(sheet, dataset.system) & sheet.meets(observation.rows, f"observe.{observation.column}.rows")
        is_own = is_own & has_labels(sheet, observation.labels, np.arange(len(is_own)))
        readings = drawn[observation.column][np.argsort(rows)]
        filled[observation.source] = np.where(is_own, readings, filled.get(observation.source, others))
    replaced = [sheet.match(name) for name in filled]
    written = {column: (column.name, column.texts or column.numbers) for column in table.columns}
    if (name := model.time.column) and not sheet.match(name) and (clock := sheet.match(model.time.name)):
        # A fit converts the times under a name such as `Time [s]` to the model's unit.
        factor = written_per_unit(name, model.time)
        written[clock] = name, written[clock][1] if factor == 1 else factor * clock.numbers
    columns: Columns = [cells for column, cells in written.items() if column not in replaced]
    columns += filled.items()
    by = model.experiments.by if model.experiments else "individual"
    if request.individuals:
        names = np.repeat(
            [run.name for run in dataset.experiments], [len(run.series[0].lines) for run in dataset.experiments]
        )
        labels = [f"{name}#{number}" for name in names[np.argsort(rows)]] if sheet.match(by) else str(number)
        own = sheet.match(by)
        return [*(each for each in columns if not own or each[0] != own.name), (by, labels)]
    return [*columns, (by, "trial")] if model.experiments and not sheet.match(by) else columns
