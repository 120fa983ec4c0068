import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coeffit_client.report.rounding import brief, rounded


@pytest.mark.parametrize(
    ("estimate", "stderr", "written"),
    [
        (4.00123, 0.0521, ("4.001", "0.052")),
        (-4.00123, 0.0996, ("-4.00", "0.10")),
        (12345.6, 234.5, ("12350", "230")),
        (4.00778e-7, 4.89e-10, ("4.0078e-7", "0.0049e-7")),
        (6.02214e23, 1.2e21, ("6.022e23", "0.012e23")),
        (-0.0003, 0.052, ("-3e-4", "0.052")),
        (0.0, 0.052, ("0", "0.052")),
        (2.0, 3.1e-16, ("2.00000000000", "3.1e-16")),
        (3.14159265, None, ("3.1416", "–")),
        (None, None, ("–", "–")),
    ],
)
def test_an_estimate_ends_where_its_error_bar_does(estimate, stderr, written):
    assert (rounded(estimate, estimate, stderr), rounded(stderr, estimate, stderr)) == written


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.floats(-1, 1), st.integers(-200, 200), st.floats(-9, 3))
def test_rounding_moves_a_number_by_far_less_than_its_error_bar(mantissa, exponent, log_ratio):
    estimate, stderr = mantissa * 10.0**exponent, 10.0 ** (exponent + log_ratio)
    assert abs(float(rounded(estimate, estimate, stderr)) - estimate) <= 0.051 * stderr
    assert float(rounded(stderr, estimate, stderr)) == pytest.approx(stderr, rel=0.051, abs=0)


def test_brief_numbers():
    values = [0, -0.0, 100, 0.25, 123456.7, 1e6, 1.5e-9, math.inf, math.nan]
    assert [brief(value) for value in values] == ["0", "0", "100", "0.25", "123460", "1e6", "1.5e-9", "inf", "–"]
