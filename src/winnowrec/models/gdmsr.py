"""Quan et al., "Robust Preference-Guided Denoising for Graph based Social Recommendation",
WWW 2023. A small first model judges the ties; the backbone then trains on those that are left.

The share removed, and that a removed tie can return, follow the paper, not the authors' code.
Departures: the first stage has a fixed number of epochs, and judges the ties after each.
"""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad, softplus

from winnowrec.models.diffnetpp import DiffNetPP
from winnowrec.models.mhcn import MHCN
from winnowrec.ops.overlaps import rank_in_row
from winnowrec.ops.ranking import squared_norms
from winnowrec.ops.sampling import AbsentColumns, integers
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Cost, Fitted, Fold, Graph, Network, Run, default, setting
from winnowrec.training.layered import Layered, LayeredNetwork
from winnowrec.training.loop.trainer import Trainer

_BACKBONES: dict[str, type[Layered]] = {"diffnetpp": DiffNetPP, "mhcn": MHCN}
_TIES_AT_ONCE = 1 << 16


class GDMSR(Layered):
    """DiffNet++ or MHCN, without the ties that tastes bear out least (Quan et al., 2023)."""

    name = "gdmsr"
    needs_social = True
    without_social = "lightgcn"
    usual_epochs = 8
    loss_settings = {
        "removal": [
            *("gamma", "alpha", "smoothing", "history_length"),
            *("judge_dim", "judge_epochs", "judge_rate"),
        ]
    }
    search_space = {
        "removal": [0.05, 0.1, 0.2, 0.4],
        "learning_rate": [0.003, 0.005, 0.01],
        "regularization": [1e-3, 3e-3, 0.01, 0.03],
        "start": ["spectral", "random"],
    }

    backbone: Literal["diffnetpp", "mhcn"] = setting("diffnetpp", "The model of the second stage.")
    removal: float = setting(
        0.1, "A user with n ties loses this share of them, times floor(log10 n)^gamma.", ge=0, le=1
    )
    gamma: float = setting(1.0, "How much more the users with many ties lose.", gt=0)
    alpha: float = setting(0.5, "Share of the first stage's loss that is on ties.", ge=0, le=1)
    smoothing: float = setting(0.5, "Beta, the share of a tie's old score that stays.", ge=0, lt=1)
    history_length: int = setting(30, "A user's most popular items by which ties are judged.", ge=1)
    judge_dim: int = setting(8, "Length of the first stage's vectors.", ge=2, le=4096)
    judge_epochs: int = setting(5, "Epochs of the first stage.", ge=1)
    judge_rate: float = setting(0.02, "Adam's rate in the first stage.", gt=0)
    learning_rate: float = default(Layered, "learning_rate", 0.005)
    regularization: float = default(Layered, "regularization", 0.01)
    start_scale: float = default(Layered, "start_scale", 0.03)
    start_popularity: float = default(Layered, "start_popularity", 0.8)
    patience: int | None = default(Layered, "patience", 3)
    weight_rate: float = default(Layered, "weight_rate", 1.0)

    def network(self, graph: Graph) -> Network:
        return TieJudge(self, graph)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        thinned = self.thinned(fold, run, "final")
        return self._as_own(self._second_stage().learn(thinned, run), fold, thinned)

    def tune(self, fold: Fold, run: Run) -> Fitted:
        thinned = self.thinned(fold, run, "validation")
        return self._as_own(self._second_stage().tune(thinned, run), fold, thinned)

    def cost(self, fold: Fold) -> Cost:
        """The backbone's, beside which the first stage is small."""
        return self._second_stage().cost(fold)

    def thinned(self, fold: Fold, run: Run, stage: str) -> Fold:
        """The first stage: the fold with the ties that each user keeps."""
        own = {"dim": self.judge_dim, "learning_rate": self.judge_rate, "start_scale": 0.1}
        own |= {"weight_rate": 1.0, "regularization": 1e-4, "decay": 1.0, "start_popularity": 0.0}
        trainer = Trainer(self.replace(**own), fold, run, f"{stage}-ties")
        trainer.train(self.judge_epochs)
        judge, graph = trainer.network, trainer.graph
        assert isinstance(judge, TieJudge)
        judge.begin_epoch(self.judge_epochs + 1)
        nodes = graph.node_of[: graph.users].cpu().numpy()
        return replace(fold, social=judge.friends.to_scipy()[nodes][:, nodes].sorted_indices())

    def _second_stage(self) -> Layered:
        shared = {name: getattr(self, name) for name in Layered.model_fields}
        return _BACKBONES[self.backbone](**shared)

    def _as_own(self, fitted: Fitted, fold: Fold, thinned: Fold) -> Fitted:
        assert fold.social is not None and thinned.social is not None
        kept = {"ties_kept": thinned.social.nnz / max(1, fold.social.nnz)}
        model = self.replace(epochs=fitted.model.model_dump()["epochs"])
        return replace(fitted, model=model, history=[row | kept for row in fitted.history])


