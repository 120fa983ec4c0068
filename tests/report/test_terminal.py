import io

from rich.console import Console

from coeffit_client.report.terminal import rendered, result_view
from coeffit_client.report.wording import estimate_lines
from coeffit_client.result import Estimate
from report import samples


def test_the_table_gives_each_kind_of_uncertainty_its_own_column():
    lines = [line.split() for line in str(samples.spring()).splitlines()]
    assert ["estimate", "error", "bar", "95%", "interval", "seed", "spread"] in lines
    assert ["k", "4.043", "±", "0.052", "3.941", "to", "4.145", "3.7e-5"] in lines


def test_a_missing_or_widened_error_bar_is_explained():
    parameters = {
        "c": Estimate(estimate=0, interval=(None, 0.3)),
        "k": Estimate(estimate=4, identifiable=False, interval=(1, None)),
    }
    derived = {"zeta": Estimate(estimate=1, stderr=0.3, stderr_iid=0.1)}
    result = samples.spring().model_copy(update={"parameters": parameters, "derived": derived, "initial": {}})
    assert [(line.interval, line.remark) for line in estimate_lines(result)] == [
        ("below 0.3", "no error bar: it lies on its bound"),
        ("above 1", "no error bar: the data do not fix it"),
        ("–", "error bar widened 3 times from the textbook figure"),
    ]


def test_markup_and_escapes_in_names_stay_text():
    terminal = Console(file=io.StringIO(), force_terminal=True, width=200, color_system=None)
    shown = rendered(result_view(samples.doubtful(column=samples.ODD)), terminal)
    assert "[bold]温度\\x1b[31m" in shown
    assert "\x1b" not in shown


def test_a_narrow_terminal_cuts_no_digit():
    terminal = Console(file=io.StringIO(), force_terminal=True, width=30, color_system=None)
    assert "…" not in rendered(result_view(samples.spring()), terminal)
