"""Running one measurement in a process of its own, on one thread."""

import multiprocessing
import os
import resource


def alone(work, *arguments, limit=None):
    """None if it takes more than `limit` seconds."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        running = pool.apply_async(work, arguments)
        running.wait(limit)
        return running.get() if running.ready() else None


def in_turns(jobs, repeats):
    """Each job's median run, by the time that it returns first. They take turns, so a slow spell falls on them all."""
    rounds = [[alone(*job) for job in jobs] for _ in range(repeats)]
    return [sorted(runs, key=lambda run: run[0])[repeats // 2] for runs in zip(*rounds, strict=True)]


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def ready():
    """The coeffit package, with everything imported that a first fit would wait for."""
    import coeffit.engine
    import coeffit.local
    import coeffit_client.tables.frames  # noqa: F401

    coeffit.load_model("cooling")
    return coeffit
