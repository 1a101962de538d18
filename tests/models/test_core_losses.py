"""BPR, LightGCN, SimGCL, RocSE and DCDSR against their equations on dense matrices."""

import numpy as np
import pytest
import torch
from dense import dense
from equations import USERS, Case, affinity, assert_follows, joined, lgc, mean, nce, powers, rn, sym
from scipy.sparse import csr_array, eye_array
from torch.testing import assert_close

import winnowrec as wr
from winnowrec.data import Interactions
from winnowrec.training import Fold, Run, edge_scores
from winnowrec.training.loop.trainer import Trainer


@pytest.fixture(autouse=True)
def _graded_trust(monkeypatch):
    """So small a graph is not judged, and every edge would count in full."""
    for name, graph in (("interaction_trust", "matrix"), ("tie_trust", "mutual")):

        def trust(fold, graph=graph):
            rows, columns = getattr(fold, graph).nonzero()
            return ((rows + columns) % 7 / 7 + 0.1).astype(np.float32)

        monkeypatch.setattr(Fold, name, property(trust))


def trusted(c):
    graph = c.graph
    pairs = (graph.interactions, graph.interaction_trust), (graph.social, graph.tie_trust)
    return [dense(matrix.with_values(values)).double() for matrix, values in pairs]


def ranking(c, final, weights=None):
    """A softmax over the positive and the negatives of its run. With one negative it is BPR."""
    rows, count = torch.arange(len(c.u))[:, None], c.s.negatives
    items = torch.cat([c.i[rows], c.j[(rows - rows % count + torch.arange(count)) % len(rows)]], 1)
    losses = -(final @ final.T)[c.u[rows], items].log_softmax(1)[:, 0]
    return (losses if weights is None else losses * weights[c.u, c.i - USERS]).mean()


def supervised(c, final, weights=None):
    terms = {"ranking": ranking(c, final, weights), "penalty": c.l2(c.E)}
    if weight := getattr(c.s, "cosine_weight", 0):
        ends, count = weights[c.u, c.i - USERS].cumsum(0), len(c.u)
        rows = [int((ends < (n + 0.5) * ends[-1] / count).sum()) for n in range(count)]
        terms["cosine"] = weight * nce(final[c.u[rows]], final[c.i[rows]], 0.15)
    return terms


def hidden(c, G):
    """The normalised graph, without the batch's first edges: an eighth of all at most."""
    if not c.s.hide_batch:
        return G
    G, most = G.clone(), int(c.R.sum()) // 8
    G[c.u[:most], c.i[:most]] = G[c.i[:most], c.u[:most]] = 0
    return G


def bpr(c):
    return {"ranking": c.bpr(c.E), "penalty": c.l2(c.E)}


def lightgcn(c):
    return supervised(c, lgc(c, hidden(c, sym(c.A))))


def two_views(c, G, noise, weights=None):
    G = hidden(c, G)

    def view():
        H = [c.E]
        for _ in range(c.s.layers):
            H.append((T := G @ H[-1]) + c.s.epsilon * noise(T.detach()))
        return mean(H[0 if c.s.layer_zero else 1 :])

    V, W = view(), view()
    contrast = sum(nce(V[rows], W[rows], c.s.temperature) for rows in (c.U, c.I))
    return supervised(c, lgc(c, G), weights) | {"contrast": c.s.contrast * contrast}


def simgcl(c):
    return two_views(c, sym(c.A), lambda T: T.sign() * rn(c.rand(*T.shape)))


def cleanness(c):
    first = sym(c.A) @ c.E.detach()
    return (1 + rn(sym(c.A) @ first)[:USERS] @ rn(first)[USERS:].T) / 2 * c.R


def rocse(c):
    ablation, paper = c.s.ablation, c.s.denoiser == "paper"
    scores = cleanness(c) if paper else trusted(c)[0]
    kept = (scores > c.s.threshold).double()
    assert 0 < kept.sum() < c.R.sum()
    W = {"no-denoising": c.R, "hard-only": kept, "soft-only": scores}.get(ablation, scores * kept)

    def noise(T):
        if ablation == "random-noise":
            return T.sign() * rn(c.rand(*T.shape))
        return rn(T)[torch.cat([c.shuffle(USERS), USERS + c.shuffle(len(T) - USERS)])]

    terms = two_views(c, sym(joined(W * c.W)), noise, c.W if paper else W * c.W)
    return {n: term for n, term in terms.items() if (n, ablation) != ("contrast", "no-contrast")}


