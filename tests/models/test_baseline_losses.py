"""Each baseline's loss terms and their gradients, against its equations on dense matrices."""

import math
from itertools import permutations, product

import numpy as np
import pytest
import torch
from dense import dense
from equations import (
    DIM,
    ITEMS,
    USERS,
    Case,
    affinity,
    assert_follows,
    dot,
    inverse,
    joined,
    lgc,
    mean,
    nce,
    powers,
    rn,
    row,
    small_fold,
    sym,
)
from torch import sigmoid
from torch.func import functional_call
from torch.nn.functional import dropout, elu, leaky_relu, softplus
from torch.testing import assert_close

import winnowrec as wr
from winnowrec.ops.sampling import AbsentColumns
from winnowrec.training import Run


def view_of(matrix, whole):
    """A view's edges as ones, which must be some but not all of the whole graph's."""
    edges = (dense(matrix) != 0).double()
    assert (edges <= whole).all()
    assert 0 < edges.sum() < whole.sum()
    return edges


def mask(shape, rate):
    return dropout(torch.ones(shape), rate).double()


def cross_entropy(p, t):
    return -(t * p.log() + (1 - t) * (1 - p).log())


def ngcf(c):
    H, outputs, kept = c.E, [c.E], 1 - c.s.dropout
    for W1, W2 in c.w["weights"]:
        Z = sym(c.A) @ H
        H = leaky_relu((Z + H) @ W1 + (Z * H) @ W2, 0.2) * (c.rand(*H.shape) < kept) / kept
        outputs.append(rn(H))
    final = torch.cat(outputs, 1)
    return {"ranking": c.bpr(final), "penalty": c.l2(final)}


def sgl(c):
    rows = torch.cat([c.U, c.I])
    V1, V2 = (lgc(c, sym(view_of(view.graph, c.A)))[rows] for view in c.net.views)
    assert not torch.equal(V1, V2)
    contrast = c.s.contrast * nce(V1, V2, c.s.temperature)
    return {"ranking": c.bpr(lgc(c, sym(c.A))), "penalty": c.l2(c.E), "contrast": contrast}


def ncl(c):
    H0, _, H2 = powers(sym(c.A), c.E, 2)
    tau, prototype = c.s.temperature, 0
    for (centres, _), rows in zip(c.net.clusters, (c.U, c.I), strict=True):
        own = torch.cdist(H0[rows], centres.double()).argmin(1)
        e = affinity(H0[rows], centres.double(), tau)
        prototype += -(e[range(len(rows)), own] / e.sum(1)).log().mean()
    structure = nce(H2[c.U], H0[c.U], tau) + c.s.item_weight * nce(H2[c.I], H0[c.I], tau)
    return {
        "ranking": c.bpr(lgc(c, sym(c.A))),
        "penalty": c.l2(c.E),
        "structure": c.s.structure * structure,
        "prototype": c.s.prototype * prototype,
    }


def xsimgcl(c):
    H = [c.E]
    for _ in range(c.s.layers):
        T = sym(c.A) @ H[-1]
        H.append(T + c.s.epsilon * T.sign() * rn(c.rand(*T.shape)))
    F, layer = mean(H[1:]), H[c.s.contrast_layer]
    contrast = sum(nce(F[rows], layer[rows], c.s.temperature) for rows in (c.U, c.I))
    return {"ranking": c.bpr(F), "penalty": c.l2(c.E), "contrast": c.s.contrast * contrast}


def tce(c):
    shown = c.R.masked_scatter(c.R > 0, mask(int(c.R.sum()), c.s.dropout))
    shown = shown * inverse(c.R.sum(1)).sqrt()[:, None]
    hidden = sigmoid(shown @ c.E[USERS:] + c.E[:USERS] + c.w["hidden_bias"]) - 0.5
    out = c.w["outputs"]
    y = hidden @ out[:, :-1].T + out[:, -1]
    p = sigmoid(torch.cat([y[c.u, c.i - USERS], y[c.u, c.j - USERS]]))
    t = (torch.arange(len(p)) < len(c.u)).double()
    losses, rate = cross_entropy(p, t), c.s.drop_rate * min(1, 3 / c.s.ramp_epochs)
    kept = (t * losses).argsort()[: math.floor((1 - rate) * len(p))]
    assert len(kept) < len(p)
    final = torch.cat([torch.cat([hidden, torch.ones(USERS, 1)], 1), out])
    return {"truncated": losses[kept].mean(), "penalty": c.l2(c.E) + c.l2(final)}


