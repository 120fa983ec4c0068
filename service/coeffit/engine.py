"""From a request to its result: the one way into the numerics."""

import gc
import logging
import math
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
import torch
from loky import cpu_count
from torch import Tensor

from coeffit.choice import choose_network, solve_forward, start_network
from coeffit.devices import CPU, GpuError, GpuMemoryError, choose_device, working_on
from coeffit.inference.verification import abandon, confirm
from coeffit.job import Job
from coeffit.multistart.outcome import Outcome
from coeffit.multistart.search import search
from coeffit.networks.network import Network
from coeffit.numerics import numerics
from coeffit.optimise.afresh import can_be_solved
from coeffit.problem.hidden_ranges import with_first_domains
from coeffit.problem.problem import Problem, pose, pose_family
from coeffit.problem.unsteady import NoSteadyStateError, unsteady_from_every_start
from coeffit.problem.watch import GaveUpError, OutOfTimeError, Watch
from coeffit.results.verdict import conclude
from coeffit.sizes import NETWORKS, NUMBERS_PER_READING, Kind, at_once
from coeffit.solves import solve_design, solve_score, solve_simulation
from coeffit.studies.fitter import Fitter
from coeffit.studies.population.fit import fit_population
from coeffit.studies.selection.search import select_terms
from coeffit.studies.steps import fit_steps, stepped_field
from coeffit_client.dataset.dataset import Dataset
from coeffit_client.design import Design
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.model.wording import counted
from coeffit_client.requests import DesignRequest, FitRequest, OnProgress, Options, ScoreRequest, SimulateRequest
from coeffit_client.result import FitWarning, Provenance, Result, Simulation
from coeffit_client.score import Score
from coeffit_client.stages import log_search

IsCancelled = Callable[[], bool]
Answer = TypeVar("Answer")
Forward = TypeVar("Forward", bound=SimulateRequest)

# Experiments share one perceptron. With more than this, it takes many minutes and is no help where patches have failed.
MLP_EXPERIMENTS = 8


_log = logging.getLogger("coeffit.engine")


class _SlowFitError(Exception):
    """Time ran out for fits that shared tensors."""

    def __init__(self, unfinished: Sequence[Job]) -> None:
        self.unfinished = unfinished


def run_fit(
    request: FitRequest, on_progress: OnProgress | None = None, is_cancelled: IsCancelled | None = None
) -> Result:
    return _answer(request, Watch(request.options.time_limit, on_progress, is_cancelled))


def _is_study(request: FitRequest) -> bool:
    return bool(request.options.select or request.model.varying or stepped_field(request.model))


def _answer(request: FitRequest, watch: Watch) -> Result:
    if not _is_study(request):
        return _fit_once(request, watch)
    job = Job.of(request)
    device = choose_device(request.options, job.kind, 0)
    fitter = Fitter(lambda part: _answer(part, watch.for_part()), partial(_fit_jobs, device, watch), watch)
    try:
        with numerics(job.dataset, "galerkin" if request.model.space else job.kind):
            if request.options.select:
                result = select_terms(job, fitter)
            elif request.model.varying:
                result = fit_population(job, fitter)
            else:
                result = fit_steps(request, stepped_field(request.model) or "", fitter)
    except (GaveUpError, NoSteadyStateError) as error:
        result = _failed(job, CPU, error)
    watch.report("done", 1.0)
    return result.model_copy(update={"seconds": watch.seconds})


def _failed(job: Job, device: torch.device, error: Exception) -> Result:
    warnings = (FitWarning(code="not_converged", message=str(error)),)
    return Result(
        verdict="failed", warnings=warnings, readings=job.readings, seconds=0, provenance=job.provenance(device)
    )


def _fit_jobs(device: torch.device, watch: Watch, jobs: Sequence[Job]) -> list[Result]:
    families: dict[Hashable, list[Job]] = {}
    for index, job in enumerate(jobs):
        families.setdefault(job.family, []).append(replace(job, index=index))
    results = dict(each for family in families.values() for each in _fit_somehow(family, device, watch.for_part))
    return [results[index] for index in range(len(jobs))]


