import numpy as np
import pytest
import torch

from coeffit.networks.windows.chain import Chain

NODES, STATES, UNKNOWNS = 3, 2, 4
OWN = NODES * STATES


def random_chain(windows):
    """Each window's rows, and the same problem as one dense matrix with the unknowns last."""
    blocks = np.random.default_rng(windows).normal(size=(windows, 3 * OWN, OWN + STATES + UNKNOWNS))
    blocks[0, :, OWN : OWN + STATES] = 0
    dense = np.zeros((windows, 3 * OWN, STATES + windows * OWN + UNKNOWNS))
    for window, block in enumerate(blocks):
        dense[window, :, window * OWN : window * OWN + STATES] = block[:, OWN : OWN + STATES]
        dense[window, :, window * OWN + STATES : (window + 1) * OWN + STATES] = block[:, :OWN]
    dense[..., -UNKNOWNS:] = blocks[..., -UNKNOWNS:]
    return Chain(torch.tensor(blocks)[None, None], NODES, STATES), dense.reshape(-1, dense.shape[-1])[:, STATES:]


@pytest.mark.parametrize("windows", [1, 2, 3, 5, 8, 11])
def test_cyclic_reduction_solves_the_dense_problem(windows):
    chain, dense = random_chain(windows)
    rows = np.random.default_rng(0).normal(size=len(dense))
    reduced, memo = chain.reduce(torch.tensor(rows).view(1, 1, windows, -1, 1))
    unknowns = -torch.linalg.lstsq(chain.root, reduced).solution
    found = torch.cat([chain.expand(unknowns, memo).flatten(), unknowns.flatten()])
    assert found.numpy() == pytest.approx(np.linalg.lstsq(dense, -rows)[0], abs=1e-12)
    covariance = np.linalg.inv(dense.T @ dense)[-UNKNOWNS:, -UNKNOWNS:]
    assert torch.linalg.inv(chain.root.mT @ chain.root)[0, 0].numpy() == pytest.approx(covariance, abs=1e-12)


@pytest.mark.parametrize("windows", [1, 4, 7])
def test_the_spread_gives_each_windows_own_covariance(windows):
    chain, dense = random_chain(windows)
    covariance = np.linalg.inv(dense[:, :-UNKNOWNS].T @ dense[:, :-UNKNOWNS])
    for window, columns in enumerate(chain.spread()[0, 0].numpy()):
        own = slice(window * OWN, (window + 1) * OWN)
        assert columns @ columns.T == pytest.approx(covariance[own, own], abs=1e-12)
