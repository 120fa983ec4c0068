import csv
import json
from pathlib import Path

import pytest

from cli.decay import coeffit, least_squares, readings
from serving import Server

K = least_squares(readings())[0][1]


def test_the_life_of_a_detached_fit(server):
    there = ("--server", server.address)
    (fit_id,) = coeffit("fit", "decay.yaml", "run.csv", "--detach", *there).out.split()
    waited = coeffit("jobs", "wait", fit_id, "--json", *there)
    assert waited.status == 0
    assert json.loads(waited.out)["parameters"]["k"]["estimate"] == pytest.approx(K, rel=1e-3)
    assert fit_id in coeffit("jobs", "list", *there).out
    assert fit_id in [fit["id"] for fit in json.loads(coeffit("jobs", "list", "--json", *there).out)]
    assert "done: ok" in coeffit("jobs", "get", fit_id, *there).out
    assert coeffit("predict", fit_id, "--grid", "t=1,2", *there).out.startswith("t,u,u_low,u_high")
    assert coeffit("jobs", "delete", fit_id, *there).status == 0
    gone = coeffit("jobs", "get", fit_id, *there)
    assert gone.status == 2
    assert fit_id in gone.err


def test_a_batch_through_a_server(server):
    Path("bad.csv").write_text("t,v\n0,1\n1,2\n")
    assert coeffit("batch", "decay.yaml", "*.csv", "--out", "out", "--server", server.address).status == 1
    bad, good = csv.DictReader(Path("out/summary.csv").read_text(encoding="utf-8-sig").splitlines())
    assert "no column" in bad["error"]
    assert float(good["k"]) == pytest.approx(K, rel=1e-3)


def test_the_token_may_come_from_a_file(tmp_path):
    Path("token").write_text("0123456789abcdef" * 4 + "\n")
    with Server(tmp_path / "server", "--token-file", tmp_path / "token") as guarded:
        refused = coeffit("jobs", "list", "--server", guarded.address)
        admitted = coeffit("jobs", "list", "--server", guarded.address, "--token-file", "token")
    assert refused.status == 3
    assert "token" in refused.err
    assert (admitted.status, admitted.out) == (0, "There are no fits.\n")
