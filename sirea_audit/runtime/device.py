"""Choosing the torch device."""

import torch

from sirea_audit.errors import InputError


def resolve_device(device: str) -> torch.device:
    """`auto` is CUDA where there is a card, and the CPU elsewhere."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if device != "cpu" and (kind != "cuda" or (index and not index.isdigit())):
        raise InputError(f"unknown device {device!r}. Use 'auto', 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {device!r} was asked for, but torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA cards. Use 'cpu' or 'auto', or install a CUDA build of "
            "torch on a machine with a card."
        )
    return torch.device(device)


def describe_device(device: str) -> str:
    """The device for a report: `cpu`, or the card's name."""
    try:
        resolved = resolve_device(device)
    except InputError:
        return f"{device} (not on this machine)"
    return "cpu" if resolved.type == "cpu" else f"{resolved} ({torch.cuda.get_device_name(resolved)})"
