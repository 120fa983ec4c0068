"""Exact optimal designs for a linear model, by Fedorov's exchange algorithm.

The unknowns have the prior covariance I. Each candidate is a block of rows G, and adds GᵀG to the information M.
A design maximises log det M (D-optimality) or, given B, minimises the trace of B·M⁻¹·Bᵀ (L-optimality).
"""

import numpy as np
from scipy.linalg import solve_triangular

from coeffit.linalg.triangular import triangular_factor
from coeffit.problem.watch import Watch
from coeffit.settings.studies import DESIGN


def covariance_factor(blocks: np.ndarray) -> np.ndarray:
    """L, where L·Lᵀ = M⁻¹ once these blocks are read."""
    identity = np.eye(blocks.shape[2])
    return np.asarray(solve_triangular(triangular_factor(np.vstack([identity, *blocks])), identity))


def best_blocks(
    blocks: np.ndarray, count: int, target: np.ndarray | None, random: np.random.Generator, watch: Watch
) -> list[int]:
    """So many distinct ones of (candidates, rows, unknowns). The first start is greedy, and the others are random."""
    if blocks.shape[1] > blocks.shape[2]:
        blocks = triangular_factor(blocks)

    def best_addition(chosen: list[int]) -> int:
        watch.check()
        gains = _gains(blocks, covariance_factor(blocks[chosen]), target)
        gains[chosen] = -np.inf
        return int(gains.argmax())

    def loss(chosen: list[int]) -> float:
        factor = covariance_factor(blocks[chosen])
        return float(
            np.log(np.abs(np.diag(factor))).sum() if target is None else np.log(np.linalg.norm(target @ factor))
        )

    passes = DESIGN.work / (count * (blocks.size * (blocks.shape[2] + 100) + 1e6))
    greedy: list[int] = []
    for _ in range(count):
        greedy.append(best_addition(greedy))
    designs = [greedy, *(random.permutation(len(blocks))[:count].tolist() for _ in range(DESIGN.starts - 1))]
    for chosen in designs:
        before = np.inf
        while passes >= 1 and before - (now := loss(chosen)) > 1e-6:
            before = now
            passes -= 1
            for _ in range(count):
                chosen.pop(0)
                chosen.append(best_addition(chosen))
    return min(designs, key=loss)


def _gains(blocks: np.ndarray, factor: np.ndarray, target: np.ndarray | None) -> np.ndarray:
    """With A = G·L: log det(I + A·Aᵀ), or the fall in the trace, ‖(I + A·Aᵀ)^(-1/2)·A·(B·L)ᵀ‖²."""
    rows = (blocks.reshape(-1, len(factor)) @ factor).reshape(blocks.shape)
    innovations = np.eye(blocks.shape[1]) + rows @ rows.mT
    if target is None:
        return np.asarray(np.linalg.slogdet(innovations).logabsdet)
    shared = rows @ (target @ factor).T
    return np.asarray((shared * np.linalg.solve(innovations, shared)).sum((1, 2)))
