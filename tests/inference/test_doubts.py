from types import SimpleNamespace

import numpy as np
import pytest

from coeffit.inference.diagnostics import doubts
from coeffit.inference.seeds import Seed


@pytest.mark.parametrize(
    ("count", "best", "worse", "expected"),
    [
        (32, 4, [-5.4, -5.4], "Only 4 of 32 seeds"),
        (32, 1, [-50, -50, -50], "Only one of 32 seeds"),
        (32, 4, [-50, -50], None),
        (32, 2, [], None),
        (8, 7, [-5.4], None),
    ],
)
def test_a_search_is_doubted_if_its_best_is_alone_or_was_hard_to_find_among_near_equals(count, best, worse, expected):
    scores = [0] * best + worse
    seeds = [
        Seed(number, np.zeros(1), np.ones(1), score, number < len(scores), True, None, 0)
        for number, score in enumerate(scores + [-1e3] * (count - len(scores)))
    ]
    found = doubts(SimpleNamespace(seeds=seeds, contenders=seeds[:best]), SimpleNamespace(hollows=[]), 8)
    assert [each.message.partition(" found")[0] for each in found] == [expected] * bool(expected)
