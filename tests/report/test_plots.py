import matplotlib
import numpy as np
import pytest

from coeffit_client import plots
from coeffit_client.report.plots.catalogue import pictures
from coeffit_client.report.traces import traces
from coeffit_client.result import Band, Estimate, FieldEstimate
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
    assert [plot.name for plot in pictures(samples.heat(dimensions, is_steady=True))] == [
        "fit",
        "fields",
        solution,
        *["sensors"] * (dimensions > 1),
    ]


def test_thinning_keeps_the_worst_reading_and_the_whole_span():
    (trace,) = traces(samples.spring(count=200_000))
    shown = trace.thinned(2000)
    assert 1900 < len(shown) <= 2000
    assert np.argmax(np.abs(trace.standardised)) in shown
    assert np.diff(trace.along[shown]).max() < 0.02


def test_a_fit_that_diverged_still_draws():
    result = samples.failed(has_curves=True)
    (trajectory,), (series,) = result.trajectories, result.residuals
    wild = 1e308 * (-1.0) ** np.arange(len(series.observed))
    curve = Band(estimate=wild, lower=wild, upper=wild, seed_spread=wild)
    update = {
        "parameters": {"k": Estimate(estimate=1e308, interval=(-1e308, 1e308), seed_estimates=(1e308, -1e308))},
        "trajectories": (trajectory.model_copy(update={"observed": {"u": curve}, "equation_residual": {"u": wild}}),),
        "residuals": (series.model_copy(update={"fitted": wild, "standardised": wild}),),
    }
    assert len(pictures(result.model_copy(update=update))) == 4


def test_a_band_with_no_end_fills_its_panel_and_leaves_the_curve_its_shape():
    x = np.linspace(0, 1, 50)
    field = FieldEstimate(grid={"x": x}, **samples.band(x, np.where(x < 0.8, 0.05, np.inf)))
    (axes,) = plots(samples.heat(1).model_copy(update={"fields": {"D": field}}))["fields"].axes
    assert axes.get_ylim() == pytest.approx((-1, 2), abs=0.05)
    assert axes.collections[0].get_paths()[0].contains_point((0.9, 1.99))


def test_readings_over_many_decades_get_a_logarithmic_axis():
    result, t = samples.spring(), np.geomspace(1e-4, 10, 30)
    stiff = result.model_copy(update={"residuals": (samples.readings("run", "position", {"t": t}, np.exp(-t)),)})
    assert [plots(one)["fit"].axes[0].get_xscale() for one in (result, stiff)] == ["linear", "symlog"]


def test_many_snapshots_give_one_panel_of_all_and_a_sample_from_first_to_last():
    grid = samples.mesh(t=np.arange(30.0), x=np.linspace(0, 1, 40))
    result = samples.heat(1).model_copy(update={"residuals": (samples.readings("rod", "u", grid, grid["x"]),)})
    everything, first, *_, last = traces(result)
    assert (len(everything.observed), first.title, last.title) == (1200, "t = 0", "t = 29")
