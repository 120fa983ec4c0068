import logging

import numpy as np
import pytest
import torch

import coeffit
from coeffit import devices
from coeffit.engine import run_fits
from coeffit.sizes import GPU_SHARERS
from coeffit_client.errors import CoeffitError, InputError
from coeffit_client.prepare import fit_request
from stand_in_gpu import stand_in_gpu
from truth import DECAY, SPRING, noisy, spring_data

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")

T = np.linspace(0, 8, 40)
EVERY_FEATURE = {
    **DECAY,
    "equations": ["y' = q*step(t - on)*step(7 - t) - k*loss(y)"],
    "tables": {"loss": {"x": [-1, 9], "y": [-1, 9]}},
    "parameters": {"k": {"min": 0, "prior": {"normal": [0.5, 0.2]}}, "on": {"guess": 4}},
    "inputs": {"q": {"between": "hold"}},
    "events": [{"at": 2, "add": {"y": 1}}],
    "noise": {"kind": "student", "limit": 0.75},
    "derived": {"half": "log(2)/k"},
}
DRIVEN = {
    "t": T,
    "q": np.where(T < 7, 1.0, 2.0),
    "y": noisy(
        2 * np.exp(-T / 2)
        + (T > 2) * np.exp(1 - T / 2)
        + 2 * (np.exp(-(T - 7).clip(0) / 2) - np.exp(-(T - 4.5).clip(0) / 2)),
        0.05,
    ),
}
FIELD = {"states": ["y"], "equations": ["y' = -k*y"], "fields": {"k": {"of": ["t"], "min": 0}}}
FITS = [(SPRING, spring_data()), (EVERY_FEATURE, DRIVEN), (FIELD, {"t": T, "y": noisy(np.exp(-T / 3), 0.01)})]


ROD = {
    "states": ["u"],
    "space": {"x": [0, 1]},
    "equations": ["u_t = D*u_xx"],
    "parameters": {"D": {"min": 0}},
    "time": {"start": 0},
    "initial": {"u": "sin(pi*x)"},
    "boundary": [{"at": {"x": 0}, "holds": "u = 0"}, {"at": {"x": 1}, "holds": "u = 0"}],
}
_t, _x = (axis.ravel() for axis in np.meshgrid(np.linspace(0.1, 1, 8), [0.2, 0.5, 0.7]))
FITS += [(ROD, {"t": _t, "x": _x, "u": noisy(np.exp(-0.1 * np.pi**2 * _t) * np.sin(np.pi * _x), 0.01)})]
_x, _y = (axis.ravel() for axis in np.meshgrid(np.linspace(0.35, 0.9, 6), np.linspace(0.1, 0.9, 5)))
PLATE = {**ROD, "space": {"x": [0, 1], "y": [0, 1]}, "equations": ["u_t = D*laplacian(u)"]}
PLATE |= {"initial": {"u": "sin(pi*x)*sin(pi*y)"}, "boundary": [{"at": "all", "holds": "u = 0"}]}
_mode = noisy(np.exp(-0.2 * np.pi**2 * _y) * np.sin(np.pi * _x) * np.sin(np.pi * _y), 0.01)
FITS += [(PLATE, {"t": _y, "x": _x, "y": _y, "u": _mode})]
NOTCHED = {
    "states": ["u"],
    "space": PLATE["space"],
    "inside": "x^2 + y^2 > 0.1",
    "equations": ["div(K*(1 + u)*grad(u)) = q"],
    "parameters": {"q": {"prior": {"normal": [1, 0.1]}}},
    "fields": {"K": {"of": ["x", "y"], "min": 0}},
    "boundary": [{"at": side, "holds": "u = x"} for side in ("all", "cut")],
}
FITS += [(NOTCHED, {"x": _x, "y": _y, "u": noisy(_x, 0.003)})]


def springs(count, **options):
    return [fit_request(SPRING, spring_data(seed), seeds=2, **options) for seed in range(count)]


def outcomes(requests):
    """Each fit's device and estimate."""
    results = [result for _, result in sorted(run_fits(requests), key=lambda pair: pair[0])]
    return [each.provenance.device for each in results], [each.parameters["k"].estimate for each in results]


@pytest.fixture
def gpu_pays(monkeypatch):
    monkeypatch.setattr(devices, "GPU_READINGS", 1)


def test_the_stand_in_holds_tensors_to_cuda_s_rules():
    with stand_in_gpu() as gpu:
        there = torch.ones(3, device="cuda")[1:] * 2
        with pytest.raises(RuntimeError, match="same device"):
            there + torch.ones(2)
        with pytest.raises(TypeError):
            there.numpy()
        assert there.cpu().numpy().tolist() == [2, 2]
        torch.geqrf(there.new_ones(4, 300, 2))
    assert (gpu.synchronisations.total(), gpu.looped.total()) == (1, 4)


@pytest.mark.parametrize(("model", "data"), FITS)
def test_a_fit_and_its_prediction_keep_to_the_gpu(model, data):
    with stand_in_gpu():
        fit = coeffit.fit(model, data, device="cuda", seeds=2, profiles=True)
        predicted = coeffit.predict(fit, data, device="cuda")
    assert fit.verdict == predicted.verdict == "ok"
    assert fit.provenance.device == predicted.device == "cuda"
    if "space" not in model:
        (name,) = predicted.trajectories[0].observed
        assert predicted.trajectories[0].observed[name].estimate == pytest.approx(fit.residuals[0].fitted, abs=5e-3)


