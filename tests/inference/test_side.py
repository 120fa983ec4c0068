import math

import pytest

from coeffit.inference.side import Side


@pytest.mark.parametrize(
    ("parabola", "distances", "roots", "end"),
    [
        (0.5, [0, 0.4, 0.8], [0, 1, 3], 1.6),
        # A wall that the curvature foresees, and one in a valley that it shows to be flat.
        (0.5, [0, 0.4], [0, 1], 1.4),
        (5, [0, 0.9], [0, 0.1], math.inf),
        # A straight line 100 units long, and a rise far sooner than that.
        (100, [0, 4, 5], [0, 1, 3], 5.5),
        (100, [0, 0.3, 0.9], [0, 0.2, 2.4], math.inf),
    ],
)
def test_an_end_is_left_open_where_refits_give_out_in_a_flat_valley(parabola, distances, roots, end):
    side = Side(0, 0, 1, 1.0, math.inf, 2.0, parabola, False, distances, roots, longest=1e-3)
    assert side.end == pytest.approx(end)
