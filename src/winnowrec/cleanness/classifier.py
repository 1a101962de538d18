"""A small network that tells real edges from decoys. Its logits estimate density ratios."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, silu

from winnowrec.ops.descent import minimise
from winnowrec.strays.network import Network

_HIDDEN = 32
_BATCH = 128  # pairs of each class, for each network
_MIN_STEPS, _MAX_STEPS = 150, 1500
_PASSES = 2  # over the edges, within those limits
_RATE, _DECAY = 0.02, 0.05
_MAX_EXAMPLES = 300_000  # of each class
_BLOCK = 1 << 14  # pairs scored at a time


def cross_fitted(
    columns: Sequence[np.ndarray], kind: np.ndarray, rng: np.random.Generator
) -> tuple[Network, np.ndarray]:
    """The networks, and each pair's `log_ratios` by the one that did not learn from it."""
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
    trained = _train(examples, sizes, steps, rng)
    layers = ([p.detach().numpy() for p in group] for group in (trained.weights, trained.biases))
    network = Network(centre.numpy(), spread.numpy(), *layers)

    result = np.empty((len(kind), classes - 1), np.float32)
    for side in (0, 1):
        unseen = np.flatnonzero(half != side)
        for start in range(0, len(unseen), _BLOCK):
            part = unseen[start : start + _BLOCK]
            result[part] = network.log_ratios(_gather(columns, part).numpy(), side)
    return network, result


def _gather(columns: Sequence[np.ndarray], chosen: np.ndarray) -> Tensor:
    return torch.from_numpy(np.stack([column[chosen] for column in columns])).T.contiguous().float()


class _TwoNetworks(nn.Module):
    """Two perceptrons of one shape, stacked so that one batched product serves both."""

    def __init__(self, widths: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for inputs, outputs in pairwise(widths):
            for parameters, rows in ((self.weights, inputs), (self.biases, 1)):
                start = rng.uniform(-(inputs**-0.5), inputs**-0.5, (2, rows, outputs))
                parameters.append(torch.from_numpy(start).float())

    def forward(self, values: Tensor) -> Tensor:
        """Logits from `values`, whose first axis has a batch for each network."""
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, silu(values) if depth else values, weight)
        return values


def _train(
    examples: Tensor, sizes: np.ndarray, steps: int, rng: np.random.Generator
) -> _TwoNetworks:
    """Fit both networks at once, on batches that hold every class equally."""
    classes, width = len(sizes) // 2, examples.shape[1]
    starts = (np.cumsum(sizes) - sizes).reshape(classes, 2).T[..., None]
    counts = sizes.reshape(classes, 2).T[..., None]
    labels = torch.arange(classes).repeat_interleave(_BATCH).repeat(2, 1)
    networks = _TwoNetworks((width, _HIDDEN, _HIDDEN, classes), rng)

    def loss() -> Tensor:
        chosen = starts + (rng.random((2, classes, _BATCH)) * counts).astype(np.int64)
        batch = examples.index_select(0, torch.from_numpy(chosen.ravel())).view(2, -1, width)
        return cross_entropy(networks(batch).transpose(1, 2), labels)

    minimise(loss, networks.parameters(), steps, _RATE, decay=_DECAY)
    return networks
