"""Who may connect: the rules for an address, the token check and TLS."""

import hashlib
import hmac
import logging
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from coeffit.server.logs import log
from coeffit.server.rpc import Context, refuse
from coeffit_client.errors import InputError
from coeffit_client.wire.link import Address, checked_token, read_credential
from coeffit_client.wire.status import AccessError

# Guesses are not rate-limited, so a token must be too long to guess.
SHORTEST_TOKEN = 16
# Orchestrators' probes carry no token, and learn only whether the server is up.
OPEN_PREFIX = "/grpc.health.v1.Health/"


@dataclass(frozen=True)
class Access:
    token: str | None = field(repr=False)
    credentials: grpc.ServerCredentials | None
    is_behind_proxy: bool

    @classmethod
    def load(
        cls, token_file: Path | None, cert: Path | None, key: Path | None, client_ca: Path | None, is_behind_proxy: bool
    ) -> "Access":
        return cls(_token(token_file), _credentials(cert, key, client_ca), is_behind_proxy)

    def check(self, listen: Address, metrics: Address | None) -> None:
        """Refuse to be reachable from other machines without protection."""
        if not listen.is_loopback and self.token is None:
            raise InputError.at(
                "--listen", f"{listen} is open to other machines and needs a token; set COEFFIT_TOKEN or --token-file"
            )
        if not (listen.is_loopback or self.credentials or self.is_behind_proxy):
            raise InputError.at(
                "--listen",
                f"{listen} is open to other machines and needs TLS; give --tls-cert and --tls-key, "
                "or --behind-proxy if a proxy in front of it does the encryption",
            )
        if metrics and not (metrics.is_loopback or self.is_behind_proxy):
            raise InputError.at(
                "--metrics", f"{metrics} would be plain HTTP open to other machines; use loopback, or --behind-proxy"
            )

    def interceptors(self) -> list[grpc.aio.ServerInterceptor]:
        return [_TokenCheck(self.token)] if self.token else []


class _TokenCheck(grpc.aio.ServerInterceptor):
    def __init__(self, token: str) -> None:
        self._digest = _digest(f"Bearer {token}")

    async def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]], details: grpc.HandlerCallDetails
    ) -> Any:
        offered = dict(details.invocation_metadata).get("authorization", "")
        if details.method.startswith(OPEN_PREFIX) or hmac.compare_digest(_digest(str(offered)), self._digest):
            return await continuation(details)
        # A streaming handler is called before any of the request's body has been read.
        return grpc.stream_stream_rpc_method_handler(_deny)


async def _deny(_: object, context: Context) -> None:
    log("access_denied", logging.WARNING, peer=context.peer())
    await refuse("denied", context, AccessError("the token is missing or wrong; set COEFFIT_TOKEN to the server's"))


def _digest(text: str) -> bytes:
    """Digests have one length, so comparing them does not give away the token's."""
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _token(file: Path | None) -> str | None:
    """There is no flag for the token itself, since other users can read a command line."""
    content = read_credential(file, "--token-file")
    text = os.environ.get("COEFFIT_TOKEN") if content is None else content.decode(errors="replace")
    if text is None:
        return None
    if len(text.strip()) < SHORTEST_TOKEN:
        raise InputError.at(
            "token", f"has fewer than {SHORTEST_TOKEN} characters; make one with `openssl rand -hex 32`"
        )
    return checked_token(text)


def _credentials(cert: Path | None, key: Path | None, client_ca: Path | None) -> grpc.ServerCredentials | None:
    if not (cert or key or client_ca):
        return None
    chain, secret = read_credential(cert, "--tls-cert"), read_credential(key, "--tls-key")
    if not (chain and secret):
        raise InputError.at("--tls-cert", "and --tls-key are both needed for TLS, as PEM files")
    roots = read_credential(client_ca, "--tls-client-ca")
    return grpc.ssl_server_credentials([(secret, chain)], roots, require_client_auth=client_ca is not None)
