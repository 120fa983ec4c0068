"""Words for what the data do fix, among parameters that they cannot fix one by one."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

# Powers and factors are rounded to simple fractions if that changes none by more than this.
ROUNDING = 0.03


def fixed_combinations(names: Sequence[str], values: np.ndarray, loose: np.ndarray) -> tuple[list[str], bool]:
    """The combinations that stay still along the `loose` directions (columns), and whether they are simple enough to be
    believed far from the estimates. Products of powers are tried, and sums."""
    options = []
    with np.errstate(all="ignore"):
        for directions, spell in ((loose / values[:, None], _product), (loose, _sum)):
            if np.isfinite(directions).all():
                rows = _still_rows(directions)
                rounded = [[Fraction(entry).limit_denominator(3) for entry in row] for row in rows.tolist()]
                error = np.abs(rows - np.array(rounded, dtype=float).reshape(rows.shape)).max(initial=0.0)
                is_simple = error < ROUNDING and all(sum(map(bool, row)) > 1 for row in rounded)
                options.append((not is_simple, error * is_simple, len(options), rounded if is_simple else rows, spell))
    is_local, _, _, found, spell = min(options, key=lambda option: option[:3])
    return [spell(names, list(row)) for row in found], not is_local


def _still_rows(directions: np.ndarray) -> np.ndarray:
    """Rows that are orthogonal to the directions. Each has a 1 for one name, and the rest on as few others as can be."""
    reduced, pivots = directions.T / np.abs(directions).max(0).clip(min=1e-300)[:, None], []
    for _ in range(len(reduced)):
        sizes = np.abs(reduced[len(pivots) :])
        if sizes.max() < 1e-3:
            break
        # Of nearly equal pivots take the first name, so that the answer reads k/m and not m/k.
        column = int(np.argmax(sizes.max(0) > 0.9 * sizes.max()))
        row = len(pivots) + int(sizes[:, column].argmax())
        pivot = reduced[row] / reduced[row, column]
        reduced[row] = reduced[len(pivots)]
        reduced -= np.outer(reduced[:, column], pivot)
        reduced[len(pivots)] = pivot
        pivots.append(column)
    rows = np.eye(len(directions))
    rows[:, pivots] -= reduced[: len(pivots)].T
    return np.delete(rows, pivots, axis=0)


def _size(number: Fraction | float) -> str:
    return str(abs(number)) if isinstance(number, Fraction) else f"{abs(number):.2g}"


def _product(names: Sequence[str], powers: Sequence[Fraction | float]) -> str:
    def factor(name: str, size: str) -> str:
        return name if size == "1" else f"{name}^({size})" if "/" in size else f"{name}^{size}"

    used = [
        (factor(name, _size(power)), power) for name, power in zip(names, powers, strict=True) if abs(power) > 0.005
    ]
    return "*".join(text for text, power in used if power > 0) + "".join(
        f"/{text}" for text, power in used if power < 0
    )


def _sum(names: Sequence[str], factors: Sequence[Fraction | float]) -> str:
    used = [(name, factor) for name, factor in zip(names, factors, strict=True) if factor]
    sign = 1 if used[0][1] > 0 else -1
    terms = [("+ " if sign * f > 0 else "- ") + (name if abs(f) == 1 else f"{_size(f)}*{name}") for name, f in used]
    return " ".join(terms).removeprefix("+ ")
