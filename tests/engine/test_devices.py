import numpy as np
import pytest
import torch

import coeffit
from coeffit_client.errors import InputError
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


@pytest.mark.parametrize(("model", "data"), FITS)
def test_every_tensor_takes_its_device_from_the_problem(model, data):
    """A tensor made without a device lands on `meta`, where it has no values, and the fit fails."""
    with torch.device("meta"):
        fit = coeffit.fit(model, data, device="cpu", seeds=2, profiles=True)
        predicted = coeffit.predict(fit, data, device="cpu")
    assert fit.verdict == predicted.verdict == "ok"
    (name,) = predicted.trajectories[0].observed
    assert predicted.trajectories[0].observed[name].estimate == pytest.approx(fit.residuals[0].fitted, abs=5e-3)


def test_so_do_those_of_a_batch_and_of_many_experiments():
    model = {**DECAY, "parameters": {"k": {"min": 0, "per_experiment": True}}}
    tables = [{"t": T[::4], "y": noisy(np.exp(-T[::4] / 3), 0.08, seed)} for seed in range(16)]
    with torch.device("meta"):
        joint = coeffit.fit(model, tables, device="cpu", seeds=2)
        each = coeffit.batch(DECAY, tables, device="cpu", seeds=2)
    assert [k.estimate for k in joint.parameters.values()] == pytest.approx(each["k"].tolist(), rel=5e-3)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_a_missing_gpu_is_bad_input():
    with pytest.raises(InputError, match="no CUDA device"):
        coeffit.fit(SPRING, spring_data(), device="cuda")


@needs_gpu
@pytest.mark.parametrize(
    ("model", "data", "network", "within"),
    [(*FITS[0], "windows", 0.01), (*FITS[1], "windows", 0.01), (*FITS[0], "mlp", 0.5)],
)
def test_the_gpu_agrees_with_the_cpu(model, data, network, within):
    on_cpu, on_gpu = (coeffit.fit(model, data, network=network, device=device) for device in ("cpu", "cuda"))
    assert on_gpu.provenance.device == "cuda"
    for name, expected in on_cpu.parameters.items():
        assert on_gpu.parameters[name].estimate == pytest.approx(expected.estimate, abs=within * expected.stderr)
