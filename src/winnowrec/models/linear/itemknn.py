"""Item-based nearest neighbours, by a shrunk cosine."""

import torch

from winnowrec.models.linear.design import Design
from winnowrec.models.linear.links import Block, compact, gram_rows, is_dense, strongest
from winnowrec.recommender import Neighbours
from winnowrec.training import Cost, Fitted, Fold, Run, setting
from winnowrec.training.model import Weighted


class ItemKNN(Weighted):
    """The items that share the most users with the user's own."""

    name = "itemknn"
    search_space = {
        "neighbours": [50, 100, 200, 400],
        "shrink": [0, 5, 20, 100],
        "user_power": [0, 0.25, 0.5],
    }

    neighbours: int = setting(100, "Links stored for each item.", ge=1, le=10_000)
    shrink: float = setting(20.0, "Added to the cosine's denominator, against rare pairs.", ge=0)
    user_power: float = setting(0.25, "How much less busy users count.", ge=0, le=1)

    def learn(self, fold: Fold, run: Run) -> Fitted:
        design = Design.of(fold.weighted, self.user_power, 0)
        lengths = design.gram_diagonal().sqrt()
        shrink = self.shrink * float((design.matrix.data**2).mean()) + 1e-12

        def cosines(block: Block) -> Block:
            sizes = lengths[block.sources, None] * block.at(lengths)
            return block._replace(values=torch.div(block.values, sizes.add_(shrink), out=sizes))

        rows = gram_rows(design, 3 * self.neighbours, self.seed).changed(cosines)
        links, _ = strongest(rows, design, self.neighbours, torch.ones(design.items))
        return Fitted(self, [Neighbours(links=compact(links))])

    def cost(self, fold: Fold) -> Cost:
        items, entries = fold.matrix.shape[1], fold.matrix.nnz
        seconds = 3e-9 * items**2 if is_dense(items, items, entries) else 5e-6 * entries
        memory = items * (16 * min(self.neighbours, items) + 3000) + 70 * entries
        return Cost(memory, seconds * (2 if self.validation else 1))

    def advice(self, fold: Fold) -> str:
        return "Try fewer neighbours, or --min-count 5."
