"""Whether there are readings enough for a fit, and not too many."""

from coeffit_client.dataset.dataset import Dataset
from coeffit_client.errors import InputError
from coeffit_client.model.wording import counted, listed

# A reading takes about 100 bytes here, and several times that in a fit.
MAX_READINGS = 5_000_000


def require_within_limit(readings: int) -> None:
    if readings > MAX_READINGS:
        message = f"found {readings:,} readings, and the limit is {MAX_READINGS:,}. Thin them, or choose with `rows`."
        raise InputError.at("data", message)


def require_enough(dataset: Dataset) -> None:
    """A parameter with a prior needs no reading. Estimating the noise needs one more than the unknowns."""
    system, runs = dataset.system, len(dataset.experiments)
    series = [series for experiment in dataset.experiments for series in experiment.series]
    where = listed(dict.fromkeys(experiment.source for experiment in dataset.experiments))
    if all(found.censored.all() for found in series):
        raise InputError.at(where, "every reading is below the detection limit. Check `noise.limit` and its units.")
    noises = [found.observation.noise for found in series]
    unknowns = {
        "parameter": sum(
            2 if p.varies else len(set(dataset.suffixes(name)))
            for name, p in system.model.parameters.items()
            if not p.prior
        ),
        "field": len(system.model.fields),
        "initial value": 0 if system.model.space else runs * (sum(system.orders.values()) - len(system.initial)),
        "noise level": len({noise.level for noise in noises if not noise.formula} - {None})
        + len(system.noise_parameters.keys() - system.model.parameters.keys()),
    }
    readings = sum(len(found.values) for found in series)
    if readings < sum(unknowns.values()):
        parts = listed(counted(count, noun) for noun, count in unknowns.items() if count)
        raise InputError.at(
            where,
            f"there are fewer readings ({readings}) than unknowns ({sum(unknowns.values())}: {parts}). Add readings, or"
            " give known values under `constants`, `initial` or `noise.sd`.",
        )
