"""`winnowrec demo`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import typer

from winnowrec.cli.output import show, show_table
from winnowrec.cli.results import show_fit
from winnowrec.core.errors import SettingsError
from winnowrec.core.files import check_output

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from winnowrec.recommender import Recommender

_FOLDER = "winnowrec-demo"
_TEST_SHARE = 0.1
_CAMPAIGN, _CAMPAIGN_SHARE = "push-popular", 0.03
_K, _SHOWN = 20, 5
_KINDS = ("campaign", "random fake", "real, stray", "real, in taste")


def command(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"A new or empty folder; {_FOLDER} by default."),
    ] = None,
) -> None:
    """Make up a noisy shop, predict its next weeks, and expose a planted campaign. Offline."""
    folder = _unused_folder(out)

    from winnowrec.auditing.result import audit_with
    from winnowrec.data import Dataset
    from winnowrec.evaluation import evaluate
    from winnowrec.models.auto.model import Auto

    show("1. A synthetic shop. Its items come and go, tastes change, and some rows are fake.\n")
    shop = _write_shop(folder)

    show("\n2. A fit, as in: winnowrec fit events.csv --social social.csv --items items.csv\n")
    data = Dataset(folder / "events.csv", folder / "social.csv", items=folder / "items.csv")
    fitted = Auto().fit(data)
    fitted.save(folder / "model.winnow")
    show_fit(fitted)

    show("\n3. The following period, as in: winnowrec evaluate model.winnow test.csv\n")
    result = evaluate(fitted, folder / "test.csv", _K)
    groups = result.by_group()
    columns = [f"users, by ndcg@{_K}", "count", "auto", "popular", "popular lately"]
    show_table(columns, groups.itertuples())

    show("\n4. The campaign, with the defence and without it (--no-defend).\n")
    models = {"defended": fitted, "undefended": Auto(defend=False).fit(data)}
    _show_campaign(models, shop, folder / "test.csv")

    show("\n5. The audit, as in: winnowrec audit events.csv --social social.csv --out audit\n")
    found = audit_with(data, [models["undefended"], fitted])
    found.save(folder / "audit")
    show(f"{found.summary}\n")
    assert found.social is not None
    _show_flags(interactions=(found.interactions, shop.kinds), ties=(found.social, shop.tie_kinds))
    show(f"\nOpen the audit's report in a browser: {(folder / 'audit' / 'report.html').absolute()}")


class _Shop(NamedTuple):
    """What only the generator knows."""

    pushed: str
    titles: dict[str, str]
    real_users: list[str]
    kinds: "np.ndarray"
    """Of each row of events.csv: one of `_KINDS`."""
    tie_kinds: "np.ndarray"


def _unused_folder(out: Path | None) -> Path:
    if out is None:
        names = (Path(_FOLDER if n == 1 else f"{_FOLDER}-{n}") for n in count(1))
        out = next(name for name in names if not name.exists())
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SettingsError(f"{out} is in use, and the demo overwrites nothing. Name a new folder.")
    check_output(out / "events.csv")
    return out


def _write_shop(folder: Path) -> _Shop:
    """Write the past with a campaign in its last days, and the real rows that follow it."""
    import numpy as np
    import pandas as pd

    from winnowrec.data import Dataset, inject_noise, synthetic, write_table

    made = synthetic(1000, 600, 20_000, 5000, drift=True)
    end = round((1 - _TEST_SHARE) * len(made.events))
    # This seed pushes a slow seller. Some others push a new release, which lists hold anyway.
    noisy = inject_noise(Dataset(made.events[:end]), _CAMPAIGN, _CAMPAIGN_SHARE, seed=3)
    campaign = noisy.data.to_frame()[noisy.fake_interactions]
    kinds = np.select([made.fake_events, made.stray_events], _KINDS[1:3], _KINDS[3])
    rows = [made.events.assign(kind=kinds)[:end], campaign.assign(kind=_KINDS[0])]
    events = pd.concat(rows).sort_values("timestamp", kind="stable")
    tables = {
        "events": events.drop(columns="kind"),
        "test": made.events[end:][~made.fake_events[end:]],
        "social": made.social,
        "items": made.items,
    }
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
        show(f"{folder / name}.csv ({','.join(table.columns)}): {len(table):,} rows")
    pushed, titles = str(noisy.pushed[0]), made.items.set_index("item")["title"].to_dict()
    show(
        f"\n{made.fake_events[:end].sum():,} events and {made.fake_ties.sum():,} ties are random "
        f"fakes. In the last three days, {len(noisy.fake_accounts)} new accounts push one obscure "
        f"item: {titles[pushed]} ({pushed}). test.csv has the real events of the next weeks."
    )
    real_users = made.events["user"][:end][~made.fake_events[:end]].unique().tolist()
    tie_kinds = np.select([made.fake_ties, made.stray_ties], _KINDS[1:3], _KINDS[3])
    return _Shop(pushed, titles, real_users, events["kind"].to_numpy(), tie_kinds)


def _show_campaign(models: "dict[str, Recommender]", shop: _Shop, test: Path) -> None:
    """How far the pushed item gets under each model, and one user's lists."""
    from winnowrec.evaluation import evaluate

    lists = {name: model.recommend(shop.real_users, _K) for name, model in models.items()}
    pushed = {name: table[table["item"] == shop.pushed] for name, table in lists.items()}
    show_table(
        ["model", f"real users with the pushed item in their top {_K}", f"ndcg@{_K}, everyone"],
        (
            [
                name,
                f"{len(pushed[name]):,} of {len(shop.real_users):,}",
                evaluate(model, test, _K, baseline=False).everyone[f"ndcg@{_K}"],
            ]
            for name, model in models.items()
        ),
    )
    user = [*pushed["undefended"].nsmallest(1, "rank")["user"], *shop.real_users][0]
    show(f"\nThe lists of {user}, the user whom the campaign reaches best without the defence:\n")
    columns = [
        [
            shop.titles[item] + " (pushed)" * (item == shop.pushed)
            for item in table["item"][table["user"] == user][:_SHOWN]
        ]
        for table in lists.values()
    ]
    show_table(["rank", *models], zip(count(1), *columns))


def _show_flags(**tables: "tuple[pd.DataFrame, np.ndarray]") -> None:
    """Compare each table's suspects with what the generator knows of its rows."""
    lines = []
    for name, (judged, kinds) in tables.items():
        suspects = kinds[judged["row"][judged["suspect"]].to_numpy() - 1]
        for kind in _KINDS:
            if total := int((kinds == kind).sum()):
                flagged = int((suspects == kind).sum())
                lines.append([name, kind, f"{total:,}", f"{flagged:,}", f"{flagged / total:.0%}"])
    show_table(["table", "kind of row", "rows", "flagged", "share"], lines)
    show(
        "\nStray rows are real, but lie outside their user's tastes, as when someone tries a "
        "bestseller. They look much like fakes, so a flag is a reason to look, not a proof."
    )
