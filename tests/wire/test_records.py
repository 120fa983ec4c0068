import types
import typing

import numpy as np
import pytest
from google.protobuf.message import Message
from pydantic import BaseModel

from coeffit_client import result
from coeffit_client.client import Fit
from coeffit_client.errors import InputError
from coeffit_client.model import schema
from coeffit_client.model.load import load_model
from coeffit_client.model.templates import template_names
from coeffit_client.requests import FitOptions, Options
from coeffit_client.v1 import fit_pb2, model_pb2, result_pb2, spec_pb2
from coeffit_client.wire.records import pack, unpack

LAYOUT = {
    "delimiter": ";",
    "decimal": ",",
    "skip": 0,
    "columns": ["a"],
    "missing": ["-9"],
    "encoding": "utf-8",
    "sheet": "one",
}
BY_COLUMN = {"missing": {"b": ["0", "off"], "a": "-9"}}
# Every key and every form of each, in an order that is not alphabetical. As equations it is nonsense.
MODEL = schema.Model.model_validate(
    {
        "description": "µ everything",
        "states": ["v", "u"],
        "equations": ["v' = 1", "u' = v"],
        "define": {"z": "1", "a": "2"},
        "constants": {"zero": 0, "mass": {"column": "m"}},
        "parameters": {
            "k": {"guess": 0, "min": -1, "max": 1, "per_experiment": True, "prior": {"normal": [0, 1]}},
            "c": {"prior": {"lognormal": [1, 2]}},
            "b": {},
            "e": {"varies": "lognormal"},
            "g": {"optional": True},
            "a": {"per": "gel", "scale": "log", "prior": {"laplace": [0, 1], "scale": "log"}},
            "d": {"prior": {"loglaplace": [1, 0.5]}},
        },
        "fields": {"D": {"of": ["x"], "guess": 1, "min": 0, "max": 2, "shape": "steps"}},
        "tables": {"f": {"x": [0, 1], "y": [2, 3]}},
        "derived": {"ratio": "k/c"},
        "time": {
            "name": "s",
            "column": "T",
            "start": 0,
            "end": 1,
            "unit": "min",
            "format": "unix",
            "zone": "UTC",
            "step": 2,
            "inputs": {"column": "S", "step": 3, "format": "serial", "zone": "CET"},
        },
        "space": {"y": [0, 1], "x": [-1, 0]},
        "geometry": "slab",
        "initial": {"v": "0", "u": {"from": "data"}},
        "history": {"u": "s"},
        "equilibrate": {"zero": "2*k", "mass": "1"},
        "reset": {"v": "u"},
        "boundary": [
            {"at": {"y": 0, "x": 0}, "holds": "u = 0"},
            {"at": "all", "holds": "v = 0"},
            {"periodic": "x"},
            {"at": "cut", "holds": "u_n = 0"},
        ],
        "inside": "x < y",
        "lumped": ["v"],
        "contacts": [{"at": {"y": 0.5}, "state": "u", "resistance": "c"}],
        "units": {"v": "m/s", "u": "µm"},
        "inputs": {"q": {"column": "Q", "rows": "kind == 2", "between": "hold"}, "p": {}},
        "events": [
            {"at": [0, 1], "add": {"v": "1"}, "set": {"u": "0"}},
            {"column": "dose", "rows": "CMT == 1", "add": "u", "set": "v"},
            *({"column": "dose", "add": "u", key: "k", "lag": {"column": "L"}} for key in ("rate", "duration")),
            *({"column": "dose", "add": "u", key: {"column": "R"}, "lag": "c"} for key in ("rate", "duration")),
        ],
        "observe": {
            "B": {"of": "u", "at": {"x": 0}, "noise": {"sd": {"column": "e"}}, "optional": True},
            "A": {"of": "v", "column": "value", "rows": "kind == 1", "noise": {"sd": "k*v"}},
        },
        "noise": {"kind": "student", "sd": 0.1, "pooled": False, "limit": 0, "df": 3},
        "experiments": {"by": "run"},
        "rows": "T > 0",
        "read": LAYOUT | {"inputs": LAYOUT},
    }
)
# A message cannot hold both forms of `read.missing`, nor of `equilibrate`.
MODELS = [MODEL, MODEL.model_copy(update={"read": schema.Read(**BY_COLUMN, inputs=BY_COLUMN), "equilibrate": True})]


