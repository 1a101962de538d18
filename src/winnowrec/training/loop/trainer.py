"""The training loop that all trained models share."""

import logging
import math
import time
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from winnowrec.core.errors import DivergedError, SettingsError, WinnowWarning
from winnowrec.core.memory import check_memory
from winnowrec.core.progress import progress_bar
from winnowrec.ops.shards import Shard
from winnowrec.recommender import Factors
from winnowrec.training.fold import Fold
from winnowrec.training.loop.batches import Batch, Batches
from winnowrec.training.loop.fold_in import with_fold_in
from winnowrec.training.loop.graph import Graph
from winnowrec.training.loop.network import Network
from winnowrec.training.loop.settings import LoopSettings
from winnowrec.training.loop.snapshots import Best, Snapshots
from winnowrec.training.run import Run
from winnowrec.training.validation import METRIC

log = logging.getLogger(__name__)

_GAIN = 1.002  # an epoch must beat the earlier ones by this factor to reset the patience
_FIRST_EPOCH_HEADROOM = 1.25  # how far a score may still rise after the first epoch
_GAINS_AHEAD = 4  # after later epochs, it may rise by this many times the last epoch's gain
_NOTE_EVERY = 30.0  # seconds between lines in a log


class Trainer:
    """Trains one network on one fold, validating each epoch if it is given a patience."""

    def __init__(self, model: LoopSettings, fold: Fold, run: Run, stage: str) -> None:
        model = model.sized(fold)
        self.model, self.fold, self.run, self.stage = model, fold, run, stage
        self.history: list[dict[str, float]] = []
        self.best = Best()
        if run.device.type == "cuda":
            torch.cuda.set_device(run.device)
            free = torch.cuda.mem_get_info(run.device)[0] + torch.cuda.memory_reserved(run.device)
            check_memory(model.cost(fold).memory, "The GPU", model.advice(fold), free)
        self.shard = Shard.join(model.dim, run.device)
        if self.shard.count > 1:
            self._check_processes()
        self.graph = Graph(fold, run.device, self.shard)
        with self._seeded(0):
            self.network: Network[Any] = model.network(self.graph).to(run.device)
        self.batches = Batches(self.graph, model.batch_size, model.contrasted_rows())
        # Gradients of batch means shrink as data grows, so Adam's usual epsilon would slow it.
        self.optimiser = torch.optim.Adam(
            self.network.parameter_groups(), model.learning_rate, (0.9, 0.99), 1e-12, fused=True
        )
        self._rates = [group["lr"] for group in self.optimiser.param_groups]

    def _check_processes(self) -> None:
        """Refuse processes that would draw different batches, as each draws its own copy."""
        model, fold, device = self.model, self.fold, self.run.device
        graphs = [graph for graph in (fold.matrix, fold.social) if graph is not None]
        arrays = [array for graph in graphs for array in (graph.indptr, graph.indices)]
        facts = {
            "data": str([zlib.crc32(array.astype("<i4").data) for array in arrays]),
            "settings": model.name + model.model_dump_json(exclude={"device"}),
            "PyTorch release": torch.__version__,
            "kind of GPU": torch.cuda.get_device_name(device) if device.type == "cuda" else "",
        }
        if differences := self.shard.differences(facts, device):
            raise SettingsError(
                f"The processes of this job differ in their {' and '.join(differences)}. "
                "Give every machine the same files, command and installation."
            )
        if self.shard.count > model.dim:
            raise SettingsError(f"dim={model.dim} is too few for {self.shard.count} processes.")

    @contextmanager
    def _seeded(self, epoch: int) -> Iterator[None]:
        """Seed the graph's generator and, inside the block only, PyTorch's global one."""
        ours, theirs = np.random.SeedSequence([self.model.seed, epoch]).generate_state(2).tolist()
        self.graph.random.manual_seed(ours)
        gpus = [self.run.device] if self.run.device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(theirs)
            if gpus:
                torch.cuda.manual_seed(theirs)
            yield

    def train(self, epochs: int, patience: int | None = None) -> None:
        """Train until there have been `epochs`, or `patience` in a row with no gain."""
        name = f"{self.model.name}{self.run.variant}-{self.stage}"
        snapshots = Snapshots(name, self.run, self.network, self.optimiser)
        self.history, self.best, finished = snapshots.load() or (self.history, self.best, False)
        label, noted = f"{self.model.name} ({self.stage})", time.monotonic()
        quiet: Any = nullcontext(lambda *_: None)
        with quiet if self.shard.rank else progress_bar(label, epochs, len(self.history)) as show:
            while not finished:
                row = self._timed_epoch(validate=patience is not None, last=epochs)
                done = len(self.history)
                end = epochs if patience is None else min(epochs, self._last_gain() + patience)
                finished = done >= end or (patience is not None and self._gives_up())
                snapshots.save(self.history, self.best, finished)
                note = f"loss {row['loss']:.4f}" + (
                    f"  {METRIC} {row[METRIC]:.4f}" if patience else ""
                )
                show(done, note, end)
                if time.monotonic() > noted + _NOTE_EVERY:
                    log.info("%s: epoch %d of %d, %s", label, done, end, note)
                    noted = time.monotonic()
        self._warn_if_stuck()

    def _timed_epoch(self, validate: bool, last: int) -> dict[str, float]:
        epoch, started = len(self.history) + 1, time.perf_counter()
        with self._seeded(epoch):
            row = {"epoch": epoch} | self._epoch(epoch)
            seconds = time.perf_counter() - started
            if validate:
                vectors = self._predict()[0]
                row[METRIC] = score = self._validate(vectors)
                if score > self.best.score and (epoch > self.network.warmup or epoch == last):
                    self.best = Best(epoch, score, vectors.detach().clone())
        self.history.append(row)
        if self.run.callback:
            self.run.callback({"stage": self.stage, **row, "seconds": seconds})
        return row

    def _epoch(self, epoch: int) -> dict[str, float]:
        network = self.network.train()
        with torch.no_grad():
            facts = network.begin_epoch(epoch)
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.model.decay ** (epoch - 1)
        sums: dict[str, Any] = defaultdict(float)
        for batch in self.batches.draw():
            for name, term in self.step(batch).items():
                sums[name] += term
        means = {name: float(total) / self.batches.count for name, total in sums.items()}
        self._check_finite(sum(means.values()), "loss", epoch)
        return {"loss": sum(means.values()), **means, **{k: float(v) for k, v in facts.items()}}

    @torch.enable_grad()
    def step(self, batch: Batch) -> dict[str, Tensor]:
        """Lower the loss on one batch. Its terms stay on the device, so the host never waits."""
        terms = self.network.loss(batch)
        torch.stack(list(terms.values())).sum().backward()
        self.optimiser.step()
        self.optimiser.zero_grad()
        return {name: term.detach() for name, term in terms.items()}

    @torch.no_grad()
    def _predict(self) -> tuple[Tensor, Any]:
        vectors, fold_in = self.network.eval().predict()
        longest = self.shard.total(torch.linalg.vector_norm(vectors, dim=1).square().max())
        self._check_finite(float(longest), "scores", len(self.history) or 1)
        return vectors, fold_in

    def _check_finite(self, value: float, what: str, epoch: int) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"Training diverged: {self.model.name}'s {what} stopped being finite by epoch "
                f"{epoch}. No model was saved. Try a learning_rate below "
                f"{self.model.learning_rate:g}, or smaller loss weights."
            )

    @torch.no_grad()
    def _validate(self, vectors: Tensor) -> float:
        validation, shard, nodes = self.fold.validation, self.shard, self.graph.node_of
        users = shard.whole(vectors[nodes[torch.from_numpy(validation.users)]])
        items = shard.whole(vectors[nodes[self.graph.users :]])
        mine = validation.of_vectors(users, items, slice(shard.rank, None, shard.count)).sum()
        return float(shard.total(torch.tensor(mine, device=users.device))) / len(users)

    def _last_gain(self) -> int:
        """The last epoch that clearly beat all before it, or the first after the warm-up."""
        last, bar = self.network.warmup + 1, -1.0
        for row in self.history[self.network.warmup :]:
            if row[METRIC] > bar:
                last, bar = int(row["epoch"]), row[METRIC] * _GAIN
        return last

    def _gives_up(self) -> bool:
        """Whether time has run out, or the score is not on course for the run's target."""
        if not self.best.epoch:
            return False
        scores = [row[METRIC] for row in self.history[self.network.warmup :] or self.history]
        if len(scores) == 1:
            reach = scores[0] * _FIRST_EPOCH_HEADROOM
        else:
            reach = max(self.best.score, scores[-1] + _GAINS_AHEAD * (scores[-1] - scores[-2]))
        return reach < self.run.target or time.monotonic() > self.run.deadline

    def _warn_if_stuck(self) -> None:
        losses = [row.get("ranking", 0) for row in self.history]
        choices = 1 + self.network.negatives
        if len(losses) >= 3 and abs(losses[-1] - math.log(choices)) < 0.002:
            warnings.warn(
                f"{self.model.name}'s ranking loss is stuck near ln {choices} = "
                f"{math.log(choices):.3f}, the loss of a blind guess. Try a higher learning_rate, "
                "more epochs or a lower regularization.",
                WinnowWarning,
                stacklevel=2,
            )

    def _by_position(self, table: Tensor) -> list[np.ndarray]:
        """A node table as the fold's users and its items, with all columns."""
        whole = self.shard.whole(table)[self.graph.node_of]
        return np.split(whole.cpu().numpy(), [self.graph.users])

    def best_factors(self) -> Factors:
        """The best epoch's vectors, for known users only."""
        assert self.best.vectors is not None
        users, items = self._by_position(self.best.vectors)
        return Factors(items=items, own=users)

    def factors(self) -> Factors:
        """The last epoch's vectors, with the rule that gives a new user theirs."""
        self.optimiser.state.clear()
        with self._seeded(len(self.history) + 1):
            vectors, fold_in = self._predict()
        users, items = self._by_position(vectors)
        if fold_in is None:
            return with_fold_in(users, items, self.fold)
        of_friends, of_items = self._by_position(fold_in.inputs)
        return with_fold_in(users, items, self.fold, of_items, of_friends, fold_in.friend_weight)
