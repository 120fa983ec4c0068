"""Where work runs. A subclass runs requests, here or on a server; the calls that users make are built on that."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from typing import TYPE_CHECKING, Unpack

from coeffit_client.batch.run import run_batch
from coeffit_client.batch.tasks import Runner
from coeffit_client.comparing import Several, by_name, comparison_requests, naming
from coeffit_client.comparison import Comparison, rank
from coeffit_client.design import Design
from coeffit_client.designing import design_request
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.forward import Grid, predict_request, simulate_request, trial_frame
from coeffit_client.prepare import Data, FitKeywords, Keywords, Labels, ModelSource, fit_request
from coeffit_client.requests import DesignRequest, FitRequest, OnProgress, ScoreRequest, SimulateRequest
from coeffit_client.result import Result, Simulation
from coeffit_client.score import Score
from coeffit_client.scoring import Predictor, refit_request, score_request, with_refitted

if TYPE_CHECKING:
    from pandas import DataFrame


class Backend(ABC):
    @abstractmethod
    def run_fit(self, request: FitRequest, on_progress: OnProgress = None) -> Result: ...

    @abstractmethod
    def run_fits(self, requests: Sequence[FitRequest]) -> Iterator[tuple[int, Result | CoeffitError]]:
        """Each request's index with its result, or with the error that it alone met, in any order."""

    @abstractmethod
    def batch_runner(self) -> AbstractContextManager[Runner]: ...

    @abstractmethod
    def run_simulation(self, request: SimulateRequest) -> Simulation: ...

    @abstractmethod
    def run_score(self, request: ScoreRequest) -> Score: ...

    @abstractmethod
    def run_design(self, request: DesignRequest) -> Design: ...

    def fit(
        self,
        model: ModelSource,
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        on_progress: OnProgress = None,
        **options: Unpack[FitKeywords],
    ) -> Result:
        """Fit `model` to `data`. Several tables, in a list or by name in a dict, are the experiments of one fit.

        Without `data`, `model` is the YAML file of a PEtab problem.
        """
        return self.run_fit(fit_request(model, data, inputs=inputs, labels=labels, **options), on_progress)

    def select(
        self,
        model: ModelSource,
        data: Data,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        on_progress: OnProgress = None,
        **options: Unpack[FitKeywords],
    ) -> Result:
        """Choose which `optional` parameters to keep. The result is the chosen model's, with its `selection`."""
        options["select"] = True
        return self.fit(model, data, inputs=inputs, labels=labels, on_progress=on_progress, **options)

    def compare(
        self,
        models: "Several[ModelSource | Result]",
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        labels: Labels = (),
        **options: Unpack[FitKeywords],
    ) -> Comparison:
        """Fit each model to `data`, and rank them. Any may be a finished fit of the same readings."""
        named = by_name(models)
        fits = {name: each for name, each in named.items() if isinstance(each, Result)}
        if unfitted := {name: each for name, each in named.items() if not isinstance(each, Result)}:
            if data is None:
                raise InputError.at("data", "there is none; give the readings that the models are to be fitted to")
            requests = comparison_requests(unfitted, data, inputs=inputs, labels=labels, **options)
            outcomes = dict(self.run_fits(list(requests.values())))
            for index, name in enumerate(requests):
                with naming(name):
                    if isinstance(outcome := outcomes[index], CoeffitError):
                        raise outcome
                fits[name] = outcome
        return rank({name: fits[name] for name in named})

    def batch(
        self,
        model: ModelSource,
        data: Data,
        *,
        inputs: "Data | None" = None,
        by: str | None = None,
        each: str | None = None,
        out: str | PathLike[str] | None = None,
        overwrite: bool = False,
        pages: bool = False,
        labels: Labels = (),
        on_progress: OnProgress = None,
        **options: Unpack[FitKeywords],
    ) -> "DataFrame":
        """One fit, and one row, for each table, each value of the column `by`, or each column that matches `each`.

        A table that cannot be fitted gives a `failed` row with its error. With `out`, results are saved as they come,
        and a second call fits only what is missing or has changed.
        """
        summary = run_batch(
            self.batch_runner(),
            model,
            data,
            inputs=inputs,
            by=by,
            each=each,
            out=out,
            overwrite=overwrite,
            pages=pages,
            labels=labels,
            on_progress=on_progress,
            **options,
        )
        if summary.omissions:
            warnings.warn(summary.omissions, stacklevel=2)
        return summary.frame()

    def simulate(
        self,
        model: ModelSource,
        points: "Data | None" = None,
        *,
        grid: Grid | None = None,
        inputs: "Data | None" = None,
        values: Mapping[str, float] | None = None,
        individuals: int | None = None,
        **options: Unpack[Keywords],
    ) -> Simulation:
        """Solve a model whose parameters have `values`, at each row of `points` or each combination in `grid`."""
        return self.run_simulation(
            simulate_request(model, points, grid=grid, inputs=inputs, values=values, individuals=individuals, **options)
        )

    def trial_data(
        self,
        model: ModelSource,
        points: "Data | None" = None,
        *,
        noise: float,
        grid: Grid | None = None,
        inputs: "Data | None" = None,
        values: Mapping[str, float] | None = None,
        individuals: int | None = None,
        **options: Unpack[Keywords],
    ) -> "DataFrame":
        """Simulated readings with seeded noise of the model's kind, as a table that `fit` takes."""
        request = simulate_request(
            model, points, grid=grid, inputs=inputs, values=values, noise=noise, individuals=individuals, **options
        )
        simulation = self.run_simulation(request)
        if simulation.verdict == "failed":
            raise CoeffitError(" ".join(warning.message for warning in simulation.warnings))
        return trial_frame(request, simulation)

    def predict(
        self,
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
    ) -> Simulation:
        """Run a finished fit again, with bands: to a later time, from other initial values, or under a changed model.

        New inputs and doses are columns of `points`. Without `points` or `grid`, the fit's own span is used.
        """
        request = predict_request(
            fit,
            points,
            grid=grid,
            inputs=inputs,
            until=until,
            values=values,
            initial=initial,
            model=model,
            new_run=new_run,
            individuals=individuals,
            **options,
        )
        return self.run_simulation(request)

    def score(
        self,
        source: Predictor,
        data: "Data | None" = None,
        *,
        inputs: "Data | None" = None,
        values: Mapping[str, float] | None = None,
        initial: Mapping[str, float | str] | None = None,
        new_run: bool = False,
        refit: bool = False,
        **options: Unpack[Keywords],
    ) -> Score:
        """How well a fit, or a model with `values`, predicts `data`. A PEtab problem has its own values and data.

        With `refit`, the run's own initial values and parameters are first fitted to it, with the rest held.
        """
        request = score_request(source, data, inputs=inputs, values=values, initial=initial, new_run=new_run, **options)
        return self.run_refitted_score(request) if refit else self.run_score(request)

    def design(
        self,
        source: "Result | ModelSource",
        points: "Data | None" = None,
        *,
        pick: int,
        grid: Grid | None = None,
        target: str | None = None,
        noise: float | None = None,
        sensors: bool = False,
        inputs: "Data | None" = None,
        guesses: Mapping[str, float] | None = None,
        values: Mapping[str, float] | None = None,
        initial: Mapping[str, float | str] | None = None,
        new_run: bool = False,
        **options: Unpack[Keywords],
    ) -> Design:
        """The `pick` best further readings among `points` or `grid`, for a fit or for a model at its guesses.

        They fix all the unknowns together, or else `target`. With `sensors`, each pick is a place, read at every time.
        """
        request = design_request(
            source,
            points,
            pick=pick,
            grid=grid,
            target=target,
            noise=noise,
            sensors=sensors,
            inputs=inputs,
            guesses=guesses,
            values=values,
            initial=initial,
            new_run=new_run,
            **options,
        )
        return self.run_design(request)

    def run_refitted_score(self, request: ScoreRequest) -> Score:
        refit = self.run_fit(refit_request(request))
        if refit.verdict == "failed":
            return Score(verdict="failed", warnings=refit.warnings, readings=refit.readings, seconds=refit.seconds)
        score = self.run_score(with_refitted(request, refit))
        return score.model_copy(update={"refitted": refit.estimates, "seconds": refit.seconds + score.seconds})
