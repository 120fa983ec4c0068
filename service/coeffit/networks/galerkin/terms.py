"""What a weak form is made of: integrals over regions of a test function times an expression."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from coeffit_client.model.tree import Expression, Symbol

# In `Symbol.by`: on the other side of a contact plane.
ACROSS = "<across>"
# On the cut: degree² over the width of the cell along the normal.
FINENESS = Symbol("<fineness>")


class NoWeakFormError(Exception):
    """The model cannot be put in weak form. The text says why, and what to write instead."""


def normal_along(coordinate: str) -> Symbol:
    return Symbol(f"<normal {coordinate}>")


def floor_of(state: str) -> Symbol:
    """A small value of a state, which shrinks with the spacing of the nodes."""
    return Symbol(f"<floor of {state}>")


class Plane(NamedTuple):
    coordinate: str
    place: float
    side: int
    """1 where it is approached from below, as the box's high face is, and 0 from above."""


@dataclass(frozen=True)
class Region:
    """The body, or what lies of it on some planes; its cut edge; or one point of weight 1, for a lumped equation."""

    planes: tuple[Plane, ...] = ()
    kind: Literal["body", "cut", "lumped"] = "body"


BODY = Region()
CUT = Region(kind="cut")
LUMPED = Region(kind="lumped")


class Row(NamedTuple):
    test: Symbol
    """The functions of a state or a derivative of them, or the constant 1 for a quantity that has one value."""
    expression: Expression
    replaces: bool = False
    """Whether the rows that it reaches hold nothing else, as under a Dirichlet condition."""


class Term(NamedTuple):
    region: Region
    rows: tuple[Row, ...]
