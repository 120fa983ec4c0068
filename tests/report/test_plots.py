import matplotlib
import numpy as np
import pytest

from coeffit_client import plots
from coeffit_client.report.plots.catalogue import pictures
from coeffit_client.report.traces import traces
from report import samples

pytestmark = pytest.mark.filterwarnings("error")


def titles(figure):
    return [title for axes in figure.axes if (title := axes.get_title("left"))]


def test_the_fit_plot_holds_the_readings_the_curve_and_the_residuals():
    result = samples.spring()
    figures = plots(result)
    assert list(figures) == ["fit", "seeds", "correlations"]
    top, bottom = figures["fit"].axes
    readings, curve = top.get_lines()
    assert np.array_equal(readings.get_ydata(), result.residuals[0].observed)
    assert curve.get_ydata() == pytest.approx(samples.ringing(curve.get_xdata()))
    assert np.array_equal(bottom.get_lines()[1].get_ydata(), result.residuals[0].standardised)


def test_names_reach_neither_mathtext_nor_tex():
    with matplotlib.rc_context({"text.usetex": True}):
        drawn = pictures(samples.doubtful(samples.ODD, "$\\nosuch{$ 温度"))
    assert [plot.name for plot in drawn] == ["fit", "departure", "seeds", "correlations", "profiles"]
    assert all(picture.startswith(b"\x89PNG") for picture in drawn.values())


def test_a_rod_has_a_panel_for_each_sensor_and_a_map_of_space_against_time():
    figures = plots(samples.heat(1))
    assert titles(figures["fit"]) == ["u, x = 0.2", "u, x = 0.4", "u, x = 0.8"]
    (mesh,) = figures["map"].axes[0].collections
    t, x = np.moveaxis(mesh.get_coordinates(), -1, 0)
    assert np.allclose(mesh.get_array(), np.exp(-t) * np.sin(np.pi * x))


def test_a_block_is_cut_through_its_middle_at_several_times():
    figures = plots(samples.heat(3, is_scattered=True))
    assert titles(figures["map"]) == [f"t = {t}, z = 0.5" for t in (0, 0.3, 0.7, 1)]
    assert figures["fit"].axes[1].get_xlabel() == "fitted u"


@pytest.mark.parametrize(("dimensions", "solution"), [(1, "states"), (2, "map")])
def test_steady_problems_draw(dimensions, solution):
    assert [plot.name for plot in pictures(samples.heat(dimensions, is_steady=True))] == ["fit", "fields", solution]


def test_thinning_keeps_the_worst_reading_and_the_whole_span():
    (trace,) = traces(samples.spring(count=200_000))
    shown = trace.thinned(2000)
    assert 1900 < len(shown) <= 2000
    assert np.argmax(np.abs(trace.standardised)) in shown
    assert np.diff(trace.along[shown]).max() < 0.02
