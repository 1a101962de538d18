"""`winnowrec demo`."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
_TEST_SHARE, _LISTS, _LIST_LENGTH = 0.2, 3, 5
_METRICS = ("recall@20", "ndcg@20", "hit_rate@20", "coverage@20")


def command(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"A new or empty folder; {_FOLDER} by default."),
    ] = None,
) -> None:
    """Generate noisy data, train DCDSR on it, show its lists, and audit the noise. Offline."""
    folder = _unused_folder(out)

    import numpy as np

    from winnowrec.auditing import audit
    from winnowrec.data import Dataset, synthetic, write_table
    from winnowrec.evaluation import evaluate
    from winnowrec.models.dcdsr import DCDSR

    made = synthetic()
    held = ~made.fake_events & (np.random.default_rng(0).random(len(made.events)) < _TEST_SHARE)
    tables = {"events": made.events[~held], "test": made.events[held], "social": made.social}
    show("1. Data. It is synthetic: long-tailed, with communities of taste and planted noise.\n")
    fakes = {"events": made.fake_events.sum(), "test": 0, "social": made.fake_ties.sum()}
    for name, table in tables.items():
        write_table(table, folder / f"{name}.csv")
        columns = ",".join(table.columns)
        show(f"{folder / name}.csv ({columns}): {len(table):,} rows, {fakes[name]:,} of them fake")

    show("\n2. Training, as in: winnowrec fit events.csv --social social.csv --model dcdsr\n")
    data = Dataset(folder / "events.csv", folder / "social.csv")
    fitted = DCDSR().fit(data)
    fitted.save(folder / "model.winnow")
    show_fit(fitted)

    show("\n3. Accuracy on the test rows, as in: winnowrec evaluate model.winnow test.csv\n")
    result = evaluate(fitted, folder / "test.csv", 20)
    show_table(
        ["metric", "dcdsr", "popular"], ([m, result[m], result.popular[m]] for m in _METRICS)
    )

    show("\n4. The lists of the users with the most test rows. A star marks a test row.\n")
    _show_lists(fitted, result.per_user.nlargest(_LISTS, "test_items")["user"], tables["test"])

    show("\n5. The noise, as in: winnowrec audit events.csv --social social.csv --out audit\n")
    found = audit(data)
    found.save(folder / "audit")
    assert found.social is not None
    _show_flags(
        interactions=(found.interactions, made.fake_events[~held], made.stray_events[~held]),
        ties=(found.social, made.fake_ties, made.stray_ties),
    )
    show(str(found.trial))
    show(f"\nOpen the audit's report in a browser: {(folder / 'audit' / 'report.html').absolute()}")


def _unused_folder(out: Path | None) -> Path:
    if out is None:
        names = (Path(_FOLDER if n == 1 else f"{_FOLDER}-{n}") for n in count(1))
        out = next(name for name in names if not name.exists())
    elif out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise SettingsError(f"{out} is in use, and the demo overwrites nothing. Name a new folder.")
    check_output(out / "events.csv")
    return out


def _show_lists(fitted: "Recommender", users: "pd.Series", test: "pd.DataFrame") -> None:
    liked = set(zip(test["user"], test["item"], strict=True))
    lists = fitted.recommend(users.tolist(), k=_LIST_LENGTH).groupby("user", sort=False)["item"]
    show_table(
        ["user", *map(str, range(1, _LIST_LENGTH + 1))],
        (
            [user, *(item + "*" * ((user, item) in liked) for item in items)]
            for user, items in lists
        ),
    )


def _show_flags(**tables: "tuple[pd.DataFrame, np.ndarray, np.ndarray]") -> None:
    """Compare each table's suspects with what the generator knows of its rows."""
    lines = []
    for name, (judged, fake, stray) in tables.items():
        rows = judged["row"][judged["suspect"]].to_numpy() - 1
        kinds = {"planted fake": fake, "real, stray": stray, "real, in taste": ~fake & ~stray}
        for kind, mask in kinds.items():
            total, flagged = int(mask.sum()), int(mask[rows].sum())
            lines.append([name, kind, f"{total:,}", f"{flagged:,}", f"{flagged / total:.0%}"])
    show_table(["table", "kind of row", "rows", "flagged", "share"], lines)
    show(
        "\nStray rows are real, but lie outside their user's tastes, as when someone tries a "
        "bestseller. They look much like fakes, so a flag is a reason to look, not a proof."
    )