def deca(c):
    def kl(p, q):
        return p * (p / q).log() + (1 - p) * ((1 - p) / (1 - q)).log()

    tables = lgc(c, sym(c.A)), c.w["second_opinion"], c.w["seen_if_disliked"], c.w["seen_if_liked"]
    likelihood = agreement = 0
    for items in (c.i, c.j):
        f, g, h0, h1 = (sigmoid(c.score(table, items)) for table in tables)
        agreement += (c.s.alpha * kl(g, f) + (1 - c.s.alpha) * kl(f, g)).mean()
        if c.net.cleans_positives:
            seen, unseen = -(1 - f) * h0.log(), -(1 - f) * (1 - h0).log() + c.s.c1 * f
        else:
            seen, unseen = -f * h1.log() + c.s.c2 * (1 - f), -f * (1 - h1).log()
        likelihood += (seen if items is c.i else unseen).mean()
    return {"likelihood": likelihood, "agreement": agreement, "penalty": c.l2(c.E)}


def diffnet(c):
    H, Y = c.E[:USERS], c.E[USERS:]
    for W in c.w["weights"]:
        H = torch.relu(torch.cat([row(c.F) @ H, H], 1) @ W)
    final = torch.cat([H + row(c.R) @ Y, Y])
    return {"ranking": c.bpr(final), "penalty": c.l2(final)}


def diffnetpp(c):
    def attention(name, edges):
        logits = sigmoid(c.linear(f"{name}.scale", c.w[f"{name}.edge_table"])).exp()
        return row(edges.masked_scatter(edges > 0, logits.exp()))

    def m(name, *parts):
        hidden = torch.tanh(c.linear(f"{name}.0", torch.cat(parts, 1)))
        return leaky_relu(c.linear(f"{name}.2", hidden), 0.2).exp()

    H, G = c.E[:USERS], c.E[USERS:]
    outputs = [c.E]
    for layer in (f"layers.{n}" for n in range(c.s.layers)):
        a = attention(f"{layer}.history", c.R) @ G
        b = attention(f"{layer}.friends", c.F) @ H
        d = attention(f"{layer}.audience", c.R.T.contiguous()) @ H
        wa, wb = m(f"{layer}.of_interest", H, a) + 0.7, m(f"{layer}.of_influence", H, b) + 0.3
        ws, wd = m(f"{layer}.of_item", G) + 1, m(f"{layer}.of_audience", d) + 1
        H, G = H / 2 + (wa * a + wb * b) / (wa + wb) / 2, (ws * G + wd * d) / (ws + wd)
        outputs.append(torch.cat([H, G]))
    return {"ranking": c.bpr(torch.cat(outputs, 1)), "penalty": c.l2(c.E)}


def motif_channels(c):
    def t(Z):
        return Z + Z.T

    B, C = c.F * c.F.T, c.R @ c.R.T
    U = c.F - B
    social = [
        t((U @ U) * U.T),
        t((B @ U) * U.T + (U @ B) * U.T + (U @ U) * B),
        t((B @ B) * U + (B @ U) * B + (U @ B) * B),
        (B @ B) * B,
        t((U @ U) * U + (U @ U.T) * U + (U.T @ U) * U),
        (U @ B) * U + (B @ U.T) * U.T + (U.T @ U) * B,
        (U.T @ B) * U.T + (B @ U) * U + (U @ U.T) * B,
    ]
    assert all(motif.any() for motif in social)
    joint = C * B + t(C * U)
    purchase = (C - joint) * (C - joint > c.s.shared_items)
    return [row(sum(social)), row(joint), row(purchase)]


def gate(c, name, Z):
    return Z * sigmoid(c.linear(name, Z))


def mhcn_vectors(c):
    def att(Zs):
        shares = row(torch.stack([(Z @ c.w["key.weight"].T @ c.w["query"]).exp() for Z in Zs], 1))
        return sum(shares[:, [n]] * Z for n, Z in enumerate(Zs))

    K, Rn = motif_channels(c), sym(c.R)
    *Z, Z4 = (gate(c, f"gates.{n}", c.E[:USERS]) for n in range(4))
    G = c.E[USERS:]
    totals = [*Z, Z4, G]
    for _ in range(c.s.layers):
        Z, Z4, G = [K[n] @ Z[n] for n in range(3)], Rn @ G, Rn.T @ (att(Z) + Z4 / 2)
        totals = [total + rn(layer) for total, layer in zip(totals, [*Z, Z4, G], strict=True)]
    return torch.cat([att(totals[:3]) + totals[3] / 2, totals[4]])


