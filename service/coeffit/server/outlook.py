"""What can be guessed of a fit's running time before it has run."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field

from coeffit_client.requests import FitRequest

# An ODE with this many rows takes seconds.
MANY_ROWS = 100_000


@dataclass(frozen=True)
class Outlook:
    family: Hashable = field(default_factory=object)
    """Work of one family most likely takes a similar time."""
    cost: int = 0
    """A rank: 0 for what usually takes under a second, 1 for seconds, and 2 for longer."""


def outlook_of(request: FitRequest) -> Outlook:
    model = request.model
    options = request.options
    rows = sum(len(table.lines) for table in request.tables)
    likeness = f"{model.model_dump_json()} {options.model_dump_json(exclude={'seed'})} {rows.bit_length()}"
    family = hashlib.sha256(likeness.encode()).digest()
    if options.network == "mlp" or len(model.space) > 2:
        return Outlook(family, 2)
    return Outlook(family, int(bool(model.space or model.varying or options.select) or rows > MANY_ROWS))
