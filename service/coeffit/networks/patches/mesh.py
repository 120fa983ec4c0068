"""The first mesh of patches: enough for the readings and the known functions, graded into the corner of a quench."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coeffit.networks.collocation.points import Face, box_of
from coeffit.networks.collocation.rates import sensor_logs
from coeffit.networks.collocation.scales import Scales
from coeffit.networks.collocation.statement import Statement
from coeffit.networks.patches.axis import Axis
from coeffit.networks.patches.fluxes import layer_edges
from coeffit.networks.patches.following import with_edges
from coeffit.networks.patches.layout import Mesh
from coeffit.problem.signals import corners
from coeffit.settings.pdes import PATCHES


def first_meshes(statement: Statement, scales: Scales, quenched: Sequence[Face], seed: int) -> list[Mesh]:
    problem = statement.problem
    time = problem.system.time
    (space,) = problem.system.model.space
    nodes = max(PATCHES.space_nodes, 1 + max(statement.order(output, space) for output in statement.outputs))
    walls = tuple(layer_edges(problem)[1:-1])
    meshes = []
    for_logs = _intervals_for_logs(statement) * scales.has_data
    for index, run in enumerate(problem.dataset.experiments):
        box = box_of(problem, index)
        counts = {name: scales.rates[name] * np.ptp(ends) / PATCHES.radians_per_interval for name, ends in box.items()}
        counts = {
            name: int(np.clip(count, PATCHES.least_intervals, PATCHES.most_plain_intervals))
            for name, count in counts.items()
        }
        edges = np.linspace(*box[space], counts[space] + 1)
        kinks = np.concatenate([[], *(profile.points[space] for profile in run.profiles.values())])
        along = Axis(edges, nodes, seed, is_periodic=bool(problem.system.periodic), corners=np.unique(kinks))
        along = replace(along, walls=walls)
        for _, side in quenched:
            along = with_edges(
                along, edges[-side] + (edges[1 - 3 * side] - edges[-side]) * np.array(PATCHES.space_grades)
            )
        steps = Axis(np.array([0.0, 1.0]), 1, seed, is_time=True)
        if time in box:
            edges = np.linspace(*box[time], max(counts[time], for_logs) + 1)
            kinks = np.concatenate([[], *(signal.times for signal in run.inputs.values())])
            steps = Axis(
                edges,
                PATCHES.wave_nodes if max(problem.system.orders.values()) > 1 else PATCHES.time_nodes,
                seed,
                is_time=True,
                corners=np.unique(kinks),
            )
            grades = edges[0] + (edges[1] - edges[0]) * np.array(PATCHES.time_grades if quenched else ())
            jumps = [corners(signal) for signal in run.inputs.values() if signal.between == "hold"]
            steps = with_edges(steps, np.concatenate([grades, *jumps]))
        meshes.append((steps, along))
    return meshes


def _intervals_for_logs(statement: Statement) -> int:
    readings = max((len(np.unique(times)) for times, _ in sensor_logs(statement.problem)), default=0)
    if any(rule.role == "prior" and rule.face != (statement.problem.system.time, 0) for rule in statement.rules):
        return min(readings // PATCHES.readings_per_free_interval, PATCHES.most_first_intervals)
    return min(readings // PATCHES.readings_per_interval, PATCHES.most_plain_intervals)
