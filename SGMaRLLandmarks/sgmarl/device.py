"""The one place where a device is chosen."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .errors import DeviceError

logger = logging.getLogger(__name__)


def choose_device(name: str) -> torch.device:
    """Resolve "auto", "cpu" or "cuda"."""
    if name not in ("auto", "cpu", "cuda"):
        raise DeviceError(f"There is no device {name!r}. Choose auto, cpu or cuda.")
    if name == "cuda" and not torch.cuda.is_available():
        raise DeviceError("PyTorch sees no CUDA device here. Choose the device auto or cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable() -> Iterator[None]:
    """Make cuDNN choose its kernels without timing them, and keep full precision, so that a GPU agrees with a CPU."""
    with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
        yield


def fall_back(device: torch.device, error: RuntimeError) -> torch.device:
    """The CPU, with a warning, if `error` happened on a GPU. Otherwise raise it."""
    if device.type == "cpu":
        raise error
    logger.warning("CUDA failed (%s). Finishing on the CPU.", str(error).partition("\n")[0])
    return torch.device("cpu")
