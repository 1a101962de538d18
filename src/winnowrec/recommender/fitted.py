"""A fitted model, in the caller's ids."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from winnowrec.core.cluster import cluster_map
from winnowrec.core.errors import SettingsError, WinnowError, WinnowWarning
from winnowrec.core.files import PathLike, check_output, is_private
from winnowrec.core.html import small_table
from winnowrec.core.locks import locked
from winnowrec.core.metrics import Lists
from winnowrec.data.catalogue import Catalogue
from winnowrec.data.dataset import Dataset
from winnowrec.data.io.columns import ReadOptions
from winnowrec.data.io.reading import Table
from winnowrec.recommender.changes.forgetting import forgetting
from winnowrec.recommender.changes.lasting import lacks_erasures, with_erasures_of, with_verdicts_of
from winnowrec.recommender.changes.segmenting import with_user_table
from winnowrec.recommender.changes.stored import erase, with_store
from winnowrec.recommender.changes.updating import with_rows
from winnowrec.recommender.edge import frames
from winnowrec.recommender.edge.inputs import (
    Id,
    IdFilter,
    IdList,
    Inputs,
    UserRows,
    accounts,
    check_k,
    check_repeats,
    id_list,
    texts,
)
from winnowrec.recommender.edge.resolver import Rules, places
from winnowrec.recommender.explanation import Explanation
from winnowrec.recommender.lists.item_table import MaxPer, Where
from winnowrec.recommender.lists.request import Request
from winnowrec.recommender.snapshot import Snapshot
from winnowrec.recommender.storage.exporting import export
from winnowrec.recommender.storage.model_file import (
    previous_path,
    read_info,
    read_model,
    write_model,
)
from winnowrec.store import opened

_NO_ITEMS = np.empty(0, np.int64)


class Recommender(Snapshot):
    """What `fit` returns and `load` reads. It needs neither the training data nor torch.

    No method changes it, so threads may share one. Methods that read tables read them as the fit
    read its own. Their `**reading` takes keywords of `Dataset`, such as `user_col` and `sep`,
    which override that.
    """

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} users, {len(self.items):,} items"
        return f"Recommender({self.info.get('model')}, {sizes})"

    def _repr_html_(self) -> str:
        rows = {
            "Users": f"{len(self.users):,}",
            "Items": f"{len(self.items):,}",
            "Interactions": f"{self.graphs.seen.nnz:,}",
            "Ties": self.graphs.social is not None and f"{self.graphs.count_ties(self.directed):,}",
            "Items table": self.catalogue is not None and self.catalogue.summary(),
            "Users table": self.user_table is not None and self.user_table.summary(),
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

    def recommend(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        attributes: Where | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        reserve: str | None = None,
        show: str | Iterable[str] = (),
        repeats: bool = False,
        again: bool = False,
        ray: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """The best `k` items for each user.

        Lists go to everyone named in `users`, `history` or `friends`, or else to all known users.
        Filters apply inside the ranking, so a list is short only when the items run out.

        Args:
            users: One id or several.
            k: The length of each list.
            history: Events of new users, or new events of known ones.
            friends: Users, and their friends among the known users.
            attributes: What is known of a visitor, such as `{"country": "France"}`. It holds for
                everyone who is named or, if nobody is, for one visitor with an empty id.
            allow: List only these items. A dict, or a table with a user column, gives each user's.
            deny: Never list these items. It takes the same forms.
            where: Conditions on the items table, such as `"genre=Drama"` or `"price<20"`.
            max_per: The most items of a list that may share a value, such as `{"brand": 2}`.
            reserve: Places for items that meet a condition, such as `"2:promo=yes"` or `"10%:new"`.
            show: Columns of the items table to add to the result.
            repeats: Let lists hold what a user already has.
            again: List nothing but what a user has had.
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
        rules = Rules(allow, deny, where, max_per, reserve, again)
        who = users, history, friends, attributes
        blocks = list(self._blocks(who, k, rules, show, repeats, ray, reading))
        return blocks[0] if len(blocks) == 1 else pd.concat(blocks, ignore_index=True)

    def recommend_blocks(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        attributes: Where | None = None,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        where: Where | None = None,
        max_per: MaxPer | None = None,
        reserve: str | None = None,
        show: str | Iterable[str] = (),
        repeats: bool = False,
        again: bool = False,
        ray: str | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Iterator[pd.DataFrame]:
        """`recommend`, a block of users at a time. Bad input is refused before the first block."""
        rules = Rules(allow, deny, where, max_per, reserve, again)
        who = users, history, friends, attributes
        return self._blocks(who, k, rules, show, repeats, ray, reading)

    def _blocks(
        self,
        who: tuple[IdList | None, UserRows | None, UserRows | None, Where | None],
        k: int,
        rules: Rules,
        show: str | Iterable[str],
        repeats: bool,
        ray: str | None,
        reading: ReadOptions,
    ) -> Iterator[pd.DataFrame]:
        given, k, repeats = Inputs(self, reading), check_k(k), check_repeats(repeats)
        shown = list(self.attributes(_NO_ITEMS, show))
        labels, audience = given.audience(*who)
        again, reserve = (
            check_repeats(rules.again, "again"),
            given.resolver.reserve(rules.reserve, k),
        )
        request = Request(audience, k, given.filters(rules, labels), repeats, again, reserve)
        given.warn_if_unused()
        jobs = frames.jobs(self, labels, request, shown)
        if ray is not None:
            return cluster_map(ray, frames.lists_frame, self, jobs)
        return (frames.lists_frame(self, job) for job in jobs)

    def rank(
        self,
        pairs: UserRows,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        attributes: Where | None = None,
        show: str | Iterable[str] = (),
        **reading: Unpack[ReadOptions],
    ) -> pd.DataFrame:
        """Put each user's own candidates in order, such as the results of a search.

        Args:
            pairs: A table of `user` and `item`, or a dict of each user's candidates.
            history: As for `recommend`.
            friends: As for `recommend`.
            attributes: As for `recommend`.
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
        given, shown = Inputs(self, reading), list(self.attributes(_NO_ITEMS, show))
        users, items, events = given.candidates(pairs)
        labels, audience = given.audience(users, history, friends, attributes)
        given.warn_if_unused()
        events = events.only().select(events.first_of_pair)
        row, item = places(users, labels)[events.user], self.items.find(items)[events.item]
        at, rank, score, mark = self.engine.order(audience, row, item)
        ids = {
            "user": (frames.given_ids(self.users, labels), row[at]),
            "item": (frames.given_ids(self.items, items), events.item[at]),
        }
        lists = Lists(row[at], item[at], rank, score)
        return frames.frame(ids, lists, mark, self.attributes(lists.item, shown))

    def similar(
        self,
        item: IdList | None = None,
        k: int = 10,
        *,
        user: IdList | None = None,
        together: bool = False,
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
            together: List what shares baskets with each item, in place of what is like it.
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
        what, named = ("item", item) if user is None else ("user", user)
        if what == "user" and (show or together):
            raise SettingsError(
                f"--{'show' if show else 'together'} applies to lists of items, not of users."
            )
        given, k = Inputs(self, {}), check_k(k)
        ids, targets = given.resolver.ids(what), given.resolver.positions(what, texts(named, what))
        filters = given.filters(Rules(allow, deny, where, max_per), what=what)
        lists = self.engine.similar("together" if together else what, targets, k, filters)
        columns = {what: (ids, targets[lists.row]), "similar": (ids, lists.item)}
        return frames.frame(columns, lists, shown=self.attributes(lists.item, show))

    def audience(
        self,
        item: IdList,
        k: int = 100,
        *,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
        repeats: bool = False,
    ) -> pd.DataFrame:
        """The users who are likeliest to take each item, as for a mail about it.

        A list never holds an anonymous visitor, a suspect account, or a user who rejected the item.

        Args:
            item: One item or several.
            k: The length of each list.
            allow: List only these users.
            deny: Never list these users.
            repeats: Also list the users who have the item.

        Returns:
            A table with the columns `item`, `user`, `rank` and `score`.

        Example:
            ```python
            model.audience("dune", k=50)
            ```
        """
        given, k, repeats = Inputs(self, {}), check_k(k), check_repeats(repeats)
        targets = given.resolver.positions("item", texts(item, "item"))
        if not len(targets):
            raise SettingsError("Name the item whose audience you want, with --item.")
        filters = self.reachable(targets, given.filters(Rules(allow, deny), what="user"))
        lists = self.engine.audience(targets, k, filters, repeats)
        columns = {"item": (self.items, targets[lists.row]), "user": (self.users, lists.item)}
        return frames.frame(columns, lists)

    def people(
        self,
        users: IdList | None = None,
        k: int = 10,
        *,
        allow: IdFilter | None = None,
        deny: IdFilter | None = None,
    ) -> pd.DataFrame:
        """Whom each user may know or want to follow, from ties and taste together.

        A list never holds the user, a present friend, a suspect account, or someone who
        distrusts them or whom they distrust.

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
        given, k, targets = Inputs(self, {}), check_k(k), np.arange(len(self.users))
        if users is not None:
            targets = given.resolver.positions("user", texts(users, "user"))
        lists = self.engine.people(targets, k, given.filters(Rules(allow, deny), what="user"))
        columns = {"user": (self.users, targets[lists.row]), "friend": (self.users, lists.item)}
        return frames.frame(columns, lists)

    def explain(
        self,
        user: Id,
        item: Id,
        k: int = 5,
        *,
        history: UserRows | None = None,
        friends: UserRows | None = None,
        attributes: Where | None = None,
        repeats: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Explanation:
        """Which of the user's items and friends, and which attributes, led to an item.

        Args:
            user: A known user, or a new one who is named in `history` or `friends`.
            item: The item whose score is explained.
            k: The most reasons of each kind to name.
            history: As for `recommend`.
            friends: As for `recommend`.
            attributes: As for `recommend`.
            repeats: Explain the score in a list with repeats.

        Returns:
            The score and its reasons.

        Example:
            ```python
            model.explain("ann", "emma").to_frame()
            ```
        """
        given, k = Inputs(self, reading), check_k(k)
        target = int(given.resolver.positions("item", texts([item], "item"))[0])
        labels, audience = given.audience([user], history, friends, attributes)
        given.warn_if_unused()
        found = self.engine.explain(audience.select(slice(1)), target, k, check_repeats(repeats))
        name = frames.given_ids(self.users, labels[:1]).take([0]).item()
        return given.resolver.explanation(name, target, found)

    def update(
        self,
        events: UserRows | None = None,
        social: UserRows | None = None,
        *,
        items: Table | Catalogue | None = None,
        items_mode: str | None = None,
        users: Table | Catalogue | None = None,
        trust: IdFilter | None = None,
        block: IdFilter | None = None,
        store: PathLike | None = None,
        **reading: Unpack[ReadOptions],
    ) -> "Recommender":
        """A recommender that also has these events, ties and items.

        Nothing is trained, and rows that the model has already change nothing.

        Args:
            events: New events. A `Dataset` brings its ties and its other tables too.
            social: New ties.
            items: The whole items table, or its changed rows and columns. Its `available` column
                retires items and brings them back.
            items_mode: "full" if `items` replaces the stored table, so that the items it lacks are
                retired, or "changes". By default its share of the items and columns decides.
            users: Rows of a users table. Their cells replace the stored ones, even if empty.
            trust: Accounts never to discount as suspect: a list, or a file with one on each line.
            block: Accounts always to discount, in the same forms.
            store: A server's SQLite file or database URL, whose new events are taken too.

        Returns:
            A new recommender. This one is unchanged.

        Example:
            ```python
            model.update("today.csv", items="items.csv").save("shop.winnow")
            ```
        """
        given = Inputs(self, reading)
        if events is not None or social is not None:
            self.router.require_fold_in("be updated")
        if isinstance(events, Dataset):
            social = events if social is None else social
            items = events.catalogue if items is None else items
            users = events.user_table if users is None else users
        rows = given.events(events, strict=True), given.ties(social), given.catalogue(items)
        described = given.catalogue(users, "user")
        given.warn_if_unused()
        private = is_private(events, social, items, users) or (
            isinstance(events, Dataset) and events.private
        )
        new, (trusted, blocked) = self, accounts(trust, block)
        alone = store is None and users is None
        if alone or trusted or blocked or any(table is not None for table in rows):
            new = with_rows(self, *rows, trusted, items_mode, blocked)
        if store is not None:
            with opened(store) as log:
                new = with_store(new, log)
        if described is not None and self.user_table is None:
            described.check_overlap(new.users)
        new = with_user_table(new, described, logged=True)
        return replace(new, private=True) if private else new

    def forget(
        self,
        user: IdList | None = None,
        item: IdList | None = None,
        *,
        users: IdFilter | None = None,
        items: IdFilter | None = None,
        store: PathLike | None = None,
    ) -> "Recommender":
        """A recommender without these users and items, their events, ties and attributes.

        A user's own vector goes too. What the fit learned from their events stays mixed into the
        items' vectors and links until the next fit. Neither an update nor a model that is saved
        over this one brings back a forgotten item, or a forgotten user's earlier rows.

        Args:
            user: One user or several.
            item: One item or several.
            users: More users: a file with one id on each line, a table or a list.
            items: More items, in the same forms.
            store: A server's SQLite file or database URL. Their rows are deleted from it at once.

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
            + ([] if more is None else id_list(more, what))
            for what, one, more in (("user", user, users), ("item", item, items))
        ]
        new = forgetting(self, *labels)
        if store is not None:
            with opened(store) as log:
                erase(log, new.info, labels[0])
        return new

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
        return export(self, folder, repeats)

    def save(self, path: PathLike) -> None:
        """Write the model as one file, whole or not at all.

        Whatever was forgotten from a model in that file stays forgotten, and its trusted and
        blocked accounts stay so. The model that `promote` has kept beside it gets the erasures too.

        Args:
            path: The file, which `load` reads.

        Example:
            ```python
            model.save("shop.winnow")
            ```
        """
        check_output(path)
        with locked(path):
            replaced = read_info(path)
            write_model(path, model := with_verdicts_of(with_erasures_of(self, replaced), replaced))
            kept = read_info(previous := previous_path(path))
            if kept and lacks_erasures(kept, model.info):
                try:
                    write_model(previous, with_erasures_of(load(previous), model.info))
                except WinnowError as error:
                    message = f"{previous} still holds what was forgotten, so delete it. {error}"
                    warnings.warn(message, WinnowWarning, stacklevel=2)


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
    return Recommender(*read_model(path), private=is_private(path))
