"""Fit the unknown coefficients of differential equations to data, with error bars that hold."""

from typing import TYPE_CHECKING

import coeffit_client

if TYPE_CHECKING:
    from coeffit.local import batch, compare, design, fit, predict, score, select, simulate, trial_data
    from coeffit_client import *  # noqa: F403

__all__ = ["batch", "compare", "design", "fit", "predict", "score", "select", "simulate", "trial_data"]
__all__ += coeffit_client.__all__


def __getattr__(name: str) -> object:
    """Import a name when it is first used, so that the command starts at once."""
    if name in coeffit_client.__all__:
        return getattr(coeffit_client, name)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from coeffit import local

    return getattr(local, name)


def __dir__() -> list[str]:
    return __all__
