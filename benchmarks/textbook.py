"""The PINN of the textbooks, for comparison."""

import torch
from problems import Problem


def textbook_pinn(problem: Problem, steps: int = 30_000) -> float:
    """For the spring: 3 × 32 tanh, with Adam, from one seed. Returns its k."""
    torch.manual_seed(0)
    layers = [torch.nn.Linear(1, 32), torch.nn.Linear(32, 32), torch.nn.Linear(32, 32)]
    network = torch.nn.Sequential(
        *(part for layer in layers for part in (layer, torch.nn.Tanh())), torch.nn.Linear(32, 1)
    )
    k = torch.nn.Parameter(torch.tensor(1.0))
    optimiser = torch.optim.Adam([*network.parameters(), k], lr=1e-3)
    times, readings = torch.tensor(problem.truth.times[:, None]).float(), torch.tensor(problem.readings).float()
    points = torch.linspace(0, 10, 200)[:, None].requires_grad_()
    for _ in range(steps):
        u = network(points / 5 - 1)
        (slope,) = torch.autograd.grad(u.sum(), points, create_graph=True)
        (bend,) = torch.autograd.grad(slope.sum(), points, create_graph=True)
        loss = (network(times / 5 - 1) - readings).square().mean() + 0.1 * (bend + 0.4 * slope + k * u).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return k.item()
