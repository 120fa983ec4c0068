"""A batch of members, each with all that defines its loss."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from coeffit.networks.network import Network, Start
from coeffit.problem.batched import Batched
from coeffit.problem.problem import Problem
from coeffit.solve.chart import Chart
from coeffit.solve.likelihood import Likelihood
from coeffit.solve.priors import Priors


@dataclass
class Population(Batched):
    """The loss is deviance + λ·(signal-to-noise · physics rows)² + priors + ridge·‖coordinates - anchor‖²."""

    network: Network
    likelihood: Likelihood
    priors: Priors
    chart: Chart
    identity: Tensor
    """(members,): each one's number in the population that it was first part of."""
    fit: Tensor
    """(members,): which problem it belongs to."""
    physics_weight: Tensor
    damping: Tensor
    ridge: Tensor
    anchor: Tensor
    """(members, unknowns)"""
    is_fixed: Tensor
    """(members, unknowns)"""

    @classmethod
    def of(cls, problems: Sequence[Problem], fits: Tensor, start: Start) -> Self:
        """The problems share a model and differ in their data. Member i belongs to `problems[fits[i]]`."""
        network = start.network
        likelihood = Likelihood.of(problems, fits, start.noise)
        chart = Chart.of(problems[0], start.unknown_scale)
        damping = network.schedule.first_damping * likelihood.count * likelihood.signal_to_noise**2
        return cls(
            network=network,
            likelihood=likelihood,
            priors=Priors.of(problems[0], network.unknowns.detach().clone(), start.unknown_scale),
            chart=chart,
            identity=torch.arange(len(fits), device=fits.device),
            fit=fits,
            physics_weight=torch.full_like(damping, network.schedule.first_weight),
            damping=damping,
            ridge=torch.zeros_like(damping),
            anchor=chart.coordinates(network.unknowns),
            is_fixed=chart.lower == chart.upper,
        )

    def __len__(self) -> int:
        return len(self.identity)

    @property
    def physics_factor(self) -> Tensor:
        return self.physics_weight.sqrt() * self.likelihood.signal_to_noise

    def restart(self, physics_weight: float) -> None:
        """Get ready to walk again from here."""
        self.physics_weight = torch.full_like(self.damping, physics_weight)
        self.damping, self.ridge = torch.ones_like(self.damping), torch.zeros_like(self.damping)
        self.anchor = self.chart.coordinates(self.network.unknowns)

    def loss(self) -> Tensor:
        """(members,), without the ridge. The physics penalty counts twice where it can vanish: once as it stands, and
        once for what a limitless weight would add to the deviance."""
        network = self.network
        rows = network.forward(network.weights, network.unknowns)
        penalty = (rows.physics * self.physics_factor[:, None]).square().sum(1) * (1 + network.schedule.is_exact)
        priors = self.priors.rows(network.unknowns)[0].square().sum(1) + rows.prior.square().sum(1)
        return self.likelihood.misfit(rows.data).deviance + priors + penalty

    def unknown_rows(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """Priors and ridge, (members, 2, unknowns), and each row's slope in its own unknown's coordinate."""
        rows, slope = self.priors.rows(values)
        ridge = self.ridge.sqrt()[:, None] * ~self.chart.is_linear
        pull = ridge * (self.chart.coordinates(values) - self.anchor)
        return torch.stack([rows, pull], 1), torch.stack([slope * self.chart.slope(values), ridge], 1)
