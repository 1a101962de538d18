"""A trainer's state, to and from its checkpoint. The file holds whole tables, however many
processes share them, so any number can resume it."""

import json
import logging
import time
from typing import TYPE_CHECKING

import safetensors.torch
import torch
from torch import Tensor

if TYPE_CHECKING:
    from winnowrec.training.loop.trainer import Trainer

log = logging.getLogger(__name__)

_OVERHEAD = 0.03  # the most of training's time that goes to writing checkpoints


class Snapshots:
    def __init__(self, trainer: "Trainer") -> None:
        self._trainer, self._shard = trainer, trainer.shard
        self._checkpoints = trainer.run.checkpoints
        self._name = f"{trainer.model.name}{trainer.run.variant}-{trainer.stage}"
        self._due = 0.0

    def save(self, finished: bool) -> None:
        trainer, started = self._trainer, time.monotonic()
        if self._checkpoints is None:
            return
        due = torch.tensor([int(finished or started >= self._due)], device=trainer.run.device)
        if not self._shard.agree(due):
            return
        tensors = {f"network.{name}": value for name, value in trainer.network.state_dict().items()}
        for number, moments in trainer.optimiser.state_dict()["state"].items():
            tensors |= {f"adam.{number}.{name}": value for name, value in moments.items()}
        if trainer.best.vectors is not None:
            tensors["best"] = trainer.best.vectors
        arrays = {
            name: (self._shard.whole(value) if value.dim() == 2 else value).cpu().numpy()
            for name, value in tensors.items()
        }
        if self._shard.rank == 0:
            state = {"history": trainer.history, "best": trainer.best[:2], "finished": finished}
            self._checkpoints.write(self._name, state, arrays)
        self._due = started + (time.monotonic() - started) / _OVERHEAD

    def load(self) -> bool:
        """Take up the stage's checkpoint, if it has one. Returns whether the stage is finished."""
        trainer, tensors = self._trainer, self._read()
        if not tensors:
            return False
        state = json.loads(tensors.pop("state").numpy().tobytes())
        weights, adam = {}, trainer.optimiser.state_dict()
        for name, whole in tensors.items():
            value = tensors[name] = self._shard.cut(whole) if whole.dim() == 2 else whole
            kind, _, rest = name.partition(".")
            if kind == "network":
                weights[rest] = value
            elif kind == "adam":
                number, _, moment = rest.partition(".")
                adam["state"].setdefault(int(number), {})[moment] = value
        trainer.network.load_state_dict(weights)
        trainer.optimiser.load_state_dict(adam)
        trainer.network.restore()
        trainer.history = state["history"]
        if "best" in tensors:
            (epoch, score), vectors = state["best"], tensors["best"].to(trainer.run.device)
            trainer.best = trainer.best._replace(epoch=epoch, score=score, vectors=vectors)
        log.info("Resuming %s after epoch %d.", self._name, len(trainer.history))
        return state["finished"]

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
        device, content = self._trainer.run.device, _bytes_tensor(safetensors.torch.save(tensors))
        size = int(self._shard.agree(torch.tensor([len(content)], device=device)))
        content = self._shard.agree(content.to(device).clone().resize_(size))
        return safetensors.torch.load(content.cpu().numpy().tobytes())


def _bytes_tensor(content: bytes) -> Tensor:
    return torch.frombuffer(bytearray(content), dtype=torch.uint8)
