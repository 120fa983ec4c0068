"""A prediction's bands from draws of the unknowns, where the first-order ones are poor.

Each edge is a quantile of the solutions at the draws. Their first-order changes are a control variate: the quantile is
taken at the rank at which those reach their known edge. So a linear model has no sampling error.
Where a first-order band is narrow it is kept, since it holds on a curved ridge of the likelihood, which draws leave.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtri

from coeffit.objective.distributions import NORMAL_QUANTILE
from coeffit.problem.fixed_values import FixedValues
from coeffit.problem.watch import Watch
from coeffit.results.bands import Drawer
from coeffit.settings.studies import DRAWS
from coeffit.studies.batch_solver import BatchSolver
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.result import Band, Trajectory


def with_drawn_bands(
    points: Dataset,
    fixed: FixedValues,
    new_solver: Callable[[], BatchSolver],
    watch: Watch,
    trajectories: Sequence[Trajectory],
    drawer: Drawer,
) -> tuple[Trajectory, ...]:
    found = list(trajectories)
    error = DRAWS.pde_error if points.system.model.space else DRAWS.ode_error
    poor = [index for index, each in enumerate(found) if any(_is_poor(band, error) for band in each.curves.values())]
    if not poor:
        return tuple(found)
    solver = new_solver()
    draws = _normal_draws(DRAWS.quick if solver.is_compiled else DRAWS.slow, len(fixed.reaches))
    values = fixed.moved(draws @ fixed.reaches)
    for index in poor:
        watch.check()
        grid = points.experiments[index].requested
        drawn = solver.curves(index, grid, values).transpose(2, 0, 1)
        linear = (draws @ each for each in drawer.with_changes(index, [grid])[1][0].transpose(1, 0, 2))
        bands = map(_blended, (*found[index].states.values(), *found[index].observed.values()), drawn, linear)
        # Each zip stops at its names, and leaves the rest of the bands to the next.
        update = {key: dict(zip(getattr(found[index], key), bands, strict=False)) for key in ("states", "observed")}
        found[index] = found[index].model_copy(update=update)
    return tuple(found)


def _normal_draws(count: int, dimensions: int) -> np.ndarray:
    """A Latin hypercube in antithetic pairs, in units of half a 95% interval, and widened to pass its ends."""
    strata = np.tile(ndtri((np.arange(count // 2) + 0.5) / count), (dimensions, 1))
    random = np.random.default_rng(0)
    half = random.permuted(strata, axis=1).T * random.choice([-1, 1], strata.T.shape)
    return np.asarray(DRAWS.widening * np.vstack([half, -half]) / NORMAL_QUANTILE)


def _sizes(band: Band) -> tuple[np.ndarray, float]:
    values = np.nan_to_num(band.estimate)
    return np.nan_to_num(band.upper - band.estimate), float(
        max(np.ptp(values), DRAWS.wide_share * np.abs(values).max())
    )


def _is_poor(band: Band, error: float) -> bool:
    """Whether it is wide, or comes near zero where its curve never crosses it."""
    reach, extent = _sizes(band)
    least = error * extent
    values = np.nan_to_num(band.estimate)
    has_one_sign = values.min() > -least or values.max() < least
    is_wide = reach.max() > DRAWS.wide_share * max(extent, np.abs(values).max())
    return bool(is_wide or (has_one_sign and (reach > DRAWS.near_zero * np.abs(values) + least).any()))


def _blended(band: Band, drawn: np.ndarray, linear: np.ndarray) -> Band:
    """Both are (draws, points). Where more than 5% have no solution, there is no band."""
    reach, extent = _sizes(band)
    is_solved = np.isfinite(drawn)
    drawn = np.sort(np.where(is_solved, drawn, band.estimate + linear), axis=0)
    edges_at = (_at_rank_of(side * reach, np.sort(linear, axis=0), drawn) for side in (-1, 1))
    lower, upper = (np.where(is_solved.mean(0) > 0.95, each, np.nan) for each in edges_at)
    width = reach / np.minimum(np.abs(band.estimate), extent).clip(min=1e-300)
    share = (width / DRAWS.wide_share - 0.5).clip(0, 1)
    edges = {
        "lower": np.where(share > 0, (1 - share) * band.lower + share * np.minimum(lower, band.estimate), band.lower),
        "upper": np.where(share > 0, (1 - share) * band.upper + share * np.maximum(upper, band.estimate), band.upper),
    }
    return Band.model_validate(dict(band) | edges)


def _at_rank_of(wanted: np.ndarray, control: np.ndarray, values: np.ndarray) -> np.ndarray:
    """By linear interpolation down each column. Both arrays are sorted."""
    rank = (control < wanted).sum(0).clip(1, len(control) - 1)[None]
    (low, high), (below, above) = (
        np.take_along_axis(each, np.vstack([rank - 1, rank]), 0) for each in (control, values)
    )
    return np.asarray(below + (above - below) * np.nan_to_num((wanted - low) / (high - low)).clip(0, 1))
