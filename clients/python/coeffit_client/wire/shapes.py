"""The few types whose message is not a field-for-field copy: protobuf has no unions, pairs or lists with gaps."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from coeffit_client.model.schema import Boundary, Event, FromColumn, FromData, Layout, Model, Noise, Time
from coeffit_client.result import Estimate

Fields = dict[str, Any]


class Shape(NamedTuple):
    """From a value to its message's fields, and from those to what pydantic validates."""

    pack: Callable[[Any], Fields] = dict
    unpack: Callable[[Fields], Any] = dict


def _only(key: str) -> Shape:
    return Shape(lambda value: {key: value}, lambda fields: fields[key])


def _first_given(**choices: Any) -> Any:
    """The one of several fields that stands for a Python union."""
    given = [value for value in choices.values() if value]
    if len(given) > 1:
        raise ValueError(f"has both {' and '.join(name for name in choices if choices[name])}; give one")
    return given[0] if given else None


def _pack_model(model: Model) -> Fields:
    has_values = isinstance(model.equilibrate, dict)
    return dict(model) | ({"equilibrate": None, "equilibrate_with": model.equilibrate} if has_values else {})


def _unpack_model(fields: Fields) -> Fields:
    equilibrate = _first_given(equilibrate=fields["equilibrate"], equilibrate_with=fields.pop("equilibrate_with"))
    return fields | {"equilibrate": equilibrate}


def _pack_boundary(boundary: Boundary) -> Fields:
    return dict(boundary) | ({"at": None, f"at_{boundary.at}": True} if isinstance(boundary.at, str) else {})


def _unpack_boundary(fields: Fields) -> Fields:
    at = _first_given(at=fields["at"], at_all=fields.pop("at_all") and "all", at_cut=fields.pop("at_cut") and "cut")
    return fields | {"at": at}


def _pack_event(event: Event) -> Fields:
    fields = {}
    for key, value in event:
        if isinstance(value, FromColumn):
            fields[f"{key}_column"] = value.column
        else:
            fields[f"{key}_state" if key in ("add", "set") and isinstance(value, str) else key] = value
    return fields


def _unpack_event(fields: Fields) -> Fields:
    for key in ("add", "set"):
        fields[key] = _first_given(**{key: fields[key], f"{key}_state": fields.pop(f"{key}_state")})
    for key in ("rate", "duration", "lag"):
        if (column := fields.pop(f"{key}_column")) is not None:
            fields[key] = {"column": column}
    return fields


def _pack_noise(noise: Noise) -> Fields:
    if isinstance(noise.sd, str):
        return dict(noise) | {"sd": None, "sd_formula": noise.sd}
    return dict(noise) | ({"sd": None, "sd_column": noise.sd.column} if isinstance(noise.sd, FromColumn) else {})


def _unpack_noise(fields: Fields) -> Fields:
    column = fields.pop("sd_column")
    if (formula := fields.pop("sd_formula")) is not None:
        return fields | {"sd": formula}
    return fields if column is None else fields | {"sd": {"column": column}}


def _pack_read(read: Layout) -> Fields:
    return dict(read) | ({"missing": None, "missing_by_column": read.missing} if isinstance(read.missing, dict) else {})


def _unpack_read(fields: Fields) -> Fields:
    missing = _first_given(missing=fields["missing"], missing_by_column=fields.pop("missing_by_column"))
    return fields | {"missing": missing}


def _pack_estimate(estimate: Estimate) -> Fields:
    return dict(estimate) | {"seed_estimates": [math.nan if one is None else one for one in estimate.seed_estimates]}


def _unpack_estimate(fields: Fields) -> Fields:
    return fields | {"seed_estimates": [None if math.isnan(one) else one for one in fields["seed_estimates"]]}


def _pack_pick(pick: dict[str, float | str]) -> Fields:
    coordinates = {name: float(value) for name, value in pick.items() if name != "experiment"}
    return {"coordinates": coordinates, "experiment": pick.get("experiment")}


def _unpack_pick(fields: Fields) -> Fields:
    pick = {name: "Infinity" if value == math.inf else value for name, value in fields["coordinates"].items()}
    return pick if fields["experiment"] is None else pick | {"experiment": fields["experiment"]}


_PAIR = Shape(lambda pair: {"low": pair[0], "high": pair[1]}, lambda fields: (fields["low"], fields["high"]))

SHAPES = {
    "Number": _only("value"),
    "Expression": _only("value"),
    "Codes": _only("codes"),
    "Series": _only("values"),
    "Correlations": _only("values"),
    "Row": _only("values"),
    "Template": _only("model"),
    "Failure": _only("message"),
    "Extent": _PAIR,
    "Interval": _PAIR,
    "Constant": Shape(
        lambda value: dict(value) if isinstance(value, FromColumn) else {"value": value},
        lambda fields: fields["value"] if fields["column"] is None else {"column": fields["column"]},
    ),
    "Initial": Shape(
        lambda value: {"from_data": True} if isinstance(value, FromData) else {"value": value},
        lambda fields: FromData() if fields["from_data"] else fields["value"],
    ),
    "Prior": Shape(unpack=lambda fields: {kind: pair or None for kind, pair in fields.items()}),
    "Time": Shape(unpack=lambda fields: fields | {"name": fields["name"] or Time().name}),
    "Model": Shape(_pack_model, _unpack_model),
    "Boundary": Shape(_pack_boundary, _unpack_boundary),
    "Event": Shape(_pack_event, _unpack_event),
    "Noise": Shape(_pack_noise, _unpack_noise),
    "Layout": Shape(_pack_read, _unpack_read),
    "Read": Shape(_pack_read, _unpack_read),
    "Pick": Shape(_pack_pick, _unpack_pick),
    "Estimate": Shape(_pack_estimate, _unpack_estimate),
}
"""By the name of the message."""
