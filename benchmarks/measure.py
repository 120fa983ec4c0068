"""Running one measurement in a process of its own, on one thread."""

import multiprocessing
import os
import resource


def alone(work, *arguments):
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(work, arguments)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def ready():
    """The coeffit package, with everything imported that a first fit would wait for."""
    import coeffit.engine
    import coeffit.local
    import coeffit_client.tables.frames  # noqa: F401

    coeffit.load_model("cooling")
    return coeffit
