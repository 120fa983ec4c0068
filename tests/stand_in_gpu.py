"""A stand-in for a CUDA device, so that the engine's GPU branches run on any machine.

Its tensors are CPU tensors whose storage is on a list. They say that they are on `cuda`, and are held to CUDA's rules:
they do not mix with the host's, NumPy cannot see them, and fresh memory is not zero. It counts what would cost time on
a real card, and can fail as one does. It says nothing about speed, or about the rounding of CUDA's kernels.
"""

import math
import sys
import traceback
import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from coeffit import devices

PROPERTIES = {"device": torch.device("cuda"), "is_cuda": True, "is_cpu": False}
# The host needs their values, or the size of their result, and so waits for the device.
WAITING = {"item", "tolist", "equal", "allclose", "nonzero", "unique", "unique_consecutive", "masked_select"}
WAITING |= {"bincount", "__bool__", "__int__", "__float__", "__index__", "__format__"}
# These raise if a factorisation fails, so they wait too.
WAITING |= {"linalg_cholesky", "linalg_inv", "linalg_solve", "linalg_eigh", "linalg_svd"}
UNINITIALISED = {"empty", "empty_like", "new_empty"}
PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "baddbmm", "einsum"}
# PyTorch gives `geqrf` to cuBLAS as one batch for at most this many rows, and a batch of at least max(2, rows / 16).
BATCHED_QR_ROWS = 256

# Tensors that the engine caches stay on the device from one test to the next.
_storages = weakref.WeakSet()


class StandIn(TorchFunctionMode):
    def __init__(self, largest_tensor=math.inf, fails_after=math.inf):
        """A tensor of more entries than `largest_tensor` finds no memory. After `fails_after` operations all fail."""
        super().__init__()
        self.largest_tensor = largest_tensor
        self.fails_after = fails_after
        self.operations = Counter()
        self.synchronisations = Counter()
        self.looped = Counter()
        """Matrices that CUDA would take one after another."""
        self.largest_seen = 0
        self.memory_shares = []

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        keywords = keywords or {}
        name = getattr(function, "__name__", "")
        if function is torch.device:
            return function(*arguments, **keywords)
        if name == "__get__":
            if (attribute := getattr(function.__self__, "__name__", "")) in PROPERTIES and self._holds(arguments[0]):
                return PROPERTIES[attribute]
            return function(*arguments)
        tensors = _tensors_in([arguments, *keywords.values()])
        is_held = any(map(self._holds, tensors))
        target = _target(name, arguments, keywords)
        if target == "cuda" or (is_held and target == "cpu"):
            return self._placed(function, name, arguments, keywords, target)
        if not is_held:
            return function(*arguments, **keywords)
        self._refuse_misuse(name, arguments, tensors)
        self._count(name, arguments, keywords)
        return self._adopt(name, function(*arguments, **keywords))

    def _holds(self, tensor):
        return tensor.untyped_storage() in _storages

    def _placed(self, function, name, arguments, keywords, target):
        """The result of a call that names a device. It shares no memory with a tensor on the other."""
        on_host = ["cpu" if _device_type(argument) else argument for argument in arguments]
        result = function(*on_host, **{key: "cpu" if key == "device" else value for key, value in keywords.items()})
        if target == "cpu":
            self.synchronisations[_caller()] += 1
            return result.clone()
        if self._holds(result):
            return result
        if name in ("to", "cuda", "tensor", "as_tensor"):
            # A copy from pageable memory waits for the stream.
            self.synchronisations[_caller()] += 1
        self._count(name, (), {})
        return self._adopt(name, result.clone())

    def _refuse_misuse(self, name, arguments, tensors):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name in PRODUCTS and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
            raise NotImplementedError(f"{name} is not implemented for integers on CUDA")
        if name == "copy_":
            return
        if name in ("__getitem__", "__setitem__") and self._holds(arguments[0]):
            # Indices may be on the host.
            tensors = _tensors_in(arguments[2:])
        is_in_place = name.endswith("_") and not name.endswith("__")
        if any(t.dim() and not self._holds(t) for t in tensors) or (is_in_place and not self._holds(arguments[0])):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name} at {_caller()}")

    def _count(self, name, arguments, keywords):
        if self.fails_after < math.inf and self.operations.total() >= self.fails_after:
            raise torch.AcceleratorError("CUDA error: unspecified launch failure")
        if name not in ("__len__", "size", "dim", "numel"):
            self.operations[name] += 1
        indices = _tensors_in([arguments[1]]) if name in ("__getitem__", "__setitem__") else ()
        has_mask = any(index.dtype == torch.bool for index in indices)
        if name in WAITING or name == "new_tensor" or has_mask or (name == "where" and len(arguments) == 1):
            self.synchronisations[_caller()] += 1
        if name in ("geqrf", "linalg_qr", "ormqr") and (batch := arguments[0].shape[:-2].numel()) > 1:
            rows = arguments[0].shape[-2]
            if name != "geqrf" or rows > BATCHED_QR_ROWS or batch < rows // 16:
                self.looped[f"{name} at {_caller()}"] += batch

    def _adopt(self, name, result):
        for tensor in _tensors_in([result]):
            if not self._holds(tensor):
                if tensor.numel() > self.largest_tensor:
                    raise torch.OutOfMemoryError("CUDA out of memory")
                self.largest_seen = max(self.largest_seen, tensor.numel())
                _storages.add(tensor.untyped_storage())
                if name in UNINITIALISED and tensor.is_floating_point():
                    tensor.fill_(math.nan)
        return result


def _tensors_in(values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += _tensors_in(value)
    return found


def _device_type(value):
    if isinstance(value, torch.device):
        return value.type
    return value if isinstance(value, str) and value in ("cpu", "cuda") else None


def _target(name, arguments, keywords):
    if name == "cpu":
        return "cpu"
    named = [keywords.get("device"), *(arguments[1:] if name == "to" else ())]
    return next(filter(None, map(_device_type, named)), None)


def _caller():
    """The innermost line of the engine."""
    for frame, line in traceback.walk_stack(None):
        if (module := frame.f_globals.get("__name__", "")).startswith("coeffit."):
            return f"{module}:{line}"
    return ""


def _clear_caches():
    """What the engine caches for `cuda` is either the stand-in's or a real card's, and the two must not meet."""
    for name, module in list(sys.modules.items()):
        for value in vars(module).values() if name.startswith("coeffit.") else ():
            if hasattr(value, "cache_clear"):
                value.cache_clear()


@contextmanager
def stand_in_gpu(**faults):
    gpu = StandIn(**faults)
    with ExitStack() as stack:
        if torch.cuda.is_available():
            _clear_caches()
            stack.callback(_clear_caches)
        stack.enter_context(mock.patch("torch.cuda.is_available", return_value=True))
        stack.enter_context(mock.patch("torch.cuda.set_per_process_memory_fraction", gpu.memory_shares.append))
        stack.enter_context(mock.patch("torch.cuda.empty_cache"))
        stack.enter_context(mock.patch.object(devices, "_has_failed", False))
        stack.callback(devices.gpu_fault.cache_clear)
        devices.gpu_fault.cache_clear()
        yield stack.enter_context(gpu)
