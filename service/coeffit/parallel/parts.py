"""Cutting a batch into the parts that are fitted at one go.

On a CPU the parts do not depend on the number of cores, so neither do the results.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator

from coeffit.sizes import DEFAULT_SEEDS, GPU_READINGS, NUMBERS_PER_READING, at_once
from coeffit_client.batch.tasks import Task
from coeffit_client.model.resolve import resolve
from coeffit_client.requests import FitRequest

# Results wait in memory, and are lost to an interruption, until their part is done.
MOST_FITS = {"cpu": 256, "cuda": 4096}


def is_solitary(request: FitRequest) -> bool:
    """Whether it shares its tensors with no other fit."""
    model, options = request.model, request.options
    return bool(model.space or model.fields or model.varying or options.select or options.network == "mlp")


def rows_of(request: FitRequest) -> int:
    return sum(len(table.lines) for table in request.tables)


def parts_of(tasks: Iterable[Task], workers: int, has_gpu: Callable[[int], bool]) -> Iterator[list[Task]]:
    """Tables of like length go together, since only they share tensors. Saved results go apart from the rest.

    `has_gpu` is asked only where a GPU would pay, and is told how many parts there would be without one.
    """
    filling: dict[Hashable, list[Task]] = {}
    sizes: dict[Hashable, int] = {}
    for task in tasks:
        kind = bool(task.saved), rows_of(task.request).bit_length()
        if kind not in sizes:
            sizes[kind] = _size(task, workers, has_gpu)
        filling.setdefault(kind, []).append(task)
        if len(filling[kind]) >= sizes[kind]:
            yield filling.pop(kind)
    yield from filling.values()


def _size(task: Task, workers: int, has_gpu: Callable[[int], bool]) -> int:
    """The number of fits in a part of tasks like this one."""
    request = task.request
    if is_solitary(request) or (task.saved and task.needs_page):
        return 1
    options = request.options
    rows = max(rows_of(request), 1)
    load = NUMBERS_PER_READING * rows * (options.seeds or DEFAULT_SEEDS["windows"])
    # A larger system gains less from sharing tensors, and takes longer, so its parts are smaller.
    breadth = max(sum(resolve(request.model).orders.values()) // 2, 1)
    on_cpu = min(at_once(load * breadth, "cpu"), MOST_FITS["cpu"])
    fits = round(1 / task.share)
    least = math.ceil(GPU_READINGS / rows)
    each_worker = math.ceil(fits / workers)
    most = min(at_once(load * workers, "cuda"), MOST_FITS["cuda"])
    on_gpu = max(min(each_worker, most), least)
    if task.saved or options.device == "cpu" or on_gpu == 1:
        return on_cpu
    return on_gpu if options.device == "cuda" or (each_worker >= least and has_gpu(fits // on_cpu)) else on_cpu
