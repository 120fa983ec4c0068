"""A request for a fit, bound to its data, and which other fits it can share tensors with."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from coeffit.choice import choose_network
from coeffit.networks.galerkin.inferred import with_inferred_conditions
from coeffit.optimise.record import FINE_WEIGHT
from coeffit.problem.condense import condensed
from coeffit.problem.subsample import subsampled
from coeffit.sizes import DEFAULT_SEEDS, NETWORKS, Kind
from coeffit_client import __version__
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.requests import FitRequest
from coeffit_client.result import Provenance
from coeffit_client.tables.table import notes_on


@dataclass(frozen=True, eq=False)
class Job:
    index: int
    """Among the requests that it came with."""
    request: FitRequest
    dataset: Dataset
    kind: Kind
    is_start: bool = False
    """Whether it only starts a study, and so needs no profile likelihoods."""

    @classmethod
    def of(cls, request: FitRequest, index: int = 0) -> "Job":
        dataset = request.bind()
        weight = request.options.physics_weight
        if weight is not None and weight < FINE_WEIGHT and any(o.noise.formula for o in dataset.system.observations):
            raise InputError.at(
                "physics_weight",
                f"under {FINE_WEIGHT:g} the curves can pass through the readings, and noise whose size follows the fit"
                " cannot be estimated. Raise it, or use noise of a constant size.",
            )
        kind = choose_network(dataset, request.options)
        return cls(index, request, with_inferred_conditions(dataset) if kind == "galerkin" else dataset, kind)

    @property
    def seeds(self) -> int:
        return self.request.options.seeds or DEFAULT_SEEDS[self.kind]

    @property
    def readings(self) -> int:
        return _readings(self.dataset)

    @cached_property
    def condensed(self) -> Dataset | None:
        """The few readings that the seeds search on, if it has a dense log."""
        if self.kind == "mlp":
            return None
        with np.errstate(all="ignore"):
            return subsampled(self.dataset) if self.request.model.space else condensed(self.dataset)

    @property
    def searched_readings(self) -> int:
        return _readings(self.condensed or self.dataset)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*notes_on(*self.request.tables, *self.request.inputs), *self.dataset.notes)

    def provenance(self, device: torch.device) -> Provenance:
        options = self.request.options
        return Provenance(
            model=self.request.model,
            data_sha256=self.request.data_sha256,
            seed=options.seed,
            seeds=self.seeds,
            network=NETWORKS[self.kind],
            device=device.type,
            physics_weight=options.physics_weight,
            effort=options.effort,
            version=__version__,
        )

    @property
    def family(self) -> Hashable:
        """Jobs of one family can share tensors. Lengths may differ, up to a factor of two."""
        model = self.request.model
        if self.kind == "mlp" or model.space or model.fields:
            return self
        runs = self.dataset.experiments
        columns = tuple(frozenset(each.observation.column for each in run.series if len(each.values)) for run in runs)
        system = self.dataset.system
        labels = tuple(tuple(run.labels.items()) for run in runs), tuple(each.column for each in system.observations)
        layout = columns, labels, tuple(system.model.parameters), self.dataset.relative_columns
        return model.model_dump_json(), system.equations, self.request.options, layout, self.readings.bit_length()


def _readings(dataset: Dataset) -> int:
    return sum(len(series.values) for run in dataset.experiments for series in run.series)