def mhcn(c):
    penalized = c.w.values() if c.s.penalize == "table" else [c.E]
    return {"ranking": c.bpr(mhcn_vectors(c)), "penalty": sum(map(c.l2, penalized))}


def s2mhcn(c):
    def shuffle_both(F):
        return F[c.shuffle(USERS)][:, c.shuffle(DIM)]

    P, total = mhcn_vectors(c)[:USERS], 0
    for n, K in enumerate(motif_channels(c)):
        Z = gate(c, f"task_gates.{n}", P)
        F = K @ Z
        p, n1, n2 = dot(Z, F), dot(Z[c.shuffle(USERS)], F), dot(Z, shuffle_both(F))
        overall = softplus(shuffle_both(F) @ F.mean(0) - F @ F.mean(0))
        total += (softplus(n1 - p) + softplus(n2 - n1) + overall).mean()
    return mhcn(c) | {"self_supervision": c.s.self_supervision * total}


def sept(c):
    def enc(G):
        own, *layers = powers(sym(G), c.E[: len(G)], c.s.layers)
        return own + sum(map(rn, layers))

    U, eye, total = c.U[: c.s.contrast_rows], torch.eye(USERS), 0
    views = [enc(G)[U] for G in (c.A, (c.S @ c.S) * c.S + eye, (c.R @ c.R.T) * c.S + eye)]
    target = enc(view_of(c.net.target, joined(c.R, c.S)))[U]
    for view in views:
        others = mean([row(affinity(other, target, 1)) for other in views if other is not view])
        e = affinity(view, target, c.s.temperature)
        alike = others.argsort(1, descending=True)[:, : c.s.positives]
        total += -(e.gather(1, alike).sum(1) / e.sum(1)).log().mean()
    task = c.s.self_supervision * total
    return {"ranking": c.bpr(enc(c.A)), "penalty": c.l2(c.E), "tri_training": task}


def design(c):
    A = c.A.clone()
    A[c.u, c.i] = A[c.i, c.u] = 0
    rounds = row(A) + torch.diag((A.sum(1) == 0).double())

    def social(E):
        return sum(powers(row(c.F), E[:USERS], 2)[1:])

    def rating(E):
        return sum(powers(rounds @ rounds, E, 2)[1:])[:USERS]

    more = AbsentColumns(c.graph.interactions).draw(c.u, c.random) + USERS
    users, items = c.u.repeat(3), torch.cat([c.i, c.j, more])
    tables = [c.w[name] for name in ("social", "rating", "twin")]
    vectors = social(tables[0]), rating(tables[1]), (social(tables[2]) + rating(tables[2])) / 2
    beliefs = [sigmoid(dot(P[users], E[items])) for P, E in zip(vectors, tables, strict=True)]
    labels = joined(c.R)[users, items]
    taught = sum(cross_entropy(p, q.detach()).mean() for p, q in permutations(beliefs, 2))
    return {
        "labels": sum(cross_entropy(p, labels).mean() for p in beliefs),
        "distillation": c.s.distillation * taught,
        "penalty": sum(map(c.l2, tables)),
    }


def dcrec(c):
    def one_way(Z, W):
        between, within = affinity(Z, W, c.s.temperature), affinity(Z, Z, c.s.temperature)
        return -(between.diag() / (between.sum(1) + within.sum(1) - within.diag())).log().mean()

    def C(Z, W):
        return one_way(Z, W) + one_way(W, Z)

    def project(name, Z):
        return c.linear(f"{name}.2", elu(c.linear(f"{name}.0", Z)))

    def social(ties):
        H = [c.w["social_table"]]
        for W in c.w["weights"]:
            H.append(sym(ties) @ H[-1] @ W)
        return mean(H)[c.U]

    V1, V2 = (lgc(c, sym(view_of(view.graph, c.A))) for view in c.net.item_views)
    more, fewer = (dense(c.net.social_views[0]) != 0).double(), view_of(c.net.social_views[1], c.S)
    assert more.sum() > c.S.sum()
    S1, S2 = social(more), social(fewer)
    across = sum(
        C(project("from_items", V[c.U]), project("from_ties", S))
        for V, S in product((V1, V2), (S1, S2))
    )
    social_l2 = c.s.regularization * c.w["social_table"][c.u].square().sum() / (2 * len(c.u))
    return {
        "ranking": c.bpr(lgc(c, sym(c.A))),
        "penalty": c.l2(c.E) + social_l2,
        "items": c.s.item_contrast * (C(V1[c.U], V2[c.U]) + C(V1[c.I], V2[c.I])) / 2,
        "social": c.s.social_contrast * C(project("within", S1), project("within", S2)),
        "across": c.s.cross_contrast * across / 2,
    }


