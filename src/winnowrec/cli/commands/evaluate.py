"""`winnowrec evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from winnowrec.cli.data_options import Reading, load_dataset, reading_options
from winnowrec.cli.output import show, show_table

if TYPE_CHECKING:
    from winnowrec.evaluation import Evaluation


@reading_options(
    without=("social_user_col", "friend_col", "min_count", "directed", "items_are_users")
)
def command(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file that `fit` wrote.")],
    test: Annotated[str, typer.Argument(metavar="TEST", help="Held-out interactions.")],
    reading: Reading,
    k: Annotated[
        list[int] | None,
        typer.Option("-k", metavar="N", help="List length: 10 and 20 by default. Repeatable."),
    ] = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="List and count what a user already has, too.")
    ] = False,
    by_activity: Annotated[
        bool, typer.Option("--by-activity", help="Also group users by their training rows.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure a model on held-out rows, beside simple baselines."""
    from winnowrec.evaluation.baselines import TITLES
    from winnowrec.evaluation.full import cutoffs, evaluate
    from winnowrec.recommender import load

    lengths, fitted = cutoffs(k or (10, 20)), load(model)
    name = fitted.info["model"]
    data = load_dataset(test, None, reading, earlier=fitted.info.get("reading"))
    result = evaluate(fitted, data, lengths, repeats=repeats)
    if as_json:
        facts = {"model": name, "rows": result.rows, **_figures(result)}
        facts["new_users"] = _figures(result.new_users) if result.new_users else None
        facts["everyone"] = _figures(result.everyone)
        if by_activity:
            facts["by_activity"] = result.by_activity().to_dict("records")
        print(json.dumps(facts, indent=2))
        return
    columns = [name, *(TITLES[rule] for rule in result.baselines)]
    show_table(["metric", *columns], result.to_frame().itertuples())
    show(f"\n{result.note()}")
    if result.new_users:
        groups = result.by_group()
        show("\nWith the new users too, whose rows count if the item is in training:\n")
        show_table([f"users, by {groups.columns.name}", "count", *columns], groups.itertuples())
    if by_activity:
        shown = [f"{metric}@{lengths[-1]}" for metric in ("recall", "ndcg")]
        columns = ["train_items", "users", *(c for m in shown for c in (m, f"popular_{m}"))]
        show()
        show_table(
            [column.replace("_", " ") for column in columns],
            result.by_activity()[columns].itertuples(index=False),
        )


def _figures(result: "Evaluation") -> dict[str, object]:
    baselines = {name: baseline.metrics for name, baseline in result.baselines.items()}
    return {"users": len(result.per_user), "metrics": result.metrics, **baselines}
