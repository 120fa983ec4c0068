"""Fit differential equations to data on a coeffit server, and read, plot and report the results. Needs no torch."""

from typing import TYPE_CHECKING

from coeffit_client.errors import CancelledError, CoeffitError, InputError
from coeffit_client.version import __version__

if TYPE_CHECKING:
    from coeffit_client.client import AsyncClient, Client
    from coeffit_client.comparison import Comparison
    from coeffit_client.design import Design
    from coeffit_client.model.load import load_model
    from coeffit_client.model.overrides import override_model
    from coeffit_client.model.schema import Model
    from coeffit_client.petab.load import import_problem
    from coeffit_client.report.folder import load_result, save
    from coeffit_client.report.plots.catalogue import plots
    from coeffit_client.result import Result, Simulation
    from coeffit_client.score import Score

__all__ = [
    "AsyncClient",
    "CancelledError",
    "Client",
    "CoeffitError",
    "Comparison",
    "Design",
    "InputError",
    "Model",
    "Result",
    "Score",
    "Simulation",
    "__version__",
    "import_problem",
    "load_model",
    "load_result",
    "override_model",
    "plots",
    "save",
]

_HOMES = {
    "AsyncClient": "client",
    "Client": "client",
    "Comparison": "comparison",
    "Design": "design",
    "Model": "model.schema",
    "Result": "result",
    "Score": "score",
    "Simulation": "result",
    "import_problem": "petab.load",
    "load_model": "model.load",
    "load_result": "report.folder",
    "override_model": "model.overrides",
    "plots": "report.plots.catalogue",
    "save": "report.folder",
}


def __getattr__(name: str) -> object:
    """Import a name when it is first used, so that the command starts at once."""
    from importlib import import_module

    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