def _fit_once(request: FitRequest, watch: Watch) -> Result:
    job = Job.of(request)
    device = choose_device(request.options, job.kind, job.searched_readings)
    ((_, result),) = _fit_somehow([job], device, lambda: watch)
    log_search(result)
    if result.verdict == "failed" and result.warnings[0].message == unsteady_from_every_start(job.dataset):
        raise InputError.at("equations", result.warnings[0].message)
    return result


def run_fits(
    requests: Sequence[FitRequest], is_cancelled: IsCancelled | None = None
) -> Iterator[tuple[int, Result | InputError]]:
    """Each request's index and its result or error, as they finish. Fits of one ODE model are trained together."""
    families: dict[Hashable, list[Job]] = {}
    for index, request in enumerate(requests):
        try:
            if _is_study(request):
                yield index, run_fit(request, None, is_cancelled)
                continue
            job = Job.of(request, index)
            families.setdefault(job.family, []).append(job)
        except InputError as error:
            yield index, error
    for family in families.values():
        left = {job.index for job in family}
        options = family[0].request.options
        new_watch = partial(Watch, options.time_limit, None, is_cancelled)
        try:
            device = choose_device(options, family[0].kind, sum(job.searched_readings for job in family))
            for index, result in _fit_somehow(family, device, new_watch):
                left.remove(index)
                yield index, result
        except InputError as error:
            yield from ((index, error) for index in sorted(left))


def run_simulation(
    request: SimulateRequest, on_progress: OnProgress | None = None, is_cancelled: IsCancelled | None = None
) -> Simulation:
    return _solve_somewhere(solve_simulation, request, on_progress, is_cancelled)


def run_score(request: ScoreRequest, is_cancelled: IsCancelled | None = None) -> Score:
    return _solve_somewhere(solve_score, request, None, is_cancelled)


def run_design(request: DesignRequest, is_cancelled: IsCancelled | None = None) -> Design:
    return _solve_somewhere(solve_design, request, None, is_cancelled)


def _solve_somewhere(
    solve: Callable[[Forward, Dataset, Kind, torch.device, Watch], Answer],
    request: Forward,
    on_progress: OnProgress | None,
    is_cancelled: IsCancelled | None,
) -> Answer:
    points = request.bind()
    kind = choose_network(points, request.options)
    device = choose_device(request.options, kind, 0)
    watch = Watch(request.options.time_limit, on_progress, is_cancelled)
    try:
        with working_on(device, is_divisible=False):
            return solve(request, points, kind, device, watch)
    except GpuError as error:
        _require_choice(request.options, error)
    return solve(request, points, kind, CPU, watch)


def _require_choice(options: Options, error: GpuError) -> None:
    """Work leaves the GPU only under `auto`."""
    if options.device != "auto":
        raise CoeffitError(f"{error}; with the device auto, the CPU would take over") from error
    _log.info("going on with the CPU: %s", error)


def _fit_somehow(
    jobs: Sequence[Job], device: torch.device, new_watch: Callable[[], Watch]
) -> Iterator[tuple[int, Result]]:
    """Fit jobs of one family in even parts. A part that cannot finish is divided, or moved to the CPU."""
    size = at_once(NUMBERS_PER_READING * jobs[0].readings * jobs[0].seeds, device.type)
    waiting = deque(_divided(jobs, math.ceil(len(jobs) / size)))
    while waiting:
        part = waiting.popleft()
        try:
            with working_on(device, is_divisible=len(part) > 1):
                results = _fit(part, device, new_watch())
        except _SlowFitError as error:
            alone = error.unfinished or part
            others = [job for job in part if job not in alone]
            waiting.extendleft(filter(None, [*([job] for job in alone), others]))
        except GpuError as error:
            if isinstance(error, GpuMemoryError) and len(part) > 1:
                waiting.extendleft(_divided(part, 2))
            else:
                _require_choice(part[0].request.options, error)
                waiting.appendleft(part)
                break
        else:
            yield from zip((job.index for job in part), results, strict=True)
    if waiting:
        yield from _fit_somehow([job for part in waiting for job in part], CPU, new_watch)


