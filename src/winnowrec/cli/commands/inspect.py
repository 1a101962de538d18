import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from winnowrec.cli.data_options import Events, Items, Reading, Social, Users, reading_options
from winnowrec.cli.output import show, show_table

if TYPE_CHECKING:
    from winnowrec.data import Dataset

_QUANTILES = {"min": 0, "median": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}


@reading_options
def command(
    events: Events,
    social: Social = None,
    items: Items = None,
    users: Users = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    *,
    reading: Reading,
) -> None:
    """Show how the tables are read: counts, columns, and every merged or skipped row."""
    from winnowrec.data import Dataset
    from winnowrec.data.io.columns import listed

    data = Dataset(events, social, items=items, users=users, **reading)
    facts = _facts(data)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for line in data.report.lines():
        show(line)
    show(f"\n{facts['users']:,} users, {facts['items']:,} items, density {facts['density']:.3%}\n")
    show_table(
        ["", "mean", *_QUANTILES],
        (
            [name.replace("_", " "), f"{spread['mean']:,.1f}"]
            + [f"{spread[quantile]:,}" for quantile in _QUANTILES]
            for name, spread in facts["degrees"].items()
        ),
    )
    for catalogue in (t for t in (data.catalogue, data.user_table) if t is not None and t.columns):
        show("")
        show_table(
            [f"{catalogue.what}s table", "type", "empty", "example"],
            (
                [
                    name,
                    catalogue.kinds[name],
                    f"{cells.null_count:,}",
                    listed(cells.drop_null()[:1].to_pylist()),
                ]
                for name, cells in catalogue.columns.items()
            ),
        )


def _facts(data: "Dataset") -> dict[str, Any]:
    import numpy as np

    def spread(degrees: np.ndarray) -> dict[str, float]:
        values = np.quantile(degrees, list(_QUANTILES.values()), method="lower").tolist()
        return {"mean": float(degrees.mean()), **dict(zip(_QUANTILES, values, strict=True))}

    per_user = np.bincount(data.interactions.user, minlength=len(data.users))
    degrees = {
        "items_per_user": spread(per_user),
        "users_per_item": spread(np.bincount(data.interactions.item, minlength=len(data.items))),
    }
    if data.social is not None:
        degrees["ties_per_user"] = spread(np.diff(data.social.indptr))
    return {
        "users": len(data.users),
        "items": len(data.items),
        "interactions": len(data),
        "ties": None if data.ties is None else len(data.ties),
        "density": len(data) / (len(data.users) * len(data.items)),
        "degrees": degrees,
        "catalogue": None if data.catalogue is None else len(data.catalogue),
        "item_columns": None if data.catalogue is None else dict(data.catalogue.kinds),
        "user_columns": None if data.user_table is None else dict(data.user_table.kinds),
        "fingerprint": data.fingerprint(),
        **asdict(data.report),
    }
