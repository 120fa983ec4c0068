"""The ramps that stand for a PDE's moving switches, in the form that `model.switches` gives them.

A switch at an unknown time or place falls between the nodes wherever the patches are cut. Its ramp starts wide enough
to be found from a rough guess, and narrows stage by stage as the patches close in on it.

A switch on a state lies along a curve, which no grid of patches can follow closely. Its ramp's width is therefore part
of the discretisation, and narrows only while it causes an error that matters. That ramp is centred, which
leaves an error of second order in the width, unless the state starts within it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
from torch import Tensor

from coeffit.model.switches import Ramp, moving_tests, skips_ramp, smoothed, switch_tests
from coeffit.networks.collocation.points import Points, box_of, scatter
from coeffit.networks.collocation.scales import Scales, sample
from coeffit.networks.collocation.statement import Rule, Statement, initial_values
from coeffit.networks.patches.following import with_edges
from coeffit.networks.patches.layout import Mesh, PatchLayout
from coeffit.settings.pdes import PATCHES, PDE
from coeffit_client.model.calculus import ZERO, add, call, mul, partial, substitute
from coeffit_client.model.tree import Call, Expression, Number, Symbol, symbols, walk


@dataclass(frozen=True, eq=False)
class Smoothing:
    sharp: Statement
    scales: Scales
    scalars: Mapping[Symbol, float]
    """What is believed of the parameters."""
    place_widths: tuple[float, ...]
    """The present one, and those to come. A forward solve has none, since it knows the places."""
    state_width: float = PATCHES.place_widths[0]

    @cached_property
    def statement(self) -> Statement:
        """`sharp` itself, if it has no moving switch."""
        rules = []
        for rule in self.sharp.rules:
            ramps = dict(self._ramps(rule))
            expressions = tuple(smoothed(each, ramps) for each in rule.expressions) if ramps else rule.expressions
            rules.append(replace(rule, expressions=expressions))
        return self.sharp if tuple(rules) == self.sharp.rules else replace(self.sharp, rules=tuple(rules))

    @property
    def has_state_switch(self) -> bool:
        return bool(self._in_widths)

    def at_next_place_width(self) -> "Smoothing":
        has_next = len(self.place_widths) > 1 and self.statement is not self.sharp
        return replace(self, place_widths=self.place_widths[1:]) if has_next else self

    def narrowed(self, factor: float = PATCHES.ramp_narrowing) -> "Smoothing":
        """On the states."""
        return replace(self, state_width=self.state_width / factor)

    def sampled(self, layout: PatchLayout, weights: Tensor, unknowns: Tensor) -> PatchLayout:
        """With intervals halved until no ramp on a state falls between two nodes of one element, if there is room.

        The ramps' derivatives are otherwise noise, which stalls Newton's method and spoils the error bars.
        """
        finer = layout
        for _ in range(PATCHES.most_halvings):
            meshes = [self._halved(layout, weights, unknowns, *each) for each in enumerate(finer.meshes)]
            if (
                tuple(meshes) == finer.meshes
                or max(len(time) * len(space) for time, space in meshes) > PATCHES.most_ramp_patches
            ):
                break
            finer = layout.with_meshes(meshes)
        return finer

    def _halved(self, layout: PatchLayout, weights: Tensor, unknowns: Tensor, experiment: int, mesh: Mesh) -> Mesh:
        axes = list(mesh)
        for rule, tests in self._in_widths.items():
            nodes = {name: axis.collocation()[0] for name, axis in zip(layout.names, mesh, strict=True)}
            if rule.face is not None:
                nodes[rule.face[0]] = mesh[layout.names.index(rule.face[0])].edges[[-rule.face[1]]]
            points = Points.product(experiment, {name: nodes[name] for name in self.sharp.problem.dataset.coordinates})
            z = layout.block(tests, points).values(weights, unknowns).view(*map(len, nodes.values()), -1).cpu()
            for index, (axis, places) in enumerate(zip(mesh, nodes.values(), strict=True)):
                if len(places) > 1:
                    is_skipped = skips_ramp(z.unfold(index, 2, 1)).any(1 - index).numpy()
                    intervals = np.unique(axis.interval(np.append(places[1:][is_skipped], places[:-1][is_skipped])))
                    # Where a state jumps, as in the corner of a quench, no interval is short enough.
                    is_wide = axis.widths[intervals] > self.state_width * axis.widths.sum()
                    axes[index] = with_edges(axes[index], axis.cuts(intervals[is_wide]))
        return axes[0], axes[1]

    @cached_property
    def _in_widths(self) -> dict[Rule, tuple[Expression, ...]]:
        """For each rule that has any, its tests on states over their ramps' widths."""
        found = {
            rule: tuple(call("div", test, ramp.width) for test, ramp in self._ramps(rule) if self._jets(test))
            for rule in self.sharp.rules
        }
        return {rule: tests for rule, tests in found.items() if tests}

    def _ramps(self, rule: Rule) -> Iterator[tuple[Expression, Ramp]]:
        problem = self.sharp.problem
        box = {Symbol(name): float(np.ptp(ends)) for name, ends in box_of(problem, 0).items()}
        for test, is_sought in self._tests(rule).items():
            jets = self._jets(test)
            spans = {**box, **{jet: self.scales.of(jet) for jet in jets}}
            extent = add(*(mul(call("abs", partial(test, symbol)), Number(span)) for symbol, span in spans.items()))
            # A face responds within a time of w², where Newton's method does better with a sharp switch.
            if jets and (rule.face is None or self.scales.has_data):
                width = call("max", mul(Number(self.state_width), extent), Number(1e-100))
                is_centred = is_sought and self.scales.has_data
                yield test, Ramp(width, is_centred) if is_centred else self._on_state(rule, test, width)
            elif (
                not jets and self.place_widths and extent != ZERO and problem.unknowns.parameters.keys() & symbols(test)
            ):
                yield test, Ramp(mul(Number(self.place_widths[0]), extent), is_centred=True)

    def _tests(self, rule: Rule) -> dict[Expression, bool]:
        """The switches that differentiating min, max or abs leaves must flip just where those bend, so stay sharp."""
        model = self.sharp.problem.system.model
        bends = set(map(_bend, walk(*rule.expressions)))
        tests = [test for test in switch_tests(*rule.expressions) if test not in bends or not self._jets(test)]
        return moving_tests(tests, self.sharp.outputs, {*model.parameters, *model.fields}, self.sharp.outputs)

    def _jets(self, test: Expression) -> list[Symbol]:
        return [symbol for symbol in symbols(test) if symbol.name in self.sharp.outputs]

    def _on_state(self, rule: Rule, test: Expression, width: Expression) -> Ramp:
        widths = call("div", test, width)
        problem = self.sharp.problem
        initial = initial_values(problem)
        starts = {
            jet: reduce(partial, map(Symbol, jet.by), initial[Symbol(jet.name)])
            for jet in self._jets(widths)
            if Symbol(jet.name) in initial and problem.system.time not in jet.by
        }
        points = scatter(problem, PDE.scale_samples, rule.face, np.random.default_rng(0), horizon=0.0)
        values = sample(problem, substitute(widths, starts), points, self.scalars)
        near = values[np.abs(values) < PATCHES.resting_widths]
        if len(near) > PATCHES.resting_share * len(values):
            return Ramp(width, is_centred=False, is_mirrored=bool(np.median(near) < 0))
        return Ramp(width, is_centred=True)


def _bend(node: Expression) -> Expression | None:
    """The test on which the derivative of this node switches."""
    match node:
        case Call("abs", (argument,)):
            return argument
        case Call("max", (first, second)) | Call("min", (second, first)):
            return call("sub", first, second)
    return None
