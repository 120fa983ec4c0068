"""Expressions as immutable trees. Users' text becomes one of these and is never executed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Symbol:
    """A declared name or, with `by`, a derivative of a state or field: u_xxt is Symbol("u", ("t", "x", "x"))."""

    name: str
    by: tuple[str, ...] = ()
    """Sorted, so that equal derivatives are equal symbols."""

    def derived(self, by: str) -> "Symbol":
        return replace(self, by=tuple(sorted((*self.by, by))))


@dataclass(frozen=True)
class Delayed(Symbol):
    """A state, a derivative of one, or an input, `lag` earlier. It is a leaf: `walk` does not enter the lag."""

    lag: "Expression" = field(kw_only=True)
    """Of parameters and constants."""

    @property
    def undelayed(self) -> Symbol:
        return Symbol(self.name, self.by)


@dataclass(frozen=True)
class Curve:
    """A known function, linear between its points and level beyond them, or that function's slope."""

    name: str
    x: tuple[float, ...]
    y: tuple[float, ...]
    is_derivative: bool = False


@dataclass(frozen=True)
class Call:
    """An operator or function. Build it with `calculus.call`, which folds what is already known.

    Operators are add, sub, mul, div, pow and neg. `min` and `max` take two arguments. Every switch is
    `where(test, yes, no)`, which is `yes` from test = 0 on: `step`, `sign` and comparisons are written with it. While a
    model is being read, `diff(E, axis, m)` is (xᵐ·E)_x/xᵐ along the coordinate of that index, not yet multiplied out.
    """

    function: str | Curve
    arguments: tuple["Expression", ...]
    size: int = field(init=False, compare=False, repr=False)
    """The number of nodes, were the tree written out in full."""
    depth: int = field(init=False, compare=False, repr=False)
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", 1 + sum(a.size if isinstance(a, Call) else 1 for a in self.arguments))
        object.__setattr__(self, "depth", 1 + max(a.depth if isinstance(a, Call) else 0 for a in self.arguments))
        object.__setattr__(self, "_hash", hash((self.function, self.arguments)))

    def __hash__(self) -> int:
        return self._hash


Expression = Number | Symbol | Call


NORMAL = "<normal>"
"""In `Symbol.by`, the outward normal of a boundary."""


@dataclass(frozen=True)
class Integral:
    """Over the space, weighted by the geometry. In a tree it is a symbol that depends on the time alone."""

    integrand: Expression
    is_mean: bool
    region: Expression = Number(1.0)
    """1 where it is taken, and 0 elsewhere."""
    at: tuple[tuple[str, float], ...] = ()
    """The coordinates that are held."""
    is_value: bool = False
    """Whether it is written with `at`. A value at a point is the mean with every coordinate held."""


def walk(*roots: Expression) -> Iterator[Expression]:
    """Every distinct node once, each after its arguments."""
    seen: set[Expression] = set()
    pending = [(root, False) for root in reversed(roots)]
    while pending:
        node, is_ready = pending.pop()
        if node in seen:
            continue
        if is_ready or not isinstance(node, Call):
            seen.add(node)
            yield node
        else:
            pending.append((node, True))
            pending.extend((argument, False) for argument in reversed(node.arguments))


def symbols(*roots: Expression) -> list[Symbol]:
    """The distinct symbols, in order of first use."""
    return [node for node in walk(*roots) if isinstance(node, Symbol)]


def fold(root: Expression, rule: Callable[[Expression, Mapping[Expression, Expression]], Expression]) -> Expression:
    """Apply `rule(node, results so far)` from the leaves up, without recursion, and return the root's result."""
    done: dict[Expression, Expression] = {}
    for node in walk(root):
        done[node] = rule(node, done)
    return done[root]
