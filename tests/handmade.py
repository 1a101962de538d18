"""Recommenders built by hand, with a plain dense version of their scores."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from winnowrec.data import Dataset
from winnowrec.recommender import Bias, Factors, Friends, Graphs, Neighbours, Recommender, Scorer


def dataset(histories, ties=None, **options):
    """`{"u1": "a b"}` and `["u1 u2"]` as a Dataset."""
    rows = [(user, item) for user, items in histories.items() for item in items.split()]
    social = ties and pd.DataFrame([tie.split() for tie in ties], columns=["user", "friend"])
    return Dataset(pd.DataFrame(rows, columns=["user", "item"]), social, **options)


def assemble(data, parts):
    info = {"model": "handmade", "directed": data.directed}
    return Recommender(
        data.users, data.items, Scorer(parts, Graphs(data.events, data.social)), info
    )


def communities():
    """Six users around a, b, c and five around x, y, z. All of the second group have x."""
    first = ["a b c", "a b", "b c", "a c", "a b c", "a b"]
    second = ["x y z", "x y", "x z", "x y z", "x y"]
    histories = {f"u{n}": items for n, items in enumerate(first)}
    histories |= {f"v{n}": items for n, items in enumerate([*second, "x"])}
    return dataset(histories, ["u0 u1", "u1 u2", "u2 u3", "v0 v1", "v1 v2", "lurker u0", "p q"])


def spectral(data, rank=2):
    """Factors from the leading singular vectors, with an exact rule for new users."""
    vectors = np.linalg.svd(data.matrix.toarray(), full_matrices=False)[2][:rank].T
    vectors = np.ascontiguousarray(vectors, np.float32)
    return Factors(items=vectors, inputs=vectors.copy(), power=0.5)


def cooccurrence(data):
    counts = (data.matrix.T @ data.matrix).toarray()
    cosines = counts / np.sqrt(np.outer(counts.diagonal(), counts.diagonal()))
    return Neighbours(links=csr_array(cosines - np.diag(cosines.diagonal())))


def every_part(seed=0, users=30, items=40, dim=4):
    """A random model with each kind of part, and every field of them in use."""
    random = np.random.default_rng(seed)

    def numbers(*shape):
        return random.normal(size=shape).astype(np.float32)

    histories = {
        f"u{n}": " ".join(f"i{i}" for i in [*range(n, items, users), *random.choice(items, n % 7)])
        for n in range(users)
    }
    ties = [f"u{a} u{b}" for a, b in random.integers(users, size=(2 * users, 2)) if a != b]
    data = dataset(histories, ties or ["u0 u1"])
    users, items = data.matrix.shape
    factors = Factors(
        items=numbers(items, dim),
        own=numbers(users, dim),
        inputs=numbers(items, dim),
        friend_inputs=numbers(users, dim),
        friend_weight=0.3,
        power=0.5,
        weight=0.7,
        activity_power=-0.2,
    )
    links = csr_array(numbers(items, items) * (random.random((items, items)) < 0.2))
    return assemble(
        data,
        [
            factors,
            Neighbours(links=links, weight=2.0, activity_power=0.5),
            Bias(values=numbers(items), weight=0.5, activity_power=1.0),
            Factors(items=numbers(items, 2), inputs=numbers(items, 2), power=1.0),
            Friends(values=np.abs(numbers(items)), weight=1.5, activity_power=0.3, power=0.4),
            Neighbours(links=csr_array(numbers(users, items).clip(1) - 1), of_friends=True),
        ],
    )


def dense_scores(model):
    """Users by items, from the parts' documented equations in double precision."""
    seen = model.graphs.seen.toarray().astype(float)
    social = model.graphs.social
    social = np.zeros((len(seen),) * 2) if social is None else social.toarray().astype(float)
    n, f = seen.sum(axis=1, keepdims=True), social.sum(axis=1, keepdims=True)
    total = np.zeros_like(seen)
    for part in model.scorer.parts:
        if isinstance(part, Factors):
            users = 0 if part.inputs is None else seen @ part.inputs
            users = users + (0 if part.friend_inputs is None else social @ part.friend_inputs)
            degree = n + part.friend_weight * f
            users = users * np.where(degree > 0, degree, 1) ** -part.power
            term = (users + (0 if part.own is None else part.own)) @ part.items.T
        elif isinstance(part, Neighbours):
            term = (social if part.of_friends else seen) @ part.links.toarray()
        elif isinstance(part, Friends):
            votes = social @ (seen * np.maximum(n, 1) ** -part.friend_power)
            term = votes * np.maximum(f, 1) ** -part.power * part.values
        else:
            term = part.values
        total += part.weight * np.maximum(n, 1) ** -part.activity_power * term
    return total


def by_user(frame):
    return {user: rows["item"].tolist() for user, rows in frame.groupby("user", sort=False)}


def browsing(users=250, strays=0.0, seed=0, start=0):
    """A timed log of a few visits for each user, each to one of 25 shelves of twelve items.

    The column `stray` marks the added clicks, which go to any item.
    """
    rng, rows = np.random.default_rng(seed), []
    for user in range(start, start + users):
        for shelf in (user + rng.choice(4, rng.integers(2, 5), replace=False)) % 25:
            now = 1_700_000_000 + int(rng.integers(10**7)) + 10**7 * bool(start)
            items = 12 * shelf + rng.choice(12, 8, replace=False)
            rows += [(user, item, now + 60 * n, False) for n, item in enumerate(items)]
    for at in rng.integers(len(rows), size=int(strays * len(rows))):
        rows.append((rows[at][0], int(rng.integers(300)), rows[at][2] + 30, True))
    return pd.DataFrame(rows, columns=["user", "item", "timestamp", "stray"])
