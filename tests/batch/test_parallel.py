"""A local batch in real worker processes. All data are synthetic."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import coeffit as api
from cli.decay import MODEL, readings, write
from coeffit import devices
from coeffit.parallel import cores, parts, runner, work
from coeffit_client.batch.summary import Row
from coeffit_client.batch.tasks import Task
from coeffit_client.prepare import fit_request
from fatal_task import FatalTask
from stand_in_gpu import stand_in_gpu

# It has no guard on `__main__`, and finds every result saved, so its workers need no torch.
SCRIPT = f"""
import time
import coeffit
from coeffit.parallel import parts, runner
print("started", flush=True)
runner.most_workers, runner.WORTH_SECONDS, parts.MOST_FITS["cpu"] = lambda: 2, 0, 1
def wait(_):
    print("waiting", flush=True)
    # Python does not see a signal that comes just before a blocking call until that call returns.
    for _ in range(1200):
        time.sleep(0.1)
coeffit.batch({MODEL}, "data", out="out", seeds=2, on_progress=wait)
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(12):
        write(f"data/{number:02}.csv", readings(0.2 + number / 10, number))
    monkeypatch.setitem(parts.MOST_FITS, "cpu", 2)
    monkeypatch.setattr(runner, "GROUP_FILES", 2)


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(runner, "most_workers", lambda: 2)


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if child.status() != "zombie" and child.cmdline()[-1:] == ["batch"]]


def task(index=0, rows=21, share=1.0, kind=Task, saved=None, **options):
    table = {"t": np.arange(rows), "u": np.exp(-np.arange(rows) / rows) + 0.01 * (-1) ** np.arange(rows)}
    return kind(index, share, Row(str(index), ""), fit_request(MODEL, table, **options), "", saved)


@pytest.mark.usefixtures("two_cores")
def test_workers_give_the_numbers_of_one_core_though_one_is_killed(monkeypatch):
    Path("data/09.csv").write_text("t,u\n0,1\n1,oops\n2,0.5\n3,0.2\n")
    seen = set()
    monkeypatch.setattr(runner, "WORTH_SECONDS", 1e9)
    alone = api.batch(MODEL, "data", out="alone", seeds=2, on_progress=lambda _: seen.update(workers()))
    assert not seen

    def kill_one(_):
        if not seen:
            workers()[0].kill()
        seen.update(workers())

    monkeypatch.setattr(runner, "WORTH_SECONDS", 0)
    spread = api.batch(MODEL, "data", out="spread", seeds=2, on_progress=kill_one)
    pd.testing.assert_frame_equal(spread, alone, check_exact=True)
    assert list(spread.verdict).count("ok") == 11
    assert api.load_result(Path("spread", spread.result[11])).parameters["k"].estimate == spread.k[11]
    assert len(seen) >= 2
    assert not any(worker.is_running() for worker in seen)


@pytest.mark.usefixtures("two_cores")
def test_a_task_that_always_kills_its_worker_fails_alone(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_SECONDS", 0)
    Path("result.json").write_text(api.fit(MODEL, readings(), seeds=2).model_dump_json())
    kinds = [Task, FatalTask, Task, Task]
    tasks = [task(index, share=0.25, kind=kind, saved=Path("result.json")) for index, kind in enumerate(kinds)]
    rows = {}
    with closing(runner.LocalRunner()) as local:
        local.run(tasks, lambda finished: rows.update({finished.index: finished.row}))
    assert [rows[index].verdict for index in range(4)] == ["ok", "failed", "ok", "ok"]
    assert "the worker died" in rows[1].error


@pytest.mark.usefixtures("two_cores")
def test_a_batch_goes_on_where_no_worker_can_start(monkeypatch):
    monkeypatch.setattr(runner, "WORTH_SECONDS", 0)
    monkeypatch.setattr(sys, "executable", "no-such-python")
    assert set(api.batch(MODEL, "data", seeds=2).verdict) == {"ok"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_an_unguarded_script_and_leave_its_folder_free(ending):
    api.batch(MODEL, "data", out="out", seeds=2)
    Path("script.py").write_text(SCRIPT)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "script.py"], text=True, process_group=0, **pipes) as script:
        assert [script.stdout.readline() for _ in range(2)] == ["started\n", "waiting\n"]
        started = workers(script.pid)
        os.killpg(script.pid, ending)
        script.wait()
        # The workers share these pipes, so they close only when the last has ended.
        out, err = script.communicate(timeout=60)
    assert len(started) == 2
    assert not out
    assert err.count("Traceback") == (ending == signal.SIGINT)
    assert set(api.batch(MODEL, "data", out="out", seeds=2).verdict) == {"ok"}


def test_a_worker_retires_after_a_cuda_error_and_hands_back_what_needs_the_gpu(monkeypatch):
    retirements = []
    monkeypatch.setattr(work, "retire", lambda: retirements.append(1))
    monkeypatch.setattr(devices, "GPU_READINGS", 1)
    with stand_in_gpu(fails_after=100):
        assert work.finish_in_worker([task(seeds=2)])[0].row.estimates
    with stand_in_gpu(fails_after=100), pytest.raises(api.CoeffitError, match="the GPU failed"):
        work.finish_in_worker([task(seeds=2, device="cuda")])
    work.finish_in_worker([task(seeds=2, device="cpu")])
    assert len(retirements) == 2


@pytest.mark.parametrize(("threads", "expected"), [("", 8), ("1", 1), ("3,2", 3), ("64", 8), ("0", 8), ("many", 8)])
def test_a_number_of_threads_limits_the_cores(monkeypatch, threads, expected):
    monkeypatch.setattr(cores, "cpu_count", lambda: 8)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", threads)
    monkeypatch.setattr("torch.get_num_threads", lambda: 4)
    assert cores.usable_cores() == expected
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    assert cores.usable_cores() == 1


def test_a_container_s_memory_limits_the_workers(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 64)
    monkeypatch.setattr(cores, "WORKER_BYTES", 1000)
    monkeypatch.setattr(cores, "MEMORY_LIMITS", [Path("limit"), Path("missing")])
    for limit, expected in [("max\n", 64), ("3500\n", 3), ("10\n", 1)]:
        Path("limit").write_text(limit)
        assert cores.most_workers() == expected


def sizes(count, workers, has_gpu, **options):
    tasks = [task(rows=25, share=1 / count, **options)] * count
    return [len(part) for part in parts.parts_of(tasks, workers, lambda _: has_gpu)]


def test_parts_are_the_same_for_any_number_of_cores_and_large_for_a_gpu(monkeypatch):
    monkeypatch.setitem(parts.MOST_FITS, "cpu", 256)
    assert sizes(5000, 1, False) == sizes(5000, 16, False) == sizes(5000, 2, True, device="cpu")
    assert max(sizes(5000, 1, False)) <= 256
    assert sizes(5000, 2, True) == [2500, 2500]
    assert sizes(500, 2, True) == sizes(500, 2, False)
    assert sizes(500, 2, True, device="cuda") == [500]


def test_tables_of_like_length_share_a_part():
    tasks = [task(index, rows, 0.25) for index, rows in enumerate((20, 200, 25, 250))]
    assert [[each.index for each in part] for part in parts.parts_of(tasks, 2, lambda _: False)] == [[0, 2], [1, 3]]
