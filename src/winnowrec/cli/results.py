"""What a fit looks like on standard output."""

from typing import TYPE_CHECKING, Any

from winnowrec.cli.output import note, show

if TYPE_CHECKING:
    from winnowrec.recommender import Recommender


def show_fit(fitted: "Recommender") -> None:
    """What was chosen and measured on validation, and the model's own notes."""
    info = fitted.info
    name, measured, epochs = info["model"], info["validation"], info["settings"].get("epochs")
    show(f"Fitted {name} on {len(fitted.users):,} users and {len(fitted.items):,} items.")
    if measured is None:
        show("No rows were held out, so its accuracy was not measured.")
    else:
        show(_validation_text(measured))
    if discounted := info.get("discounted"):
        show(
            f"Discounted {discounted['accounts']:,} suspect accounts with {discounted['rows']:,} "
            "rows: they get lists, but count for nobody else's. `winnowrec audit` shows why, "
            "--trust FILE exempts accounts, and --no-defend counts everyone."
        )
    if epochs and measured and info["history"]:
        show(f"Epochs: {epochs}, the best of {len(info['history'])} on validation.")
    elif epochs:
        show(f"Epochs: {epochs}.")
    for line in info.get("notes", ()):
        show(line)
    if (
        measured
        and name != "popular"
        and measured["score"] <= measured.get("popular_lately", measured["popular"])
    ):
        other = "" if name == "auto" else " Try --model auto."
        note(
            f"Warning: {name} is no better than recommending the most popular items"
            f"{' of the moment' * ('popular_lately' in measured)}. The data may be too sparse, or "
            f"show no tastes.{other}"
        )


def _validation_text(measured: dict[str, Any]) -> str:
    rows = {"time": "the latest period: ", "order": "each user's last items: "}.get(
        measured["by"], ""
    )
    rivals = f"{measured['popular']:.4f} for popularity"
    if "popular_lately" in measured:
        rivals = f"{measured['popular_lately']:.4f} for popular lately and {rivals}"
    text = (
        f"Validation {measured['metric']}: {measured['score']:.4f}, against {rivals} ({rows}"
        f"{measured['rows']:,} held-out rows of {measured['users']:,} users). The model has since "
        "learned from those rows too."
    )
    if "new_users" in measured:
        text += (
            f"\nKnown users scored {measured['known_users']:.4f}, and new users, who were "
            f"{measured['share_of_new_users']:.0%} of all, {measured['new_users']:.4f}."
        )
    if share := measured.get("repeats"):
        text += (
            f"\nRepeats were {share:.1%} of what users took in those rows. The score leaves them "
            "out, as lists do unless you give --repeats."
        )
    return text
