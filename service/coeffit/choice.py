"""Which network runs a problem, and on which device."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from coeffit.networks.network import Start
from coeffit.networks.windows.march import march
from coeffit.networks.windows.start import start as start_windows
from coeffit.problem.problem import Problem
from coeffit.solve.forward import without_data
from coeffit.solve.levenberg import Goal, minimise
from coeffit.solve.population import Population
from coeffit.solve.watch import Watch
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.requests import Options

Kind = Literal["windows", "mlp"]

DEFAULT_SEEDS: dict[Kind, int] = {"windows": 8, "mlp": 3}
# With fewer readings than this in a batch, `windows` is mostly launches of small kernels, which a CPU does sooner.
GPU_READINGS = 20_000


def choose_network(dataset: Dataset, options: Options) -> Kind:
    return "windows" if options.network == "auto" else options.network


def choose_device(options: Options, kind: Kind, readings: int) -> torch.device:
    if options.device == "cuda" and not torch.cuda.is_available():
        raise InputError.at("device", "PyTorch finds no CUDA device here. Use cpu or auto, or install its CUDA build.")
    pays = options.device == "auto" and (kind == "mlp" or readings >= GPU_READINGS) and torch.cuda.is_available()
    return torch.device("cuda" if options.device == "cuda" or pays else "cpu")


def start_network(
    kind: Kind, problems: Sequence[Problem], generators: Sequence[Sequence[np.random.Generator]], is_bold: bool
) -> Start:
    """Only ODEs under `windows` come more than one at a time."""
    return start_windows(problems, generators, is_bold)


def solve_forward(
    kind: Kind, problem: Problem, unknowns: Tensor, random: np.random.Generator, watch: Watch
) -> Population:
    """One member that solves the equations for `unknowns`, (1, unknowns). Raises GaveUpError if it cannot."""
    population = without_data(problem, march(problem, unknowns, random, watch))
    minimise(population, Goal(steps=4), watch)
    return population
