"""What `print` and a notebook show."""

from coeffit_client.report.html import render
from coeffit_client.report.terminal import rendered, result_view
from coeffit_client.result import Result, Simulation

NOTEBOOK_PLOTS = ("fit", "fields")
"""The rest would bury the next cell. `plots` gives them all."""


def result_text(result: Result) -> str:
    return rendered(result_view(result))


def result_html(result: Result) -> str:
    from coeffit_client.report.plots.catalogue import pictures

    return render("notebook.html", result=result, pictures=pictures(result, NOTEBOOK_PLOTS))


def simulation_html(simulation: Simulation) -> str:
    from coeffit_client.report.plots.canvas import png
    from coeffit_client.report.plots.catalogue import plots

    return render("simulation.html", simulation=simulation, pictures=map(png, plots(simulation).values()))
