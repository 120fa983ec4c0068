"""What runs in a checking process: everything that parses a request's model or tables before it is queued."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from coeffit.server.outlook import Outlook, outlook_of
from coeffit_client.comparison import require_count
from coeffit_client.errors import InputError
from coeffit_client.model.templates import template_names
from coeffit_client.requests import Options
from coeffit_client.tables.table import notes_on, quote
from coeffit_client.v1 import fit_pb2, spec_pb2
from coeffit_client.wire.link import MAX_BATCH
from coeffit_client.wire.records import pack, pack_each, refuse_unknown, unpack, unpack_named
from coeffit_client.wire.specs import admit_fit, template_model

SomeMessage = TypeVar("SomeMessage", bound=Message)

MAX_REQUEST_ID = 128
MAX_NAME = 200
MAX_LABELS = 32
MAX_LABEL = 100


@dataclass(frozen=True)
class Checked:
    """A fit that is ready to be queued."""

    request_id: str
    spec: bytes
    digest: bytes
    name: str
    labels: tuple[str, ...]
    time_limit: float | None
    outlook: Outlook


@dataclass(frozen=True)
class CheckedSolve:
    """The worker that solves it checks the rest."""

    time_limit: float | None
    has_files: bool
    fit_id: str | None
    """Of the stored fit that it needs."""


def parse(kind: type[SomeMessage], payload: bytes) -> SomeMessage:
    try:
        message = kind.FromString(payload)
    except DecodeError:
        raise InputError.at("request", f"is not a {kind.DESCRIPTOR.full_name} message") from None
    refuse_unknown(message)
    return message


def prepare() -> None:
    """Build the grammar before the first request needs it."""
    template_model(template_names()[0])


def check_creation(payload: bytes) -> Checked:
    return _checked(parse(fit_pb2.CreateFitRequest, payload))


def check_batch(payload: bytes) -> list[Checked | InputError]:
    requests = parse(fit_pb2.BatchCreateFitsRequest, payload).requests
    if len(requests) > MAX_BATCH:
        raise InputError.at("requests", f"has {len(requests)} fits; send at most {MAX_BATCH} at a time")
    outcomes: list[Checked | InputError] = []
    for request in requests:
        try:
            outcomes.append(_checked(request))
        except InputError as error:
            outcomes.append(error)
    return outcomes


def validate(payload: bytes) -> bytes:
    request = admit_fit(parse(fit_pb2.ValidateFitRequest, payload).spec)
    notes = notes_on(*request.tables, *request.inputs)
    notes += request.bind().notes if request.tables else ()
    return fit_pb2.ValidateFitResponse(notes=notes).SerializeToString()


def list_templates() -> bytes:
    response = fit_pb2.ListTemplatesResponse()
    pack_each({name: template_model(name) for name in template_names()}, response.templates)
    return response.SerializeToString()


def check_simulation(payload: bytes) -> CheckedSolve:
    return _checked_solve(parse(fit_pb2.SimulateRequest, payload).spec, None)


def check_prediction(payload: bytes) -> CheckedSolve:
    request = parse(fit_pb2.PredictRequest, payload)
    if not request.WhichOneof("fit"):
        raise InputError.at("fit", "is missing; give `fit_id` or `result`")
    return _checked_solve(request.spec, None if request.HasField("result") else request.fit_id)


def check_score(payload: bytes) -> CheckedSolve:
    request = parse(fit_pb2.ScoreRequest, payload)
    if request.spec.HasField("noise"):
        raise InputError.at("noise", "is for trial data; give a score's noise in its model")
    if request.spec.HasField("individuals"):
        raise InputError.at("individuals", "are for a simulation or a prediction; leave it out")
    return _checked_solve(request.spec, request.fit_id if request.HasField("fit_id") else None)


def check_design(payload: bytes) -> CheckedSolve:
    request = parse(fit_pb2.DesignRequest, payload)
    return _checked_solve(request.spec, request.fit_id if request.HasField("fit_id") else None)


def check_comparison(payload: bytes) -> dict[str, str]:
    """The fits' ids, by name."""
    fits = parse(fit_pb2.CompareRequest, payload).fits
    require_count(len(fits))
    return {name: each["fit_id"] for name, each in unpack_named(fits, "fits").items()}


def check_reading(read: Callable[[], object]) -> None:
    """What was read stays here."""
    read()


def _checked_solve(spec: spec_pb2.SimulationSpec, fit_id: str | None) -> CheckedSolve:
    has_files = any(table.content for table in (*spec.tables, *spec.inputs))
    return CheckedSolve(unpack(spec.options, Options, "options").time_limit, has_files, fit_id)


def _checked(creation: fit_pb2.CreateFitRequest) -> Checked:
    if len(creation.request_id) > MAX_REQUEST_ID:
        raise InputError.at("request_id", f"is longer than {MAX_REQUEST_ID} characters; use a UUID")
    labels = _labels(creation.labels)
    request = admit_fit(creation.spec)
    request.bind()
    digest = hashlib.sha256(creation.spec.SerializeToString(deterministic=True))
    digest.update("".join(f"\0{label}" for label in sorted(labels)).encode())
    if creation.spec.template:
        # A queued fit must not change with the templates of a later version.
        pack(request.model, creation.spec.model)
    return Checked(
        request_id=creation.request_id,
        spec=creation.spec.SerializeToString(),
        digest=digest.digest(),
        name=", ".join(table.name for table in request.tables)[:MAX_NAME],
        labels=labels,
        time_limit=request.options.time_limit,
        outlook=outlook_of(request),
    )


def _labels(given: Sequence[str]) -> tuple[str, ...]:
    if len(given) > MAX_LABELS:
        raise InputError.at("labels", f"has {len(given)} entries; give at most {MAX_LABELS}")
    for label in given:
        if not (label.strip() and label.isprintable() and len(label) <= MAX_LABEL):
            raise InputError.at("labels", f"{quote(label)} is not a label; give 1 to {MAX_LABEL} printable characters")
    return tuple(dict.fromkeys(given))
