"""From models and readings to the requests for a comparison's fits."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar, Unpack

import numpy as np

from coeffit_client.comparison import require_count, require_same_readings
from coeffit_client.errors import InputError, Violation
from coeffit_client.prepare import Data, FitKeywords, Labels, ModelSource, fit_request
from coeffit_client.requests import FitRequest

Item = TypeVar("Item")
Several: TypeAlias = Sequence[Item] | Mapping[str, Item]


def by_name(sources: Several[Item]) -> dict[str, Item]:
    """A file goes by its stem, and anything else by its place in the list."""
    if isinstance(sources, str | PathLike):
        raise InputError.at("models", "there is one; give a list of them, or a dict by name")
    require_count(len(sources))
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    named: dict[str, Item] = {}
    for number, source in enumerate(sources, start=1):
        name = Path(source).stem if isinstance(source, str | PathLike) else f"model{number}"
        if name in named:
            raise InputError.at("models", f"two are called {name}; rename one")
        named[name] = source
    return named


@contextmanager
def naming(model: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(*(Violation(model, str(each)) for each in error.violations)) from None


def comparison_requests(
    models: Mapping[str, ModelSource],
    data: Data,
    *,
    inputs: "Data | None" = None,
    labels: Labels = (),
    **options: Unpack[FitKeywords],
) -> dict[str, FitRequest]:
    """Models that use different readings are refused before any is fitted."""
    requests = {}
    readings = {}
    for name, model in models.items():
        with naming(name):
            requests[name] = fit_request(model, data, inputs=inputs, labels=labels, **options)
            runs = requests[name].bind().experiments
        readings[name] = np.concatenate([series.values for run in runs for series in run.series])
    require_same_readings(readings)
    return requests
