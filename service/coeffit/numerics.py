"""The settings under which the numerics run."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from coeffit.sizes import Kind
from coeffit_client.dataset.dataset import Dataset


@contextmanager
def numerics(dataset: Dataset, kind: Kind) -> Iterator[None]:
    """Jacobians are worked out by hand, so no graph is kept. A diverging seed overflows, and is judged by its loss."""
    threads = torch.get_num_threads()
    # An ODE's windows are too small for threads to pay, and waiting threads slow a busy machine down badly.
    # In weak form, PyTorch's threads and those of SciPy's BLAS fight, and MKL's batched LU can wait on its own forever.
    is_threaded = kind == "mlp" or (kind == "windows" and bool(dataset.system.model.space))
    torch.set_num_threads(threads if is_threaded else 1)
    try:
        blas = threadpool_limits(1, "blas") if kind == "galerkin" else nullcontext()
        with blas, torch.inference_mode(), np.errstate(all="ignore"):
            yield
    finally:
        torch.set_num_threads(threads)
