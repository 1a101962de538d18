"""Draws the plots of docs/research/results.md from the recorded runs: python studies/plot.py"""

import json
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

HERE = Path(__file__).parent
IMAGES = HERE.parent / "docs" / "images"


def runs(study: str) -> pd.DataFrame:
    return pd.read_csv(HERE / "results" / f"{study}.csv", keep_default_na=False)


def draw_noise() -> Figure:
    popular, gowalla = runs("popular-noise"), runs("rocse-gowalla")
    panels = [
        ("Last.fm, by popularity", popular[popular["data"] == "Last.fm"], "ndcg@20"),
        ("Yelp, by popularity", popular[popular["data"] == "Yelp"], "ndcg@20"),
        ("Gowalla, drawn evenly", gowalla[gowalla["noise"] != "popular"], "ndcg@10"),
    ]
    figure = Figure((10, 5), layout="constrained")
    for axes, (title, rows, metric) in zip(figure.subplots(1, 3), panels, strict=True):
        for model, own in rows.groupby("model", sort=False):
            axes.plot(100 * own["level"], own[metric], "o-", label=model)
        axes.set(title=title, xlabel="Fake interactions added, %", ylabel=metric.upper())
        axes.legend(fontsize=8, frameon=False, loc="upper left", bbox_to_anchor=(0, -0.15))
    return figure


def draw_settings() -> Figure:
    dcdsr = ["beta_s", "beta_r", "lambda_user", "lambda_social", "lambda_item"]
    rocse = ["threshold", "temperature", "contrast", "epsilon"]
    lines = [
        ("DCDSR on Yelp", runs("dcdsr-settings"), "ndcg@20", dcdsr),
        ("RocSE on Gowalla, 20% noise", runs("rocse-settings"), "ndcg@10", rocse),
    ]
    figure = Figure((10, 4.6), layout="constrained")
    for line, (title, rows, metric, names) in zip(figure.subfigures(2), lines, strict=True):
        line.suptitle(title)
        panels = line.subplots(1, len(names), sharey=True)
        panels[0].set_ylabel(metric.upper())
        for axes, name in zip(panels, names, strict=True):
            swept = pd.concat([rows[:1], rows[rows["variant"].str.startswith(f"{name}=")]])
            values = [json.loads(settings)[name] for settings in swept["settings"]]
            axes.plot(*zip(*sorted(zip(values, swept[metric], strict=True)), strict=True), "o-")
            axes.set(xlabel=name, xticks=values)
    return figure


if __name__ == "__main__":
    for name, draw in (("papers-noise", draw_noise), ("papers-settings", draw_settings)):
        draw().savefig(IMAGES / f"{name}.png", dpi=90, metadata={"Software": None})
