"""Calls that ride out a server's restart or a full queue, and that raise the package's own errors."""

import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

import grpc
from google.protobuf.message import Message
from google.rpc import status_pb2
from grpc_status import rpc_status

from coeffit_client.client.channel import Channel
from coeffit_client.errors import InputError
from coeffit_client.wire.link import MAX_REQUEST_BYTES, Address
from coeffit_client.wire.status import DeadlineError, ExhaustedError, UnavailableError, error_of

# Each delay is as long as all the earlier ones together, so they double.
FIRST_DELAY = 0.1
LONGEST_DELAY = 2.0
# An address that has never answered is more likely mistyped than restarting.
FIRST_CONTACT_SECONDS = 5.0
# gRPC gives up on connecting after 20 s, so a try that lasted longer than this did reach the server.
NEW_OUTAGE_SECONDS = 30.0


class Caller:
    """Every call of the service is safe to repeat: those that create a fit carry a request id."""

    def __init__(self, channel: Channel, address: Address, patience: float) -> None:
        self._channel = channel
        self._address = address
        self._patience = patience
        self._has_answered = False

    async def call(self, name: str, request: Message, timeout: float | None) -> Any:
        if (size := request.ByteSize()) > MAX_REQUEST_BYTES:
            limit = f"a server takes {MAX_REQUEST_BYTES / 2**20:.0f} MiB"
            raise InputError.at("data", f"comes to {size / 2**20:.0f} MiB, and {limit}; leave out the unused columns")
        failures: list[float] = []
        while True:
            try:
                response = await self._channel.call(name, request, timeout)
            except grpc.RpcError as failure:
                await self._channel.sleep(self._delay_after(failure, failures))
            else:
                self._has_answered = True
                return response

    async def stream(
        self, name: str, request: Callable[[], Message], timeout: float | None = None
    ) -> AsyncGenerator[Any, None]:
        """A broken stream is opened again with a new `request()`."""
        deadline = None if timeout is None else time.monotonic() + timeout
        failures: list[float] = []
        while True:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            try:
                async with aclosing(self._channel.stream(name, request(), left)) as responses:
                    async for response in responses:
                        self._has_answered = True
                        failures.clear()
                        yield response
                return
            except grpc.RpcError as failure:
                await self._channel.sleep(self._delay_after(failure, failures))

    def _delay_after(self, failure: grpc.RpcError, failures: list[float]) -> float:
        """How long to wait before the next try. Raises the failure's error if there is to be none."""
        status = _status_of(failure)
        error = error_of(status)
        now = time.monotonic()
        if failures and now - failures[-1] > NEW_OUTAGE_SECONDS:
            failures.clear()
        failures.append(now)
        waited = now - failures[0]
        if isinstance(error, ExhaustedError) and error.retry_after is not None and waited < self._patience:
            return error.retry_after
        if isinstance(error, UnavailableError):
            if waited < (self._patience if self._has_answered else min(self._patience, FIRST_CONTACT_SECONDS)):
                return min(FIRST_DELAY + waited, LONGEST_DELAY) * random.uniform(0.5, 1)
            advice = "check that `coeffit serve` runs there, and the TLS settings of both ends"
            raise UnavailableError(f"cannot reach {self._address}; {advice} ({status.message})") from None
        if isinstance(error, DeadlineError):
            raise DeadlineError(f"{self._address} had not finished in time; allow a longer timeout") from None
        raise error from None


def _status_of(failure: Any) -> status_pb2.Status:
    if status := rpc_status.from_call(failure):
        return status
    # A server that is stopping cancels its calls. The client's own cancellations never come here.
    code = grpc.StatusCode.UNAVAILABLE if failure.code() == grpc.StatusCode.CANCELLED else failure.code()
    return status_pb2.Status(code=code.value[0], message=failure.details())