def dsl(c):
    P = sum(powers(sym(c.A + torch.eye(USERS + ITEMS)), c.E, c.s.layers))
    Z = sum(powers(sym(c.S + torch.eye(USERS)), c.E[:USERS], c.s.social_layers))
    user, friend = c.S.nonzero()[c.randint(int(c.S.sum()), len(c.u))].T
    stranger = AbsentColumns(c.graph.social).draw(user, c.random)
    social = softplus(dot(Z[user], Z[stranger]) - dot(Z[user], Z[friend])).mean()
    u, v = c.randint(USERS, 2 * c.s.pairs).chunk(2)
    hidden = c.linear("hidden", torch.cat([P[u], P[v]], 1)) * mask((len(u), DIM), c.s.dropout)
    verdict = c.linear("verdict", leaky_relu(hidden, 0.5) + P[u] + P[v])
    k = sigmoid(verdict * mask((len(u), 1), c.s.dropout))[:, 0]
    return {
        "ranking": c.bpr(P),
        "penalty": c.l2(c.E),
        "social": c.s.social_weight * social,
        "alignment": c.s.alignment * (1 - k * dot(Z[u], Z[v])).clamp(min=0).mean(),
    }


def tie_confidence(c, u, v):
    """PyTorch's own Transformer layer, on the pair's whole sequence."""

    def history(user):
        items = sorted(c.R[user].nonzero()[:, 0].tolist(), key=lambda item: -c.R[:, item].sum())
        return c.E[USERS:][items[: c.s.history_length]]

    sequence = torch.cat([history(u), c.w["tokens"][:1], history(v), c.w["tokens"][1:]])
    weights = {n: c.w[f"transformer.{n}"] for n, _ in c.net.transformer.named_parameters()}
    end = functional_call(c.net.transformer, weights, sequence)[-1]
    return sigmoid(c.linear("verdict.2", torch.relu(c.linear("verdict.0", end))))[0]


def gdmsr(c):
    F, H, G, outputs = view_of(c.net.friends, c.F), c.E[:USERS], c.E[USERS:], [c.E]
    for n in range(0, 3 * c.s.layers, 3):
        social = torch.relu(c.linear(f"relations.{n}", sym(F) @ H))
        taste = torch.relu(c.linear(f"relations.{n + 1}", sym(c.R) @ G))
        H, G = (social + taste) / 2, torch.relu(c.linear(f"relations.{n + 2}", sym(c.R).T @ H))
        outputs.append(torch.cat([H, G]))
    final, users = torch.cat(outputs, 1), c.u[F[c.u].any(1)]
    draws = c.randint(2**62, len(users))
    strangers, losses = AbsentColumns(c.graph.follows).draw(users, c.random), []
    for user, draw, stranger in zip(users, draws, strangers, strict=True):
        friends = F[user].nonzero()[:, 0]
        losses.append(-tie_confidence(c, user, friends[draw % len(friends)]).log())
        losses.append(-(1 - tie_confidence(c, user, stranger)).log())
    squares = (final[c.u].square().sum(1) + final[c.i].square().sum(1)).mean()
    return {
        "preference": (1 - c.s.alpha) * c.bpr(final),
        "ties": c.s.alpha * mean(losses),
        "penalty": c.s.regularization * squares,
    }