def example(annotation, rng, is_sparse):
    """A value of any type that a result uses. A sparse one has every None, zero and empty list that it can."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is schema.Model:
        return MODELS[rng.integers(len(MODELS))]
    if annotation == result.Array:
        return [] if is_sparse else [rng.normal(), np.nan, 5e-324]
    if annotation == result.Coordinates:
        return [] if is_sparse else [rng.normal(), np.inf]
    if origin is typing.Annotated:
        return example(arguments[0], rng, is_sparse)
    if origin is typing.Literal:
        return arguments[rng.integers(len(arguments))]
    if origin in (typing.Union, types.UnionType):
        return None if is_sparse else example(arguments[0], rng, is_sparse)
    if origin is dict:
        return {name: example(arguments[1], rng, is_sparse) for name in ("z", "a", "m")}
    if origin is tuple:
        return [example(one, rng, is_sparse) for one in (arguments[:1] * 2 if arguments[-1] is ... else arguments)]
    if issubclass(annotation, BaseModel):
        hints = typing.get_type_hints(annotation, include_extras=True)
        return annotation(**{name: example(hints[name], rng, is_sparse) for name in annotation.model_fields})
    return annotation() if is_sparse else annotation(1 + 9 * rng.random())


def through_the_wire(record, message_type):
    return unpack(message_type.FromString(pack(record, message_type()).SerializeToString()), type(record))


def fields_set(message):
    found = set()
    for field, value in message.ListFields():
        found.add(field.full_name)
        if field.message_type:
            found.update(*map(fields_set, [value] if isinstance(value, Message) else value))
    return found


def fields_declared(descriptor):
    nested = (fields_declared(field.message_type) for field in descriptor.fields if field.message_type)
    return {field.full_name for field in descriptor.fields}.union(*nested)


RECORDS = [
    (schema.Model, model_pb2.Model),
    (result.Result, result_pb2.Result),
    (result.Simulation, result_pb2.Simulation),
    (Options, spec_pb2.Options),
    (FitOptions, spec_pb2.FitOptions),
]


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("kind", "message_type"), RECORDS)
def test_a_record_comes_back_with_every_value_in_its_order(kind, message_type, is_sparse):
    """The examples are built from the Python types, so a field or a literal that the proto lacks fails here."""
    for seed in range(12):
        record = example(kind, np.random.default_rng(seed), is_sparse)
        assert through_the_wire(record, message_type).model_dump_json() == record.model_dump_json()


@pytest.mark.parametrize(("kind", "message_type"), RECORDS)
def test_the_proto_has_no_field_that_is_never_filled(kind, message_type):
    messages = [pack(example(kind, np.random.default_rng(seed), is_sparse=False), message_type()) for seed in range(12)]
    assert fields_declared(message_type.DESCRIPTOR).difference(*map(fields_set, messages)) == set()


def test_a_fit_has_the_fields_of_its_message():
    assert set(Fit.model_fields) == set(fit_pb2.Fit.DESCRIPTOR.fields_by_name)


@pytest.mark.parametrize("name", template_names())
def test_a_template_comes_back_equal(name):
    assert through_the_wire(load_model(name), model_pb2.Model) == load_model(name)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"parameters": [{"name": "k"}, {"name": "k"}]}, "parameters.k: is given twice"),
        ({"geometry": 9}, "geometry: 9 is not a Geometry"),
        ({"boundary": [{"at": [{"name": "x", "value": 0}], "at_all": True}]}, r"boundary\[1\]: has both at and at_all"),
    ],
)
def test_what_only_a_message_can_get_wrong_is_refused_by_place(fields, complaint):
    with pytest.raises(InputError, match=complaint):
        unpack(model_pb2.Model(states=["u"], equations=["u' = 0"], **fields), schema.Model)
