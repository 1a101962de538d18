"""A fitted model, in the caller's ids."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from winnowrec.core.cluster import cluster_map
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import PathLike, atomic_path
from winnowrec.core.html import small_table
from winnowrec.core.metrics import Lists
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.dataset import Dataset
from winnowrec.data.ids import Ids
from winnowrec.data.io.columns import Options
from winnowrec.data.io.reading import Table
from winnowrec.recommender.changes import forgetting
from winnowrec.recommender.changes.growth import with_rows
from winnowrec.recommender.edge import inputs, tables
from winnowrec.recommender.edge.inputs import Id, IdFilter, IdList, UserRows, check_k, texts
from winnowrec.recommender.edge.requests import Filters, Resolver, positions, spelled
from winnowrec.recommender.explanation import Explanation, reasons_for
from winnowrec.recommender.lists.candidates import rank_candidates
from winnowrec.recommender.lists.caps import capped
from winnowrec.recommender.lists.people import People
from winnowrec.recommender.lists.routing import SOURCES, Router
from winnowrec.recommender.lists.selves import own_items
from winnowrec.recommender.lists.shelf import MaxPer, Shelf, Where
from winnowrec.recommender.lists.similarity import Space
from winnowrec.recommender.query import Query
from winnowrec.recommender.scorer import Scorer
from winnowrec.recommender.storage import exporting
from winnowrec.recommender.storage.model_file import read_model, write_model


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """What `fit` returns and `load` reads. It needs neither the training data nor torch.

    No method changes it, so threads may share one. Methods that read tables read them as the fit
    read its own. Their keywords from `user_col` on are those of `Dataset`, and override that.
    """

    users: Ids
    items: Ids
    scorer: Scorer
    info: dict[str, Any]
    """The model's name and settings, and what was measured on validation."""
    catalogue: Catalogue | None = None
    """The items table, if the fit or an update was given one."""
    origin: Path | None = None
    """The file that the model was loaded from. No file written from it gets wider access."""

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"Recommender({self.info.get('model')}, {sizes})"

    def _repr_html_(self) -> str:
        social = self.scorer.social
        rows = {
            "Users": f"{len(self.users):,}",
            "Items": f"{len(self.items):,}",
            "Interactions": f"{self.scorer.seen.nnz:,}",
            "Ties": social is not None and f"{social.nnz // (1 if self.directed else 2):,}",
            "Items table": self.catalogue is not None and self.catalogue.summary(),
        }
        if measured := self.info.get("validation"):
            scores = f"{measured['score']:.4f}, against {measured['popular']:.4f} for popularity"
            rows[f"Validation {measured['metric']}"] = scores
        title = f"Recommender: {self.info.get('model')}"
        return small_table(title, {name: text for name, text in rows.items() if text})

    @property
    def history(self) -> pd.DataFrame:
        """One row for each epoch trained: losses, validation score, share of each graph kept."""
        return pd.DataFrame(self.info.get("history", []))

    @property
    def directed(self) -> bool:
        """Whether ties run one way."""
        return bool(self.info.get("directed", False))

    @property
    def reading(self) -> dict[str, Any] | None:
        """How the fit read its tables. A file of format 1 does not say."""
        return self.info.get("reading")

    @cached_property
    def last_order(self) -> float:
        """The highest place that any event has in its user's history."""
        order = self.scorer.events.columns.get("order")
        return 0.0 if order is None else float(np.nanmax(order, initial=0))

    @cached_property
    def router(self) -> Router:
        themselves = own_items(self.users, self.items, self.scorer.seen)
        return Router(self.scorer, themselves, needs_evidence="reading" in self.info)

    @property
    def by_popularity(self) -> Scorer:
        """The scorer that counts each item's users."""
        return self.router.by_popularity

    @cached_property
    def item_space(self) -> Space:
        features = None if self.catalogue is None else self.catalogue.features(self.items).matrix
        return Space.of(self.scorer, "item", features)

    @cached_property
    def user_space(self) -> Space:
        return Space.of(self.scorer, "user")

    @cached_property
    def people_finder(self) -> People:
        return People(self.scorer, self.directed)

    @cached_property
    def _shelf(self) -> Shelf | None:
        return None if self.catalogue is None else Shelf(self.catalogue, self.items)

    def shelf(self, flag: str) -> Shelf:
        """The items' attributes. A model without any refuses the flag that needs them."""
        if self._shelf is None:
            raise SettingsError(
                f"{flag} needs an items table, and this model has none. "
                "Give one to fit or update with --items."
            )
        return self._shelf

    def attributes(self, items: np.ndarray, show: str | Iterable[str]) -> dict[str, pa.Array]:
        """These columns of the items table, for the items at these positions."""
        return self.shelf("--show").cells(items, show) if show else {}

    def resolver(self) -> Resolver:
        """A new resolver, for the ids of one request."""
        return Resolver(self)

    def recommend(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        show: str | Iterable[str] = (),
        repeats: bool = False,
        ray: str | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        event_col: str | None = None,
        order_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        sep: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        min_rating: float | None = None,
    ) -> pd.DataFrame:
        """The best `k` items for each user.

        Lists go to everyone named in `users`, `history` or `friends`, or else to all known users.
        Filters apply inside the ranking, so a list is short only when the items run out.

        Args:
            users: One id or several.
            k: The length of each list.
            history: Events of new users, or new events of known ones.
            friends: Users, and their friends among the known users.
            allow: List only these items. A dict, or a table with a user column, gives each user's.
            deny: Never list these items. It takes the same forms.
            where: Conditions on the items table, such as `"genre=Drama"` or `"price<20"`.
            max_per: The most items of a list that may share a value, such as `{"brand": 2}`.
            show: Columns of the items table to add to the result.
            repeats: Let lists hold what a user already has.
            ray: The address of a Ray cluster that is to do the ranking.

        Returns:
            A table with the columns `user`, `item`, `rank`, `score` and `source`.

        Example:
            ```python
            model.recommend(["ann", "bo"], k=5, deny=["dune"])
            model.recommend(history={"visitor": ["dune", "emma"]})
            model.recommend("ann", where="price<20", max_per={"brand": 2}, show="title")
            ```
        """
        arguments = {name: value for name, value in locals().items() if name != "self"}
        blocks = list(self.recommend_blocks(**arguments))
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, ignore_index=True)

    def recommend_blocks(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        show: str | Iterable[str] = (),
        repeats: bool = False,
        ray: str | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        event_col: str | None = None,
        order_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        sep: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        min_rating: float | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, a block of users at a time. Bad input is refused before the first block."""
        given = inputs.Tables(self.reading, Options.among(locals()))
        k, resolver = min(check_k(k), len(self.items)), self.resolver()
        shown = list(self.attributes(np.empty(0, np.int64), show))
        asked = inputs.audience(resolver, given, users, history, friends)
        filters = resolver.filters(
            asked.labels,
            allow=given.filter(allow, "item"),
            deny=given.filter(deny, "item"),
            where=where,
            max_per=max_per,
            repeats=repeats,
        )
        inputs.warn_of_unknown(resolver)
        given.warn_if_unused()
        jobs = tables.jobs(self, asked, k, filters, shown)
        if ray is not None:
            return cluster_map(ray, tables.block_frame, self, jobs)
        return (tables.block_frame(self, job) for job in jobs)

    def rank(
        self,
        pairs: UserRows,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        show: str | Iterable[str] = (),
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        event_col: str | None = None,
        order_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        sep: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        min_rating: float | None = None,
    ) -> pd.DataFrame:
        """Put each user's own candidates in order, such as the results of a search.

        Args:
            pairs: A table of `user` and `item`, or a dict of each user's candidates.
            history: As for `recommend`.
            friends: As for `recommend`.
            show: Columns of the items table to add to the result.

        Returns:
            One row for each distinct pair, with `user`, `item`, `rank`, `score` and `source`.
            `source` is "seen" for an item that the user has. Items that are "unknown",
            "unavailable" or "rejected" come last and have no score.

        Example:
            ```python
            model.rank({"ann": ["dune", "emma", "ulysses"]})
            ```
        """
        given, resolver = inputs.Tables(self.reading, Options.among(locals())), self.resolver()
        shown = list(self.attributes(np.empty(0, np.int64), show))
        candidates = given.candidates(pairs)
        asked = inputs.audience(resolver, given, candidates.users, history, friends)
        given.warn_if_unused()
        ranked = rank_candidates(self, asked, candidates)
        users, items = (
            Ids(spelled(ids, labels), tables.integer_ids(ids, labels, ids.find(labels)))
            for ids, labels in ((self.users, asked.labels), (self.items, candidates.items))
        )
        columns = {
            "user": tables.id_column(users, ranked.row),
            "item": tables.id_column(items, ranked.label),
            "rank": ranked.rank + 1,
            "score": ranked.score,
            "source": pd.array(ranked.source, dtype="str"),
        }
        return tables.frame(columns, self.attributes(ranked.item, shown))

    def similar(
        self,
        item: IdList | None = None,
        k: int = 10,
        *,
        user: IdList | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        show: str | Iterable[str] = (),
    ) -> pd.DataFrame:
        """The items most like each `item`, or the users most like each `user`.

        Args:
            item: One item or several.
            k: The length of each list.
            user: One user or several, in place of `item`.
            allow: List only these.
            deny: Never list these.
            where: As for `recommend`.
            max_per: As for `recommend`.
            show: Columns of the items table to add, which describe the similar item.

        Returns:
            A table with the columns `item` or `user`, then `similar`, `rank` and `score`.

        Example:
            ```python
            model.similar("dune", k=5, where="genre=Classics")
            ```
        """
        if (item is None) == (user is None):
            raise SettingsError("Name either items (--item) or users (--user) to compare.")
        what, ids, named = (
            ("item", self.items, item) if user is None else ("user", self.users, user)
        )
        if what == "user" and show:
            raise SettingsError("--show applies to lists of items, not of users.")
        k, targets = check_k(k), positions(ids, texts(named, what), what)
        filters = inputs.shared_filters(self.resolver(), what, allow, deny, where, max_per)
        lists = self.nearest(what, targets, k, filters)
        shown = self.attributes(lists.item, show)
        return tables.neighbours_frame((what, "similar"), ids, targets, lists, shown)

    def nearest(self, what: str, targets: np.ndarray, k: int, filters: Filters) -> Lists:
        """`similar` for the "item" or "user" at each of these positions."""
        space = self.item_space if what == "item" else self.user_space
        k = min(k, len(self.items if what == "item" else self.users))
        if filters.caps is None or not len(targets):
            return space.nearest(targets, k, filters.banned)
        pieces = []
        for rows in self.scorer.blocks(len(targets)):
            scores = space.listable_scores(targets[rows], filters.banned)
            lists = capped(scores, k, filters.caps, self.scorer.popularity)
            pieces.append(lists._replace(row=lists.row + rows.start))
        return Lists.joined(pieces)

    def people(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
    ) -> pd.DataFrame:
        """Whom each user may know or want to follow, from ties and taste together.

        A list never holds the user, a present friend or a suspect account.

        Args:
            users: One known user or several. Without it, everyone.
            k: The length of each list.
            allow: List only these users.
            deny: Never list these users.

        Returns:
            A table with the columns `user`, `friend`, `rank` and `score`.

        Example:
            ```python
            model.people("ann", k=5)
            ```
        """
        k, targets = min(check_k(k), len(self.users)), np.arange(len(self.users))
        if users is not None:
            targets = positions(self.users, texts(users, "user"), "user")
        filters = inputs.shared_filters(self.resolver(), "user", allow, deny)
        lists = self.people_finder.suggest(targets, k, filters.banned)
        return tables.neighbours_frame(("user", "friend"), self.users, targets, lists, {})

    def explain(
        self,
        user: Id,
        item: Id,
        k: int = 5,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        repeats: bool = False,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        event_col: str | None = None,
        order_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        sep: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        min_rating: float | None = None,
    ) -> Explanation:
        """Which of the user's items and friends, and which attributes, led to an item.

        Args:
            user: A known user, or a new one who is named in `history` or `friends`.
            item: The item whose score is explained.
            k: The most reasons of each kind to name.
            history: As for `recommend`.
            friends: As for `recommend`.
            repeats: Explain the score in a list with repeats.

        Returns:
            The score and its reasons.

        Example:
            ```python
            model.explain("ann", "emma").to_frame()
            ```
        """
        given = inputs.Tables(self.reading, Options.among(locals()))
        k, target = check_k(k), int(positions(self.items, texts([item], "item"), "item")[0])
        asked = inputs.audience(self.resolver(), given, [user], history, friends).select(
            slice(0, 1)
        )
        given.warn_if_unused()
        query, source = self.router.resolve(asked.known, asked.history, asked.friends, repeats)
        name = Ids(asked.labels, tables.integer_ids(self.users, asked.labels, asked.known))
        return self.explain_query(name.take([0]).item(), query, source[0], target, k)

    def explain_query(
        self, user: Id | None, query: Query, source: int, item: int, k: int
    ) -> Explanation:
        """`explain` for one user whom the router has resolved, and the item at a position."""
        score, reasons = reasons_for(self.router.scorer_for(source), query, item, k)
        ids = {"item": self.items, "friend": self.users}
        named = [
            r._replace(id=ids[r.kind].take([r.id]).item()) if r.kind in ids else r for r in reasons
        ]
        seen = bool(item in query.excluded.indices)
        return Explanation(
            user, self.items.take([item]).item(), score, SOURCES[source], seen, named
        )

    def update(
        self,
        events: UserRows | None = None,
        social: UserRows | None = None,
        *,
        items: Table | Catalogue | None = None,
        trust: IdFilter | None = None,
        user_col: str | None = None,
        item_col: str | None = None,
        rating_col: str | None = None,
        time_col: str | None = None,
        event_col: str | None = None,
        order_col: str | None = None,
        social_user_col: str | None = None,
        friend_col: str | None = None,
        format: str | None = None,
        sep: str | None = None,
        encoding: str | None = None,
        date_format: str | None = None,
        min_rating: float | None = None,
    ) -> "Recommender":
        """A recommender that also has these events, ties and items.

        Nothing is trained, and rows that the model has already change nothing.

        Args:
            events: New events. A `Dataset` brings its ties and its items table too.
            social: New ties.
            items: New and changed rows of the items table. Its `available` column retires items
                and brings them back.
            trust: Accounts never to discount as suspect: a list, or a file with one on each line.

        Returns:
            A new recommender. This one is unchanged.

        Example:
            ```python
            model.update("today.csv", items="items.csv").save("shop.winnow")
            ```
        """
        given = inputs.Tables(self.reading, Options.among(locals()))
        if events is not None or social is not None:
            self.router.require_fold_in("be updated")
        if isinstance(events, Dataset):
            social = events if social is None else social
            items = events.catalogue if items is None else items
        rows = given.events(events, strict=True), given.ties(social), given.catalogue(items)
        given.warn_if_unused()
        return with_rows(self, *rows, [] if trust is None else inputs.id_list(trust, "user"))

    def forget(
        self,
        user: IdList | None = None,
        item: IdList | None = None,
        *,
        users: IdFilter | None = None,
        items: IdFilter | None = None,
    ) -> "Recommender":
        """A recommender without these users and items, their events and their ties.

        A user's own vector goes too. What the fit learned from their events stays mixed into the
        items' vectors and links until the next fit. No update brings a forgotten item back.

        Args:
            user: One user or several.
            item: One item or several.
            users: More users: a file with one id on each line, a table or a list.
            items: More items, in the same forms.

        Returns:
            A new recommender. This one is unchanged.

        Example:
            ```python
            model.forget(user="ann").save("shop.winnow")
            ```
        """
        if all(given is None for given in (user, item, users, items)):
            raise SettingsError("Say what to forget, with --user, --users, --item or --items.")
        labels = [
            ([] if one is None else texts(one, what))
            + ([] if more is None else inputs.id_list(more, what))
            for what, one, more in (("user", user, users), ("item", item, items))
        ]
        return forgetting.without(self, *labels)

    def export(self, folder: PathLike, *, repeats: bool = False) -> list[Path]:
        """Write ids, final vectors and seen pairs as Parquet, and the score's formula as JSON.

        Args:
            folder: Where the files go. It is made if need be.
            repeats: Export the scores of lists with repeats.

        Returns:
            The paths of the files.

        Example:
            ```python
            model.export("vectors")
            ```
        """
        return exporting.export(self, folder, repeats)

    def save(self, path: PathLike) -> None:
        """Write the model as one file, whole or not at all.

        Args:
            path: The file, which `load` reads.

        Example:
            ```python
            model.save("shop.winnow")
            ```
        """
        with atomic_path(path, like=self.origin) as temporary:
            write_model(temporary, self.users, self.items, self.scorer, self.info, self.catalogue)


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
    return Recommender(*read_model(path), origin=Path(path).absolute())
