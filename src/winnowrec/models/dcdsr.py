"""Chen et al., "Dual-domain Collaborative Denoising for Social Recommendation", IEEE TCSS 2025.

Equation numbers are the paper's. docs/research/dcdsr.md lists the defaults that depart from it.
"""

from dataclasses import replace
from typing import Literal

import torch
from torch import Tensor

from winnowrec.models.denoising import Denoising, DenoisingNetwork
from winnowrec.models.simgcl import CONTRAST_SETTINGS, contrast_weight
from winnowrec.ops.contrast import anchored_info_nce, unit
from winnowrec.ops.sampling import integers, uniform
from winnowrec.ops.sparse import SparseMatrix
from winnowrec.training import Batch, Cost, Fold, Graph, Network, setting

_LAMBDAS = ("lambda_user", "lambda_social", "lambda_item")
_CONTRAST_SETTINGS = (*CONTRAST_SETTINGS, "distinct")


class DCDSR(Denoising):
    """Denoises friendships and interactions, in structure and in embeddings (Chen et al., 2025)."""

    name = "dcdsr"
    needs_social = True
    without_social = "rocse"
    contrast_weights = _LAMBDAS
    search_space = {
        "lambda_user": [0.01, 0.03, 0.1, 0.2, 0.4],
        "lambda_item": [0.01, 0.03, 0.1, 0.2, 0.4],
        "temperature": [0.15, 0.2, 0.3],
        "layers": [2, 3],
    }

    denoiser: Literal["out-of-fold", "paper"] = setting(
        "out-of-fold", "Weigh edges by the audit's scores, or drop them by the paper's Eq. 2-6."
    )
    beta_s: float = setting(0.4, "A tie that scores less is dropped.", ge=0, le=1)
    beta_r: float = setting(0.4, "An interaction that scores less is dropped.", ge=0, le=1)
    sigma: float = setting(20.0, "How little distance counts in the paper's scores.", gt=0)
    lambda_user: float | None = contrast_weight("Lambda 1: contrast of users' interaction vectors.")
    lambda_social: float | None = contrast_weight("Lambda 2: contrast of users' social vectors.")
    lambda_item: float | None = contrast_weight("Lambda 3: contrast of items' vectors.")
    distinct: bool = setting(
        True, "Contrast each user and item of a batch once, however many rows it has."
    )
    friend_weight: float = setting(
        0.4, "What a kept tie weighs as an edge of the interaction graph. The paper has 0.", ge=0
    )
    ablation: Literal["none", "rd", "sd", "ed", "rp", "infonce"] = setting(
        "none",
        "rd: no interaction-side denoising. sd: no structure denoising. ed: no embedding "
        "denoising. rp: random perturbation. infonce: plain InfoNCE.",
    )

    def unused(self, fold: Fold) -> dict[str, str]:
        unused = super().unused(fold)
        if self.denoiser != "paper":
            unused["sigma"] = f"denoiser={self.denoiser}"
        if all(getattr(self, name) == 0 for name in _LAMBDAS):
            unused |= dict.fromkeys(_CONTRAST_SETTINGS, "all three lambdas at 0")
        left_out = {
            "rd": ("beta_r", "lambda_user", "lambda_item"),
            "sd": ("denoiser", "beta_s", "beta_r", "sigma"),
            "ed": (*_LAMBDAS, *_CONTRAST_SETTINGS),
        }.get(self.ablation, ())
        return unused | dict.fromkeys(left_out, f"ablation={self.ablation}")

    def cost(self, fold: Fold) -> Cost:
        if self.denoiser == "paper" or self.ablation == "sd":
            return super().cost(fold)
        return super().cost(fold).with_judging(fold, self.validation > 0, ties=True)

    def network(self, graph: Graph) -> Network:
        return DCDSRNetwork(self, graph)


