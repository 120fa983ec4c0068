import numpy as np
import pytest
import torch

from coeffit.networks.windows.basis import NODE_POSITIONS, Basis
from coeffit.networks.windows.start import start
from coeffit.problem.problem import pose
from coeffit_client.dataset.bind import bind
from coeffit_client.prepare import fit_request

CPU = torch.device("cpu")


def test_every_drawn_basis_follows_a_whole_period_and_is_exact_on_lines():
    basis = Basis.drawn([np.random.default_rng(seed) for seed in range(100)], CPU)
    nodes, positions = torch.tensor(NODE_POSITIONS), torch.linspace(0, 1, 50, dtype=torch.float64)[None]
    assert (basis.values(positions) @ (6 * nodes).sin() - (6 * positions).sin()).abs().max() < 3e-5
    assert (basis.slopes(positions) @ (3 + 2 * nodes) - 2).abs().max() < 1e-11


def test_the_jacobian_is_the_derivative_of_the_rows():
    model = {
        "states": ["x", "y"],
        "equations": ["x'' = -k*sin(x) + q*step(t - on) + f*y", "y' = g*x - abs(y)^n"],
        "parameters": {"k": {"per_experiment": True}, "on": {"guess": 2}, "n": {"guess": 2}, "gain": {}},
        "fields": {"f": {"of": ["x"], "min": 0, "max": 3}, "g": {"of": ["t"]}},
        "inputs": {"q": {"between": "linear"}},
        "initial": {"y": "gain^2"},
        "events": [{"at": [0, 3], "add": {"y": "gain*x'"}}],
        "observe": {"x": "x", "a": "gain*x'' + y"},
    }
    t, random = np.linspace(0, 5, 30), np.random.default_rng(0)
    request = fit_request(model, [{"t": t[:n], "q": t[:n] ** 2, "x": np.cos(t[:n]), "a": t[:n]} for n in (30, 22)])
    network = start([pose(bind(request.model, request.tables), CPU)], [random.spawn(2)]).network
    steps = [torch.tensor(random.normal(size=tuple(each.shape))) for each in (network.weights, network.unknowns)]
    network.unknowns += 0.01 * steps[1]
    up, down = (network(network.weights + h * steps[0], network.unknowns + h * steps[1]) for h in (1e-6, -1e-6))
    for change, above, below in zip(network.linearise().apply(*steps), up, down, strict=True):
        assert change.numpy() == pytest.approx(((above - below) / 2e-6).numpy(), rel=1e-4, abs=1e-4)