def test_so_do_a_batch_and_many_experiments():
    model = {**DECAY, "parameters": {"k": {"min": 0, "per_experiment": True}}}
    tables = [{"t": T[::4], "y": noisy(np.exp(-T[::4] / 3), 0.08, seed)} for seed in range(16)]
    with stand_in_gpu():
        joint = coeffit.fit(model, tables, device="cuda", seeds=2)
        each = coeffit.batch(DECAY, tables, device="cuda", seeds=2)
    assert [k.estimate for k in joint.parameters.values()] == pytest.approx(each["k"].tolist(), rel=5e-3)


def test_so_do_a_selection_a_population_and_a_design():
    t = np.linspace(0, 2, 12)
    runs = [{"t": t, "u": np.exp(-k * t) + np.random.default_rng(0).normal(0, 0.02, 12)} for k in (0.6, 1, 1.4)]
    plain = {"states": ["u"], "equations": ["u' = -k*u + s"], "initial": {"u": 1}}
    varying = plain | {"parameters": {"k": {"varies": "lognormal"}}, "constants": {"s": 0}}
    with stand_in_gpu():
        chosen = coeffit.select(plain | {"parameters": {"k": {}, "s": {"optional": True}}}, runs[1], device="cuda")
        design = coeffit.design(chosen, grid={"t": [0.5, 1, 3]}, pick=1, device="cuda")
        population = coeffit.fit(varying, runs, device="cuda")
        (curves,) = coeffit.predict(population, grid={"t": [3]}, device="cuda").trajectories
    assert (chosen.provenance.device, design.picks) == ("cuda", ({"t": 1},))
    assert population.individuals_frame().estimate.tolist() == pytest.approx([0.6, 1, 1.4], abs=0.05)
    assert 0 < curves.states["u"].lower[0] < np.exp(-3)


def test_a_large_batch_takes_few_more_operations_than_a_small_one():
    with stand_in_gpu() as small:
        outcomes(springs(10, device="cuda"))
    with stand_in_gpu() as large:
        estimates = outcomes(springs(100, device="cuda"))[1]
    assert estimates[:10] == pytest.approx(outcomes(springs(10, device="cpu"))[1], rel=1e-7)
    assert large.operations.total() < 3 * small.operations.total()
    assert large.synchronisations.total() < 3 * small.synchronisations.total()
    assert not large.looped


def test_a_batch_of_long_logs_has_no_factorisation_that_cuda_would_loop_over():
    requests = [fit_request(SPRING, spring_data(seed, 250), seeds=2, device="cuda") for seed in range(20)]
    with stand_in_gpu() as gpu:
        estimates = outcomes(requests)[1]
    assert not [place for place in gpu.looped if place.startswith("geqrf")]
    assert estimates[0] == pytest.approx(coeffit.fit(SPRING, spring_data(0, 250), seeds=2).parameters["k"].estimate)


@pytest.mark.usefixtures("gpu_pays")
def test_a_card_that_cannot_run_is_probed_once_and_passed_over(caplog):
    with stand_in_gpu(fails_after=0), caplog.at_level(logging.INFO, "coeffit"):
        assert outcomes(springs(1))[0] == outcomes(springs(1))[0] == ["cpu"]
        with pytest.raises(InputError, match="cannot run on the CUDA device"):
            coeffit.fit(SPRING, spring_data(), device="cuda")
    assert caplog.text.count("the GPU cannot be used") == 1


@pytest.mark.usefixtures("gpu_pays")
@pytest.mark.parametrize("fault", [{"largest_tensor": 100}, {"fails_after": 500}])
def test_auto_leaves_a_gpu_that_fails_on_the_way(fault):
    with stand_in_gpu(**fault):
        found = outcomes(springs(2))
        assert devices.has_failed() == ("fails_after" in fault)
    assert found[0] == ["cpu", "cpu"]
    assert found[1] == pytest.approx(outcomes(springs(2, device="cpu"))[1], rel=1e-7)
    with stand_in_gpu(**fault), pytest.raises(CoeffitError, match="the CPU would take over"):
        coeffit.fit(SPRING, spring_data(), device="cuda")


def test_a_batch_that_overflows_its_share_of_the_card_is_divided(monkeypatch):
    monkeypatch.setenv(GPU_SHARERS, "4")
    with stand_in_gpu() as roomy:
        expected = outcomes(springs(8, device="cuda"))[1]
    with stand_in_gpu(largest_tensor=roomy.largest_seen - 1) as gpu:
        found = outcomes(springs(8, device="cuda"))
    assert found == (["cuda"] * 8, pytest.approx(expected, rel=1e-7))
    assert gpu.memory_shares == [0.25] * 3


def test_auto_goes_by_the_readings_that_are_left_after_condensing():
    dense = spring_data(readings=devices.GPU_READINGS)
    with stand_in_gpu() as gpu:
        assert coeffit.fit(SPRING, dense, seeds=2).provenance.device == "cpu"
    assert not gpu.operations


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_a_missing_gpu_is_bad_input():
    with pytest.raises(InputError, match="no CUDA device"):
        coeffit.fit(SPRING, spring_data(), device="cuda")


@needs_gpu
@pytest.mark.parametrize(
    ("model", "data", "network", "within"),
    [*((*each, "windows", 0.01) for each in FITS), (*FITS[0], "mlp", 0.5)],
)
def test_the_gpu_agrees_with_the_cpu(model, data, network, within):
    on_cpu, on_gpu = (coeffit.fit(model, data, network=network, device=device) for device in ("cpu", "cuda"))
    assert on_gpu.provenance.device == "cuda"
    for name, expected in on_cpu.parameters.items():
        assert on_gpu.parameters[name].estimate == pytest.approx(expected.estimate, abs=within * expected.stderr)