class DCDSRNetwork(DenoisingNetwork[DCDSR]):
    interaction_weights: Tensor
    tie_weights: Tensor

    def __init__(self, settings: DCDSR, graph: Graph) -> None:
        interactions, ties = graph.interactions.values, graph.social.values
        self._fixed = settings.denoiser == "out-of-fold" or settings.ablation == "sd"
        if self._fixed and settings.ablation != "sd":
            ties = graph.tie_trust * (graph.tie_trust >= settings.beta_s)
            if settings.ablation != "rd":
                interactions = graph.interaction_trust * (
                    graph.interaction_trust >= settings.beta_r
                )
        weight = settings.friend_weight
        friends = graph.social.weighted(ties * weight) if weight else None
        kept = graph.interactions.weighted(graph.weigh(interactions))
        super().__init__(settings, graph, kept, friends)
        self.register_buffer("interaction_weights", interactions.clone())
        self.register_buffer("tie_weights", ties.clone())
        self.restore()

    def restore(self) -> None:
        ties, weight = self.graph.social.weighted(self.tie_weights), self.settings.friend_weight
        weights = self.graph.weigh(self.interaction_weights)
        interactions = self.graph.interactions.weighted(weights)
        self.ranking_weights = weights if self._fixed else self.graph.weights
        self.connect(interactions, ties.with_values(ties.values * weight) if weight else None)
        self.social_encoder = self.propagation(ties.normalised())

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        if not self._fixed:
            tie_scores, interaction_scores = self.edge_scores()
            self.tie_weights = (tie_scores >= self.settings.beta_s).to(tie_scores.dtype)
            if self.settings.ablation != "rd":
                kept = interaction_scores >= self.settings.beta_r
                self.interaction_weights = kept.to(tie_scores.dtype)
            self.restore()
        return {
            "interactions_kept": _share_kept(self.interaction_weights),
            "ties_kept": _share_kept(self.tie_weights),
        }

    def edge_scores(self) -> tuple[Tensor, Tensor]:
        """Eq. 1-5: the scores of all original ties and interactions, from last epoch's graph."""
        graph = self.graph
        users, items = self.encoder.exact(self.table)[0].split([graph.users, graph.items])
        ties = self.consistency(graph.social, users, users)
        enhanced = graph.social.select(ties >= self.settings.beta_s).normalised().multiply(users)
        return ties, self.consistency(graph.interactions, enhanced, items)

    def interaction_scores(self) -> Tensor:
        paper = self.settings.denoiser == "paper"
        return self.edge_scores()[1] if paper else self.graph.interaction_trust

    def consistency(self, edges: SparseMatrix, left: Tensor, right: Tensor) -> Tensor:
        """Eq. 2 and 5: agreement in direction, times closeness. A zero vector has cosine 0."""
        total = self.graph.shard.total
        dots = total(edges.dots(left, right))
        first = total(left.square().sum(dim=1))[edges.rows]
        second = total(right.square().sum(dim=1))[edges.columns]
        cosines = dots / (first * second).sqrt().clamp(min=1e-30)
        distances = (first + second - 2 * dots).clamp(min=0)
        return (1 + cosines) / 2 * torch.exp(-distances / (2 * self.settings.sigma**2))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 20."""
        settings, final = self.settings, self.encoder_for(batch)(self.table)
        terms = self.supervised(final, batch)
        if settings.ablation == "ed":
            return terms
        if not settings.distinct:
            rows = slice(settings.contrast_group)
            batch = replace(
                batch, distinct_users=batch.users[rows], distinct_items=batch.positives[rows]
            )
        social = self.social_encoder(self.table[: self.graph.users])
        preferences, catalogue = final.detach().split([self.graph.users, self.graph.items])
        users, items = batch.distinct(final)
        friends = social.index_select(0, batch.distinct_users)
        contrasts = {"contrast_social": (settings.lambda_social, friends, preferences)}
        if settings.ablation != "rd":
            contrasts["contrast_user"] = settings.lambda_user, users, social.detach()
            contrasts["contrast_item"] = settings.lambda_item, items, catalogue
        for name, (weight, anchors, source) in contrasts.items():
            if weight:
                terms[name] = weight * self._contrast(anchors, source)
        return terms

    def _contrast(self, rows: Tensor, source: Tensor) -> Tensor:
        """Eq. 8-12: perturb the rows twice with shuffled rows of `source`, and contrast."""
        settings, shard, count = self.settings, self.graph.shard, 2 * len(rows)
        if settings.ablation == "rp":
            noise = shard.cut(-uniform(count, settings.dim, generator=self.random))
        else:
            noise = source.index_select(0, integers(len(source), count, self.random))
        return shard.by_groups(self._perturbed, settings.contrast_group, rows, *noise.chunk(2))

    def _perturbed(self, anchor: Tensor, *noises: Tensor) -> Tensor:
        settings, signs = self.settings, anchor.detach().sign()
        first, second = (anchor.sub(unit(n).mul_(signs), alpha=settings.epsilon) for n in noises)
        if settings.ablation == "infonce":
            return settings.info_nce(first, second)
        return anchored_info_nce(
            anchor, first, second, settings.temperature, settings.contrast_group, settings.precision
        )


def _share_kept(weights: Tensor) -> float:
    return float((weights > 0).sum()) / max(1, len(weights))
