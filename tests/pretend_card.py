"""A CUDA card for a machine without one: the numbers are the CPU's, and the rules are a card's.

A tensor sent to "cuda" says that it is there, refuses NumPy, and refuses to meet one that stayed behind.
"""

from contextlib import contextmanager
from functools import cache
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from sirea_audit.runtime import device, threads

CARD = torch.device("cuda", 0)
#: Calls that make the host wait, because it needs a value or a size.
WAITS = {
    "cpu",
    "item",
    "tolist",
    "__bool__",
    "__float__",
    "__int__",
    "__index__",
    "nonzero",
    "unique",
    "bincount",
}
MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type"}


def on_card(value):
    return (
        isinstance(value, Tensor)
        and value.layout == torch.strided
        and hasattr(value.untyped_storage(), "card")
    )


def _place(result):
    for value in tree_leaves(result):
        if isinstance(value, Tensor):
            value.untyped_storage().card = True
    return result


def _names_card(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class Card(TorchFunctionMode):
    """`waits` counts the host's waits, and `fetched` the cells that came back from the card."""

    def __init__(self, has_kernels):
        super().__init__()
        self.has_kernels = has_kernels
        self.waits = self.fetched = self.calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        tensors = [value for value in tree_leaves((args, kwargs)) if isinstance(value, Tensor)]
        there = any(map(on_card, tensors))
        if name == "__get__" and there and function.__self__.__name__ in ("device", "is_cuda", "is_cpu"):
            return {"device": CARD, "is_cuda": True, "is_cpu": False}[function.__self__.__name__]
        if name not in ("_parse_to", "device") and any(map(_names_card, [*args, *kwargs.values()])):
            if not self.has_kernels:
                raise RuntimeError(
                    "CUDA error: no kernel image is available for execution on the device\nMore."
                )
            args = ["cpu" if _names_card(value) else value for value in args]
            result = function(*args, **{k: "cpu" if _names_card(v) else v for k, v in kwargs.items()})
            shares_memory = name in ("to", "as_tensor") and not there
            return _place(result.clone() if shares_memory else result)
        if not there:
            return function(*args, **kwargs)
        self.calls += 1
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if name not in MAY_MIX and any(value.ndim and not on_card(value) for value in tensors):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
        masks = name in ("__getitem__", "__setitem__") and any(t.dtype == torch.bool for t in tensors[1:])
        self.waits += name in WAITS or masks
        if name == "cpu":
            self.fetched += args[0].numel()
            return args[0].clone()
        result = function(*args, **kwargs)
        return result if name in MAY_MIX else _place(result)


@contextmanager
def pretend_card(free_bytes=1 << 30, *, has_kernels=True):
    answers = {
        "is_available": True,
        "device_count": 1,
        "init": None,
        "empty_cache": None,
        "mem_get_info": (free_bytes, 2 * free_bytes),
        "memory_reserved": 0,
        "memory_allocated": 0,
        "get_device_name": "pretend card",
    }
    calls = {name: mock.Mock(return_value=answer) for name, answer in answers.items()}
    # The pretence holds on this thread alone, and what is learnt of this card must not outlast it.
    with (
        mock.patch.multiple(torch.cuda, **calls),
        mock.patch.object(threads, "MOST_THREADS", 1),
        mock.patch.object(device, "card_fault", cache(device.card_fault.__wrapped__)),
        mock.patch.object(device, "_card_or_cpu", cache(device._card_or_cpu.__wrapped__)),
        Card(has_kernels) as card,
    ):
        yield card