def consistency(c, left, right):
    closeness = torch.exp(-torch.cdist(left, right).square() / (2 * c.s.sigma**2))
    return (1 + rn(left) @ rn(right).T) / 2 * closeness


def dcdsr_graphs(c):
    if c.s.ablation == "sd":
        return c.R, c.S
    if c.s.denoiser == "paper":
        users, items = lgc(c, sym(joined(c.W))).detach().split([USERS, c.R.shape[1]])
        S = c.S * (consistency(c, users, users) >= c.s.beta_s)
        R = c.R * (consistency(c, sym(S) @ users, items) >= c.s.beta_r)
    else:
        R, S = trusted(c)
        R, S = R * (c.s.beta_r <= R), S * (c.s.beta_s <= S)
    assert 0 < R.count_nonzero() < c.R.sum()
    assert 0 < S.count_nonzero() < c.S.sum()
    return c.R if c.s.ablation == "rd" else R, S


def dcdsr(c):
    s, (R, S) = c.s, dcdsr_graphs(c)
    final = lgc(c, hidden(c, sym(joined(R * c.W, s.friend_weight * S))))
    terms = supervised(c, final, c.W if s.denoiser == "paper" else R * c.W)
    if s.ablation == "ed":
        return terms
    social = mean(powers(sym(S), c.E[:USERS], s.layers)[0 if s.layer_zero else 1 :])

    def contrast(anchor, source):
        if s.ablation == "rp":
            noise = -c.rand(2 * len(anchor), anchor.shape[1])
        else:
            noise = source.detach()[c.randint(len(source), 2 * len(anchor))]
        first, second = (anchor - s.epsilon * anchor.sign() * n for n in rn(noise).chunk(2))
        if s.ablation == "infonce":
            return nce(first, second, s.temperature)
        pulls = [affinity(anchor, view, 2 * s.temperature).diag() for view in (first, second)]
        return -(pulls[0] * pulls[1] / affinity(first, second, s.temperature).sum(1)).log().mean()

    users, items = (c.U, c.I) if s.distinct else (c.u, c.i)
    terms["contrast_social"] = s.lambda_social * contrast(social[users], final[:USERS])
    if s.ablation != "rd":
        terms["contrast_user"] = s.lambda_user * contrast(final[users], social)
        terms["contrast_item"] = s.lambda_item * contrast(final[items], final[USERS:])
    return terms


LAMBDAS = {"lambda_user": 0.2, "lambda_social": 0.3, "lambda_item": 0.4}
PAPER = LAMBDAS | {
    "denoiser": "paper",
    "friend_weight": 0,
    "negatives": 1,
    "cosine_weight": 0,
    "hide_batch": False,
    "sigma": 1,
    "beta_s": 0.6,
    "beta_r": 0.7,
}
CASES = [
    (bpr, {}),
    (lightgcn, {"layers": 3}),
    (lightgcn, {"negatives": 7, "hide_batch": True}),
    (lightgcn, {"penalize": "table"}),
    (rocse, {"contrast": 0.3, "penalize": "table"}),
    (dcdsr, PAPER | {"penalize": "table", "layer_zero": True, "beta_r": 0.6}),
    (lightgcn, {"layer_zero": False}),
    (simgcl, {"contrast": 0.3}),
    (simgcl, {"contrast": 0.3, "layer_zero": True, "layers": 3}),
    (rocse, {"contrast": 0.3}),
    *(
        (rocse, {"contrast": 0.3, "denoiser": "paper", "threshold": 0.8, "ablation": ablation})
        for ablation in wr.RocSE.model_fields["ablation"].annotation.__args__
    ),
    (rocse, {"contrast": 0.3, "weighted": True}),
    (rocse, {"contrast": 0.3, "weighted": True, "denoiser": "paper", "threshold": 0.8}),
    (dcdsr, LAMBDAS),
    (dcdsr, LAMBDAS | {"weighted": True}),
    (dcdsr, LAMBDAS | {"weighted": True, "ablation": "sd"}),
    (dcdsr, PAPER | {"weighted": True}),
    (dcdsr, PAPER | {"distinct": False}),
    (dcdsr, LAMBDAS | {"ablation": "rd"}),
    *(
        (dcdsr, PAPER | {"ablation": ablation})
        for ablation in wr.DCDSR.model_fields["ablation"].annotation.__args__
    ),
]


