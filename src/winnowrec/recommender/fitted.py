"""A fitted model, in the caller's ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import Options
from winnowrec.recommender import exporting, inputs
from winnowrec.recommender.explanation import Explanation, reasons_for
from winnowrec.recommender.growth import with_rows
from winnowrec.recommender.inputs import (
    Id,
    IdFilter,
    IdList,
    UserRows,
    check_k,
    filter_ids,
    id_column,
    texts,
)
from winnowrec.recommender.query import Query
from winnowrec.recommender.requests import Audience, Resolver, positions
from winnowrec.recommender.routing import SOURCES, Router
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.similarity import Space
from winnowrec.recommender.storage import read_model, write_model

_BLOCK_ROWS = 200_000  # rows of a block of lists


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """What `fit` returns and `load` reads. It needs neither the training data nor torch.

    No method changes it, so threads may share one.
    """

    users: Ids
    items: Ids
    scorer: Scorer
    info: dict[str, Any]
    """The model's name and settings, and what was measured on validation."""
    catalogue: Catalogue | None = None
    """The items table, if the fit or an update was given one."""

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"Recommender({self.info.get('model')}, {sizes})"

    @property
    def history(self) -> pd.DataFrame:
        """One row for each epoch trained: losses, validation score, share of each graph kept."""
        return pd.DataFrame(self.info.get("history", []))

    @cached_property
    def router(self) -> Router:
        return Router(self.scorer)

    @property
    def by_popularity(self) -> Scorer:
        """The scorer that counts each item's users."""
        return self.router.by_popularity

    @cached_property
    def item_space(self) -> Space:
        return Space.of(self.scorer, "item")

    @cached_property
    def user_space(self) -> Space:
        return Space.of(self.scorer, "user")

    def recommend(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        min_rating: float | None = None,
    ) -> pd.DataFrame:
        """The best `k` unseen items for each user.

        Lists go to everyone named in `users`, `history` or `friends`, or else to all known users.
        The keywords from `user_col` on say how to read those tables, as they do for `Dataset`.

        Args:
            users: One id or several.
            k: The length of each list.
            history: Events of new users, or new events of known ones.
            friends: Users, and their friends among the known users.
            allow: List only these items.
            deny: Never list these items.

        Returns:
            A table with the columns `user`, `item`, `rank`, `score` and `source`.

        Example:
            ```python
            model.recommend(["ann", "bo"], k=5, deny=["dune"])
            model.recommend(history={"visitor": ["dune", "emma"]})
            ```
        """
        arguments = {name: value for name, value in locals().items() if name != "self"}
        return pd.concat(self.recommend_blocks(**arguments), ignore_index=True)

    def recommend_blocks(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        min_rating: float | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, a block of users at a time. Bad input is refused before the first block."""
        options, resolver = Options.among(locals()), self.resolver()
        k = min(check_k(k), len(self.items))
        asked = self._audience(users, history, friends, options)
        banned = resolver.banned(self.items, filter_ids(allow, "item"), filter_ids(deny, "item"))
        inputs.warn_of_unknown(resolver)
        return self._blocks(asked, k, banned)

    def resolver(self) -> Resolver:
        """A new resolver, for the ids of one request."""
        return Resolver(self.users, self.items, self.info.get("directed", False))

    def _audience(
        self,
        users: IdList | None,
        history: UserRows | None,
        friends: UserRows | None,
        options: Options,
    ) -> Audience:
        if history is not None:
            self.router.require_fold_in("recommend from a history")
        return inputs.audience(self.resolver(), users, history, friends, options)

    def _ids_of(self, asked: Audience) -> Ids:
        return Ids([], self.users.integer).union(Ids(asked.labels))

    def _blocks(self, asked: Audience, k: int, banned: np.ndarray | None) -> Iterator[pd.DataFrame]:
        names, ids = pd.Index(SOURCES, dtype=str), self._ids_of(asked)
        for rows in self.scorer.blocks(max(1, len(ids)), max(1, _BLOCK_ROWS // max(k, 10))):
            query, source = self.router.resolve(*asked.block(rows))
            lists = self.router.rank(query, source, k, banned)
            yield pd.DataFrame(
                {
                    "user": id_column(ids, lists.row + rows.start),
                    "item": id_column(self.items, lists.item),
                    "rank": lists.rank + 1,
                    "score": lists.score,
                    "source": names.take(source[lists.row]),
                }
            )

    def similar(
        self,
        item: IdList | None = None,
        k: int = 10,
        *,
        user: IdList | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
    ) -> pd.DataFrame:
        """The items most like each `item`, or the users most like each `user`, by cosine.

        Args:
            item: One item or several.
            k: The length of each list.
            user: One user or several, in place of `item`.
            allow: List only these.
            deny: Never list these.

        Returns:
            A table with the columns `item` or `user`, then `similar`, `rank` and `score`.

        Example:
            ```python
            model.similar("dune", k=5)
            ```
        """
        if (item is None) == (user is None):
            raise SettingsError("Name either items (--item) or users (--user) to compare.")
        what, ids, given = (
            ("item", self.items, item) if user is None else ("user", self.users, user)
        )
        k, targets = min(check_k(k), len(ids)), positions(ids, texts(given, what), what)
        space = self.item_space if user is None else self.user_space
        resolver = self.resolver()
        banned = resolver.banned(ids, filter_ids(allow, what), filter_ids(deny, what))
        inputs.warn_of_unknown(resolver, what)
        lists = space.nearest(targets, k, banned)
        return pd.DataFrame(
            {
                what: id_column(ids, targets[lists.row]),
                "similar": id_column(ids, lists.item),
                "rank": lists.rank + 1,
                "score": lists.score,
            }
        )

    def explain(
        self,
        user: Id,
        item: Id,
        k: int = 5,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        min_rating: float | None = None,
    ) -> Explanation:
        """Which of the user's items and friends led to an item.

        Args:
            user: A known user, or a new one who is named in `history` or `friends`.
            item: The item whose score is explained.
            k: The most items, and the most friends, to name.
            history: As for `recommend`.
            friends: As for `recommend`.

        Returns:
            The score and its reasons.

        Example:
            ```python
            model.explain("ann", "emma").to_frame()
            ```
        """
        options = Options.among(locals())
        k, target = check_k(k), int(positions(self.items, texts([item], "item"), "item")[0])
        asked = self._audience([user], history, friends, options)
        query, source = self.router.resolve(*asked.block(slice(0, 1)))
        return self.explain_query(self._ids_of(asked).take([0]).item(), query, source[0], target, k)

    def explain_query(
        self, user: Id | None, query: Query, source: int, item: int, k: int
    ) -> Explanation:
        """`explain` for one user whom the router has resolved, and the item at a position."""
        score, reasons = reasons_for(self.router.scorer_for(source), query, item, k)
        ids = {"item": self.items, "friend": self.users}
        named = [
            r if r.id is None else r._replace(id=ids[r.kind].take([r.id]).item()) for r in reasons
        ]
        seen = bool(item in query.history.indices)
        return Explanation(
            user, self.items.take([item]).item(), score, SOURCES[source], seen, named
        )

    def update(
        self,
        events: UserRows | None = None,
        social: UserRows | None = None,
        *,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        min_rating: float | None = None,
    ) -> "Recommender":
        """A recommender that also has these events and ties, and their new users and items.

        Nothing is trained, and rows that the model has already change nothing. The keywords say
        how to read the tables, as they do for `Dataset`.

        Args:
            events: New events. A `Dataset` brings its ties too.
            social: New ties.

        Returns:
            A new recommender. This one is unchanged.

        Example:
            ```python
            model.update("today.csv").save("shop.winnow")
            ```
        """
        options = Options.among(locals())
        self.router.require_fold_in("be updated")
        if isinstance(events, Dataset) and social is None:
            social = events
        rows = inputs.pairs(events, "events", options), inputs.pairs(social, "social", options)
        return with_rows(self, *rows)

    def export(self, folder: PathLike) -> list[Path]:
        """Write ids, final vectors and seen pairs as Parquet, and the score's formula as JSON.

        Args:
            folder: Where the files go. It is made if need be.

        Returns:
            The paths of the files.

        Example:
            ```python
            model.export("vectors")
            ```
        """
        return exporting.export(self, folder)

    def save(self, path: PathLike) -> None:
        """Write the model as one file, whole or not at all.

        Args:
            path: The file, which `load` reads.

        Example:
            ```python
            model.save("shop.winnow")
            ```
        """
        write_model(path, self.users, self.items, self.scorer, self.info)


def load(path: PathLike) -> Recommender:
    """Read a model that `Recommender.save` or `winnowrec fit` wrote.

    Args:
        path: The model file. No code in it is run.

    Returns:
        The fitted model.

    Example:
        ```python
        wr.load("shop.winnow").recommend("ann")
        ```
    """
    return Recommender(*read_model(path))
