"""Requests to messages and back. What comes back from the wire is checked, since anyone may have written it."""

from functools import cache

import numpy as np

from coeffit_client.dataset.logs import reading_inputs
from coeffit_client.errors import InputError
from coeffit_client.model.load import load_model, parse_model
from coeffit_client.model.schema import Model
from coeffit_client.model.templates import template_names, template_text
from coeffit_client.requests import FitOptions, FitRequest, Options, SimulateRequest
from coeffit_client.result import Result
from coeffit_client.tables.table import Table, quote
from coeffit_client.v1 import spec_pb2
from coeffit_client.wire.records import pack, pack_each, plain, unpack, unpack_named
from coeffit_client.wire.tables import pack_table, refuse_unread_keys, unpack_tables


def pack_fit(request: FitRequest) -> spec_pb2.FitSpec:
    spec = spec_pb2.FitSpec(tables=map(pack_table, request.tables), inputs=map(pack_table, request.inputs))
    pack(request.model, spec.model)
    pack(request.options, spec.options)
    return spec


def unpack_fit(spec: spec_pb2.FitSpec) -> FitRequest:
    model = _unpack_model(spec)
    return FitRequest(
        model=model,
        tables=unpack_tables(spec.tables, model.read, "data"),
        options=unpack(spec.options, FitOptions, "options"),
        inputs=_unpack_inputs(spec, model),
    )


def admit_fit(spec: spec_pb2.FitSpec) -> FitRequest:
    """A new request, in which no field may go unheeded. A stored one has been admitted, and is only unpacked."""
    request = unpack_fit(spec)
    if request.inputs and not request.tables:
        raise InputError.at("inputs", "are given, but no readings; add `tables`")
    refuse_unread_keys(spec.tables, request.model.read, "read")
    refuse_unread_keys(spec.inputs, request.model.read.for_inputs(), "read.inputs")
    return request


def pack_simulation(request: SimulateRequest) -> spec_pb2.SimulationSpec:
    """All but the fit, which travels beside it."""
    spec = spec_pb2.SimulationSpec(
        tables=map(pack_table, request.tables),
        inputs=map(pack_table, request.inputs),
        noise=request.noise,
        new_run=request.new_run,
        individuals=request.individuals,
    )
    pack(request.model, spec.model)
    pack_each(request.values, spec.values)
    pack(request.options, spec.options)
    return spec


def unpack_simulation(spec: spec_pb2.SimulationSpec, fit: Result | None = None) -> SimulateRequest:
    values = unpack_named(spec.values, "values")
    for name, value in values.items():
        if value is None or not np.isfinite(value):
            raise InputError.at(f"values.{name}", f"is {value}; give a finite number")
    if not 0 <= spec.noise < np.inf:
        raise InputError.at("noise", f"is {spec.noise}; give a finite number that is not negative")
    if spec.new_run and not fit:
        raise InputError.at("new_run", "is for a prediction, and a simulation is always a new run; take it out")
    model = fit.provenance.model if fit and not spec.WhichOneof("source") else _unpack_model(spec)
    return SimulateRequest(
        model=model,
        tables=unpack_tables(spec.tables, model.read, "data"),
        values=values,
        fit=fit,
        noise=spec.noise if spec.HasField("noise") else None,
        options=unpack(spec.options, Options, "options"),
        inputs=_unpack_inputs(spec, model),
        new_run=spec.new_run,
        individuals=spec.individuals if spec.HasField("individuals") else None,
    )


@cache
def template_model(name: str) -> Model:
    """Unlike `load_model`, this never takes the name for a path."""
    return parse_model(template_text(name), name)


def _unpack_model(spec: spec_pb2.FitSpec | spec_pb2.SimulationSpec) -> Model:
    if spec.HasField("model"):
        return load_model(plain(spec.model))
    if spec.HasField("model_yaml"):
        return parse_model(spec.model_yaml, "model_yaml")
    if spec.template not in template_names():
        found = f"{quote(spec.template)} is not a built-in model" if spec.template else "there is no model"
        raise InputError.at("template", f"{found}; give `model_yaml`, `model`, or one of {', '.join(template_names())}")
    return template_model(spec.template)


def _unpack_inputs(spec: spec_pb2.FitSpec | spec_pb2.SimulationSpec, model: Model) -> tuple[Table, ...]:
    with reading_inputs():
        return unpack_tables(spec.inputs, model.read.for_inputs(), "inputs")
