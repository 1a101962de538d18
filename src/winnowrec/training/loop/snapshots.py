"""A trainer's state, to and from its checkpoint. The file holds whole tables, however many
processes share them, so any number can resume it."""

import json
import logging
import time
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from winnowrec.training.loop.network import Network
from winnowrec.training.run import Run

log = logging.getLogger(__name__)

_OVERHEAD = 0.03  # the most of training's time that goes to writing checkpoints


History = list[dict[str, float]]


class Best(NamedTuple):
    epoch: int = 0
    score: float = -1.0
    vectors: Tensor | None = None
    """This process's columns of that epoch's final vectors."""


class Snapshots:
    def __init__(
        self, name: str, run: Run, network: Network[Any], optimiser: torch.optim.Optimizer
    ) -> None:
        self._name, self._checkpoints, self._device = name, run.checkpoints, run.device
        self._network, self._optimiser, self._shard = network, optimiser, network.graph.shard
        self._due = 0.0

    def save(self, history: History, best: Best, finished: bool) -> None:
        started = time.monotonic()
        if self._checkpoints is None:
            return
        due = torch.tensor([int(finished or started >= self._due)], device=self._device)
        if not self._shard.agree(due):
            return
        tensors = {f"network.{name}": value for name, value in self._network.state_dict().items()}
        for number, moments in self._optimiser.state_dict()["state"].items():
            tensors |= {f"adam.{number}.{name}": value for name, value in moments.items()}
        if best.vectors is not None:
            tensors["best"] = best.vectors
        arrays = {
            name: (self._shard.whole(value) if value.dim() == 2 else value).cpu().numpy()
            for name, value in tensors.items()
        }
        if self._shard.rank == 0:
            state = {"history": history, "best": best[:2], "finished": finished}
            self._checkpoints.write(self._name, state, arrays)
        self._due = started + (time.monotonic() - started) / _OVERHEAD

    def load(self) -> tuple[History, Best, bool] | None:
        """Take up the stage's checkpoint, if it has one, and return what `save` was given."""
        if not (tensors := self._read()):
            return None
        state = json.loads(tensors.pop("state").numpy().tobytes())
        weights, adam = {}, self._optimiser.state_dict()
        for name, whole in tensors.items():
            value = tensors[name] = self._shard.cut(whole) if whole.dim() == 2 else whole
            kind, _, rest = name.partition(".")
            if kind == "network":
                weights[rest] = value
            elif kind == "adam":
                number, _, moment = rest.partition(".")
                adam["state"].setdefault(int(number), {})[moment] = value
        self._network.load_state_dict(weights)
        self._optimiser.load_state_dict(adam)
        self._network.restore()
        vectors = tensors["best"].to(self._device) if "best" in tensors else None
        log.info("Resuming %s after epoch %d.", self._name, len(state["history"]))
        return state["history"], Best._make([*state["best"], vectors]), state["finished"]

    def _read(self) -> dict[str, Tensor]:
        if self._checkpoints is None:
            return {}
        tensors = {}
        if self._shard.rank == 0 and (found := self._checkpoints.read(self._name)):
            tensors = {name: torch.from_numpy(array) for name, array in found[1].items()}
            tensors["state"] = _bytes_tensor(json.dumps(found[0]).encode())
        return tensors if self._shard.count == 1 else self._from_leader(tensors)

    def _from_leader(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Broadcast the checkpoint, since other machines may not see the leader's disk."""
        device, content = self._device, _bytes_tensor(safetensors.torch.save(tensors))
        size = int(self._shard.agree(torch.tensor([len(content)], device=device)))
        content = self._shard.agree(content.to(device).clone().resize_(size))
        return safetensors.torch.load(content.cpu().numpy().tobytes())


def _bytes_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
