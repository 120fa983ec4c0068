"""Expression trees flattened to a list of steps, so that what they share is computed once."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.special import erf
from torch import Tensor

from coeffit_client.model.calculus import array_function, scalar_function
from coeffit_client.model.tree import Call, Curve, Expression, Number, Symbol, symbols, walk

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "min": torch.minimum,
    "max": torch.maximum,
    "where": lambda test, yes, no: torch.where(test >= 0, yes, no),
}


class Program:
    """Evaluates expressions on tensors, which broadcast: an output has the shape of the symbols that it uses."""

    def __init__(self, outputs: Sequence[Expression], device: torch.device) -> None:
        nodes = list(walk(*outputs))
        self.symbols = [node for node in nodes if isinstance(node, Symbol)]
        numbers = [node for node in nodes if isinstance(node, Number)]
        calls = [node for node in nodes if isinstance(node, Call)]
        slots = _numbered(*self.symbols, *numbers, *calls)
        self._numbers = [torch.tensor(number.value, dtype=torch.float64, device=device) for number in numbers]
        self._steps = [(_tensor_function(node, device), _getter([slots[a] for a in node.arguments])) for node in calls]
        self._outputs = [slots[output] for output in outputs]

    def __call__(self, values: Mapping[Symbol, Tensor]) -> list[Tensor]:
        return self.run([values[symbol] for symbol in self.symbols])

    def run(self, values: list[Tensor]) -> list[Tensor]:
        """With the values in the order of `symbols`."""
        slots = values + self._numbers
        for function, arguments in self._steps:
            slots.append(function(*arguments(slots)))
        return [slots[slot] for slot in self._outputs]


@lru_cache(maxsize=256)
def compiled(outputs: tuple[Expression, ...], device: torch.device) -> Program:
    """The program for these outputs, kept between fits of one model."""
    return Program(outputs, device)


def evaluate(expression: Expression, values: Mapping[Symbol, np.ndarray | float]) -> np.ndarray:
    """One expression on NumPy arrays, for work outside the optimiser's loop."""
    if not isinstance(expression, Call):
        return np.asarray(values[expression] if isinstance(expression, Symbol) else expression.value, dtype=float)
    inputs, program = on_arrays((expression,))
    with np.errstate(all="ignore"):
        return np.asarray(program([np.asarray(values[symbol], dtype=float) for symbol in inputs])[0])


@lru_cache(maxsize=1024)
def on_arrays(outputs: tuple[Expression, ...]) -> tuple[tuple[Symbol, ...], Callable[[list[Any]], Sequence[Any]]]:
    """The symbols that the expressions use, and the expressions as a function of a NumPy array for each."""
    inputs = tuple(symbols(*outputs))
    return inputs, _interpreter(outputs, inputs, _array_function)


@lru_cache(maxsize=64)
def on_floats(outputs: tuple[Expression, ...], inputs: tuple[Symbol, ...]) -> Callable[[list[float]], Sequence[float]]:
    """The expressions as a function of plain floats, which is far quicker than tensors for one point at a time."""
    return _interpreter(outputs, inputs, scalar_function)


def _interpreter(
    outputs: tuple[Expression, ...],
    inputs: tuple[Symbol, ...],
    function_of: Callable[[str | Curve], Callable[..., Any]],
) -> Callable[[list[Any]], Sequence[Any]]:
    nodes = list(walk(*outputs))
    numbers = [node for node in nodes if isinstance(node, Number)]
    calls = [node for node in nodes if isinstance(node, Call)]
    place = _numbered(*inputs, *numbers, *calls)
    steps = [(function_of(node.function), _getter([place[a] for a in node.arguments])) for node in calls]
    constants = [number.value for number in numbers]
    wanted = _getter([place[output] for output in outputs])

    def run(values: list[Any]) -> Sequence[Any]:
        slots = values + constants
        for function, arguments in steps:
            try:
                slots.append(function(*arguments(slots)))
            except (ArithmeticError, ValueError):
                # It may lie in a branch that is not taken, so it must not stop the rest.
                slots.append(np.nan)
        return wanted(slots)

    return run


def _getter(places: Sequence[int]) -> Callable[[list[Any]], Sequence[Any]]:
    return operator.itemgetter(*places) if len(places) > 1 else operator.itemgetter(slice(places[0], places[0] + 1))


def _numbered(*nodes: Expression) -> dict[Expression, int]:
    return {node: slot for slot, node in enumerate(nodes)}


def _array_function(function: str | Curve) -> Callable[..., Any]:
    return erf if function == "erf" else array_function(function)


def _tensor_function(node: Call, device: torch.device) -> Callable[..., Tensor]:
    match node:
        case Call(Curve() as curve):
            return _curve_function(curve, device)
        case Call("pow", (_, Number(exponent))):
            # A plain number as the exponent gets torch's fast paths for squares, cubes and roots.
            return lambda base, _: operator.pow(base, exponent)
    name = str(node.function)
    return _FUNCTIONS.get(name) or getattr(torch, name)


def _curve_function(curve: Curve, device: torch.device) -> Callable[[Tensor], Tensor]:
    x, y = (torch.tensor(values, dtype=torch.float64, device=device) for values in (curve.x, curve.y))
    derivatives = torch.nn.functional.pad(y.diff() / x.diff(), (1, 1))

    def look_up(at: Tensor) -> Tensor:
        piece = torch.searchsorted(x, at.contiguous(), right=True)
        if curve.is_derivative:
            return derivatives[piece]
        before = (piece - 1).clamp(min=0)
        return y[before] + derivatives[piece] * (at - x[before])

    return look_up
