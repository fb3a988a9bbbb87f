"""Choosing the torch device, and how much work to give it at once. Importing this loads no torch."""

import logging
import os
import shutil
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from sirea_audit.errors import InputError

if TYPE_CHECKING:
    import torch

#: A block may take this share of a card's free memory. The rest is for the model and for other programs.
_MEMORY_SHARE = 0.25
#: Torch's kernels count cells in 32 bits where they can.
_MOST_CELLS = 1 << 30
_REMEDY = "install a build of torch that supports the card, and see that it has memory free"


def resolve_device(device: str) -> "torch.device":
    """`auto` is CUDA where there is a card that works, and the CPU elsewhere."""
    import torch

    kind, _, index = str(device).partition(":")
    if device == "cpu" or (device == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if device == "auto":
        return _card_or_cpu(_current_card())
    if kind != "cuda" or (index and not index.isdigit()):
        raise InputError(f"unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {device!r} was asked for, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA cards. Use 'cpu' or 'auto', or install a CUDA build of "
            "torch on a machine with a card."
        )
    card = torch.device("cuda", int(index) if index else _current_card())
    fault = card_fault(card)
    if fault is not None:
        raise InputError(f"device {device!r} was asked for, but {fault}. Use 'cpu' or 'auto', or {_REMEDY}.")
    return card


def device_type(device: str) -> str:
    """`cpu` or `cuda`. A build of torch for the CPU alone need not be loaded to tell."""
    if device == "cpu" or (device == "auto" and _is_built_for_cpu()):
        return "cpu"
    return resolve_device(device).type


@cache
def _is_built_for_cpu() -> bool:
    return metadata.version("torch").endswith("+cpu")


@contextmanager
def preparing_device(device: str) -> Iterator[None]:
    """Load torch on a thread while the block reads files. A device that was named is checked at once."""
    if device != "auto":
        resolve_device(device)
    interval = sys.getswitchinterval()
    # An import holds Python's lock, which the reader would wait 5 ms for after each call to NumPy.
    sys.setswitchinterval(0.0003)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(import_module, "torch")
            yield
    finally:
        sys.setswitchinterval(interval)


def _current_card() -> int:
    """Each thread has its own current card, so a resolved device names one. Asking must not start CUDA."""
    import torch

    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0  # type: ignore[no-untyped-call]


@cache
def card_fault(card: "torch.device") -> str | None:
    """Why torch cannot work on a card that it sees, as when its build has no kernels for it."""
    import torch

    try:
        ones = torch.ones(2, 2, device=card)
        (ones @ ones).sigmoid().cpu()
    except RuntimeError as error:
        reason = str(error).strip().partition("\n")[0]
        return f"torch {torch.__version__} cannot run on {card} ({reason})"
    return None


@cache
def _card_or_cpu(index: int) -> "torch.device":
    """A fallback is announced once. It is logged, since a warning could be turned into an error."""
    import torch

    card = torch.device("cuda", index)
    fault = card_fault(card)
    if fault is None:
        return card
    logging.getLogger("sirea_audit").warning(
        "sirea-audit is using the CPU: %s. To use the card, %s.", fault, _REMEDY
    )
    return torch.device("cpu")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether torch's allocator ran out of a card's memory, in this error or in one that caused it."""
    torch = sys.modules.get("torch")
    while torch is not None and error is not None:
        if isinstance(error, torch.cuda.OutOfMemoryError):
            return True
        error = error.__cause__
    return False


def describe_device(device: str) -> str:
    """The device for a report: `cpu`, or the card's name. Torch is not loaded only to settle `auto`."""
    if device == "cpu" or (device == "auto" and "torch" not in sys.modules):
        return device if shutil.which("nvidia-smi") else "cpu"
    import torch

    try:
        resolved = resolve_device(device)
    except InputError:
        return f"{device} (not on this machine)"
    return "cpu" if resolved.type == "cpu" else f"{resolved} ({torch.cuda.get_device_name(resolved)})"


def limit_threads(threads: int) -> None:
    """Give torch this many threads, now or whenever it is loaded."""
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    else:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def small_products() -> Iterator[None]:
    """Keep BLAS to one thread. On small matrices its threads gain nothing, and wait for each other."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def free_bytes(card: "torch.device") -> int:
    """What torch has reserved and is not using is free to torch."""
    import torch

    idle = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + idle


def block_cells(device: "torch.device", on_cpu: int, *, bytes_a_cell: int) -> int:
    """How many cells to work on at once: `on_cpu`, or a power of two that fits the card's free memory.

    `bytes_a_cell` counts the work's temporaries too.
    """
    if device.type != "cuda":
        return on_cpu
    cells = int(free_bytes(device) * _MEMORY_SHARE / bytes_a_cell)
    return min(1 << max(cells.bit_length() - 1, 0), _MOST_CELLS)
