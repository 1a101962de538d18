"""A small network that tells edges from decoys, and so measures how likely chance is."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, silu

_HIDDEN = 32
_BATCH = 128  # pairs of each class, for each network
_MIN_STEPS, _MAX_STEPS = 150, 1500
_PASSES = 2  # over the edges, within those limits
_RATE, _DECAY = 0.02, 0.05
_MAX_EXAMPLES = 300_000  # of each class
_BLOCK = 1 << 14  # pairs scored at a time


def log_ratios(
    columns: Sequence[np.ndarray], kind: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each pair and decoy kind: log(density among such decoys / density among edges).

    Two networks learn from half of the pairs each, and each scores the other's half.
    """
    classes = int(kind.max()) + 1
    half = np.empty(len(kind), np.int8)
    groups = []
    for label in range(classes):
        members = rng.permutation(np.flatnonzero(kind == label))
        half[members] = np.arange(len(members)) % 2
        groups += [members[side:_MAX_EXAMPLES:2] for side in (0, 1)]
    examples = _gather(columns, np.concatenate(groups))
    centre, spread = examples.mean(0), examples.std(0).clamp(min=1e-2)
    examples.sub_(centre).div_(spread)
    sizes = np.array([len(group) for group in groups])
    steps = int(np.clip(_PASSES * sizes[0] // _BATCH, _MIN_STEPS, _MAX_STEPS))
    layers = _train(examples, sizes, steps, rng)

    result = np.empty((len(kind), classes - 1), np.float32)
    for side in (0, 1):
        unseen, network = np.flatnonzero(half != side), [p[side : side + 1] for p in layers]
        for start in range(0, len(unseen), _BLOCK):
            part = unseen[start : start + _BLOCK]
            logits = _forward(network, _gather(columns, part).sub_(centre).div_(spread)[None])[0]
            result[part] = (logits[:, 1:] - logits[:, :1]).numpy()
    return result.clip(-20, 20)


def _gather(columns: Sequence[np.ndarray], chosen: np.ndarray) -> Tensor:
    return torch.from_numpy(np.stack([column[chosen] for column in columns])).T.contiguous().float()


def _forward(layers: Sequence[Tensor], inputs: Tensor) -> Tensor:
    for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        inputs = silu(torch.baddbmm(bias, inputs, weight))
    return torch.baddbmm(layers[-1], inputs, layers[-2])


def _train(
    examples: Tensor, sizes: np.ndarray, steps: int, rng: np.random.Generator
) -> list[Tensor]:
    """Fit both networks at once on batches that hold every class equally.

    AdamW is written out because importing `torch.optim` takes longer than a small audit.
    """
    classes = len(sizes) // 2
    starts = (np.cumsum(sizes) - sizes).reshape(classes, 2).T[..., None]
    counts = sizes.reshape(classes, 2).T[..., None]
    labels = torch.arange(classes).repeat_interleave(_BATCH).repeat(2, 1)
    widths = (examples.shape[1], _HIDDEN, _HIDDEN, classes)
    shapes = [(2, rows, after) for before, after in pairwise(widths) for rows in (before, 1)]
    lengths = [math.prod(shape) for shape in shapes]
    bounds = np.repeat(np.repeat(widths[:-1], 2), lengths) ** -0.5
    weights = torch.from_numpy(rng.uniform(-bounds, bounds)).float()
    layers = [part.view(shape) for part, shape in zip(weights.split(lengths), shapes, strict=True)]
    leaves = [layer.detach().requires_grad_() for layer in layers]
    mean, square = torch.zeros_like(weights), torch.zeros_like(weights)
    for step in range(steps):
        chosen = starts + (rng.random((2, classes, _BATCH)) * counts).astype(np.int64)
        batch = examples.index_select(0, torch.from_numpy(chosen.ravel())).view(2, -1, widths[0])
        with torch.enable_grad():
            loss = cross_entropy(_forward(leaves, batch).transpose(1, 2), labels)
        gradient = torch.cat([part.flatten() for part in torch.autograd.grad(loss, leaves)])
        mean.lerp_(gradient, 0.1)
        square.lerp_(gradient.square(), 0.01)
        rate = _RATE * (1 - step / steps)
        size = rate * (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        weights.mul_(1 - rate * _DECAY).addcdiv_(mean, square.sqrt() + 1e-8, value=-size)
    return layers
