"""Switches whose place depends on a parameter.

A sharp one gives that parameter no gradient, and falls between the nodes wherever the patches are cut. So it is a ramp,
which starts wide enough to be found from a rough guess, and narrows stage by stage as the patches close in on it.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coeffit.networks.collocation.points import box_of
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.statement import Statement
from coeffit_client.model.calculus import ONE, ZERO, add, call, mul, partial
from coeffit_client.model.tree import Call, Expression, Number, Symbol, fold, symbols

# The ramp's widths in turn, as shares of the box, or of a state's range.
SOFTNESS: tuple[float, ...] = (6e-2, 1.5e-2, 4e-3, 1e-3)


def softened(statement: Statement, scales: Scales, softness: float) -> Statement:
    """The same statement, if it has no such switch."""
    problem = statement.problem
    spans = {Symbol(name): float(np.ptp(ends)) for name, ends in box_of(problem, 0).items()}
    spans.update((Symbol(name), scale) for name, scale in scales.scale.items())

    def rule(node: Expression, done: Mapping[Expression, Expression]) -> Expression:
        if not isinstance(node, Call):
            return node
        arguments = [done[argument] for argument in node.arguments]
        if node.function == "where" and problem.unknowns.parameters.keys() & symbols(arguments[0]):
            test, yes, no = arguments
            reach = add(*(mul(call("abs", partial(test, symbol)), Number(span)) for symbol, span in spans.items()))
            if reach != ZERO:
                ramp = add(ONE, call("erf", call("div", test, mul(Number(softness), reach))))
                return add(no, mul(call("sub", yes, no), Number(0.5), ramp))
        return call(node.function, *arguments)

    rules = tuple(replace(each, expressions=tuple(fold(e, rule) for e in each.expressions)) for each in statement.rules)
    return statement if rules == statement.rules else replace(statement, rules=rules)
