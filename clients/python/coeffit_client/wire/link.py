"""Where a server listens, and what both ends of a connection agree on."""

import ipaddress
import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from coeffit_client.errors import InputError

DEFAULT_ADDRESS = "127.0.0.1:50051"
# A million rows of 20 columns take 160 MB.
MAX_REQUEST_BYTES = 256 * 2**20
MAX_BATCH = 1000
# How often a waiting client checks that the server is still there.
KEEPALIVE_SECONDS = 20


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str, where: str) -> "Address":
        match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:.]+\]):(\d{1,5})", text.strip(), re.ASCII)
        if not match or int(match[2]) >= 2**16:
            raise InputError.at(where, f"{text!r} is not HOST:PORT; write it like {DEFAULT_ADDRESS} or [::1]:50051")
        return cls(match[1].strip("[]").lower(), int(match[2]))

    @property
    def is_loopback(self) -> bool:
        """Decided from the text alone: what another name resolves to can change."""
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def checked_token(token: str) -> str:
    """The token without the line end that a file adds. No message may show it."""
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise InputError.at("token", "must be ASCII letters, digits and signs, without spaces")
    return token.strip()


def read_credential(path: str | PathLike[str] | None, where: str) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        raise InputError.at(where, f"cannot read {path}: {error.strerror}") from None