CASES = [
    (ngcf, {"dropout": 0.2}),
    (sgl, {"edge_dropout": 0.3, "layer_zero": False}),
    (sgl, {"edge_dropout": 0.3, "layer_zero": True, "layers": 3}),
    (ncl, {"clusters": 3, "item_weight": 1.5, "layers": 1}),
    (ncl, {"clusters": 3, "layers": 3, "layer_zero": False}),
    (xsimgcl, {"layers": 3, "contrast_layer": 2}),
    (tce, {"drop_rate": 0.4, "ramp_epochs": 7}),
    (deca, {"alpha": 0.3, "c1": 3, "c2": 7, "helper_dim": 4}),
    (diffnet, {}),
    (diffnetpp, {}),
    (mhcn, {"shared_items": 1}),
    (s2mhcn, {"shared_items": 2}),
    (s2mhcn, {"shared_items": 1, "penalize": "table"}),
    (sept, {"positives": 3, "contrast_rows": 8}),
    (sept, {"positives": 3, "penalize": "table"}),
    (design, {"negatives": 2, "layers": 2, "distillation": 0.7}),
    (dcrec, {"item_contrast": 0.2, "social_contrast": 0.3, "cross_contrast": 0.5}),
    (dsl, {"pairs": 40, "social_layers": 3}),
    (gdmsr, {"removal": 0.3, "alpha": 0.3, "history_length": 4}),
]


@pytest.mark.parametrize(("equations", "settings"), CASES, ids=[f.__name__ for f, _ in CASES])
def test_each_term_and_its_gradient_follow_the_equations(equations, settings):
    assert_follows(Case(equations.__name__, **settings), equations)


def test_s2mhcn_sums_its_task_over_more_users_than_a_batch_has_rows(monkeypatch):
    def summed(c):
        terms = s2mhcn(c)
        return terms | {"self_supervision": terms["self_supervision"] * USERS / 4}

    monkeypatch.setattr("winnowrec.models.s2mhcn._USUAL_BATCH", 4)
    assert_follows(Case("s2mhcn", shared_items=2), summed)


def test_gdmsr_smooths_its_scores_and_removes_each_busy_users_lowest():
    case = Case("gdmsr", removal=0.3, smoothing=0.25, history_length=4)
    pairs, judge = case.F.nonzero(), case.net
    scores = torch.stack([tie_confidence(case, *pair) for pair in pairs]).detach()
    judge.begin_epoch(2)
    assert_close(judge.confidence.double(), scores, rtol=1e-4, atol=0)
    judge.confidence = before = torch.rand(len(pairs))
    judge.begin_epoch(3)
    assert_close(judge.confidence.double(), 0.25 * before + 0.75 * scores, rtol=1e-4, atol=0)
    assert case.F.sum(1).max() == 11
    for user in range(USERS):
        mine = pairs[:, 0] == user
        lost = 3 if mine.sum() >= 10 else 0
        in_order = judge.kept[mine][judge.confidence[mine].argsort()]
        assert in_order.tolist() == [0] * lost + [1] * (int(mine.sum()) - lost)


@pytest.mark.parametrize("backbone", ["diffnetpp", "mhcn"])
def test_gdmsr_is_its_backbone_on_the_ties_that_are_left(backbone):
    shared = {"dim": DIM, "epochs": 2, "learning_rate": 0.01, "regularization": 0.1}
    shared |= {"start_scale": 0.2, "weight_rate": 0.5}
    fold, model = small_fold(), wr.GDMSR(backbone=backbone, removal=0.5, judge_epochs=2, **shared)
    thinned = model.thinned(fold, Run(), "final")
    counts = fold.social.sum(axis=1)
    assert (thinned.social > fold.social).nnz == 0
    assert (thinned.social.sum(axis=1) == np.where(counts < 10, counts, counts - counts // 2)).all()
    fitted, wanted = model.learn(fold, Run()), wr.model(backbone, **shared).learn(thinned, Run())
    assert np.array_equal(fitted.parts[0].items, wanted.parts[0].items)
    assert fitted.history[-1]["ties_kept"] == thinned.social.nnz / fold.social.nnz < 1


@pytest.mark.parametrize(("name", "term"), [("ncl", "prototype"), ("sept", "tri_training")])
def test_a_warm_up_lacks_the_later_term_and_is_never_the_best_epoch(name, term, small_data):
    fitted = wr.model(name, dim=8, warmup_epochs=2, epochs=3, batch_size=1500).fit(small_data)
    assert (fitted.history[term] > 0).tolist() == [False, False, True]
    assert fitted.info["settings"]["epochs"] == 3


def test_xsimgcl_refuses_a_layer_that_it_lacks():
    with pytest.raises(wr.SettingsError, match="contrast_layer can be at most layers"):
        wr.XSimGCL(layers=2, contrast_layer=3)