class TieJudge(LayeredNetwork[GDMSR]):
    confidence: Tensor
    """The smoothed score of each entry of `graph.follows`."""
    kept: Tensor

    def __init__(self, settings: GDMSR, graph: Graph) -> None:
        super().__init__(settings, graph)
        dim, edges = settings.dim, graph.interactions
        self.table = self.new_table()
        self.relations = nn.ModuleList(nn.Linear(dim, dim) for _ in range(3 * settings.layers))
        self.transformer = nn.TransformerEncoderLayer(dim, 1, 4 * dim, 0.0)
        self.tokens = nn.Parameter(0.1 * torch.randn(2, dim))
        """The separator, and the end token."""
        self.verdict = nn.Sequential(nn.Linear(dim, dim), nn.ReLU(), nn.Linear(dim, 1))
        self.to_users, self.strangers = edges.normalised(), AbsentColumns(graph.follows)
        self.to_items = self.to_users.T
        popular_first = _ranks(edges, -edges.column_sums()[edges.columns])
        self.histories = edges.select(popular_first < settings.history_length)
        self.register_buffer("confidence", torch.zeros_like(graph.follows.values))
        self.register_buffer("kept", torch.ones_like(graph.follows.values))
        self.restore()

    def restore(self) -> None:
        self.friends = self.graph.follows.weighted(self.kept)
        self.from_friends = self.friends.normalised()

    @torch.no_grad()
    def begin_epoch(self, epoch: int) -> dict[str, float]:
        settings, ties = self.settings, self.graph.follows
        if epoch > 1:
            pooled = self._pooled()
            ends = zip(
                *(end.split(_TIES_AT_ONCE) for end in (ties.rows, ties.columns)), strict=True
            )
            scores = torch.cat([self._logits(pooled, *pair) for pair in ends]).sigmoid()
            self.confidence = scores.lerp(self.confidence, settings.smoothing if epoch > 2 else 0)
            counts = ties.row_sums().double()[ties.rows]
            lost = counts * counts.log10().floor() ** settings.gamma * settings.removal
            self.kept = (_ranks(ties, self.confidence) >= lost.floor()).to(scores.dtype)
            self.restore()
        return {"ties_kept": len(self.friends.columns) / max(1, len(ties.columns))}

    def encode(self) -> Tensor:
        states = [self.table.split([self.graph.users, self.graph.items])]
        for start in range(0, len(self.relations), 3):
            users, items = states[-1]
            sums = self.from_friends @ users, self.to_users @ items, self.to_items @ users
            social, taste, audience = (self.relations[start + n](sums[n]).relu() for n in range(3))
            states.append(((social + taste) / 2, audience))
        return torch.cat([torch.cat(side, dim=1) for side in zip(*states, strict=True)])

    def _pooled(self) -> Tensor:
        """Each user's part of the attention's weighted sum of values and, last, of its weights.

        Only the end token's output is read, and no token has a position, so an item's attention
        is the same in every sequence. A pair's sums are those of its two users.
        """
        attention, dim = self.transformer.self_attn, self.settings.dim
        tokens = torch.cat([self.table[self.graph.users :], self.tokens])
        projected = linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
        queries, keys, values = projected.chunk(3, dim=1)
        logits = keys @ queries[-1] * dim**-0.5
        weights = (logits - logits.detach().max()).clamp(min=-40).exp()[:, None]
        terms = pad(values, (0, 1), value=1.0) * weights
        return self.histories @ terms[:-2] + terms[-2:].sum(dim=0) / 2

    def _logits(self, pooled: Tensor, users: Tensor, others: Tensor) -> Tensor:
        """The rest of the Transformer layer, for the end token of each pair's sequence."""
        layer, sums = (
            self.transformer,
            pooled.index_select(0, users) + pooled.index_select(0, others),
        )
        state = layer.norm1(self.tokens[1] + layer.self_attn.out_proj(sums[:, :-1] / sums[:, -1:]))
        state = layer.norm2(state + layer.linear2(layer.linear1(state).relu()))
        return self.verdict(state)[:, 0]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, final = self.settings, self.encode()
        squares = squared_norms(final, batch.users, batch.positives) / len(batch)
        return {
            "preference": (1 - settings.alpha) * self.ranking_loss(final, batch),
            "ties": settings.alpha * self._link_loss(batch.users),
            "penalty": settings.regularization * squares,
        }

    def _link_loss(self, users: Tensor) -> Tensor:
        """Cross-entropy on one kept friend and one stranger, for the users who have a friend."""
        starts, counts = self.friends.indptr, self.friends.indptr.diff()
        users, pooled = users[counts[users] > 0], self._pooled()
        nth = integers(2**62, len(users), self.random) % counts[users]
        friend = self._logits(pooled, users, self.friends.columns[starts[users] + nth])
        stranger = self._logits(pooled, users, self.strangers.draw(users, self.random))
        return (softplus(-friend) + softplus(stranger)).sum() / max(1, 2 * len(users))


def _ranks(edges: SparseMatrix, values: Tensor) -> Tensor:
    ranks = rank_in_row(edges.rows.cpu().numpy(), values.cpu().numpy())
    return torch.from_numpy(ranks).to(values.device)
