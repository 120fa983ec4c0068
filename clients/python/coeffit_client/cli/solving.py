"""`simulate` and `predict`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from coeffit_client.cli.fitting import saved_fit
from coeffit_client.cli.options import (
    AsJson,
    Changes,
    Inputs,
    Method,
    ModelName,
    NewRun,
    Overwrite,
    Place,
    SavedFit,
    Verbose,
    number,
    pairs,
)
from coeffit_client.cli.status import exit_for
from coeffit_client.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from coeffit_client.requests import SimulateRequest

Points = Annotated[
    list[Path] | None,
    typer.Argument(metavar="POINTS", help="Tables of times and places, with any inputs and doses."),
]
Axes = Annotated[
    list[str] | None,
    typer.Option("--grid", metavar="NAME=FROM:TO:COUNT", help="In place of POINTS. NAME=A,B,C lists the values."),
]
Individuals = Annotated[int | None, typer.Option(metavar="N", help="Draw so many new individuals from the population.")]


@dataclass(frozen=True)
class Outputs:
    as_json: AsJson = False
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the CSV here, and not to stdout.")] = None
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a plot of the curves, as PNG.")] = None
    overwrite: Overwrite = False
    verbose: Verbose = False

    def check(self, *inputs: str | Path) -> None:
        from coeffit_client.report.destination import Destination

        if self.plot and self.plot.suffix.lower() != ".png":
            raise InputError.at("--plot", f"writes a PNG file; name it {self.plot.stem}.png")
        if self.plot and self.out and self.plot.resolve() == self.out.resolve():
            raise InputError.at("--plot", "is the same file as --out; give each its own")
        for path in filter(None, (self.out, self.plot)):
            Destination(path.parent, self.overwrite).check([path.name], map(Path, inputs))

    def write(self, path: Path, content: bytes) -> None:
        from coeffit_client.report.destination import Destination

        Destination(path.parent, self.overwrite).write(path.name, content)


def _axis(text: str) -> "ArrayLike":
    from coeffit_client.forward import evenly

    if ":" not in text:
        return [math.inf if value.strip().lower() == "inf" else number(value) for value in text.split(",")]
    first, last, count = text.split(":")
    if int(count) < 2:
        raise ValueError(text)
    return evenly(number(first), number(last), int(count))


def grid_of(axes: Axes) -> "dict[str, ArrayLike]":
    return pairs("--grid", axes, _axis, "t=0:10:101 for 101 times, or x=0.2,0.5")


def _solve(request: "SimulateRequest", outputs: Outputs, place: Place) -> NoReturn:
    from coeffit_client.cli.output import emit, logged, tell
    from coeffit_client.cli.views import simulation_view
    from coeffit_client.forward import trial_frame
    from coeffit_client.report.files import csv_bytes, csv_text

    with place.backend() as backend, logged(outputs.verbose):
        simulation = backend.run_simulation(request)
    tell(simulation_view(simulation))
    if outputs.as_json:
        emit(simulation.model_dump_json())
    if simulation.verdict != "failed":
        if request.noise is None:
            frame = simulation.trajectories_frame(bands=request.fit is not None)
        else:
            frame = trial_frame(request, simulation)
        if outputs.out:
            outputs.write(outputs.out, csv_bytes(frame))
        elif not outputs.as_json:
            emit(csv_text(frame))
        if outputs.plot:
            from coeffit_client.report.plots.canvas import png
            from coeffit_client.report.plots.catalogue import plots

            outputs.write(outputs.plot, png(plots(simulation)["curves"]))
    exit_for(simulation.verdict)


def simulate(
    model: ModelName,
    points: Points = None,
    *,
    axes: Axes = None,
    inputs: Inputs = None,
    noise: Annotated[
        float | None, typer.Option(metavar="SD", help="Write trial data with this much noise, for `fit` to read.")
    ] = None,
    individuals: Individuals = None,
    outputs: Outputs,
    changes: Changes,
    method: Method,
    place: Place,
) -> None:
    """Solve a model whose parameters are given with --set."""
    from coeffit_client.forward import simulate_request
    from coeffit_client.model.load import load_model, naming_lines

    with naming_lines(model):
        changed = changes.apply(load_model(model), constants={})
        request = simulate_request(
            changed,
            points or None,
            grid=grid_of(axes),
            inputs=inputs or None,
            values=changes.numbers(),
            noise=noise,
            individuals=individuals,
            **method.keywords(),
        )
        outputs.check(model, *points or (), *inputs or ())
        _solve(request, outputs, place)


def predict(
    fit: SavedFit,
    points: Points = None,
    *,
    axes: Axes = None,
    inputs: Inputs = None,
    until: Annotated[float | None, typer.Option(metavar="TIME", help="Run on from the fit's start to here.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="A changed model, with other events for example.")
    ] = None,
    new_run: NewRun = False,
    individuals: Individuals = None,
    outputs: Outputs,
    changes: Changes,
    method: Method,
    place: Place,
) -> None:
    """Run a finished fit under new conditions, with 95% bands."""
    from coeffit_client.forward import predict_request
    from coeffit_client.model.load import load_model
    from coeffit_client.report.contents import RESULT

    result = saved_fit(fit, place)
    changed = changes.apply(load_model(model or result.provenance.model), constants={})
    request = predict_request(
        result,
        points or None,
        grid=grid_of(axes),
        inputs=inputs or None,
        until=until,
        values=changes.numbers(),
        model=changed,
        new_run=new_run,
        individuals=individuals,
        **method.keywords(),
    )
    outputs.check(fit, Path(fit, RESULT), model or fit, *points or (), *inputs or ())
    _solve(request, outputs, place)
