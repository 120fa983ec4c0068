"""Setting the weak form's network up for a fit or a forward solve."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from coeffit.networks.collocation.points import scalars_in
from coeffit.networks.collocation.scales import Scales, find_scales
from coeffit.networks.collocation.start import quenched_faces
from coeffit.networks.collocation.statement import state_rules
from coeffit.networks.galerkin.discretisation import Setting
from coeffit.networks.galerkin.mesh import first_mesh
from coeffit.networks.galerkin.network import GalerkinNetwork
from coeffit.networks.galerkin.solver import GalerkinSolver, error_excess
from coeffit.networks.galerkin.weak_form import weak_form
from coeffit.networks.network import Start
from coeffit.problem.draws import Belief, Streams, draw_unknowns, guesses
from coeffit.problem.problem import Problem, pose
from coeffit.problem.watch import GaveUpError, Watch
from coeffit.settings.galerkin import GALERKIN
from coeffit.settings.pdes import PDE
from coeffit.settings.starts import STARTS
from coeffit_client.errors import InputError
from coeffit_client.model.calculus import mul, substitute
from coeffit_client.model.system import Equation
from coeffit_client.model.tree import NORMAL, Expression, Number, Symbol, symbols


def draws(problem: Problem, generators: Sequence[np.random.Generator], watch: Watch) -> Start:
    """Several elements for each generator, one generator after another. The later ones of each range more widely."""
    guessed = guesses(problem)
    local = _localised(problem)
    scales = find_scales(local, guessed, has_data=True)
    beliefs = [Belief(guessed, scales.sizes, {})] * len(generators)
    found, sizes = draw_unknowns(problem, beliefs, Streams(generators, 1))
    solver = _solver(problem, local, scales, guessed, problem.tensor(found[0, 0]), generators[0], watch)
    is_wave = max(problem.system.orders.values()) > 1
    count = GALERKIN.draws[2 if is_wave else solver.parts[0].march.operator.is_linear]
    extents = STARTS.balanced_factor * 10 ** np.linspace(0, GALERKIN.draw_decades, count)[1:]
    later = [draw_unknowns(problem, beliefs, Streams(generators, 1), extent)[0] for extent in extents]
    unknowns = np.stack([found, *later], 2)[0]
    for own, random in zip(unknowns, generators, strict=True):
        for name, field in problem.unknowns.fields.items():
            if Symbol(name) not in guessed and not field.is_inferred:
                own[1:, field.columns] = [
                    field.level(scales.sizes[name] * each ** random.uniform(-1, 1)) for each in extents
                ]
        for stretch in solver.setting.form.stretches:
            for index, place in enumerate(stretch.places):
                if isinstance(place, Symbol) and place in problem.unknowns.parameters and place not in guessed:
                    columns = problem.unknowns.parameters[place]
                    low = max(stretch.edges[index - 1], problem.unknowns.lower[columns[0]])
                    high = min(stretch.edges[index + 1], problem.unknowns.upper[columns[0]])
                    own[:, columns] = low + (high - low) * random.uniform(0.1, 0.9, (count, 1))
    readings = problem.readings
    ranges = [
        1.0 if is_relative else np.ptp(readings.values[readings.observation == index])
        for index, is_relative in enumerate(problem.is_relative)
    ]
    network = GalerkinNetwork(solver, problem.tensor(unknowns).flatten(0, 1))
    noise = PDE.first_noise * problem.tensor(ranges).expand(len(network.unknowns), -1)
    return Start(network, problem.tensor(sizes[0].repeat(count, 0)), noise, has_curves=False)


def solve(problem: Problem, unknowns: Tensor, random: np.random.Generator, watch: Watch) -> GalerkinNetwork:
    """A forward solve for `unknowns`, (1, unknowns). Raises GaveUpError if there is no solution."""
    form = weak_form(problem.system)
    for target in form.open_starts:
        name = target.name + "'" * len(target.by)
        raise InputError.at(f"initial.{name}", "has no value, and only a fit can infer it. Give it under `initial`.")
    for state, (name, side) in form.open_faces:
        place = f"{name} = {problem.system.model.space[name][side]:g}"
        raise InputError.at("boundary", f"{state} has no condition at {place}. Only a fit can infer it: add one.")
    given = scalars_in(problem, unknowns[0], 0)
    local = _localised(problem)
    solver = _solver(problem, local, find_scales(local, given, has_data=False), given, unknowns[0], random, watch)
    network = GalerkinNetwork(solver, unknowns)
    values = unknowns.cpu().numpy()
    # What the errors are a share of is known only roughly from the first mesh.
    for _ in range(2):
        (predictions,), _ = network.solver.predict(values, network.tolerances, with_jacobian=False)
        excess = partial(error_excess, GALERKIN.forward_error * network.noise_floor(predictions), None)
        network.solver = network.solver.resolved(values[0], excess)
    if np.isnan(network.solver.predict(values, network.tolerances, False)[0][0, network.solver.is_in_body]).any():
        raise GaveUpError(
            "No solution of the equations was found. It may blow up, or have a front too sharp for the network. Check"
            " the equations, the values and the conditions."
        )
    return network


def _solver(
    problem: Problem,
    local: Problem,
    scales: Scales,
    guessed: Mapping[Symbol, float],
    unknowns: Tensor,
    random: np.random.Generator,
    watch: Watch,
) -> GalerkinSolver:
    form = weak_form(problem.system)
    statement = replace(state_rules(problem), outputs=(*form.states, *form.scalars))
    inferred = {Symbol(name) for name, field in problem.unknowns.fields.items() if field.is_inferred}
    system = local.system
    known = tuple(each for each in system.conditions if each.equation.right not in inferred)
    given = {target: value for target, value in system.initial.items() if value not in inferred}
    stated = replace(local, dataset=replace(local.dataset, system=replace(system, conditions=known, initial=given)))
    quenched = quenched_faces(stated, scales, guessed)
    seed = int(random.integers(2**31))
    meshes = [
        first_mesh(problem, index, form, scales, quenched, seed) for index in range(len(problem.dataset.experiments))
    ]
    return GalerkinSolver.on(Setting(statement, form, scales, watch), meshes, unknowns)


def _localised(problem: Problem) -> Problem:
    """With each integral as its integrand, and the cut as a face, so that sizes can be balanced as in any PDE."""
    system = problem.system
    if not system.weak_form_keys:
        return problem
    box = system.model.space
    first = next(iter(box))

    def local(expression: Expression) -> Expression:
        changes: dict[Symbol, Expression] = {}
        for symbol in symbols(expression):
            if integral := system.integrals.get(Symbol(symbol.name)):
                lengths = [
                    np.ptp(ends) for name, ends in box.items() if not (integral.is_mean or name in dict(integral.at))
                ]
                lengths += [np.ptp(box[system.radius])] if system.radius and not integral.is_mean else []
                changes[symbol] = mul(local(integral.integrand), Number(float(np.prod(lengths))))
            elif NORMAL in symbol.by:
                changes[symbol] = Symbol(symbol.name, (first,))
        return substitute(expression, changes)

    def sides(equation: Equation) -> Equation:
        return Equation(local(equation.left), local(equation.right))

    # A contact's resistance is about that of the body.
    assert not isinstance(system.balances, str)
    brackets = [
        (contact, each.brackets.get(contact.coordinate)) for contact in system.contacts for each in system.balances
    ]
    contacts = [
        Equation(
            mul(contact.resistance, pair[0]),
            mul(Number(np.ptp(box[contact.coordinate])), Symbol(contact.state, (contact.coordinate,))),
        )
        for contact, pair in brackets
        if pair
    ]
    system = replace(
        system,
        equations=(*map(sides, (*system.equations, *system.cut_conditions)), *contacts),
        conditions=tuple(replace(each, equation=sides(each.equation)) for each in system.conditions),
        observations=tuple(replace(each, expression=local(each.expression)) for each in system.observations),
    )
    runs = []
    for run in problem.dataset.experiments:
        series = (
            replace(s, observation=replace(s.observation, expression=local(s.observation.expression)))
            for s in run.series
        )
        runs.append(replace(run, series=tuple(series)))
    return pose(replace(problem.dataset, system=system, experiments=tuple(runs)), problem.device, problem.unknowns)
