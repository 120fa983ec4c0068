"""From what a caller has at hand (names, paths, DataFrames, arrays) to a request that a back end can run."""

import os
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

from pydantic import ValidationError

from coeffit_client.dataset.logs import reading_inputs
from coeffit_client.errors import InputError, Violation
from coeffit_client.model.load import Source, load_model
from coeffit_client.model.schema import Read
from coeffit_client.model.templates import template_names
from coeffit_client.petab.load import Imported, import_problem
from coeffit_client.requests import FitOptions, FitRequest, Options
from coeffit_client.tables.read import TableSource, read_table
from coeffit_client.tables.table import Table

ModelSource: TypeAlias = Source
Data: TypeAlias = "TableSource | Sequence[TableSource] | Mapping[str, TableSource]"
Labels: TypeAlias = str | Sequence[str]
SomeOptions = TypeVar("SomeOptions", bound=Options)


class Keywords(TypedDict, total=False):
    """The fields of `Options`, as keyword arguments."""

    seed: int
    network: Literal["auto", "windows", "mlp"]
    device: Literal["auto", "cpu", "cuda"]
    time_limit: float | None


class FitKeywords(Keywords, total=False):
    """The fields of `FitOptions`, as keyword arguments."""

    seeds: int | None
    profiles: bool
    physics_weight: float | None
    effort: float | None
    select: bool


def checked_options(kind: type[SomeOptions], keywords: Mapping[str, object]) -> SomeOptions:
    try:
        return kind.model_validate(keywords)
    except ValidationError as error:
        known = f"is not an option; the options are {', '.join(kind.model_fields)}"
        violations = [
            Violation(
                str(fault["loc"][0]),
                known if fault["type"] == "extra_forbidden" else f"{fault['msg']}, not {fault['input']!r}",
            )
            for fault in error.errors()
        ]
        raise InputError(*violations) from None


def _is_table(value: object) -> bool:
    return isinstance(value, str | PathLike | Mapping | Table) or hasattr(value, "columns")


def _has_name(source: object) -> bool:
    return isinstance(source, str | PathLike | Table)


def sources_of(data: Data, stem: str = "data") -> list[tuple[str | None, TableSource]]:
    """Each table in `data`, with the name that the caller gave it, if any."""
    given: Any = data
    if isinstance(given, Mapping) and given and all(map(_is_table, given.values())):
        return [(str(name), source) for name, source in given.items()]
    if not isinstance(given, list | tuple):
        return [(None, given)]
    if not given:
        raise InputError.at(stem, "is empty; give at least one file or table")
    return [
        (None if _has_name(source) or len(given) == 1 else f"{stem}{number}", source)
        for number, source in enumerate(given, start=1)
    ]


def read_tables(data: Data, read: Read) -> tuple[Table, ...]:
    return tuple(read_table(source, read, name) for name, source in sources_of(data))


def read_inputs(inputs: "Data | None", read: Read) -> tuple[Table, ...]:
    with reading_inputs():
        sources = [] if inputs is None else sources_of(inputs, "inputs")
        named = ((name or (None if _has_name(source) else "inputs"), source) for name, source in sources)
        return tuple(read_table(source, read.for_inputs(), name) for name, source in named)


def label_tuple(labels: Labels) -> tuple[str, ...]:
    return (labels,) if isinstance(labels, str) else tuple(labels)


def problem_at(source: object, nominal: bool = False) -> Imported:
    """What is given without data must be a PEtab problem, which has its own."""
    if not isinstance(source, str | PathLike) or (source in template_names() and not os.path.exists(source)):
        raise InputError.at("data", "there is none, and only a PEtab problem has its own; give a file or a table")
    return import_problem(source, nominal=nominal)


def fit_request(
    model: ModelSource,
    data: "Data | None" = None,
    *,
    inputs: "Data | None" = None,
    labels: Labels = (),
    **options: Unpack[FitKeywords],
) -> FitRequest:
    checked = checked_options(FitOptions, options)
    if data is None:
        problem = problem_at(model)
        model = problem.model
        data = problem.data
    loaded = load_model(model)
    return FitRequest(
        loaded, read_tables(data, loaded.read), checked, read_inputs(inputs, loaded.read), label_tuple(labels)
    )
