"""A small network in mid-training, and the dense pieces that its equations are written in.

The equations run in float64 on a copy of the weights, and repeat the network's random draws.
"""

import numpy as np
import torch
from dense import dense
from scipy.sparse import csr_array
from torch.nn.functional import softplus
from torch.testing import assert_close

import winnowrec as wr
from winnowrec.data import Interactions
from winnowrec.training import Fold, Run
from winnowrec.training.loop.trainer import Trainer

USERS, ITEMS, DIM = 14, 17, 5
EDGE_WEIGHTS = np.random.default_rng(2).integers(0, 9, (USERS, ITEMS)) / 50


def small_fold(weighted=False):
    """Directed ties with every kind of triangle, and users who lack items, ties or both."""
    rng = np.random.default_rng(1)
    matrix, social = rng.random((USERS, ITEMS)) < 0.4, rng.random((USERS, USERS)) < 0.4
    np.fill_diagonal(social, False)
    matrix[:2] = matrix[:, 0] = social[1:3] = social[:, 1:3] = False
    social[3, 4:] = social[3, 0] = True
    fold = Fold(Interactions.from_matrix(csr_array(matrix)), csr_array(social.astype(np.float32)))
    return fold.times(EDGE_WEIGHTS[matrix]) if weighted else fold


class Case:
    """A network in its third epoch, one batch, and all that the equations need as dense tensors."""

    def __init__(self, name, weighted=False, **settings):
        self.s = wr.model(name, dim=DIM, batch_size=30, regularization=0.3, **settings)
        trainer = Trainer(self.s, small_fold(weighted), Run(), "test")
        self.net, self.graph = trainer.network, trainer.graph
        torch.manual_seed(0)
        with torch.no_grad():
            for parameter in self.net.parameters():
                parameter.normal_(std=0.5)
            self.net.begin_epoch(3)
        self.batch = batch = trainer.batches.draw()[0]
        self.u, self.i, self.j = batch.users, batch.positives, batch.negatives
        self.U, self.I = batch.distinct_users, batch.distinct_items
        self.R, self.S, self.F = (
            dense(m).double()
            for m in (self.graph.interactions, self.graph.social, self.graph.follows)
        )
        self.A = joined(self.R)
        self.W = self.R
        """The fold's weights, in the graph's order of nodes and with a mean of one."""
        if weighted:
            users, items = self.graph.node_of.argsort().split([USERS, ITEMS])
            given = self.R * torch.from_numpy(EDGE_WEIGHTS)[users][:, items - USERS]
            self.W = given * self.R.sum() / given.sum()
        self.w = {n: p.detach().double().requires_grad_() for n, p in self.net.named_parameters()}
        self.E = self.w.get("table")
        self.random = self.graph.random

    def reseed(self):
        torch.manual_seed(1)
        self.random.manual_seed(2)

    def rand(self, *shape):
        return torch.rand(shape, generator=self.random).double()

    def randint(self, end, count):
        return torch.randint(end, (count,), generator=self.random)

    def shuffle(self, count):
        return torch.randperm(count, generator=self.random)

    def linear(self, name, x):
        return x @ self.w[f"{name}.weight"].T + self.w[f"{name}.bias"]

    def score(self, final, items):
        return dot(final[self.u], final[items])

    def bpr(self, final):
        return softplus(self.score(final, self.j) - self.score(final, self.i)).mean()

    def l2(self, table):
        if self.s.penalize == "table":
            return self.s.regularization * table.square().sum()
        squares = sum(table[rows].square().sum() for rows in (self.u, self.i, self.j))
        return self.s.regularization * squares / (2 * len(self.u))


def joined(R, S=None):
    top = torch.cat([R.new_zeros(USERS, USERS) if S is None else S, R], 1)
    return torch.cat([top, torch.cat([R.T, R.new_zeros(ITEMS, ITEMS)], 1)])


def inverse(sums):
    return torch.where(sums > 0, 1 / sums.clamp(min=1e-300), 0)


def sym(Z):
    return inverse(Z.sum(1)).sqrt()[:, None] * Z * inverse(Z.sum(0)).sqrt()


def row(Z):
    return Z / (Z.sum(1, keepdim=True) + (Z.sum(1, keepdim=True) == 0))


def rn(Z):
    present = (Z != 0).any(dim=1, keepdim=True)
    return present * Z / torch.where(present, Z, 1).norm(dim=1, keepdim=True)


def dot(a, b):
    return (a * b).sum(1)


def powers(G, E, layers):
    return [torch.linalg.matrix_power(G, depth) @ E for depth in range(layers + 1)]


def mean(tensors):
    return sum(tensors) / len(tensors)


def lgc(c, G):
    return mean(powers(G, c.E, c.s.layers)[0 if getattr(c.s, "layer_zero", True) else 1 :])


def affinity(Z, W, tau):
    return torch.exp(rn(Z) @ rn(W).T / tau)


def nce(Z, W, tau):
    e = affinity(Z, W, tau)
    return -(e.diag() / e.sum(1)).log().mean()


def assert_follows(case, equations):
    """Each term of the loss has the value and the gradients of its equation."""
    reached = set()
    for _ in range(2):  # DeCA's steps take turns
        case.reseed()
        terms = case.net.loss(case.batch)
        case.reseed()
        wanted = equations(case)
        assert list(terms) == list(wanted)
        for name, term in terms.items():
            assert_close(term.double(), wanted[name], rtol=1e-4, atol=0, msg=name)
            got = gradient(term, case.net.parameters())
            plain = gradient(wanted[name], case.w.values())
            scale = max(float(part.abs().max()) for part in plain)
            for parameter, ours, theirs in zip(case.w, got, plain, strict=True):
                error = (ours - theirs).abs().max()
                assert error <= 1e-3 * theirs.abs().max() + 1e-6 * scale, (name, parameter)
                reached |= {parameter} if theirs.any() else set()
    assert reached == set(case.w)


def gradient(term, leaves):
    return torch.autograd.grad(term, list(leaves), retain_graph=True, materialize_grads=True)
