"""Lin et al., "Improving Graph Collaborative Filtering with Neighborhood-enriched Contrastive
Learning", WWW 2022.

Departures: a node competes with the batch's, not with all users or all items, and both contrasts
are means over the batch's distinct nodes, so their weights are thousands of times the paper's.
"""

from torch import Tensor
from torch.nn.functional import cross_entropy

from winnowrec.models.lightgcn import Contrasting, LightGCNNetwork
from winnowrec.ops.clusters import kmeans
from winnowrec.ops.contrast import unit
from winnowrec.training import Batch, Fold, Graph, Network, default, setting


class NCL(Contrasting):
    """LightGCN that contrasts a node with its neighbours and its cluster (Lin et al., 2022)."""

    name = "ncl"
    splits_columns = False
    tables, passes = 11, 11
    usual_epochs = 4
    loss_settings = {"structure": ["item_weight", "contrast_group"], "prototype": ["clusters"]}
    search_space = {
        "structure": [0.002, 0.005, 0.02, 0.05],
        "prototype": [3e-4, 1e-3, 3e-3],
        "temperature": [0.05, 0.1, 0.2],
        "layers": [2, 3],
    }

    structure: float = setting(0.005, "Weight of the contrast of layer 2 with layer 0.", ge=0)
    item_weight: float = setting(1.0, "Alpha, what items count for in that contrast.", ge=0)
    prototype: float = setting(1e-3, "Weight of the contrast with the clusters' centres.", ge=0)
    clusters: int = setting(100, "Clusters of users, and of items.", ge=1, le=10_000)
    warmup_epochs: int = setting(1, "Epochs before the clusters are used.", ge=0)
    temperature: float = default(Contrasting, "temperature", 0.1)

    def unused(self, fold: Fold) -> dict[str, str]:
        return super().unused(fold) | {"precision": "this model, whose layers always have 32 bits"}

    def network(self, graph: Graph) -> Network:
        return NCLNetwork(self, graph)


class NCLNetwork(LightGCNNetwork[NCL]):
    def __init__(self, settings: NCL, graph: Graph) -> None:
        super().__init__(settings, graph)
        self.warmup = settings.warmup_epochs

    def begin_epoch(self, epoch: int) -> dict[str, float]:
        sides = self.table.split([self.graph.users, self.graph.items])
        self.clusters = [
            kmeans(side, self.settings.clusters, self.random)
            for side in (sides if epoch > self.warmup else ())
        ]
        return {}

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        settings, encoder = self.settings, self.encoder_for(batch)
        layers: list[Tensor] = [self.table]
        for _ in range(max(2, settings.layers)):
            layers.append(encoder.graph @ layers[-1])
        first, *rest = layers[encoder.first : settings.layers + 1]
        own, context = batch.distinct(layers[0]), batch.distinct(layers[2])
        users, items = map(settings.info_nce, context, own)
        return self.supervised(sum(rest, first) / encoder.terms, batch) | {
            "structure": settings.structure * (users + settings.item_weight * items),
            "prototype": settings.prototype * self._prototypes(own, batch),
        }

    def _prototypes(self, own: tuple[Tensor, ...], batch: Batch) -> Tensor:
        """Each user, and each item, should pick its own cluster's centre."""
        total = self.table.new_zeros(())
        places = batch.distinct_users, batch.distinct_items - self.graph.users
        for (centres, cluster_of), rows, place in zip(self.clusters, own, places, strict=False):
            cosines = unit(rows) @ unit(centres).T
            total = total + cross_entropy(cosines / self.settings.temperature, cluster_of[place])
        return total
