"""Seeded malformed requests: sound ones with a few fields, characters or bytes changed."""

import math
import random
from collections import Counter
from contextlib import suppress
from copy import copy

import grpc
import numpy as np
from google.protobuf.message import Message
from grpc_status import rpc_status

from coeffit_client.model.load import load_model
from coeffit_client.model.resolve import resolve
from coeffit_client.model.templates import template_names
from coeffit_client.prepare import fit_request
from coeffit_client.v1 import fit_pb2, spec_pb2
from coeffit_client.wire.records import pack
from coeffit_client.wire.service import SERVICE
from coeffit_client.wire.specs import pack_fit
from serving import SPRING, spring, spring_data

CLEAN = {"OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"}
NUMBERS = [0, -1, 1e-320, 1e308, -1e308, math.nan, math.inf, -math.inf]
INTEGERS = [0, 1, -1, 7, 257, 2**31 - 1, 2**63 - 1, 2**64 - 1]
TEXTS = [
    *["", " ", "\0", "\n", "t", "u", "x", "k", "µ", "😀" * 3000, "u" * 20_000, "../data", "%s{0}", "'; --", "<b>"],
    *["(" * 5000, "-" * 5000 + "u", "u" + "'" * 500, "9**9**9", "1e999", "1/0", "log(-1)", "__import__('os')", "u = u"],
    *["diff(u, t, 10**9)", "diff(", "laplacian(u)", "where(u, 1)", "sin()", "u_xxxxx", "a < b < c", "2026-02-30 25:61"],
]
# Forward solves of what happens to be sound must not take long.
QUICK = {"time_limit": 0.2}


def sound_requests(client):
    """For each method, requests to spoil."""
    handle = client.create(spring())
    result = pack(handle.wait(), fit_pb2.Fit().result)
    specs = [pack_fit(spring(**QUICK))] * 5 + [_template_spec(name) for name in template_names()]
    known = pack_fit(fit_request(SPRING | {"initial": {"u": 1, "u'": 0}}, spring_data()))
    points = {"tables": known.tables, "options": QUICK}
    by_id = {"id": handle.id}
    return {
        "CreateFit": [fit_pb2.CreateFitRequest(spec=spec) for spec in specs],
        "ValidateFit": [fit_pb2.ValidateFitRequest(spec=spec) for spec in specs],
        "BatchCreateFits": [fit_pb2.BatchCreateFitsRequest(requests=[{"spec": specs[0]}] * 2)],
        "Simulate": [
            fit_pb2.SimulateRequest(spec=points | {"model": known.model, "values": [{"name": "k", "value": 4}]})
        ],
        "Predict": [fit_pb2.PredictRequest(spec=points, **fit) for fit in ({"fit_id": handle.id}, {"result": result})],
        "ListFits": [fit_pb2.ListFitsRequest(page_size=2, page_token="5")],
        "GetFit": [fit_pb2.GetFitRequest(**by_id)],
        "CancelFit": [fit_pb2.CancelFitRequest(**by_id)],
        "WatchFit": [fit_pb2.WatchFitRequest(**by_id)],
        "WaitFits": [fit_pb2.WaitFitsRequest(ids=[handle.id])],
        "DeleteFit": [fit_pb2.DeleteFitRequest(id="nothing")],
    }


def _template_spec(name):
    model = load_model(name)
    names = ["t", *model.space, *model.inputs, *(observation.column for observation in resolve(model).observations)]
    columns = [{"name": column, "numbers": np.linspace(0, 1, 20)} for column in dict.fromkeys(names)]
    spec = spec_pb2.FitSpec(tables=[{"columns": columns}], options=QUICK | {"seeds": 2})
    pack(model, spec.model)
    return spec


def _messages_in(message):
    yield message
    for field, value in message.ListFields():
        for inner in [] if not field.message_type else [value] if isinstance(value, Message) else value:
            yield from _messages_in(inner)


def _odd_value(rng, usual):
    if isinstance(usual, bool):
        return not usual
    if not isinstance(usual, str):
        return rng.choice(NUMBERS if isinstance(usual, float) else INTEGERS)
    cut = rng.randint(0, len(usual))
    spliced = usual[:cut] + rng.choice([*"()=*^'_,.<-", *TEXTS]) + usual[cut + rng.randint(0, 2) :]
    return rng.choice([spliced, rng.choice(TEXTS)])


def _spoil_a_field(rng, request):
    message = rng.choice(list(_messages_in(request)))
    field = rng.choice([field for field, _ in message.ListFields()] * 3 + list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    if field.name in ("options", "time_limit"):
        return
    if rng.random() < 0.2:
        message.ClearField(field.name)
    elif isinstance(value, Message):
        value.SetInParent()
    elif isinstance(value, str | float | int):
        setattr(message, field.name, _odd_value(rng, value))
    elif not value:
        value.add() if field.message_type else value.append("" if field.type == field.TYPE_STRING else 0)
    elif field.message_type or rng.random() < 0.3:
        value.pop() if rng.random() < 0.5 else value.extend(list(value) * rng.choice([1, 40]))
    else:
        index = rng.randrange(len(value))
        value[index] = _odd_value(rng, value[index])


def spoiled(seed, sound):
    rng = random.Random(seed)
    method = rng.choice([*sound, *["CreateFit", "ValidateFit"] * 8])
    request = copy(original := rng.choice(sound[method]))
    if rng.random() < 0.15:
        payload = bytearray(request.SerializeToString())
        payload[rng.randrange(len(payload))] ^= rng.randrange(1, 256)
        return method, bytes(payload[: rng.choice([None, rng.randrange(len(payload))])])
    while request == original or rng.random() < 0.4:
        with suppress(ValueError):  # An integer that does not fit its field.
            _spoil_a_field(rng, request)
    return method, request.SerializeToString()


def send_spoiled(server, seeds):
    """How often each status came, and the seeds of the requests that did not get a clean one."""
    codes, faults = Counter(), []
    with server.client() as client, grpc.insecure_channel(server.address) as channel:
        sound = sound_requests(client)
        for seed in seeds:
            method, payload = spoiled(seed, sound)
            call = channel.unary_stream(f"/{SERVICE.full_name}/{method}")(payload, timeout=120)
            with suppress(grpc.RpcError):
                list(call)
            codes[call.code().name] += 1
            if call.code().name not in CLEAN or (call.code().name != "OK" and not rpc_status.from_call(call)):
                faults.append((seed, method, call.code().name, call.details()))
    return codes, faults
