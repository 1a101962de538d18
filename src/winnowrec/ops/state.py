"""Shields our computations from the caller's global PyTorch settings."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def standard_torch() -> Iterator[None]:
    """Run with 32-bit floats and without gradients, which a training step turns on for itself.

    The caller's default dtype, autocast, inference mode and gradient mode return afterwards.
    """
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.inference_mode(False),
            torch.no_grad(),
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
