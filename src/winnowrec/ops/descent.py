"""A short gradient descent, for the small problems within a fit."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim.adamw import adamw


def minimise(
    loss: Callable[[], Tensor],
    parameters: Iterable[Tensor],
    steps: int,
    rate: float,
    beta2: float = 0.99,
    decay: float = 0.0,
    project: Callable[[], object] = lambda: None,
) -> None:
    """Change the parameters by AdamW, with a rate that falls to zero. `project` follows each step.

    This is the optimiser's function, since its class takes over a second to import the compiler.
    """
    weights = list(parameters)
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    counts = [torch.zeros((), dtype=torch.float32) for _ in weights]
    for step in range(steps):
        with torch.enable_grad():
            gradients = list(torch.autograd.grad(loss(), weights))
        with torch.no_grad():
            adamw(
                *(weights, [gradient.contiguous() for gradient in gradients]),
                *(means, squares, [], counts),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=beta2,
                lr=rate * (1 - step / steps),
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
            project()
