import numpy as np
import pytest
import torch
from scipy.optimize import lsq_linear

from coeffit.solve.bounded import BoundedStep


def test_steps_in_a_box_match_scipys():
    random = np.random.default_rng(0)
    matrix, diagonal = random.normal(size=(200, 6, 3)), random.uniform(0.01, 1, (200, 3))
    matrix[..., 1] += 5 * matrix[..., 0]
    rows = random.normal(size=(200, 9))
    limits = np.stack([-random.choice([0, 0.2, 9], (200, 3)), random.choice([0.1, 9], (200, 3))], 1)
    found = BoundedStep(*map(torch.tensor, (matrix, diagonal, rows, limits))).step.numpy()
    whole = np.concatenate([matrix, diagonal[..., None] * np.eye(3)], 1)
    best = [lsq_linear(a, -b, box, method="bvls").x for a, b, box in zip(whole, rows, limits, strict=True)]
    assert found == pytest.approx(np.array(best), abs=1e-9)


def test_a_pinned_unknown_moves_by_its_shift_and_its_partner_leaves_a_bound_to_follow():
    parts = ([[100.0, -100.0]], [0.01, 0.01], [-1e-3] * 3, [[-2.0, -1.0], [0.0, -1.0]])
    step = BoundedStep(*(torch.tensor([part], dtype=torch.float64) for part in parts)).step
    assert step[0].tolist() == pytest.approx([-1, -1], abs=1e-4)
