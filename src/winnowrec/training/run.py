"""What one fit needs besides the model's settings: a device, checkpoints and a time limit."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from winnowrec.core.errors import SettingsError
from winnowrec.training.checkpoints import Checkpoints

Callback = Callable[[dict[str, Any]], object]


@dataclass(frozen=True)
class Run:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    checkpoints: Checkpoints | None = None
    callback: Callback | None = None
    """Gets each epoch's row of the history, with its `stage` and `seconds`."""
    deadline: float = math.inf
    """The `time.monotonic()` by which the search for the best epoch should end."""
    target: float = 0.0
    """The search for the best epoch gives up once it is not on course for this validation score."""
    variant: str = ""
    """Added to a checkpoint's name, when one fit trains the same model with several settings."""
    validation_only: bool = False
    """Whether the parts will score nobody but the fold's validation users."""

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def sooner(self, seconds: float) -> "Run":
        """This run with so many seconds kept back from its deadline."""
        return replace(self, deadline=self.deadline - seconds)


def choose_device(name: str) -> torch.device:
    """The device for "auto", "cpu", "cuda" or "cuda:N". Under `torchrun`, one GPU a process."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    named, count = name.partition(":")[2], torch.cuda.device_count()
    number = int(named or os.environ.get("LOCAL_RANK", "0"))
    # A process that sees one GPU may have been given its own through CUDA_VISIBLE_DEVICES.
    if named and count > 1 and int(os.environ.get("LOCAL_WORLD_SIZE", "1")) > 1:
        raise SettingsError(
            f"--device {name} would put all of this machine's processes on one GPU. Use "
            "--device cuda, which gives each its own, and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if number >= count:
        raise SettingsError(
            f"There is no device cuda:{number}: PyTorch sees {count} GPUs. Use --device cpu."
        )
    return torch.device("cuda", number)