@pytest.mark.parametrize(("equations", "settings"), CASES)
def test_each_term_and_its_gradient_follow_the_equations(equations, settings):
    if equations in (dcdsr, rocse):  # so small a graph is dense, which has other defaults
        settings = {"negatives": 4, "cosine_weight": 0.5, "layer_zero": False} | settings
    assert_follows(Case(equations.__name__, **settings), equations)


def test_rocse_scores_its_edges_by_cleanness():
    case = Case("rocse", denoiser="paper")
    scores = dense(case.graph.interactions.with_values(case.net.interaction_scores()))
    assert_close(scores.double(), cleanness(case), rtol=0, atol=1e-5)


def test_a_models_own_scores_come_in_the_order_of_the_data(small_data):
    scores = edge_scores(wr.RocSE(dim=4, epochs=1), small_data)
    assert np.array_equal(scores, Fold.whole(small_data).interaction_trust)
    with pytest.raises(wr.NotSupportedError, match="gives no scores"):
        edge_scores(wr.BPR(dim=4, epochs=1), small_data)


def test_unset_weights_shrink_on_small_data_and_given_ones_stay(small_data):
    chosen = wr.DCDSR(lambda_item=0.5).sized(Fold.whole(small_data))
    assert chosen.lambda_item == 0.5
    assert 0 < chosen.lambda_user < wr.DCDSR().by_size()["lambda_user"]


@pytest.mark.parametrize("model", [wr.DCDSR(), wr.RocSE()], ids=["dcdsr", "rocse"])
def test_dense_data_gets_bpr_and_layer_zero_unless_told_otherwise(model):
    sparse, full = (Fold(Interactions.from_matrix(csr_array(np.eye(n)))) for n in (100, 10))
    for fold, wanted in ((sparse, (32, False)), (full, (1, True))):
        chosen = model.sized(fold)
        assert (chosen.negatives, chosen.layer_zero) == wanted
        assert chosen.sized(sparse) == chosen.sized(full) == chosen
    given = model.replace(negatives=8, layer_zero=False).sized(full)
    assert (given.negatives, given.layer_zero) == (8, False)


def test_the_rate_rises_with_the_size_of_sparse_data():
    small, large, full = (
        Fold(Interactions.from_matrix(csr_array(eye_array(n)))) for n in (100, 600_000, 10)
    )
    rates = [wr.RocSE().sized(fold).learning_rate for fold in (full, small, large)]
    assert rates == [0.02, 0.025, 0.045]
    assert wr.RocSE(learning_rate=0.1).sized(large).learning_rate == 0.1


def test_the_cosine_loss_comes_with_the_softmax_alone():
    sparse = Fold(Interactions.from_matrix(csr_array(np.eye(100))))
    assert wr.RocSE().sized(sparse).cosine_weight > 0
    assert wr.RocSE(negatives=1).sized(sparse).cosine_weight == 0


def test_friends_start_alike_only_if_ties_are_edges():
    cliques = csr_array(np.kron(np.eye(6), np.ones((10, 10))) - np.eye(60), dtype=np.float32)
    fold = Fold(Interactions.from_matrix(csr_array(np.eye(60))), cliques)
    for weight in (0, 1):
        model = wr.DCDSR(dim=6, friend_weight=weight, start_popularity=0, ablation="sd")
        trainer = Trainer(model, fold, Run(), "final")
        users = rn(trainer.network.table.detach()[trainer.graph.node_of[:60]])
        alike = (users @ users.T)[cliques.nonzero()].mean()
        assert (alike > 0.9) == bool(weight)


def test_the_start_can_rank_by_popularity(small_data):
    fold = Fold.whole(small_data)
    model = wr.BPR(dim=4, epochs=1, learning_rate=1e-9, start_popularity=100)
    (factors,) = model.learn(fold, Run()).parts
    scores = factors.user_vectors(fold.everyone) @ factors.items.T
    assert np.corrcoef(scores[0], np.log1p(fold.matrix.sum(axis=0)))[0, 1] > 0.999