def _divided(jobs: Sequence[Job], count: int) -> list[Sequence[Job]]:
    return [jobs[len(jobs) * part // count : len(jobs) * (part + 1) // count] for part in range(count)]


def _fit(jobs: Sequence[Job], device: torch.device, watch: Watch) -> list[Result]:
    first = jobs[0]
    origins = [job.provenance(device) for job in jobs]
    work = f"{counted(len(jobs), 'fit')} of {counted(sum(job.readings for job in jobs), 'reading')}"
    _log.info("%s, with %s of %s on %s", work, counted(first.seeds, "seed"), NETWORKS[first.kind], device.type)
    try:
        with numerics(first.dataset, first.kind):
            results = _estimate(jobs, origins, device, watch)
    except GaveUpError as error:
        results = [_failed(job, device, error) for job in jobs]
    if results[0].verdict == "failed" and _has_second_network(first, device):
        results = [_approximately(first, device, watch) or results[0]]
    watch.report("done", 1.0)
    seconds = watch.seconds / len(jobs)
    return [
        result.model_copy(update={"seconds": seconds, "notes": job.notes})
        for result, job in zip(results, jobs, strict=True)
    ]


def _estimate(jobs: Sequence[Job], origins: Sequence[Provenance], device: torch.device, watch: Watch) -> list[Result]:
    first, options = jobs[0], jobs[0].request.options
    problems = list(map(with_first_domains, pose_family([job.dataset for job in jobs], device)))
    brief = [
        pose(job.condensed, device, problem.unknowns) if job.condensed else problem
        for job, problem in zip(jobs, problems, strict=True)
    ]
    outcomes = [Outcome(problem) for problem in brief]

    def solver(problem: Problem, unknowns: Tensor) -> Network:
        return solve_forward(first.kind, problem, unknowns, np.random.default_rng(options.seed), watch)

    starter = partial(start_network, first.kind, options.physics_weight is not None, watch)
    try:
        search(outcomes, starter, solver, first.seeds, options, watch)
        watch.report("checking", 0.87)
        confirm(outcomes, problems, options.physics_weight, watch)
        results = conclude(outcomes, options, origins, watch, is_profiled=not first.is_start)
    except OutOfTimeError as error:
        if len(jobs) == 1:
            abandon(outcomes, problems, f"{error} These numbers are where the best seed had got to.")
            return conclude(outcomes, options, origins, watch)
    if len(jobs) > 1 and watch.has_run_out:
        stops = ([seed.stopped for seed in (*outcome.starts, outcome.best)] for outcome in outcomes)
        raise _SlowFitError([job for job, stopped in zip(jobs, stops, strict=True) if "out_of_time" in stopped])
    return results


def _has_second_network(job: Job, device: torch.device) -> bool:
    """`mlp` stands in for a PDE's patches only where an exact solve can confirm its answer."""
    is_automatic = job.request.options.network == "auto" and job.kind == "windows" and bool(job.request.model.space)
    return is_automatic and len(job.dataset.experiments) <= MLP_EXPERIMENTS and can_be_solved(pose(job.dataset, device))


def _approximately(job: Job, device: torch.device, watch: Watch) -> Result | None:
    """A perceptron rounds off the fronts on which patches fail. Its answer, if it has one, comes with a warning."""
    try:
        watch.check()
    except OutOfTimeError:
        return None
    (result,) = _fit([replace(job, kind="mlp")], device, watch)
    if result.verdict == "failed":
        return None
    doubt = FitWarning(
        code="search_incomplete",
        message="No start of `windows` converged, so this answer, which `mlp` found, may not be the best. Before you "
        "change the model, give guesses or narrower bounds.",
    )
    inexact = FitWarning(
        code="relaxed_physics",
        message="`windows` found no fit, as happens at unstable fronts. These numbers are from `mlp`, and an exact "
        "solve from them agrees to within a standard error.",
    )
    others = (warning for warning in result.warnings if warning.code != doubt.code)
    return result.model_copy(update={"verdict": "caution", "warnings": (doubt, inexact, *others)})


# torch counts the machine's cores, whatever a container's quota.
torch.set_num_threads(min(torch.get_num_threads(), cpu_count()))
# Importing torch leaves a full collection due, which takes longer than a small fit. It belongs to start-up.
gc.collect()
# glibc hands large blocks back to the system when they are freed, and every step would pay to have them mapped again.
# It keeps those that are no larger than one that it has seen freed, up to 32 MiB. This one is never touched.
torch.empty(31 << 20, dtype=torch.uint8, device="cpu")
