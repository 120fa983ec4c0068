import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from coeffit.solve.bounded import BoundedStep


def test_steps_in_a_box_match_scipys():
    random = np.random.default_rng(0)
    matrix, rows = random.normal(size=(200, 6, 3)), random.normal(size=(200, 6))
    matrix[..., 1] += 5 * matrix[..., 0]
    lowest, highest = -random.choice([0, 0.2, 9], (200, 3)), random.choice([0.1, 9], (200, 3))
    found = BoundedStep(*map(torch.tensor, (matrix, rows, lowest, highest))).step.numpy()
    best = [lsq_linear(a, -b, box, method="bvls").x for a, b, *box in zip(matrix, rows, lowest, highest, strict=True)]
    assert found == pytest.approx(np.array(best), abs=1e-9)


def test_a_pinned_unknown_moves_by_its_shift_and_its_partner_leaves_a_bound_to_follow():
    matrix = torch.tensor([[[100.0, -100.0], [0.01, 0.0], [0.0, 0.01]]], dtype=torch.float64)
    limits = torch.tensor([[[-2.0, -1.0]], [[0.0, -1.0]]], dtype=torch.float64)
    step = BoundedStep(matrix, -torch.ones(1, 3, dtype=torch.float64) * 1e-3, *limits).step
    assert step[0].tolist() == pytest.approx([-1, -1], abs=1e-4)
